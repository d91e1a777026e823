"""The multinomial distribution."""

from __future__ import annotations

import math
from collections.abc import Sequence

import rushlight as rl
from rushlight import Size, Tensor
from rushlight.distributions import constraints
from rushlight.distributions._shared import OverCategories
from rushlight.distributions.binomial import Binomial
from rushlight.distributions.categorical import Categorical


class Multinomial(OverCategories):
    """How often each category comes up in `total_count` draws."""

    def __init__(
        self,
        total_count: int = 1,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        if not isinstance(total_count, int):
            raise NotImplementedError("Multinomial: total_count must be one int for the whole batch")
        self.total_count = total_count
        self._init_over(Categorical(probs, logits, validate_args), validate_args)

    @constraints.dependent_property(is_discrete=True, event_dim=1)
    def support(self) -> constraints.Constraint:
        return constraints.multinomial(self.total_count)

    @property
    def mean(self) -> Tensor:
        return self.total_count * self.probs

    @property
    def variance(self) -> Tensor:
        return self.mean * (1 - self.probs)

    def sample(self, sample_shape: Sequence[int] = Size()) -> Tensor:
        drawn = self._categorical.sample((self.total_count, *sample_shape)).movedim(0, -1)
        counts = drawn.new_zeros(self._extended_shape(sample_shape)).scatter_add(-1, drawn, rl.ones_like(drawn))
        return counts.to(self._param.dtype)

    def log_prob(self, value: Tensor) -> Tensor:
        unused = (self._checked(value) == 0) & (self.logits == -math.inf)
        each = value * rl.where(unused, 0, self.logits) - rl.lgamma(value + 1)
        return rl.lgamma(value.sum(-1) + 1) + each.sum(-1)

    def entropy(self) -> Tensor:
        marginals = Binomial(self.total_count, self.probs, validate_args=False)
        counts = marginals.enumerate_support(expand=False)
        mean_log_factorials = (marginals.log_prob(counts).exp() * rl.lgamma(counts + 1)).sum((0, -1))
        return self.total_count * self._categorical.entropy() + mean_log_factorials - math.lgamma(self.total_count + 1)
