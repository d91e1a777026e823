"""The members of ATen's C++ `TensorBase`, and the methods of Dragon's tensor, that PyTorch's Python tensor lacks."""

from rushlight._ops.aten.accessors import AccessorMethods
from rushlight._ops.aten.autograd_state import AutogradStateMethods
from rushlight._ops.aten.metadata import MetadataMethods
from rushlight._ops.aten.replacing import ReplacingMethods


class AtenMethods(AccessorMethods, AutogradStateMethods, ReplacingMethods, MetadataMethods):
    __slots__ = ("_notes",)
