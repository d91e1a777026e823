"""The Laplace distribution."""

from __future__ import annotations

import math
from collections.abc import Sequence

import rushlight as rl
from rushlight import Size, Tensor
from rushlight.distributions import constraints
from rushlight.distributions.distribution import Distribution


class Laplace(Distribution):
    """An exponential tail of mean `scale` on each side of `loc`."""

    arg_constraints = {"loc": constraints.real, "scale": constraints.positive}
    support, has_rsample = constraints.real, True
    loc: Tensor
    scale: Tensor

    def __init__(self, loc: Tensor | float, scale: Tensor | float, validate_args: bool | None = None) -> None:
        self._init_scalar(validate_args, loc=loc, scale=scale)

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def mode(self) -> Tensor:
        return self.loc

    @property
    def stddev(self) -> Tensor:
        return math.sqrt(2) * self.scale

    @property
    def variance(self) -> Tensor:
        return 2 * self.scale.square()

    def _at(self, level: Tensor) -> Tensor:
        """Return the quantile for a level that runs from -1 to 1."""
        return self.loc - self.scale * rl.log1p(-level.abs()) * level.sign()

    def rsample(self, sample_shape: Sequence[int] = Size()) -> Tensor:
        lowest = rl.finfo(self.loc.dtype).eps - 1
        return self._at(self.loc.new_empty(self._extended_shape(sample_shape)).uniform_(lowest, 1))

    def log_prob(self, value: Tensor) -> Tensor:
        return -rl.abs(self._checked(value) - self.loc) / self.scale - rl.log(2 * self.scale)

    def cdf(self, value: Tensor) -> Tensor:
        z = (self._checked(value) - self.loc) / self.scale
        return (1 - z.sign() * rl.expm1(-z.abs())) / 2

    def icdf(self, value: Tensor) -> Tensor:
        return self._at(2 * value - 1)

    def entropy(self) -> Tensor:
        return rl.log(2 * math.e * self.scale)
