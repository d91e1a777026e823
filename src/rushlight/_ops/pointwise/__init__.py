"""Ops that treat each element alone."""

from rushlight._ops.pointwise.arithmetic import ArithmeticMethods
from rushlight._ops.pointwise.bessel import BesselMethods
from rushlight._ops.pointwise.comparison import ComparisonMethods
from rushlight._ops.pointwise.complex_numbers import ComplexMethods
from rushlight._ops.pointwise.division import DivisionMethods
from rushlight._ops.pointwise.error_functions import ErrorFunctionMethods
from rushlight._ops.pointwise.gamma import GammaMethods
from rushlight._ops.pointwise.logic import LogicMethods
from rushlight._ops.pointwise.powers import PowerMethods
from rushlight._ops.pointwise.rounding import RoundingMethods
from rushlight._ops.pointwise.selection import SelectionMethods
from rushlight._ops.pointwise.trigonometry import TrigonometryMethods


class PointwiseMethods(
    ArithmeticMethods,
    BesselMethods,
    ComparisonMethods,
    ComplexMethods,
    DivisionMethods,
    ErrorFunctionMethods,
    GammaMethods,
    LogicMethods,
    PowerMethods,
    RoundingMethods,
    SelectionMethods,
    TrigonometryMethods,
):
    __slots__ = ()
