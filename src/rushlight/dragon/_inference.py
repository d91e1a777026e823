"""The shape and dtype of a symbolic result, found by running the op on the meta device.

What is unknown of an operand is guessed in several ways, and only what all the guesses agree on is reported.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import rushlight
from rushlight.dragon._rules import as_dtype

_SIZES = (720, 5040, 1)  # Two with many divisors, so that reshapes succeed, and the one that broadcasts.
_RANKS = range(1, 5)


class Outline(NamedTuple):
    """What is known of a tensor without its value."""

    shape: tuple[int | None, ...] | None = None
    dtype: str | None = None

    @property
    def has_shape(self) -> bool:
        """Whether every size is known."""
        return self.shape is not None and None not in self.shape


def _run(op: Callable[..., Any], operands: Sequence[Any], size: int = 1, rank: int = 0, dtype: str = "float32") -> Any:
    def stand_in(outline: Outline) -> rushlight.Tensor:
        shape = (None,) * rank if outline.shape is None else outline.shape
        return rushlight.empty([size if n is None else n for n in shape], dtype=as_dtype(outline.dtype or dtype))

    with rushlight.device("meta"):
        return op(*[stand_in(operand) if isinstance(operand, Outline) else operand for operand in operands])


def _agreed(values: Iterable[Any]) -> Any:
    first, *others = set(values)
    return None if others else first


def infer(op: Callable[..., Any], operands: Sequence[Any], fallback: Outline) -> Outline:
    """Return what is known of `op` of these outlines and numbers. If they are complete, its errors are raised now."""
    outlines = [operand for operand in operands if isinstance(operand, Outline)]
    has_shapes, has_dtypes = all(o.has_shape for o in outlines), all(o.dtype for o in outlines)
    if has_shapes and has_dtypes:
        result = _run(op, operands)
        return Outline(tuple(result.shape), result.dtype._name)
    has_ranks = all(outline.shape is not None for outline in outlines)
    known_sizes = [size for outline in outlines for size in outline.shape or () if size]
    results = []
    for rank in _RANKS[:1] if has_ranks else _RANKS:
        for size in _SIZES[:1] if has_shapes else dict.fromkeys([*_SIZES, *known_sizes]):
            for dtype in ("float32",) if has_dtypes else ("float32", "int32"):
                with contextlib.suppress(RuntimeError, ValueError, IndexError, TypeError):
                    results.append((size, _run(op, operands, size, rank, dtype)))
        if results:
            break
    if not results:
        return fallback
    kind = _agreed(result.dtype._name for _, result in results)
    if not has_ranks:
        return Outline(fallback.shape, kind)
    shapes = [result.shape for _, result in results if result.ndim == results[0][1].ndim]
    if not has_shapes and len({size for size, _ in results}) == 1:  # One guess cannot show which sizes follow it.
        return Outline(fallback.shape or (None,) * len(shapes[0]), kind)
    return Outline(tuple([_agreed(sizes) for sizes in zip(*shapes, strict=True)]), kind)
