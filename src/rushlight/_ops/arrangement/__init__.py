"""Ops that make, join, rearrange, gather and scatter."""

from rushlight._ops.arrangement.diagonals import DiagonalMethods
from rushlight._ops.arrangement.factories import FactoryMethods
from rushlight._ops.arrangement.gathering import GatheringMethods
from rushlight._ops.arrangement.repeating import RepeatingMethods


class ArrangementMethods(DiagonalMethods, FactoryMethods, GatheringMethods, RepeatingMethods):
    __slots__ = ()
