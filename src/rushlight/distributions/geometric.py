"""The geometric distribution."""

from __future__ import annotations

from collections.abc import Sequence

import rushlight as rl
from rushlight import Size, Tensor
from rushlight.distributions import constraints
from rushlight.distributions._shared import ByOdds, coin_log_likelihood, uniform_noise


class Geometric(ByOdds):
    """The number of failures before a coin's first success."""

    support = constraints.nonnegative_integer

    def __init__(
        self,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        validate_args: bool | None = None,
    ) -> None:
        self._init_odds(probs, logits, validate_args)
        if self._validate_args and not self._is_logits:
            self._validate_parameter("probs", constraints.positive, self.probs)

    @property
    def mean(self) -> Tensor:
        return self.probs.reciprocal() - 1

    @property
    def mode(self) -> Tensor:
        return rl.zeros_like(self.probs)

    @property
    def variance(self) -> Tensor:
        return self.mean / self.probs

    def sample(self, sample_shape: Sequence[int] = Size()) -> Tensor:
        probs = self.probs.detach()
        level = uniform_noise(self._extended_shape(sample_shape), probs).clamp(min=rl.finfo(probs.dtype).tiny)
        return rl.floor(level.log() / rl.log1p(-probs))

    def log_prob(self, value: Tensor) -> Tensor:
        certain = (self.probs == 1) & (self._checked(value) == 0)
        return self.probs.log() + value * rl.log1p(-rl.where(certain, 0, self.probs))

    def entropy(self) -> Tensor:
        return -coin_log_likelihood(self.logits, self.probs) / self.probs
