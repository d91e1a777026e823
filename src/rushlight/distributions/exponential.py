"""The exponential distribution."""

from __future__ import annotations

from collections.abc import Sequence

import rushlight as rl
from rushlight import Size, Tensor
from rushlight.distributions import constraints
from rushlight.distributions.exp_family import ExponentialFamily


class Exponential(ExponentialFamily):
    """The wait for the next of independent events that come at `rate`."""

    arg_constraints = {"rate": constraints.positive}
    support, has_rsample = constraints.nonnegative, True
    rate: Tensor

    def __init__(self, rate: Tensor | float, validate_args: bool | None = None) -> None:
        self._init_scalar(validate_args, rate=rate)

    @property
    def mean(self) -> Tensor:
        return self.rate.reciprocal()

    @property
    def mode(self) -> Tensor:
        return rl.zeros_like(self.rate)

    @property
    def stddev(self) -> Tensor:
        return self.mean

    @property
    def variance(self) -> Tensor:
        return self.mean.square()

    def rsample(self, sample_shape: Sequence[int] = Size()) -> Tensor:
        return self.rate.new_empty(self._extended_shape(sample_shape)).exponential_() / self.rate

    def log_prob(self, value: Tensor) -> Tensor:
        return self.rate.log() - self._checked(value) * self.rate

    def cdf(self, value: Tensor) -> Tensor:
        return -rl.expm1(-self._checked(value) * self.rate)

    def icdf(self, value: Tensor) -> Tensor:
        return rl.log1p(-value) / -self.rate

    def entropy(self) -> Tensor:
        return 1 - self.rate.log()
