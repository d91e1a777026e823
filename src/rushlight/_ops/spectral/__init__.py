"""Fourier transforms and windows."""


class SpectralMethods:
    __slots__ = ()
