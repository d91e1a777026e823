"""The older spelling of `amp`, with "cuda" as the device."""

import functools as _functools
from typing import Any as _Any

from rushlight import _dtypes
from rushlight import amp as _amp


class autocast(_amp.autocast):
    """`amp.autocast` on "cuda"."""

    def __init__(
        self, enabled: bool = True, dtype: _dtypes.dtype = _dtypes.float16, cache_enabled: bool = True
    ) -> None:
        super().__init__("cuda", dtype, enabled, cache_enabled)


class GradScaler(_amp.GradScaler):
    """`amp.GradScaler` on "cuda"."""

    def __init__(self, *args: _Any, **kwargs: _Any) -> None:
        super().__init__("cuda", *args, **kwargs)


custom_fwd = _functools.partial(_amp.custom_fwd, device_type="cuda")
custom_bwd = _functools.partial(_amp.custom_bwd, device_type="cuda")
