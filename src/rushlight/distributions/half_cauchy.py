"""The half-Cauchy distribution."""

from __future__ import annotations

import math

import rushlight as rl
from rushlight import Tensor
from rushlight.distributions._folded import Folded
from rushlight.distributions.cauchy import Cauchy
from rushlight.distributions.transforms import AbsTransform


class HalfCauchy(Folded):
    """The absolute value of a Cauchy number centred on 0. Its median is `scale`."""

    def __init__(self, scale: Tensor | float, validate_args: bool | None = None) -> None:
        super().__init__(Cauchy(0, scale, validate_args=False), AbsTransform(), validate_args)

    @property
    def mean(self) -> Tensor:
        return rl.full_like(self.scale, math.inf)

    @property
    def variance(self) -> Tensor:
        return rl.full_like(self.scale, math.inf)
