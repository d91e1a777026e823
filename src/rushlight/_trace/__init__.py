"""Records pure JAX functions on immutable values, and runs them later. Knows nothing of tensors or gradients."""
