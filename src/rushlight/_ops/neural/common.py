"""What the ops of this family share. The array helpers call `lax` directly, which is the quickest to trace."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
from jax import Array, lax

from rushlight._base import overwrite
from rushlight._base.writing import refuse_overlap
from rushlight._shapes import Shape

if TYPE_CHECKING:
    from rushlight._tensor import Tensor

Contraction = tuple[tuple[Shape, Shape], tuple[Shape, Shape]]


def maybe_in_place(input: Tensor, result: Tensor, inplace: bool) -> Tensor:
    """Return `result`, or `input` once it holds the result."""
    if not inplace:
        return result
    refuse_overlap(input, ())
    return overwrite(input, result)


def constant(number: float, like: Array) -> Any:
    """Return a number with the dtype of `like`."""
    return np.array(number, like.dtype)


def as_type(array: Array, like: Array) -> Array:
    """Return `array` with the dtype of `like`."""
    return lax.convert_element_type(array, like.dtype)


def widen(array: Array) -> Array:
    """Return half precision as float32, and anything else as it is."""
    is_half = array.dtype.itemsize == 2 and array.dtype.kind not in "iu"
    return lax.convert_element_type(array, np.float32) if is_half else array


def keep_where(mask: Array, array: Array, otherwise: float = 0) -> Array:
    """Return `array` where `mask`, which has the same shape, is true, and a number elsewhere."""
    return lax.select(mask, array, lax.full(array.shape, otherwise, array.dtype))


def sum_kept(array: Array, axes: Shape) -> Array:
    """Return the sum over `axes`, which stay with size one."""
    return lax.expand_dims(lax.reduce_sum(array, axes), axes)


def require_same_dtype(name: str, first: Array, *others: Array | None) -> None:
    """Refuse operands that differ in dtype."""
    for other in others:
        if other is not None and other.dtype != first.dtype:
            raise RuntimeError(
                f"{name}: all tensors must have the same dtype, but got {first.dtype} and {other.dtype}; "
                "convert one of them with .to()"
            )


def product(a: Array, b: Array, axes: Contraction, precision: lax.Precision) -> Array:
    """Return `lax.dot_general`, left in float32 if the operands are in half precision."""
    if a.dtype.itemsize == 2 and a.dtype.kind not in "iu":
        return _half_product(a, b, axes, precision)
    return lax.dot_general(a, b, axes, precision)


@functools.partial(jax.custom_jvp, nondiff_argnums=(2, 3))
def _half_product(a: Array, b: Array, axes: Contraction, precision: lax.Precision) -> Array:
    return lax.dot_general(a, b, axes, precision, np.float32)


@_half_product.defjvp
def _half_product_jvp(axes: Contraction, precision: lax.Precision, primals: Any, tangents: Any) -> tuple[Array, Array]:
    # JAX's own rule would multiply by a float32 cotangent, and so lose an accelerator's half-precision units.
    (a, b), (da, db) = primals, tangents
    change = lax.add(lax.dot_general(da, b, axes, precision), lax.dot_general(a, db, axes, precision))
    return _half_product(a, b, axes, precision), widen(change)
