"""Quantization."""

from rushlight._placeholders.ao import quantization as quantization
