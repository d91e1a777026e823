"""Tensors as text and as HTML."""

from rushlight._ops.display.card import CardMethods
from rushlight._ops.display.printing import PrintingMethods


class DisplayMethods(PrintingMethods, CardMethods):
    __slots__ = ()
