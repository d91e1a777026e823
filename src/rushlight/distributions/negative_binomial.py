"""The negative binomial distribution."""

from __future__ import annotations

from collections.abc import Sequence

import rushlight as rl
from rushlight import Size, Tensor
from rushlight._ops.random.continuous import standard_gamma
from rushlight.distributions import constraints
from rushlight.distributions._shared import ByOdds
from rushlight.nn import functional as F


class NegativeBinomial(ByOdds):
    """The number of successes before a coin has failed `total_count` times, which need not be a whole number."""

    arg_constraints = {
        "total_count": constraints.greater_than_eq(0),
        "probs": constraints.half_open_interval(0.0, 1.0),
        "logits": constraints.real,
    }
    support = constraints.nonnegative_integer
    total_count: Tensor

    def __init__(
        self,
        total_count: Tensor | float,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        validate_args: bool | None = None,
    ) -> None:
        self._init_odds(probs, logits, validate_args, total_count=total_count)
        self.total_count = self.total_count.type_as(self._param)

    @property
    def mean(self) -> Tensor:
        return self.total_count * self.logits.exp()

    @property
    def mode(self) -> Tensor:
        return rl.floor(self.logits.exp() * (self.total_count - 1)).clamp(min=0)

    @property
    def variance(self) -> Tensor:
        return self.mean * (1 + self.logits.exp())

    def sample(self, sample_shape: Sequence[int] = Size()) -> Tensor:
        with rl.no_grad():
            waits = standard_gamma(self.total_count.expand(self._extended_shape(sample_shape)))
            return rl.poisson(waits * self.logits.exp())

    def log_prob(self, value: Tensor) -> Tensor:
        flips = self.total_count + self._checked(value)
        ways = (flips.lgamma() - self.total_count.lgamma() - rl.lgamma(value + 1)).masked_fill(flips == 0, 0)
        return ways + value * F.logsigmoid(self.logits) + self.total_count * F.logsigmoid(-self.logits)
