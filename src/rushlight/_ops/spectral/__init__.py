"""Fourier transforms and windows."""

from rushlight._ops.spectral.short_time import ShortTimeMethods


class SpectralMethods(ShortTimeMethods):
    __slots__ = ()
