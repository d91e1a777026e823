"""The Cauchy distribution."""

from __future__ import annotations

import math
from collections.abc import Sequence

import rushlight as rl
from rushlight import Size, Tensor
from rushlight.distributions import constraints
from rushlight.distributions.distribution import Distribution


class Cauchy(Distribution):
    """A bell with tails too heavy for a mean: half its mass lies within `scale` of `loc`."""

    arg_constraints = {"loc": constraints.real, "scale": constraints.positive}
    support, has_rsample = constraints.real, True
    loc: Tensor
    scale: Tensor

    def __init__(self, loc: Tensor | float, scale: Tensor | float, validate_args: bool | None = None) -> None:
        self._init_scalar(validate_args, loc=loc, scale=scale)

    @property
    def mean(self) -> Tensor:
        return rl.full_like(self.loc, math.nan)

    @property
    def mode(self) -> Tensor:
        return self.loc

    @property
    def variance(self) -> Tensor:
        return rl.full_like(self.loc, math.inf)

    def rsample(self, sample_shape: Sequence[int] = Size()) -> Tensor:
        return self.loc + self.scale * self.loc.new_empty(self._extended_shape(sample_shape)).cauchy_()

    def log_prob(self, value: Tensor) -> Tensor:
        z = (self._checked(value) - self.loc) / self.scale
        return -rl.log(math.pi * self.scale) - z.square().log1p()

    def cdf(self, value: Tensor) -> Tensor:
        return 0.5 + rl.atan((self._checked(value) - self.loc) / self.scale) / math.pi

    def icdf(self, value: Tensor) -> Tensor:
        return self.loc + self.scale * rl.tan((value - 0.5) * math.pi)

    def entropy(self) -> Tensor:
        return rl.log(4 * math.pi * self.scale)
