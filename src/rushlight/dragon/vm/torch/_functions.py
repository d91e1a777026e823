"""The factories of Dragon's torch style, and the functions whose parameters are not those of a method."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import rushlight
from rushlight._dialect import copy_of
from rushlight.dragon._rules import as_dtype
from rushlight.dragon.vm.torch._binding import into
from rushlight.dragon.vm.torch._tensor import Tensor
from rushlight.dragon.vm.torch._types import translated


def _made(factory: Callable[..., rushlight.Tensor], *args: Any, out: Any = None, **options: Any) -> Any:
    return into(out, Tensor.from_tensor(factory(*args, **translated(options))))


def preset(dtype: str) -> Callable[..., Tensor]:
    """Return a constructor such as `FloatTensor`."""
    return functools.partial(Tensor, dtype=dtype)


def tensor(data: Any, dtype: Any = None, device: Any = None, requires_grad: bool = False) -> Tensor:
    """Return a tensor with a copy of `data`, by default of the dtype that NumPy infers."""
    return Tensor(copy_of(data, None if dtype is None else as_dtype(dtype)), device=device, requires_grad=requires_grad)


def empty(*size: Any, dtype: Any = None, device: Any = None, requires_grad: bool = False) -> Any:
    """Return a tensor whose contents are unspecified."""
    return zeros(*size, dtype=dtype or "float32", device=device, requires_grad=requires_grad)


def zeros(*size: Any, out: Any = None, dtype: Any = "float32", device: Any = None, requires_grad: bool = False) -> Any:
    """Return a tensor of zeros."""
    return _made(rushlight.zeros, *size or [()], out=out, dtype=dtype, device=device, requires_grad=requires_grad)


def ones(*size: Any, out: Any = None, dtype: Any = "float32", device: Any = None, requires_grad: bool = False) -> Any:
    """Return a tensor of ones."""
    return _made(rushlight.ones, *size or [()], out=out, dtype=dtype, device=device, requires_grad=requires_grad)


def zeros_like(input: Tensor, dtype: Any = "float32", device: Any = None, requires_grad: bool = False) -> Any:
    """Return zeros with the shape of `input`, but not its dtype."""
    return zeros(input.shape, dtype=dtype, device=device or input.device, requires_grad=requires_grad)


def ones_like(input: Tensor, dtype: Any = "float32", device: Any = None, requires_grad: bool = False) -> Any:
    """Return ones with the shape of `input`, but not its dtype."""
    return ones(input.shape, dtype=dtype, device=device or input.device, requires_grad=requires_grad)


def full(
    size: Sequence[int],
    fill_value: float,
    out: Any = None,
    dtype: Any = "int64",
    device: Any = None,
    requires_grad: bool = False,
) -> Any:
    """Return a tensor that is `fill_value` everywhere, as int64 by default."""
    return _made(rushlight.full, size, fill_value, out=out, dtype=dtype, device=device, requires_grad=requires_grad)


def arange(
    start: float,
    end: float | None = None,
    step: float = 1,
    dtype: Any = None,
    device: Any = None,
    requires_grad: bool = False,
) -> Any:
    """Return the numbers from `start` up to `end`, `step` apart. One bound alone is the end."""
    return _made(rushlight.arange, start, end, step, dtype=dtype, device=device, requires_grad=requires_grad)


def norm(
    input: Tensor, p: Any = "fro", dim: Any = None, keepdim: bool = False, out: Any = None, dtype: Any = None
) -> Any:
    """Return the `p`-norm over `dim`, after a cast to `dtype`."""
    return into(out, input.norm(p, dim, keepdim, dtype=dtype))


def reshape(input: Tensor, shape: Sequence[int], out: Any = None) -> Any:
    """Return the same elements with another shape, in which 0 keeps the size of that axis."""
    return into(out, input.reshape(shape))


def unique(input: Tensor, return_inverse: bool = False, return_counts: bool = False, **kwargs: Any) -> Any:
    """Return the distinct elements in ascending order."""
    return input.unique(return_inverse, return_counts, **kwargs)


def where(condition: Tensor, x: Any, y: Any) -> Any:
    """Return `x` where `condition` holds, and `y` elsewhere."""
    if not isinstance(x, Tensor):
        kind = y.dtype if isinstance(y, Tensor) else np.result_type(np.asarray(x), np.asarray(y))
        x = tensor(x, kind, condition.device)
    return x.where(condition, y)
