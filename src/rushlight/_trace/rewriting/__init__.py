"""Passes over a whole CPU program, which do what XLA will not or may not. None changes an answer beyond rounding."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import jax

from rushlight._trace.kernel import trace_kernel
from rushlight._trace.rewriting.channels import with_channels_last

_PASSES = (with_channels_last,)


def rewritten(fn: Callable[..., Sequence[Any]], arguments: Sequence[jax.ShapeDtypeStruct]) -> Callable[..., list[Any]]:
    """Return a function that computes what `fn` does on arguments of these types, and that XLA runs more quickly."""
    kernel = trace_kernel(fn, arguments)
    for rewrite in _PASSES:
        kernel = rewrite(kernel)
    return kernel.emit
