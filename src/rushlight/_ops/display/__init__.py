"""Tensors as text."""


class DisplayMethods:
    __slots__ = ()
