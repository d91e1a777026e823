"""Tensors whose numbers the host works out in double precision: windows and frequencies."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from rushlight import _device, _dtypes
from rushlight._base import from_host
from rushlight._formats import require_strided
from rushlight._trace.values import Host

if TYPE_CHECKING:
    from rushlight._tensor import Tensor


def table(numbers: Host, dtype: Any, layout: Any, device: Any, requires_grad: bool) -> Tensor:
    """Return `numbers` as a floating-point tensor, given a factory's usual options."""
    require_strided(layout)
    to = _dtypes.get_default_dtype() if dtype is None else _dtypes.as_dtype(dtype)
    if not to.is_floating_point:
        raise RuntimeError(f"windows and frequencies need a floating point dtype, got {to}")
    return from_host(numbers.astype(to._numpy), _device.resolve(device)).requires_grad_(requires_grad)
