"""Tensors as text."""

from typing import Any

import numpy as np

from rushlight._base import peek


class DisplayMethods:
    __slots__ = ()

    def __repr__(self: Any) -> str:
        return f"tensor({np.array2string(peek(self), precision=4, separator=', ', prefix='tensor(')})"

    def __format__(self: Any, spec: str) -> str:
        return object.__format__(self, spec) if self.ndim else format(self.item(), spec)
