"""The Bernoulli distribution."""

from __future__ import annotations

import math
from collections.abc import Sequence

from rushlight import Size, Tensor
from rushlight.distributions import constraints
from rushlight.distributions._shared import ByOdds, coin_log_likelihood
from rushlight.distributions.exp_family import ExponentialFamily


class Bernoulli(ByOdds, ExponentialFamily):
    """One flip of a coin, which gives 1 with probability `probs` and otherwise 0."""

    support, has_enumerate_support = constraints.boolean, True

    def __init__(
        self,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        validate_args: bool | None = None,
    ) -> None:
        self._init_odds(probs, logits, validate_args)

    @property
    def mean(self) -> Tensor:
        return self.probs

    @property
    def mode(self) -> Tensor:
        return (self.probs > 0.5).to(self.probs.dtype).masked_fill(self.probs == 0.5, math.nan)

    @property
    def variance(self) -> Tensor:
        return self.probs * (1 - self.probs)

    def sample(self, sample_shape: Sequence[int] = Size()) -> Tensor:
        return self.probs.detach().expand(self._extended_shape(sample_shape)).bernoulli()

    def log_prob(self, value: Tensor) -> Tensor:
        return coin_log_likelihood(self.logits, self._checked(value))

    def entropy(self) -> Tensor:
        return -coin_log_likelihood(self.logits, self.probs)

    def enumerate_support(self, expand: bool = True) -> Tensor:
        return self._enumerated(self._param.new_tensor([0, 1]), expand)
