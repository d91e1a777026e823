"""Ops that summarise, accumulate, order or search along dimensions."""


class ReductionMethods:
    __slots__ = ()
