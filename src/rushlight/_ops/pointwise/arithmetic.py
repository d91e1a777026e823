"""Sums, differences, products and quotients."""

from __future__ import annotations

from typing import TYPE_CHECKING

from jax import Array

from rushlight._base import TO_FLOAT, Number, binary_operator, inplace, pointwise, reflected_operator

if TYPE_CHECKING:
    from rushlight._tensor import Tensor


def _add(x: Array, y: Array, alpha: Array | None = None) -> Array:
    return x + (y if alpha is None else alpha * y)


def add(input: Tensor | Number, other: Tensor | Number, *, alpha: Number = 1, out: Tensor | None = None) -> Tensor:
    """Return `input + alpha * other`."""
    return pointwise(_add, input, other, None if alpha == 1 else alpha, out=out)


def _sub(x: Array, y: Array, alpha: Array | None = None) -> Array:
    if x.dtype == bool:
        raise RuntimeError("Subtraction, the `-` operator, with bool tensors is not supported; use `^` or `~`")
    return x - (y if alpha is None else alpha * y)


def sub(input: Tensor | Number, other: Tensor | Number, *, alpha: Number = 1, out: Tensor | None = None) -> Tensor:
    """Return `input - alpha * other`."""
    return pointwise(_sub, input, other, None if alpha == 1 else alpha, out=out)


def _mul(x: Array, y: Array) -> Array:
    return x * y


def mul(input: Tensor | Number, other: Tensor | Number, *, out: Tensor | None = None) -> Tensor:
    """Return the elementwise product."""
    return pointwise(_mul, input, other, out=out)


def _div(x: Array, y: Array) -> Array:
    return x / y


def true_divide(input: Tensor | Number, other: Tensor | Number, *, out: Tensor | None = None) -> Tensor:
    """Return the elementwise quotient, as floating-point numbers."""
    return pointwise(_div, input, other, promote=TO_FLOAT, out=out)


class ArithmeticMethods:
    __slots__ = ()
    add = add
    add_ = inplace(add)
    sub = sub
    sub_ = inplace(sub)
    mul = mul
    mul_ = inplace(mul)
    true_divide = true_divide
    true_divide_ = inplace(true_divide)
    __add__ = binary_operator(add)
    __radd__ = reflected_operator(add)
    __iadd__ = binary_operator(add_)
    __sub__ = binary_operator(sub)
    __rsub__ = reflected_operator(sub)
    __isub__ = binary_operator(sub_)
    __mul__ = binary_operator(mul)
    __rmul__ = reflected_operator(mul)
    __imul__ = binary_operator(mul_)
    __truediv__ = binary_operator(true_divide)
    __rtruediv__ = reflected_operator(true_divide)
    __itruediv__ = binary_operator(true_divide_)
