"""The record that `Tensor.options` returns, which `to` and the factories accept."""

from __future__ import annotations

import dataclasses
from typing import Any

from rushlight import _device, _dtypes, _formats


@dataclasses.dataclass(frozen=True)
class TensorOptions:
    """How to make a tensor like another. It unpacks as keywords: `zeros(2, **x.options())`."""

    dtype: _dtypes.dtype
    device: _device.device
    layout: _formats.layout
    requires_grad: bool = False

    def keys(self) -> list[str]:
        """Return the names of the options."""
        return list(vars(self))

    def __getitem__(self, name: str) -> Any:
        return vars(self)[name]
