"""Products and linear algebra."""

from rushlight._ops.linear.products import ProductMethods


class LinearMethods(ProductMethods):
    __slots__ = ()
