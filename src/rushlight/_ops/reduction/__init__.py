"""Ops that summarise, accumulate, order or search along dimensions."""

from rushlight._ops.reduction.calculus import CalculusMethods
from rushlight._ops.reduction.covariance import CovarianceMethods
from rushlight._ops.reduction.distinct import DistinctMethods
from rushlight._ops.reduction.extremes import ExtremeMethods
from rushlight._ops.reduction.hashing import HashingMethods
from rushlight._ops.reduction.histograms import HistogramMethods
from rushlight._ops.reduction.moments import MomentMethods
from rushlight._ops.reduction.norms import NormMethods
from rushlight._ops.reduction.ranks import RankMethods
from rushlight._ops.reduction.scans import ScanMethods
from rushlight._ops.reduction.searching import SearchingMethods
from rushlight._ops.reduction.sorting import SortingMethods
from rushlight._ops.reduction.sums import SumMethods


class ReductionMethods(
    CalculusMethods,
    CovarianceMethods,
    DistinctMethods,
    ExtremeMethods,
    HashingMethods,
    HistogramMethods,
    MomentMethods,
    NormMethods,
    RankMethods,
    ScanMethods,
    SearchingMethods,
    SortingMethods,
    SumMethods,
):
    __slots__ = ()
