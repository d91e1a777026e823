"""The older spelling of `amp`, with "cpu" as the device."""

from typing import Any as _Any

from rushlight import _dtypes
from rushlight import amp as _amp


class autocast(_amp.autocast):
    """`amp.autocast` on "cpu"."""

    def __init__(
        self, enabled: bool = True, dtype: _dtypes.dtype = _dtypes.bfloat16, cache_enabled: bool = True
    ) -> None:
        super().__init__("cpu", dtype, enabled, cache_enabled)


class GradScaler(_amp.GradScaler):
    """`amp.GradScaler` on "cpu"."""

    def __init__(self, *args: _Any, **kwargs: _Any) -> None:
        super().__init__("cpu", *args, **kwargs)
