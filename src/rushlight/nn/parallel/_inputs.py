"""Reaching the tensors among a wrapped module's arguments."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from rushlight._tensor import Tensor


def map_tensors(fn: Callable[[Tensor], Tensor], nest: Any) -> Any:
    """Return nested tuples, lists and dictionaries with `fn` applied to each tensor."""
    if isinstance(nest, Tensor):
        return fn(nest)
    if isinstance(nest, dict):
        return type(nest)({key: map_tensors(fn, item) for key, item in nest.items()})
    if isinstance(nest, (tuple, list)):
        return getattr(nest, "_make", type(nest))([map_tensors(fn, item) for item in nest])
    return nest
