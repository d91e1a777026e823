"""Labels for JAX's profiler. Ops run fused, so PyTorch's tables of time for each op cannot be made."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

import jax

__all__ = ["emit_nvtx", "profile", "record_function"]


@contextlib.contextmanager
def record_function(name: str, args: str | None = None) -> Iterator[None]:
    """Label a block or a function in a `jax.profiler` trace. Its ops may run later, when the trace is flushed."""
    with jax.profiler.TraceAnnotation(name if args is None else f"{name}({args})"):
        yield


def _refused(name: str, enabled: bool) -> contextlib.nullcontext[None]:
    if enabled:
        raise NotImplementedError(f"{name} is not supported, as ops run fused; use torch.explain or jax.profiler.trace")
    return contextlib.nullcontext()


def profile(enabled: bool = True, **options: Any) -> contextlib.nullcontext[None]:
    """Refuse to profile. Scripts that pass `enabled=False` run as they are."""
    return _refused("autograd.profiler.profile", enabled)


def emit_nvtx(enabled: bool = True, record_shapes: bool = False) -> contextlib.nullcontext[None]:
    """Refuse to label each op. Scripts that pass `enabled=False` run as they are."""
    return _refused("autograd.profiler.emit_nvtx", enabled)
