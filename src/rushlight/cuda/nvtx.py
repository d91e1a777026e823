"""Named ranges, which appear in a trace taken with `jax.profiler`."""

import threading as _threading
from typing import Any as _Any

from jax import profiler as _profiler

_thread = _threading.local()


def range(msg: str, *args: _Any, **kwargs: _Any) -> _profiler.TraceAnnotation:
    """Name a block, with `msg` formatted by the other arguments."""
    return _profiler.TraceAnnotation(msg.format(*args, **kwargs))


def range_push(msg: str) -> int:
    """Open a range, and return how many enclose it."""
    opened = vars(_thread).setdefault("opened", [])
    opened.append(_profiler.TraceAnnotation(msg))
    opened[-1].__enter__()
    return len(opened) - 1


def range_pop() -> int:
    """Close the innermost range, and return how many enclosed it."""
    _thread.opened.pop().__exit__(None, None, None)
    return len(_thread.opened)
