"""Lays out the factors of matrix products for YNNPACK.

A product that sums over the rows of both factors, as a weight's gradient does, goes to Eigen, which is a third slower.
Transposing a factor avoids that, but is so slow itself that it pays only for a narrow factor or a shared one.
"""

from __future__ import annotations

import functools
import math
from collections import Counter
from typing import Any

import numpy as np
from jax import Array, lax

from rushlight._trace.kernel import Equation, Kernel
from rushlight._trace.rewriting.splicing import Replacement, spliced

_NARROWEST = 16  # Columns.
_SMALL = 4096  # Elements.


def _sums_over_rows(equation: Equation, avals: Any) -> bool:
    if equation.primitive.name != "dot_general":
        return False
    left, right = [avals[variable] for variable in equation.operands]
    rows = len(left.shape) - 2
    return (
        equation.params["dimension_numbers"] == (((rows,), (rows,)), (tuple(range(rows)),) * 2)
        and len(left.shape) == len(right.shape)
        and left.dtype == right.dtype == np.float32
        and min(left.shape[-1], right.shape[-1]) >= _NARROWEST
    )


def _transposed(factor: Array, shared: bool) -> Array:
    """The reshapes keep XLA from folding the transpose back into the product, or from repeating it for each one."""
    if not shared:
        return lax.squeeze(lax.expand_dims(factor, (0,)).mT, (0,))
    return lax.optimization_barrier(factor.mT.ravel()).reshape(factor.mT.shape)


def _by_transposing(*factors: Array, swapped: bool, shared: bool, dimension_numbers: Any, **params: Any) -> list[Array]:
    (first, second), ((rows, _), batch) = factors[::-1] if swapped else factors, dimension_numbers
    axes = (((first.ndim - 1,), rows), batch)
    product = lax.dot_general_p.bind(_transposed(first, shared), second, dimension_numbers=axes, **params)
    return [product.mT if swapped else product]


def with_library_products(kernel: Kernel) -> Kernel:
    """Return the kernel with a factor transposed in each product where that pays."""
    uses = Counter(v for e in kernel.equations if _sums_over_rows(e, kernel.avals) for v in e.operands)

    def replacement(equation: Equation) -> Replacement | None:
        if not _sums_over_rows(equation, kernel.avals):
            return None
        left, right = equation.operands
        (*_, rows, m), n = kernel.avals[left].shape, kernel.avals[right].shape[-1]
        if 2 * m <= n * uses[left] and m / uses[left] <= n / uses[right]:
            return functools.partial(_by_transposing, swapped=False, shared=uses[left] > 1, **equation.params)
        if 2 * n <= m * uses[right] and m <= rows:  # The result has to be transposed too.
            return functools.partial(_by_transposing, swapped=True, shared=uses[right] > 1, **equation.params)
        return None

    return spliced(kernel, replacement)


def _stored_in_order(array: Array, *, permutation: Any) -> list[Array]:
    array = lax.transpose(array, permutation)
    joined = lax.reshape(array, (array.shape[0] * array.shape[1], *array.shape[2:]))
    return [lax.reshape(lax.optimization_barrier(joined), array.shape)]


def with_stored_factors(kernel: Kernel) -> Kernel:
    """Return the kernel in which a factor whose batch axes were moved, such as attention's heads, is copied once.

    Unless two of its axes are joined, XLA leaves such an array in the old order and copies it for each product.
    """
    factors: set[int] = set()
    for primitive, _, operands, results in reversed(kernel.equations):
        if primitive.name == "dot_general" or (primitive.name == "reshape" and results[0] in factors):
            factors.update(operands)

    def replacement(equation: Equation) -> Replacement | None:
        if equation.primitive.name != "transpose" or equation.results[0] not in factors:
            return None
        batch = equation.params["permutation"][:-2]
        if batch == tuple(range(len(batch))) or math.prod(kernel.avals[equation.results[0]].shape) < _SMALL:
            return None
        return functools.partial(_stored_in_order, **equation.params)

    return spliced(kernel, replacement)
