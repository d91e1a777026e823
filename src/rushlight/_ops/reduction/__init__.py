"""Ops that summarise, accumulate, order or search along dimensions."""

from rushlight._ops.reduction.extremes import ExtremeMethods
from rushlight._ops.reduction.moments import MomentMethods
from rushlight._ops.reduction.norms import NormMethods
from rushlight._ops.reduction.scans import ScanMethods
from rushlight._ops.reduction.searching import SearchingMethods
from rushlight._ops.reduction.sorting import SortingMethods
from rushlight._ops.reduction.sums import SumMethods


class ReductionMethods(
    ExtremeMethods, MomentMethods, NormMethods, ScanMethods, SearchingMethods, SortingMethods, SumMethods
):
    __slots__ = ()
