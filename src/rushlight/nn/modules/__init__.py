"""The classes of `nn`, in modules named as PyTorch names them."""

from rushlight.nn.modules._public import *
