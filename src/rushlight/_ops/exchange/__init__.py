"""Exchanging tensors with other array libraries."""

from rushlight._ops.exchange.dlpack import DLPackMethods


class ExchangeMethods(DLPackMethods):
    __slots__ = ()
