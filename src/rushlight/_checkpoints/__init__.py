"""PyTorch's checkpoint format, behind `save` and `load`. docs/checkpoints.md describes it."""
