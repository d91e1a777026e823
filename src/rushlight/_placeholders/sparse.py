"""Sparse tensors."""

from rushlight._placeholders._refusal import refuse

refuse(__name__, "sparse tensors", "FloatTensor", "DoubleTensor", "LongTensor", "mm", "addmm", "sum", "softmax")
