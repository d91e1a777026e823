"""Ops that treat each element alone."""

from rushlight._ops.pointwise.arithmetic import ArithmeticMethods
from rushlight._ops.pointwise.comparison import ComparisonMethods
from rushlight._ops.pointwise.division import DivisionMethods
from rushlight._ops.pointwise.logic import LogicMethods
from rushlight._ops.pointwise.powers import PowerMethods
from rushlight._ops.pointwise.rounding import RoundingMethods
from rushlight._ops.pointwise.selection import SelectionMethods
from rushlight._ops.pointwise.trigonometry import TrigonometryMethods


class PointwiseMethods(
    ArithmeticMethods,
    ComparisonMethods,
    DivisionMethods,
    LogicMethods,
    PowerMethods,
    RoundingMethods,
    SelectionMethods,
    TrigonometryMethods,
):
    __slots__ = ()
