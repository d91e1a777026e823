"""Products and linear algebra."""


class LinearMethods:
    __slots__ = ()
