"""Categorical distributions whose outcomes are one-hot vectors."""

from __future__ import annotations

from collections.abc import Sequence

from rushlight import Size, Tensor
from rushlight.distributions import constraints
from rushlight.distributions._matrices import identity_like
from rushlight.distributions._shared import OverCategories
from rushlight.distributions.categorical import Categorical
from rushlight.nn import functional as F


class OneHotCategorical(OverCategories):
    """A vector of zeros with a 1 at the index that a `Categorical` draws."""

    support, has_enumerate_support = constraints.one_hot, True

    def __init__(
        self, probs: Tensor | None = None, logits: Tensor | None = None, validate_args: bool | None = None
    ) -> None:
        self._init_over(Categorical(probs, logits, validate_args), validate_args)

    @property
    def mean(self) -> Tensor:
        return self.probs

    @property
    def mode(self) -> Tensor:
        return self._one_hot(self._categorical.mode)

    @property
    def variance(self) -> Tensor:
        return self.probs * (1 - self.probs)

    def _one_hot(self, index: Tensor) -> Tensor:
        return F.one_hot(index, self._event_shape[0]).to(self._param.dtype)

    def sample(self, sample_shape: Sequence[int] = Size()) -> Tensor:
        return self._one_hot(self._categorical.sample(sample_shape))

    def log_prob(self, value: Tensor) -> Tensor:
        return self._categorical.log_prob(self._checked(value).argmax(-1))

    def entropy(self) -> Tensor:
        return self._categorical.entropy()

    def enumerate_support(self, expand: bool = True) -> Tensor:
        return self._enumerated(identity_like(self._param), expand)


class OneHotCategoricalStraightThrough(OneHotCategorical):
    """A `OneHotCategorical` whose `rsample` passes gradients on as if it had returned `probs`."""

    has_rsample = True

    def rsample(self, sample_shape: Sequence[int] = Size()) -> Tensor:
        return self.probs - self.probs.detach() + self.sample(sample_shape)
