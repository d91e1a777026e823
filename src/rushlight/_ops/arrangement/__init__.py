"""Ops that make, join, rearrange, gather and scatter."""


class ArrangementMethods:
    __slots__ = ()
