"""Products and linear algebra."""

from rushlight._ops.linear.contractions import ContractionMethods
from rushlight._ops.linear.older_forms import FactorisationMethods
from rushlight._ops.linear.products import ProductMethods


class LinearMethods(ProductMethods, ContractionMethods, FactorisationMethods):
    __slots__ = ()
