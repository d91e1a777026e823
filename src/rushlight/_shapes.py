"""Shapes and dimension arguments, with PyTorch's errors."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable, Sequence
from typing import Any

Shape = tuple[int, ...]


class Size(tuple[int, ...]):
    """A tensor's shape."""

    __module__ = "rushlight"
    __slots__ = ()

    def __new__(cls, sizes: Iterable[Any] = ()) -> Size:
        return tuple.__new__(cls, map(operator.index, sizes))

    def numel(self) -> int:
        """Return the number of elements in a tensor of this shape."""
        return math.prod(self)

    def __getitem__(self, key: Any) -> Any:
        item = tuple.__getitem__(self, key)
        return item if type(item) is int else tuple.__new__(Size, item)

    def __add__(self, other: Any) -> Any:
        return Size((*self, *other)) if isinstance(other, tuple) else NotImplemented

    def __radd__(self, other: Any) -> Any:
        return Size((*other, *self)) if isinstance(other, tuple) else NotImplemented

    def __mul__(self, count: Any) -> Size:
        return Size(tuple(self) * count)

    __rmul__ = __mul__

    def __repr__(self) -> str:
        return f"torch.Size({list(self)})"

    def __reduce__(self) -> tuple[Any, ...]:
        return Size, (tuple(self),)


def as_ints(arguments: Sequence[Any]) -> Shape:
    """Return the integers of a `*size` parameter, whether it was called as `f(2, 3)` or `f((2, 3))`."""
    if len(arguments) == 1 and isinstance(arguments[0], (tuple, list)):
        arguments = arguments[0]
    return tuple(map(operator.index, arguments))


def wrap_dim(dim: Any, ndim: int) -> int:
    """Return `dim` counted from the front. A 0-d tensor accepts 0 and -1."""
    index: int = operator.index(dim)
    rank = ndim or 1
    if not -rank <= index < rank:
        raise IndexError(f"Dimension out of range (expected to be in range of [{-rank}, {rank - 1}], but got {index})")
    return index % rank


def wrap_dims(dims: Any, ndim: int) -> Shape:
    """Return one or several distinct dimensions counted from the front, in the order given."""
    wrapped = tuple([wrap_dim(dim, ndim) for dim in (dims if isinstance(dims, (tuple, list)) else (dims,))])
    if len(set(wrapped)) < len(wrapped):
        raise RuntimeError(f"a dim appears multiple times in the list of dims {list(dims)}")
    return wrapped


def broadcast(*shapes: Sequence[int]) -> Shape:
    """Return the shape that all of `shapes` stretch to."""
    result = [1] * max(map(len, shapes), default=0)
    for shape in shapes:
        for dim, size in enumerate(shape, len(result) - len(shape)):
            if result[dim] == 1:
                result[dim] = size
            elif size not in (1, result[dim]):
                raise RuntimeError(
                    f"The size of tensor a ({result[dim]}) must match the size of tensor b ({size}) at non-singleton "
                    f"dimension {dim}; the shapes are {' and '.join(str(list(s)) for s in shapes)}"
                )
    return tuple(result)


def inverse_order(order: Sequence[int]) -> Shape:
    """Return the permutation that undoes `order`."""
    return tuple(sorted(range(len(order)), key=order.__getitem__))
