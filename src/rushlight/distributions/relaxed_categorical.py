"""Differentiable stand-ins for a one-hot draw."""

from __future__ import annotations

import math
from collections.abc import Sequence

import rushlight as rl
from rushlight import Size, Tensor
from rushlight.distributions import constraints
from rushlight.distributions._relaxed import Relaxed
from rushlight.distributions._shared import OverCategories, uniform_noise
from rushlight.distributions.categorical import Categorical
from rushlight.distributions.transforms import ExpTransform
from rushlight.distributions.utils import clamp_probs


class ExpRelaxedCategorical(OverCategories):
    """The logarithm of a `RelaxedOneHotCategorical`."""

    support, has_rsample = constraints.real_vector, True

    def __init__(
        self,
        temperature: Tensor,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        self.temperature = temperature
        self._init_over(Categorical(probs, logits, validate_args), validate_args)

    def rsample(self, sample_shape: Sequence[int] = Size()) -> Tensor:
        waits = -clamp_probs(uniform_noise(self._extended_shape(sample_shape), self._param)).log()
        return ((self.logits - waits.log()) / self.temperature).log_softmax(-1)

    def log_prob(self, value: Tensor) -> Tensor:
        count, log_temperature = self._event_shape[0], rl.as_tensor(self.temperature).log()
        race = (self.logits - self._checked(value) * self.temperature).log_softmax(-1).sum(-1)
        return race + (count - 1) * log_temperature + math.lgamma(count)


class RelaxedOneHotCategorical(Relaxed):
    """A probability vector that becomes a one-hot draw as `temperature` falls to 0."""

    arg_constraints = OverCategories.arg_constraints
    support = constraints.simplex

    def __init__(
        self,
        temperature: Tensor,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        base = ExpRelaxedCategorical(temperature, probs, logits, validate_args)
        super().__init__(base, ExpTransform(), validate_args)
