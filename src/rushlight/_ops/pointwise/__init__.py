"""Ops that treat each element alone."""

from rushlight._ops.pointwise.arithmetic import ArithmeticMethods


class PointwiseMethods(ArithmeticMethods):
    __slots__ = ()
