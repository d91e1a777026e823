"""PyTorch's compiler, whose work XLA does."""

from rushlight._placeholders._inductor import config as config
