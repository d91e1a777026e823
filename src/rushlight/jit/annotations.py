"""The names that TorchScript code uses in its type annotations."""

import typing as _typing
from typing import Any as Any
from typing import Optional as Optional
from typing import Union as Union

List, Dict, Tuple = list, dict, tuple

_T = _typing.TypeVar("_T")
BroadcastingList1: _typing.TypeAlias = Union[_T, list[_T]]  # noqa: UP007
BroadcastingList2 = BroadcastingList3 = BroadcastingList1
