"""PyTorch's profiler. Its labels are real, and appear in a trace taken with `jax.profiler`."""

import contextlib
import enum
from collections.abc import Iterator

import jax

from rushlight._placeholders._refusal import refuse


class ProfilerActivity(enum.Enum):
    CPU = 0
    CUDA = 2


@contextlib.contextmanager
def record_function(name: str, args: str | None = None) -> Iterator[None]:
    """Label a block or a function."""
    with jax.profiler.TraceAnnotation(name if args is None else f"{name}({args})"):
        yield


_FEATURE = "PyTorch's profiler; use rushlight.explain() or jax.profiler"
refuse(__name__, _FEATURE, "profile", "schedule", "tensorboard_trace_handler")
