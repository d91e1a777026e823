"""The continuous Bernoulli distribution."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import rushlight as rl
from rushlight import Size, Tensor
from rushlight.distributions import constraints
from rushlight.distributions._shared import ByOdds, coin_log_likelihood, uniform_noise
from rushlight.distributions.exp_family import ExponentialFamily
from rushlight.distributions.utils import clamp_probs, lazy_property


class ContinuousBernoulli(ByOdds, ExponentialFamily):
    """A number from 0 to 1 whose density is proportional to a coin's likelihood.

    The closed forms cancel badly near even odds, so series replace them where `probs` is within `lims`.
    """

    support, has_rsample = constraints.unit_interval, True

    def __init__(
        self,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        lims: tuple[float, float] = (0.499, 0.501),
        validate_args: bool | None = None,
    ) -> None:
        self._lims = lims
        self._init_odds(probs, logits, validate_args)
        if not self._is_logits:
            vars(self)["probs"] = clamp_probs(self.probs)

    @lazy_property
    def probs(self) -> Tensor:
        """The coin's probability, kept off 0 and 1."""
        return clamp_probs(self.logits.sigmoid())

    def _either(self, closed: Callable[[Tensor], Tensor], series: Callable[[Tensor], Tensor]) -> Tensor:
        """Apply to the log-odds whichever of two forms of a function is accurate there."""
        even, tilt = (self.probs > self._lims[0]) & (self.probs <= self._lims[1]), self.probs.logit()
        return rl.where(even, series(tilt), closed(rl.where(even, 1, tilt)))

    @property
    def mean(self) -> Tensor:
        return self._either(lambda t: -1 / rl.expm1(-t) - 1 / t, lambda t: 0.5 + t / 12 - t**3 / 720)

    @property
    def variance(self) -> Tensor:
        return self._either(lambda t: t**-2 - (2 * rl.sinh(t / 2)) ** -2, lambda t: 1 / 12 - t**2 / 240)

    def _log_density(self, value: Tensor) -> Tensor:
        log_norm = self._either(
            lambda t: rl.log(t / rl.tanh(t / 2)), lambda t: math.log(2) + t**2 / 12 - t**4 / (1440 / 7)
        )
        return coin_log_likelihood(self.logits, value) + log_norm

    def rsample(self, sample_shape: Sequence[int] = Size()) -> Tensor:
        return self.icdf(uniform_noise(self._extended_shape(sample_shape), self.probs))

    def log_prob(self, value: Tensor) -> Tensor:
        return self._log_density(self._checked(value))

    def cdf(self, value: Tensor) -> Tensor:
        value = self._checked(value).clamp(0, 1)
        return self._either(lambda t: rl.expm1(t * value) / t.expm1(), lambda t: value)

    def icdf(self, value: Tensor) -> Tensor:
        return self._either(lambda t: rl.log1p(value * t.expm1()) / t, lambda t: value)

    def entropy(self) -> Tensor:
        return -self._log_density(self.mean)
