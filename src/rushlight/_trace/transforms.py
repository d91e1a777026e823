"""Values that stand for others inside a transformation: JAX's own tracers, and the examples of `torch.vmap`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp

from rushlight._trace.narrowing import narrowed
from rushlight._trace.signature import Signature
from rushlight._trace.values import Value


class Mapping(Protocol):
    """One call of `torch.vmap`. A call made inside another has a greater `start`."""

    start: int

    def apply(self, signature: Signature, operands: Sequence[Value]) -> list[Value]:
        """Record an op for all the examples at once."""

    def any(self, flag: Value) -> Value:
        """Return whether a 0-d boolean is true for some example."""


class Batched(NamedTuple):
    """The data of a value that stands for each row of `rows`."""

    batch: Mapping
    rows: Value


def innermost_batch(operands: Sequence[Value]) -> Mapping | None:
    """Return the latest call of `torch.vmap` that any of `operands` belongs to."""
    batches = [value.data.batch for value in operands if type(value.data) is Batched]
    return max(batches, key=lambda batch: batch.start, default=None)


def apply_to_tracers(signature: Signature, operands: Sequence[Any]) -> list[Any]:
    """Return the results of an op on tracers, arrays and numbers. Calling its function keeps its derivative rules."""
    fn = signature.fn if jax.enable_x64.value else narrowed(signature)
    with jax.enable_x64(True):
        return list(fn(*map(jnp.asarray, operands)))
