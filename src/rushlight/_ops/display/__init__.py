"""Tensors as text."""

from rushlight._ops.display.printing import PrintingMethods


class DisplayMethods(PrintingMethods):
    __slots__ = ()
