"""The precision of an accelerator's products, and preferences among attention kernels, of which there is one."""

import contextlib as _contextlib
from collections import abc as _abc

from rushlight import _device, _settings


class _Matmul:
    """Views of `set_float32_matmul_precision`, and permissions to round sums early, which XLA does not take up."""

    allow_fp16_reduced_precision_reduction = True
    allow_bf16_reduced_precision_reduction = True
    allow_fp16_accumulation = False

    @property
    def allow_tf32(self) -> bool:
        return _settings.get_float32_matmul_precision() != "highest"

    @allow_tf32.setter
    def allow_tf32(self, allowed: bool) -> None:
        _settings.set_float32_matmul_precision("high" if allowed else "highest")

    @property
    def fp32_precision(self) -> str:
        return "tf32" if self.allow_tf32 else "ieee"

    @fp32_precision.setter
    def fp32_precision(self, precision: str) -> None:
        if precision not in ("ieee", "tf32", "none"):
            raise RuntimeError(f"fp32_precision must be 'ieee', 'tf32' or 'none', got {precision!r}")
        self.allow_tf32 = precision == "tf32"


class _Preference:
    def __init__(self) -> None:
        self._enabled = True

    def get(self) -> bool:
        """Tell whether this attention kernel is allowed."""
        return self._enabled

    def set(self, enabled: bool) -> None:
        """Allow or forbid this attention kernel, which changes no result."""
        self._enabled = enabled


matmul = _Matmul()
_flash, _efficient, _math, _cudnn = _Preference(), _Preference(), _Preference(), _Preference()
flash_sdp_enabled, enable_flash_sdp = _flash.get, _flash.set
mem_efficient_sdp_enabled, enable_mem_efficient_sdp = _efficient.get, _efficient.set
math_sdp_enabled, enable_math_sdp = _math.get, _math.set
cudnn_sdp_enabled, enable_cudnn_sdp = _cudnn.get, _cudnn.set


@_contextlib.contextmanager
def sdp_kernel(
    enable_flash: bool = True, enable_math: bool = True, enable_mem_efficient: bool = True, enable_cudnn: bool = True
) -> _abc.Iterator[None]:
    """Accept a choice of attention kernels for a block."""
    yield


def is_built() -> bool:
    """Tell whether JAX has an accelerator."""
    return bool(_device.accelerators())
