"""Rewrites the body of each scan, and has a stacked result overwrite a stacked operand of its type.

JAX gives every stacked result a buffer of zeros. XLA makes one such buffer and copies it for each loop, and each step
then writes to memory that is not in the cache.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

from jax import Array, lax

from rushlight._trace.kernel import Equation, Kernel, flatten
from rushlight._trace.rewriting.splicing import Replacement, spliced
from rushlight._trace.rules.control import scan_counts

_SMALL = 4096  # Elements. XLA compiles a loop over small arrays in a way that cannot take a barrier.


def _scan(*operands: Array, body: Kernel, fixed: int, carried: int, length: int, reverse: bool) -> Sequence[Array]:
    constants, start, sequences = operands[:fixed], operands[fixed : fixed + carried], operands[fixed + carried :]
    stacks: list[Array] = []
    homes: dict[int, int] = {}  # For each sequence that is overwritten, the stack that it becomes.
    for row in [body.avals[variable] for variable in body.outputs[carried:]]:
        kind = ((length, *row.shape), row.dtype)
        spare = next((i for i, x in enumerate(sequences) if (x.shape, x.dtype) == kind and i not in homes), None)
        if spare is None or math.prod(row.shape) < _SMALL:
            stacks.append(lax.empty(*kind))
        else:
            homes[spare] = len(stacks)
            stacks.append(sequences[spare])

    def step(state: Any) -> Any:
        count, carry, stacks = state
        index = length - 1 - count if reverse else count
        read = functools.partial(lax.dynamic_index_in_dim, index=index, keepdims=False, allow_negative_indices=False)
        # Without the barrier XLA may fuse the read into later work, and then has to copy the whole stack.
        rows = [
            lax.optimization_barrier(read(stacks[homes[i]])) if i in homes else read(x) for i, x in enumerate(sequences)
        ]
        results = body.emit(*constants, *carry, *rows)
        write = functools.partial(lax.dynamic_update_index_in_dim, index=index, axis=0, allow_negative_indices=False)
        return count + 1, tuple(results[:carried]), list(map(write, stacks, results[carried:]))

    _, carry, stacks = lax.while_loop(lambda state: state[0] < length, step, (0, start, stacks))
    return *carry, *stacks


def with_loops_in_place(kernel: Kernel, rewrite: Callable[[Kernel], Kernel]) -> Kernel:
    """Return the kernel with each scan as a plain loop, whose body has been through `rewrite`."""

    def replacement(equation: Equation) -> Replacement | None:
        primitive, params, *sides = equation
        if primitive.name != "scan" or not params["length"]:
            return None
        fixed, carried = scan_counts(params["jaxpr"], *[[kernel.avals[v] for v in side] for side in sides])
        body = rewrite(flatten(params["jaxpr"]))
        return functools.partial(
            _scan, body=body, fixed=fixed, carried=carried, length=params["length"], reverse=params["reverse"]
        )

    return spliced(kernel, replacement)
