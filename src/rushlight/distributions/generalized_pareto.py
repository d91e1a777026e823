"""The generalised Pareto distribution."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import rushlight as rl
from rushlight import Size, Tensor
from rushlight.distributions import constraints
from rushlight.distributions._shared import uniform_noise
from rushlight.distributions.distribution import Distribution


class GeneralizedPareto(Distribution):
    """An excess over `loc`, whose tail is heavy if `concentration` is above 0 and bounded if it is below."""

    arg_constraints = {"loc": constraints.real, "scale": constraints.positive, "concentration": constraints.real}
    has_rsample = True
    loc: Tensor
    scale: Tensor
    concentration: Tensor

    def __init__(
        self,
        loc: Tensor | float,
        scale: Tensor | float,
        concentration: Tensor | float,
        validate_args: bool | None = None,
    ) -> None:
        self._init_scalar(validate_args, loc=loc, scale=scale, concentration=concentration)

    @constraints.dependent_property(is_discrete=False, event_dim=0)
    def support(self) -> constraints.Constraint:
        end = rl.where(self.concentration < 0, self.loc - self.scale / self.concentration, math.inf)
        return constraints.interval(self.loc, end)

    def _where_below(self, limit: float, moment: Callable[[Tensor], Tensor]) -> Tensor:
        exists = self.concentration < limit
        return rl.where(exists, moment(rl.where(exists, self.concentration, 0)), math.nan)

    @property
    def mean(self) -> Tensor:
        return self._where_below(1, lambda xi: self.loc + self.scale / (1 - xi))

    @property
    def variance(self) -> Tensor:
        return self._where_below(0.5, lambda xi: (self.scale / (1 - xi)).square() / (1 - 2 * xi))

    @property
    def mode(self) -> Tensor:
        return self.loc

    def _bend(self, curve: Callable[[Tensor], Tensor], z: Tensor) -> Tensor:
        """Return curve(concentration * z) / concentration, which tends to `z` as the concentration nears 0."""
        straight = self.concentration.abs() <= 1e-8
        xi = rl.where(straight, 1, self.concentration)
        return rl.where(straight, z, curve(xi * z) / xi)

    def rsample(self, sample_shape: Sequence[int] = Size()) -> Tensor:
        return self.icdf(uniform_noise(self._extended_shape(sample_shape), self.loc))

    def log_survival_function(self, value: Tensor) -> Tensor:
        """Return the log-probability of an outcome above `value`."""
        return -self._bend(rl.log1p, (self._checked(value) - self.loc) / self.scale)

    def log_prob(self, value: Tensor) -> Tensor:
        power, log_survival = 1 + self.concentration, self.log_survival_function(value)
        at_end_of_uniform = (power == 0) & log_survival.isinf()
        return power * log_survival.masked_fill(at_end_of_uniform, 0) - self.scale.log()

    def log_cdf(self, value: Tensor) -> Tensor:
        """Return the logarithm of `cdf`."""
        return self.cdf(value).log()

    def cdf(self, value: Tensor) -> Tensor:
        return -self.log_survival_function(value).expm1()

    def icdf(self, value: Tensor) -> Tensor:
        return self.loc + self.scale * self._bend(rl.expm1, -rl.log1p(-value))

    def entropy(self) -> Tensor:
        return 1 + self.concentration + self.scale.log()
