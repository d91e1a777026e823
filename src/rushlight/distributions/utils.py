"""Helpers for writing distributions."""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable
from typing import Any

import rushlight as rl
from rushlight import Tensor

euler_constant = 0.5772156649015329


def broadcast_all(*values: Tensor | float) -> tuple[Tensor, ...]:
    """Return tensors and numbers as tensors of one shape. Numbers take the dtype and device of the first tensor."""
    tensors = [value for value in values if isinstance(value, Tensor)]
    if len(tensors) < len(values):
        if not all(isinstance(value, (Tensor, numbers.Number)) for value in values):
            raise ValueError(f"expected tensors or numbers, got {', '.join(type(v).__name__ for v in values)}")
        kind, place = (tensors[0].dtype, tensors[0].device) if tensors else (rl.get_default_dtype(), None)
        tensors = [v if isinstance(v, Tensor) else rl.tensor(v, dtype=kind, device=place) for v in values]
    if all(tensor.shape == tensors[0].shape for tensor in tensors[1:]):
        return tuple(tensors)
    return tuple(rl.broadcast_tensors(*tensors))


def _standard_normal(shape: tuple[int, ...], dtype: rl.dtype, device: rl.device) -> Tensor:
    return rl.randn(shape, dtype=dtype, device=device)


def _sum_rightmost(value: Tensor, dim: int) -> Tensor:
    return value.sum(tuple(range(-dim, 0))) if dim else value


def clamp_probs(probs: Tensor) -> Tensor:
    """Move probabilities just far enough from 0 and 1 for their logarithms to be finite."""
    margin = rl.finfo(probs.dtype).eps
    return probs.clamp(margin, 1 - margin)


def logits_to_probs(logits: Tensor, is_binary: bool = False) -> Tensor:
    """Return the probabilities for log-odds if `is_binary`, or else for log-weights along the last dimension."""
    return logits.sigmoid() if is_binary else logits.softmax(-1)


def probs_to_logits(probs: Tensor, is_binary: bool = False) -> Tensor:
    """Return finite log-odds if `is_binary`, or else finite log-probabilities."""
    inside = clamp_probs(probs)
    return inside.logit() if is_binary else inside.log()


class lazy_property:
    """An attribute that is computed on first use, with gradients even under `no_grad`, and then kept."""

    def __init__(self, wrapped: Callable[[Any], Any]) -> None:
        self.wrapped, self.__doc__ = wrapped, wrapped.__doc__

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        if instance is None:
            return self
        with rl.enable_grad():
            return vars(instance).setdefault(self.wrapped.__name__, self.wrapped(instance))


def _lower_places(size: int, diag: int, like: Tensor) -> Tensor:
    rows, columns = rl.tril_indices(size, size, diag, device=like.device)
    return rows * size + columns


def tril_matrix_to_vec(mat: Tensor, diag: int = 0) -> Tensor:
    """Return the elements on and below diagonal `diag` of each square matrix, row by row."""
    size = mat.shape[-1]
    if not -size <= diag < size:
        raise ValueError(f"tril_matrix_to_vec: a matrix of size {size} has no diagonal {diag}")
    return mat.flatten(-2).index_select(-1, _lower_places(size, diag, mat))


def _triangle_size(count: int, diag: int) -> int:
    """Return the size of the square matrix that has `count` elements on and below diagonal `diag`."""
    # Below the main diagonal they form a triangle; above it, they are all but a triangle.
    total = count + diag * (diag + 1) if diag > 0 else count
    side = (math.isqrt(8 * total + 1) - 1) // 2
    if side * (side + 1) != 2 * total:
        raise ValueError(f"{count} elements do not fill a square matrix up to diagonal {diag}")
    return side - diag


def vec_to_tril_matrix(vec: Tensor, diag: int = 0) -> Tensor:
    """Return matrices that hold each vector on and below diagonal `diag`, row by row, and zeros above."""
    size = _triangle_size(vec.shape[-1], diag)
    flat = vec.new_zeros((*vec.shape[:-1], size * size))
    flat[..., _lower_places(size, diag, vec)] = vec
    return flat.unflatten(-1, (size, size))
