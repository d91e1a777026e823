"""Random numbers."""


class RandomMethods:
    __slots__ = ()
