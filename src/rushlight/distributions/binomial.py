"""The binomial distribution."""

from __future__ import annotations

from collections.abc import Sequence

import rushlight as rl
from rushlight import Size, Tensor
from rushlight.distributions import constraints
from rushlight.distributions._shared import ByOdds
from rushlight.nn import functional as F


class Binomial(ByOdds):
    """The number of successes in `total_count` flips of a coin."""

    arg_constraints = {"total_count": constraints.nonnegative_integer, **ByOdds.arg_constraints}
    has_enumerate_support = True
    total_count: Tensor

    def __init__(
        self,
        total_count: Tensor | int = 1,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        validate_args: bool | None = None,
    ) -> None:
        self._init_odds(probs, logits, validate_args, total_count=total_count)
        self.total_count = self.total_count.type_as(self._param)

    @constraints.dependent_property(is_discrete=True, event_dim=0)
    def support(self) -> constraints.Constraint:
        return constraints.integer_interval(0, self.total_count)

    @property
    def mean(self) -> Tensor:
        return self.total_count * self.probs

    @property
    def mode(self) -> Tensor:
        return rl.floor(self.mean + self.probs).clamp(max=self.total_count)

    @property
    def variance(self) -> Tensor:
        return self.mean * (1 - self.probs)

    def sample(self, sample_shape: Sequence[int] = Size()) -> Tensor:
        return rl.binomial(self.total_count.expand(self._extended_shape(sample_shape)), self.probs)

    def log_prob(self, value: Tensor) -> Tensor:
        failures = self.total_count - self._checked(value)
        ways = rl.lgamma(self.total_count + 1) - rl.lgamma(value + 1) - rl.lgamma(failures + 1)
        return ways + value * F.logsigmoid(self.logits) + failures * F.logsigmoid(-self.logits)

    def entropy(self) -> Tensor:
        log_probs = self.log_prob(self.enumerate_support(expand=False))
        return -(log_probs * log_probs.exp()).sum(0)

    def enumerate_support(self, expand: bool = True) -> Tensor:
        fewest, most = map(int, self.total_count.aminmax())
        if fewest != most:
            raise NotImplementedError("Binomial: enumerate_support and entropy need one total_count for the batch")
        return self._enumerated(rl.arange(most + 1, dtype=self._param.dtype, device=self._param.device), expand)
