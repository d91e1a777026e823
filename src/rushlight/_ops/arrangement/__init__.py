"""Ops that make, join, rearrange, gather and scatter."""

from rushlight._ops.arrangement.dense import DenseMethods
from rushlight._ops.arrangement.diagonals import DiagonalMethods
from rushlight._ops.arrangement.factories import FactoryMethods
from rushlight._ops.arrangement.gathering import GatheringMethods
from rushlight._ops.arrangement.mapping import MappingMethods
from rushlight._ops.arrangement.repeating import RepeatingMethods
from rushlight._ops.arrangement.scattering import ScatteringMethods
from rushlight._ops.arrangement.splitting import SplittingMethods
from rushlight._ops.arrangement.view_copies import ViewCopyMethods


class ArrangementMethods(
    DenseMethods,
    DiagonalMethods,
    FactoryMethods,
    GatheringMethods,
    MappingMethods,
    RepeatingMethods,
    ScatteringMethods,
    SplittingMethods,
    ViewCopyMethods,
):
    __slots__ = ()
