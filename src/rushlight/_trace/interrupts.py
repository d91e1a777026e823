"""Holds Ctrl-C back while old buffers are gone and new ones are not yet in place."""

from __future__ import annotations

import signal
import threading
from collections.abc import Callable
from typing import Any


def uninterrupted(action: Callable[..., None], *arguments: Any) -> None:
    """Run `action`, and only then act on a SIGINT that arrived meanwhile."""
    # Python runs handlers in the main thread only, and has none to restore if one was installed from C.
    handler = signal.getsignal(signal.SIGINT)
    if not callable(handler) or threading.current_thread() is not threading.main_thread():
        return action(*arguments)
    caught: list[Any] = []
    try:
        signal.signal(signal.SIGINT, lambda number, frame: caught.append(frame))
        action(*arguments)
    finally:
        signal.signal(signal.SIGINT, handler)
        if caught:
            handler(signal.SIGINT, caught.pop())
