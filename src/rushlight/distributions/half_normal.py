"""The half-normal distribution."""

from __future__ import annotations

import math

from rushlight import Tensor
from rushlight.distributions._folded import Folded
from rushlight.distributions.normal import Normal
from rushlight.distributions.transforms import AbsTransform


class HalfNormal(Folded):
    """The absolute value of a normal number with mean 0 and standard deviation `scale`."""

    def __init__(self, scale: Tensor | float, validate_args: bool | None = None) -> None:
        super().__init__(Normal(0, scale, validate_args=False), AbsTransform(), validate_args)

    @property
    def mean(self) -> Tensor:
        return math.sqrt(2 / math.pi) * self.scale

    @property
    def variance(self) -> Tensor:
        return (1 - 2 / math.pi) * self.scale.square()
