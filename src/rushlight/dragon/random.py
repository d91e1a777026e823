"""New tensors drawn with rushlight's global generator."""

from __future__ import annotations

from typing import Any

import rushlight
from rushlight.dragon import _fillers
from rushlight.dragon._functions import filled
from rushlight.dragon._tensor import Tensor

__all__ = ["glorot_normal", "glorot_uniform", "normal", "truncated_normal", "uniform"]


def normal(shape: Any, mean: float = 0, std: float = 1, dtype: Any = "float32", **kwargs: Any) -> Tensor:
    """Return draws from a normal distribution."""
    return filled(rushlight.Tensor.normal_, shape, dtype, kwargs, mean, std)


def truncated_normal(shape: Any, mean: float = 0, std: float = 1, dtype: Any = "float32", **kwargs: Any) -> Tensor:
    """Return draws from a normal distribution, within two standard deviations of its mean."""
    return filled(_fillers.truncated_normal, shape, dtype, kwargs, mean, std)


def uniform(shape: Any, low: float = 0, high: float = 1, dtype: Any = "float32", **kwargs: Any) -> Tensor:
    """Return uniform draws."""
    return filled(rushlight.Tensor.uniform_, shape, dtype, kwargs, low, high)


def glorot_normal(
    shape: Any, scale: float = 2.0, mode: str = "fan_in", dtype: Any = "float32", **kwargs: Any
) -> Tensor:
    """Return draws from a normal distribution with variance `scale / fan`."""
    return filled(_fillers.glorot_normal, shape, dtype, kwargs, mode, scale)


def glorot_uniform(
    shape: Any, mode: str = "fan_in", scale: float = 3.0, dtype: Any = "float32", **kwargs: Any
) -> Tensor:
    """Return uniform draws within `sqrt(scale / fan)` of zero."""
    return filled(_fillers.glorot_uniform, shape, dtype, kwargs, mode, scale)
