"""Dragon's initialisers, each of which overwrites a `rushlight.Tensor` and returns it."""

from __future__ import annotations

import math

from rushlight import Tensor
from rushlight.nn import init


def _fan(tensor: Tensor, mode: str) -> float:
    if not tensor.ndim:
        raise ValueError("a Glorot filler needs at least one dimension, got a 0-d tensor")
    count = tensor.numel()
    fan_in, fan_out = [count / max(size, 1) for size in (*tensor.shape, 1)[:2]]
    fans = {"fan_in": fan_in, "fan_out": fan_out, "fan_avg": (fan_in + fan_out) / 2}
    if mode.lower() not in fans:
        raise ValueError(f"mode must be one of {', '.join(fans)}; got {mode!r}")
    return fans[mode.lower()] or 1


def glorot_normal(tensor: Tensor, mode: str, scale: float) -> Tensor:
    """Draw from a normal distribution with variance `scale / fan`."""
    return tensor.normal_(0, math.sqrt(scale / _fan(tensor, mode)))


def glorot_uniform(tensor: Tensor, mode: str, scale: float) -> Tensor:
    """Draw uniformly within `sqrt(scale / fan)` of zero."""
    bound = math.sqrt(scale / _fan(tensor, mode))
    return tensor.uniform_(-bound, bound)


def truncated_normal(tensor: Tensor, mean: float, std: float) -> Tensor:
    """Draw from the part of a normal distribution within two standard deviations of its mean."""
    return init.trunc_normal_(tensor, mean, std, mean - 2 * std, mean + 2 * std) if std else tensor.fill_(mean)
