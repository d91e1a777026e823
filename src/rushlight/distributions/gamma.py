"""The gamma distribution."""

from __future__ import annotations

from collections.abc import Sequence

import rushlight as rl
from rushlight import Size, Tensor
from rushlight._ops.random.continuous import standard_gamma
from rushlight.distributions import constraints
from rushlight.distributions.exp_family import ExponentialFamily


def positive_sample(sample: Tensor) -> Tensor:
    """Lift any outcome that has underflowed to the smallest positive number, leaving its gradient as it is."""
    return sample + (rl.finfo(sample.dtype).tiny * (sample == 0).to(sample.dtype))


class Gamma(ExponentialFamily):
    """The wait for `concentration` independent events that come at `rate`."""

    arg_constraints = {"concentration": constraints.positive, "rate": constraints.positive}
    support, has_rsample = constraints.nonnegative, True
    concentration: Tensor
    rate: Tensor

    def __init__(self, concentration: Tensor | float, rate: Tensor | float, validate_args: bool | None = None) -> None:
        self._init_scalar(validate_args, concentration=concentration, rate=rate)

    @property
    def mean(self) -> Tensor:
        return self.concentration / self.rate

    @property
    def mode(self) -> Tensor:
        return (self.concentration - 1).clamp(min=0) / self.rate

    @property
    def variance(self) -> Tensor:
        return self.mean / self.rate

    def rsample(self, sample_shape: Sequence[int] = Size()) -> Tensor:
        waits = standard_gamma(self.concentration.expand(self._extended_shape(sample_shape)))
        return positive_sample(waits / self.rate)

    def log_prob(self, value: Tensor) -> Tensor:
        value = self._checked(rl.as_tensor(value, dtype=self.rate.dtype, device=self.rate.device))
        log_norm = self.concentration.lgamma() - rl.xlogy(self.concentration, self.rate)
        return rl.xlogy(self.concentration - 1, value) - value * self.rate - log_norm

    def cdf(self, value: Tensor) -> Tensor:
        return rl.special.gammainc(self.concentration, self._checked(value) * self.rate)

    def entropy(self) -> Tensor:
        a = self.concentration
        return a + a.lgamma() - (a - 1) * a.digamma() - self.rate.log()
