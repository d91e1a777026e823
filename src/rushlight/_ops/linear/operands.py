"""What products and factorisations ask of their operands and of `out`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from jax import Array

from rushlight._base import into
from rushlight._dtypes import from_numpy_dtype

if TYPE_CHECKING:
    from rushlight._tensor import Tensor


def require_same_dtype(name: str, *arrays: Array) -> None:
    """Refuse arrays of several dtypes: linear algebra does not promote."""
    if any(array.dtype != arrays[0].dtype for array in arrays):
        found = " and ".join(str(from_numpy_dtype(array.dtype)) for array in arrays)
        raise RuntimeError(f"{name}: expected all tensors to have the same dtype, but got {found}")


def require_ranks(name: str, arrays: Sequence[Array], ranks: Sequence[int]) -> None:
    """Refuse arrays that do not have these numbers of dimensions."""
    if [array.ndim for array in arrays] != list(ranks):
        wanted = " and ".join(f"{rank}D" for rank in ranks)
        found = " and ".join(f"{array.ndim}D" for array in arrays)
        raise RuntimeError(f"{name}: {wanted} tensors expected, but got {found} tensors")


def into_exactly(out: Tensor | None, result: Tensor, *operands: Any) -> Tensor:
    """Like `into`, for an op that does not convert its result."""
    if out is not None and getattr(out, "dtype", result.dtype) is not result.dtype:
        raise RuntimeError(f"Expected out tensor to have dtype {result.dtype}, but got {out.dtype} instead")
    return into(out, result, *operands)
