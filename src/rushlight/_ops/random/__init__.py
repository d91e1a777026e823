"""Random numbers."""

from rushlight._ops.random.continuous import ContinuousMethods
from rushlight._ops.random.discrete import DiscreteMethods


class RandomMethods(ContinuousMethods, DiscreteMethods):
    __slots__ = ()
