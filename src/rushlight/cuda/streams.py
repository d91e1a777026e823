"""Streams and events. XLA orders work by what it reads and writes, so no stream ever has to wait for another."""

from __future__ import annotations

import contextlib as _contextlib
import functools as _functools
import time as _time
from typing import Any as _Any

from rushlight.cuda import _devices


class Stream:
    """A name for an accelerator's one queue of work."""

    def __init__(self, device: _Any = None, priority: int = 0) -> None:
        self.device, self.priority = _devices.accelerator(device), priority

    def __enter__(self) -> Stream:
        self._choice = _devices.device(self.device)
        self._choice.__enter__()
        return self

    def __exit__(self, *exception: object) -> None:
        self._choice.__exit__()

    def synchronize(self) -> None:
        """Wait until the device has finished its work."""
        _devices.synchronize(self.device)

    def query(self) -> bool:
        """Finish the device's work, and say so."""
        self.synchronize()
        return True

    def record_event(self, event: Event | None = None) -> Event:
        """Record an event, or a new one, and return it."""
        event = event or Event()
        event.record(self)
        return event

    def wait_event(self, event: Event) -> None:
        """Do nothing: work already waits for what it reads."""

    def wait_stream(self, stream: Stream) -> None:
        """Do nothing: work already waits for what it reads."""


class Event:
    """A point in a device's work. Recording one that times waits for the work before it, and reads the clock."""

    def __init__(self, enable_timing: bool = False, blocking: bool = False, interprocess: bool = False) -> None:
        if interprocess:
            raise NotImplementedError("Event: processes cannot share an event")
        self._timing = enable_timing
        self._stream: Stream | None = None
        self._seconds: float | None = None

    def record(self, stream: Stream | None = None) -> None:
        """Mark the work given so far."""
        self._stream = stream or current_stream()
        if self._timing:
            self._stream.synchronize()
            self._seconds = _time.perf_counter()

    def synchronize(self) -> None:
        """Wait until the marked work is finished."""
        if self._stream is not None:
            self._stream.synchronize()

    def query(self) -> bool:
        """Finish the marked work, and say so."""
        self.synchronize()
        return True

    def wait(self, stream: Stream | None = None) -> None:
        """Do nothing: work already waits for what it reads."""

    def elapsed_time(self, end_event: Event) -> float:
        """Return the milliseconds from this event to a later one."""
        if self._seconds is None or end_event._seconds is None:
            raise ValueError("elapsed_time: both events must be made with enable_timing=True, and recorded")
        return (end_event._seconds - self._seconds) * 1000


_stream_of = _functools.cache(Stream)


def current_stream(device: _Any = None) -> Stream:
    """Return an accelerator's stream."""
    return _stream_of(_devices.accelerator(device))


default_stream = current_stream


class StreamContext(_devices.device):
    """Makes a stream's device the current one for a block."""

    def __init__(self, stream: Stream | None) -> None:
        super().__init__(stream and stream.device)


def stream(stream: Stream | None) -> _contextlib.AbstractContextManager[None]:
    """Make a stream's device the current one for a block."""
    return StreamContext(stream)


def is_current_stream_capturing() -> bool:
    """Tell whether a CUDA graph is being captured, which it never is."""
    return False
