"""Holds Ctrl-C back while old buffers are gone and new ones are not yet in place."""

from __future__ import annotations

import importlib
import threading
from collections.abc import Callable
from typing import Any

# The functions of `signal` wrap these in enum conversions, which cost a twentieth of a small model's step.
_signal = importlib.import_module("_signal")


def uninterrupted(action: Callable[..., None], *arguments: Any) -> None:
    """Run `action`, and only then act on a SIGINT that arrived meanwhile."""
    # Python runs handlers in the main thread only, and has none to restore if one was installed from C.
    handler = _signal.getsignal(_signal.SIGINT)
    if not callable(handler) or threading.get_ident() != threading.main_thread().ident:
        return action(*arguments)
    caught: list[Any] = []
    try:
        _signal.signal(_signal.SIGINT, lambda number, frame: caught.append(frame))
        action(*arguments)
    finally:
        _signal.signal(_signal.SIGINT, handler)
        if caught:
            handler(_signal.SIGINT, caught.pop())
