"""The Python conventions that ops share: operators, NumPy's keywords and named results."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from rushlight._base.recording import from_host
from rushlight._base.state import TensorBase

if TYPE_CHECKING:
    from rushlight._tensor import Tensor

F = TypeVar("F", bound=Callable[..., Any])

_OPERANDS = (TensorBase, float, int, complex, np.number, np.bool_)
_NUMPY_NAMES = {"axis": "dim", "keepdims": "keepdim", "x": "input", "a": "input", "x1": "input", "x2": "other"}


def binary_operator(op: Callable[[Any, Any], Tensor]) -> Callable[[Any, Any], Tensor]:
    """Return `op` as a method such as `__add__`, which takes ndarrays too and leaves other types their turn."""

    def method(self: Tensor, other: Any) -> Any:
        if isinstance(other, _OPERANDS):
            return op(self, other)
        return op(self, from_host(np.array(other))) if isinstance(other, np.ndarray) else NotImplemented

    return method


def reflected_operator(op: Callable[[Any, Any], Tensor]) -> Callable[[Any, Any], Tensor]:
    """Return `op` as a method such as `__radd__`."""
    return binary_operator(lambda self, other: op(other, self))


def numpy_keywords(op: F) -> F:
    """Let `op` take `axis` for `dim`, `keepdims` for `keepdim`, `x`, `a` or `x1` for `input`, and `x2` for `other`."""

    @functools.wraps(op)
    def wrapper(*arguments: Any, **keywords: Any) -> Any:
        if keywords and not _NUMPY_NAMES.keys().isdisjoint(keywords):
            renamed = {_NUMPY_NAMES.get(name, name): value for name, value in keywords.items()}
            if len(renamed) < len(keywords):
                raise TypeError(f"{op.__name__}() got the same argument under two names: {', '.join(keywords)}")
            keywords = renamed
        return op(*arguments, **keywords)

    return wrapper  # type: ignore[return-value]


class _Result(tuple[Any, ...]):
    __slots__ = ()
    __match_args__: tuple[str, ...]

    def __new__(cls, fields: Iterable[Any], attributes: Any = None) -> _Result:
        return super().__new__(cls, fields)  # PyTorch pickles its results with an empty dictionary of attributes.

    def __repr__(self) -> str:
        fields = ",\n".join(f"{name}={value!r}" for name, value in zip(self.__match_args__, self, strict=True))
        return f"torch.return_types.{type(self).__name__}(\n{fields})"

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuild_result, (type(self).__name__, tuple(self))


RESULT_TYPES: dict[str, Any] = {}
"""The classes that `torch.return_types` offers."""


def _rebuild_result(name: str, fields: tuple[Any, ...]) -> Any:
    return RESULT_TYPES[name](fields)


def result_tuple(name: str, *fields: str) -> Any:
    """Return the named tuple class of an op's results. Like PyTorch's, it is built from one sequence."""
    members = {field: property(operator.itemgetter(index)) for index, field in enumerate(fields)}
    namespace = {"__slots__": (), "__module__": "rushlight.return_types", "__match_args__": fields, **members}
    return RESULT_TYPES.setdefault(name, type(name, (_Result,), namespace))
