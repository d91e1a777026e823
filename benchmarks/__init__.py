"""Speed and memory, as ratios to PyTorch and to hand-written JAX in the same run."""
