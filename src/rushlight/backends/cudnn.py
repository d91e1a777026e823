"""Preferences that scripts assign. XLA chooses and tunes convolution kernels itself, so none of them is read.

Convolutions take their precision from `set_float32_matmul_precision`, as other products do.
"""

import contextlib as _contextlib
import types as _types
from collections import abc as _abc

enabled = True
benchmark = False
deterministic = False
allow_tf32 = True
conv = _types.SimpleNamespace(fp32_precision="tf32")
rnn = _types.SimpleNamespace(fp32_precision="tf32")


def is_available() -> bool:
    """Tell whether cuDNN can be called directly, which it cannot."""
    return False


def version() -> int | None:
    """Return `None`, as for a build without cuDNN."""
    return None


@_contextlib.contextmanager
def flags(
    enabled: bool = False, benchmark: bool = False, deterministic: bool = False, allow_tf32: bool = True
) -> _abc.Iterator[None]:
    """Assign the preferences for a block."""
    chosen = {"enabled": enabled, "benchmark": benchmark, "deterministic": deterministic, "allow_tf32": allow_tf32}
    outer = {name: globals()[name] for name in chosen}
    globals().update(chosen)
    try:
        yield
    finally:
        globals().update(outer)
