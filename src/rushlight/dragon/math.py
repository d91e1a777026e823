"""Arithmetic and comparisons. A binary function takes its two operands as one list."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

from rushlight.dragon._functions import binary, named
from rushlight.dragon._tensor import Tensor, as_tensor

__all__ = [
    "add",
    "div",
    "equal",
    "greater",
    "greater_equal",
    "less",
    "less_equal",
    "matmul",
    "mul",
    "negative",
    "not_equal",
    "sub",
]


def add(inputs: Sequence[Any], **kwargs: Any) -> Tensor:
    """Return the sum."""
    return binary(operator.add, inputs, kwargs)


def sub(inputs: Sequence[Any], **kwargs: Any) -> Tensor:
    """Return the difference."""
    return binary(operator.sub, inputs, kwargs)


def mul(inputs: Sequence[Any], **kwargs: Any) -> Tensor:
    """Return the elementwise product."""
    return binary(operator.mul, inputs, kwargs)


def div(inputs: Sequence[Any], **kwargs: Any) -> Tensor:
    """Return the quotient, which for integers is rounded toward zero."""
    return binary(operator.truediv, inputs, kwargs)


def matmul(inputs: Sequence[Any], **kwargs: Any) -> Tensor:
    """Return the matrix product."""
    return binary(operator.matmul, inputs, kwargs)


def equal(inputs: Sequence[Any], **kwargs: Any) -> Tensor:
    """Tell where the operands are equal."""
    return binary(operator.eq, inputs, kwargs)


def not_equal(inputs: Sequence[Any], **kwargs: Any) -> Tensor:
    """Tell where the operands differ."""
    return binary(operator.ne, inputs, kwargs)


def less(inputs: Sequence[Any], **kwargs: Any) -> Tensor:
    """Tell where the first operand is the smaller."""
    return binary(operator.lt, inputs, kwargs)


def less_equal(inputs: Sequence[Any], **kwargs: Any) -> Tensor:
    """Tell where the first operand is at most the second."""
    return binary(operator.le, inputs, kwargs)


def greater(inputs: Sequence[Any], **kwargs: Any) -> Tensor:
    """Tell where the first operand is the larger."""
    return binary(operator.gt, inputs, kwargs)


def greater_equal(inputs: Sequence[Any], **kwargs: Any) -> Tensor:
    """Tell where the first operand is at least the second."""
    return binary(operator.ge, inputs, kwargs)


def negative(inputs: Any, **kwargs: Any) -> Tensor:
    """Return each element with the opposite sign."""
    return named(-as_tensor(inputs), kwargs)
