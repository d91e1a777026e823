"""Emits a kernel so that no axis of length one is stretched: it is dropped, and a new axis is made in its place.

JAX lowers the stretching to a broadcast that changes nothing, a reshape and a second broadcast. With the simplifier off
the first survives, and YNNPACK, once it has taken all three in, reads out of bounds: wrong answers, or a crash.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from jax import Array, lax
from jax.extend.core import Primitive

from rushlight._shapes import Shape
from rushlight._trace.kernel import Kernel, Substitutes
from rushlight._trace.rules import ELEMENTWISE


def _spread(array: Array, shape: Shape, axes: Sequence[int]) -> Array:
    kept = [axis for size, axis in zip(array.shape, axes, strict=True) if size != 1]
    return lax.broadcast_in_dim(lax.reshape(array, [shape[axis] for axis in kept]), shape, kept)


def _broadcast_in_dim(array: Array, **params: Any) -> Any:
    if 1 not in array.shape:
        return lax.broadcast_in_dim_p.bind(array, **params)
    return _spread(array, params["shape"], params["broadcast_dimensions"])


def _elementwise(primitive: Primitive, *operands: Array, **params: Any) -> Any:
    shapes = {operand.shape for operand in operands if operand.ndim}
    if len(shapes) > 1:
        shape = lax.broadcast_shapes(*shapes)
        operands = tuple([x if x.shape in ((), shape) else _spread(x, shape, range(x.ndim)) for x in operands])
    return primitive.bind(*operands, **params)


def emit_without_stretching(kernel: Kernel, *arguments: Any) -> list[Any]:
    """Like `kernel.emit`, for a program in which YNNPACK may run."""
    primitives = {equation.primitive for equation in kernel.equations if equation.primitive.name in ELEMENTWISE}
    substitutes: Substitutes = {primitive.name: functools.partial(_elementwise, primitive) for primitive in primitives}
    return kernel.emit(*arguments, substitutes=substitutes | {"broadcast_in_dim": _broadcast_in_dim})
