"""Passes over a whole CPU program, which do what XLA will not or may not. None changes an answer beyond rounding."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax

from rushlight._trace.kernel import Kernel, trace_kernel
from rushlight._trace.rewriting.channels import with_channels_last
from rushlight._trace.rewriting.convolutions import with_quick_convolutions
from rushlight._trace.rewriting.guards import emit_guarded
from rushlight._trace.rewriting.joining import with_pieces_joined
from rushlight._trace.rewriting.loops import with_loops_in_place
from rushlight._trace.rewriting.merging import merged
from rushlight._trace.rewriting.powers import with_powers_multiplied
from rushlight._trace.rewriting.products import with_library_products, with_parallel_batches, with_stored_factors
from rushlight._trace.rewriting.storing import with_planned_storage


def _with_loops_in_place(kernel: Kernel) -> Kernel:
    return with_loops_in_place(kernel, lambda body: with_planned_storage(_with_loops_in_place(merged(body))))


_PASSES = (
    with_channels_last,
    with_quick_convolutions,
    with_powers_multiplied,
    merged,
    # With JAX 0.12, YNNPACK reads a transposed factor itself, and more quickly.
    *((with_library_products, merged) if jax.__version_info__ < (0, 12) else ()),
    with_pieces_joined,
    with_stored_factors,
    with_parallel_batches,
    _with_loops_in_place,
    with_planned_storage,  # Last, since its result can only be emitted.
)


def rewritten(fn: Callable[..., Sequence[Any]], arguments: Sequence[jax.ShapeDtypeStruct]) -> Callable[..., list[Any]]:
    """Return a function that computes what `fn` does on arguments of these types, and that XLA runs more quickly."""
    kernel = trace_kernel(fn, arguments)
    for rewrite in _PASSES:
        kernel = rewrite(kernel)
    return functools.partial(emit_guarded, kernel)
