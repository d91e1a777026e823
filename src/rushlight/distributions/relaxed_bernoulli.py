"""Differentiable stand-ins for a coin flip."""

from __future__ import annotations

from collections.abc import Sequence

import rushlight as rl
from rushlight import Size, Tensor
from rushlight.distributions import constraints
from rushlight.distributions._relaxed import Relaxed
from rushlight.distributions._shared import ByOdds, uniform_noise
from rushlight.distributions.transforms import SigmoidTransform
from rushlight.distributions.utils import probs_to_logits
from rushlight.nn import functional as F


class LogitRelaxedBernoulli(ByOdds):
    """The log-odds of a `RelaxedBernoulli`: `logits` plus logistic noise, divided by `temperature`."""

    support = constraints.real

    def __init__(
        self,
        temperature: Tensor,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        validate_args: bool | None = None,
    ) -> None:
        self.temperature = temperature
        self._init_odds(probs, logits, validate_args)

    def rsample(self, sample_shape: Sequence[int] = Size()) -> Tensor:
        noise = probs_to_logits(uniform_noise(self._extended_shape(sample_shape), self._param), is_binary=True)
        return (probs_to_logits(self.probs, is_binary=True) + noise) / self.temperature

    def log_prob(self, value: Tensor) -> Tensor:
        noise = self._checked(value) * self.temperature - self.logits
        return F.logsigmoid(noise) + F.logsigmoid(-noise) + rl.as_tensor(self.temperature).log()


class RelaxedBernoulli(Relaxed):
    """A number from 0 to 1 that becomes a coin flip as `temperature` falls to 0."""

    arg_constraints = ByOdds.arg_constraints
    support = constraints.unit_interval

    def __init__(
        self,
        temperature: Tensor,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        validate_args: bool | None = None,
    ) -> None:
        base = LogitRelaxedBernoulli(temperature, probs, logits, validate_args)
        super().__init__(base, SigmoidTransform(), validate_args)
