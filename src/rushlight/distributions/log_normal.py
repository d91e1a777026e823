"""The log-normal distribution."""

from __future__ import annotations

import rushlight as rl
from rushlight import Tensor
from rushlight.distributions import constraints
from rushlight.distributions.normal import Normal
from rushlight.distributions.transformed_distribution import TransformedDistribution
from rushlight.distributions.transforms import ExpTransform


class LogNormal(TransformedDistribution):
    """The exponential of a normal number with mean `loc` and standard deviation `scale`."""

    arg_constraints = Normal.arg_constraints
    support, has_rsample = constraints.positive, True

    def __init__(self, loc: Tensor | float, scale: Tensor | float, validate_args: bool | None = None) -> None:
        super().__init__(Normal(loc, scale, validate_args=False), ExpTransform(), validate_args)

    @property
    def loc(self) -> Tensor:
        return self.base_dist.loc

    @property
    def scale(self) -> Tensor:
        return self.base_dist.scale

    @property
    def mean(self) -> Tensor:
        return rl.exp(self.loc + self.base_dist.variance / 2)

    @property
    def mode(self) -> Tensor:
        return rl.exp(self.loc - self.base_dist.variance)

    @property
    def variance(self) -> Tensor:
        return self.mean.square() * self.base_dist.variance.expm1()

    def entropy(self) -> Tensor:
        return self.loc + self.base_dist.entropy()
