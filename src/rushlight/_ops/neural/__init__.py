"""The activations, normalisations, losses and attention of neural networks."""


class NeuralMethods:
    __slots__ = ()
