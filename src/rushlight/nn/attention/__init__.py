"""Choosing an attention kernel. There is one, which XLA compiles, so every choice gives the same result."""

from __future__ import annotations

import contextlib as _contextlib
import enum as _enum
from collections import abc as _abc
from typing import Any as _Any

from rushlight._submodules import submodule_or_error as _submodule_or_error

__all__ = ["SDPBackend", "sdpa_kernel"]


class SDPBackend(_enum.Enum):
    """PyTorch's names for its attention kernels."""

    ERROR = -1
    MATH = 0
    FLASH_ATTENTION = 1
    EFFICIENT_ATTENTION = 2
    CUDNN_ATTENTION = 3
    OVERRIDEABLE = 4


@_contextlib.contextmanager
def sdpa_kernel(backends: list[SDPBackend] | SDPBackend, set_priority: bool = False) -> _abc.Iterator[None]:
    """Accept a choice of kernels for the block, or for the decorated function."""
    if not all(isinstance(one, SDPBackend) for one in (backends if isinstance(backends, list) else [backends])):
        raise AssertionError(f"sdpa_kernel: backends must be an SDPBackend or a list of them, got {backends!r}")
    yield


def __getattr__(name: str) -> _Any:
    return _submodule_or_error(__name__, name)
