"""The Gumbel distribution."""

from __future__ import annotations

import math

import rushlight as rl
from rushlight import Tensor
from rushlight.distributions import constraints
from rushlight.distributions.transformed_distribution import TransformedDistribution
from rushlight.distributions.transforms import AffineTransform, ExpTransform
from rushlight.distributions.uniform import Uniform
from rushlight.distributions.utils import broadcast_all, euler_constant


class Gumbel(TransformedDistribution):
    """The limit of the largest of many light-tailed numbers, with its mode at `loc`."""

    arg_constraints = {"loc": constraints.real, "scale": constraints.positive}
    support = constraints.real

    def __init__(self, loc: Tensor | float, scale: Tensor | float, validate_args: bool | None = None) -> None:
        self.loc, self.scale = broadcast_all(loc, scale)
        limits = rl.finfo(self.loc.dtype)
        level = Uniform(rl.full_like(self.loc, limits.tiny), 1 - limits.eps, validate_args=False)
        steps = [ExpTransform().inv, AffineTransform(0, -1), ExpTransform().inv, AffineTransform(self.loc, -self.scale)]
        super().__init__(level, steps, validate_args)

    @property
    def mean(self) -> Tensor:
        return self.loc + euler_constant * self.scale

    @property
    def mode(self) -> Tensor:
        return self.loc

    @property
    def stddev(self) -> Tensor:
        return self.scale * (math.pi / math.sqrt(6))

    @property
    def variance(self) -> Tensor:
        return self.stddev.square()

    def log_prob(self, value: Tensor) -> Tensor:
        z = (self._checked(value) - self.loc) / self.scale
        return -z - rl.exp(-z) - self.scale.log()

    def cdf(self, value: Tensor) -> Tensor:
        return rl.exp(-rl.exp((self.loc - self._checked(value)) / self.scale))

    def entropy(self) -> Tensor:
        return 1 + euler_constant + self.scale.log()
