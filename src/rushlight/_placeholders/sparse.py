"""Sparse tensors."""

from rushlight._placeholders._refusal import Refused, refused

mm = addmm = sum = softmax = log_softmax = refused("sparse tensors")


class FloatTensor(Refused, feature="sparse tensors"): ...


class DoubleTensor(Refused, feature="sparse tensors"): ...


class LongTensor(Refused, feature="sparse tensors"): ...
