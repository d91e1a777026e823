"""Layers, losses and containers."""

from typing import Any as _Any

from rushlight._submodules import submodule_or_error as _submodule_or_error
from rushlight.nn import functional as functional
from rushlight.nn import init as init
from rushlight.nn import utils as utils
from rushlight.nn.modules._public import *
from rushlight.nn.parameter import Buffer as Buffer
from rushlight.nn.parameter import Parameter as Parameter
from rushlight.nn.parameter import UninitializedBuffer as UninitializedBuffer
from rushlight.nn.parameter import UninitializedParameter as UninitializedParameter


def __getattr__(name: str) -> _Any:
    if name == "DataParallel":
        return _submodule_or_error(__name__, "parallel").DataParallel
    return _submodule_or_error(__name__, name)
