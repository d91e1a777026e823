"""The classes of `nn`, in modules named as PyTorch names them."""

from rushlight.nn.modules._public_core import *
from rushlight.nn.modules._public_neural import *
from rushlight.nn.modules._public_spatial import *
