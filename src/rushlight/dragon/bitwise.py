"""Operations on bits, which for booleans are logical. A binary function takes its two operands as one list."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

from rushlight.dragon._functions import binary, named
from rushlight.dragon._tensor import Tensor, as_tensor

__all__ = ["bitwise_and", "bitwise_or", "bitwise_xor", "invert"]


def bitwise_and(inputs: Sequence[Any], **kwargs: Any) -> Tensor:
    """Return the bits set in both operands."""
    return binary(operator.and_, inputs, kwargs)


def bitwise_or(inputs: Sequence[Any], **kwargs: Any) -> Tensor:
    """Return the bits set in either operand."""
    return binary(operator.or_, inputs, kwargs)


def bitwise_xor(inputs: Sequence[Any], **kwargs: Any) -> Tensor:
    """Return the bits set in just one operand."""
    return binary(operator.xor, inputs, kwargs)


def invert(inputs: Any, **kwargs: Any) -> Tensor:
    """Return each element with its bits flipped."""
    return named(~as_tensor(inputs), kwargs)
