"""Mixtures of distributions of one kind."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rushlight import Size, Tensor
from rushlight.distributions import constraints
from rushlight.distributions.categorical import Categorical
from rushlight.distributions.distribution import Distribution, _can_broadcast


class MixtureSameFamily(Distribution):
    """Draws from the component that a `Categorical` picks along the last batch dimension of the components."""

    arg_constraints: dict[str, Any] = {}

    def __init__(
        self, mixture_distribution: Categorical, component_distribution: Distribution, validate_args: bool | None = None
    ) -> None:
        if not isinstance(mixture_distribution, Categorical) or not isinstance(component_distribution, Distribution):
            raise ValueError("MixtureSameFamily takes a Categorical and then a Distribution of components")
        weights, batch = mixture_distribution.param_shape, component_distribution.batch_shape
        if weights[-1:] != batch[-1:] or not _can_broadcast(weights, batch):
            raise ValueError(f"MixtureSameFamily: weights of shape {weights} do not fit components of shape {batch}")
        self.mixture_distribution, self.component_distribution = mixture_distribution, component_distribution
        super().__init__(batch[:-1], component_distribution.event_shape, validate_args)

    def _inner_batch_shape(self, inner: Distribution, batch_shape: Size) -> Size:
        return batch_shape if inner is self.mixture_distribution else batch_shape + inner.batch_shape[-1:]

    @constraints.dependent_property
    def support(self) -> constraints.Constraint:
        return constraints.MixtureSameFamilyConstraint(self.component_distribution.support)

    @property
    def _axis(self) -> int:
        """The dimension of the components, in a tensor that has an event for each."""
        return -1 - len(self._event_shape)

    def _before_event(self, tensor: Tensor) -> Tensor:
        return tensor[(..., *[None] * len(self._event_shape))]

    def _averaged(self, each: Tensor) -> Tensor:
        return (self._before_event(self.mixture_distribution.probs) * each).sum(self._axis)

    @property
    def mean(self) -> Tensor:
        return self._averaged(self.component_distribution.mean)

    @property
    def variance(self) -> Tensor:
        spread = self.component_distribution.mean - self.mean.unsqueeze(self._axis)
        return self._averaged(self.component_distribution.variance + spread.square())

    def sample(self, sample_shape: Sequence[int] = Size()) -> Tensor:
        mixture = self.mixture_distribution
        if mixture.batch_shape != self._batch_shape:
            mixture = mixture.expand(self._batch_shape)
        chosen = mixture.sample(sample_shape)
        candidates = self.component_distribution.sample(sample_shape)
        return candidates.take_along_dim(self._before_event(chosen.unsqueeze(-1)), self._axis).squeeze(self._axis)

    def log_prob(self, value: Tensor) -> Tensor:
        each = self.component_distribution.log_prob(self._checked(value).unsqueeze(self._axis))
        return (each + self.mixture_distribution.logits.log_softmax(-1)).logsumexp(-1)

    def cdf(self, value: Tensor) -> Tensor:
        return (self.mixture_distribution.probs * self.component_distribution.cdf(value.unsqueeze(self._axis))).sum(-1)

    def __repr__(self) -> str:
        return f"{type(self).__name__}(\n  {self.mixture_distribution},\n  {self.component_distribution})"
