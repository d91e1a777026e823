"""The activations, normalisations, losses and attention of neural networks."""

from rushlight._ops.neural import activation, native, softmax


class NeuralMethods:
    __slots__ = ()
    relu = native.relu
    relu_ = activation.relu_
    prelu = activation.prelu
    hardshrink = activation.hardshrink
    log_softmax = softmax.log_softmax
    softmax = softmax.softmax
