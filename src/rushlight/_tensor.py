"""The finished `Tensor`: its state, and the methods of every family of ops."""

from rushlight._base import TensorBase
from rushlight._ops.arrangement import ArrangementMethods
from rushlight._ops.aten import AtenMethods
from rushlight._ops.core import CoreMethods
from rushlight._ops.display import DisplayMethods
from rushlight._ops.exchange import ExchangeMethods
from rushlight._ops.linear import LinearMethods
from rushlight._ops.neural import NeuralMethods
from rushlight._ops.pointwise import PointwiseMethods
from rushlight._ops.random import RandomMethods
from rushlight._ops.reduction import ReductionMethods
from rushlight._ops.spectral import SpectralMethods
from rushlight._ops.storing import StoringMethods
from rushlight._ops.storing.pickling import _rebuild_from_type_v2 as _rebuild_from_type_v2  # Named by pickles.


class Tensor(
    AtenMethods,
    PointwiseMethods,
    ReductionMethods,
    ArrangementMethods,
    LinearMethods,
    RandomMethods,
    NeuralMethods,
    SpectralMethods,
    StoringMethods,
    ExchangeMethods,
    DisplayMethods,
    CoreMethods,
):
    """A mutable n-dimensional array, whose operations are recorded and run by XLA."""

    __module__ = "rushlight"
    __slots__ = ()
    __hash__ = object.__hash__


TensorBase._concrete = Tensor  # Lets lower layers build results without importing this module.
