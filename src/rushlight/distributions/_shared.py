"""Formulas, noise and ways of being parameterised that several distributions have in common."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import rushlight as rl
from rushlight import Size, Tensor
from rushlight.distributions import constraints
from rushlight.distributions.distribution import Distribution
from rushlight.distributions.utils import (
    _standard_normal,
    broadcast_all,
    lazy_property,
    logits_to_probs,
    probs_to_logits,
)
from rushlight.nn import functional as F

HALF_LOG_TWO_PI = math.log(2 * math.pi) / 2


def uniform_noise(shape: Sequence[int], like: Tensor) -> Tensor:
    """Return uniform numbers below 1, with the dtype and device of `like`."""
    return rl.rand(shape, dtype=like.dtype, device=like.device)


def normal_noise(shape: Sequence[int], like: Tensor) -> Tensor:
    """Return standard normal numbers with the dtype and device of `like`."""
    return _standard_normal(tuple(shape), like.dtype, like.device)


def log_beta(a: Tensor, b: Tensor) -> Tensor:
    """Return the logarithm of the beta function."""
    return a.lgamma() + b.lgamma() - (a + b).lgamma()


def coin_log_likelihood(logits: Tensor, heads: Tensor) -> Tensor:
    """Return the log-probability of a coin's outcome, or its expectation if `heads` is a probability."""
    logits, heads = broadcast_all(logits, heads)
    return -F.binary_cross_entropy_with_logits(logits, heads, reduction="none")


def only_one(**alternatives: Any) -> tuple[str, Any]:
    """Return the name and the value of the one argument that was given, of several that say the same thing."""
    given = [(name, value) for name, value in alternatives.items() if value is not None]
    if len(given) != 1:
        raise ValueError(f"exactly one of {' and '.join(alternatives)} must be given, got {len(given)}")
    return given[0]


class ByOdds(Distribution):
    """A distribution that is given a coin's `probs` or its `logits`, and derives the other when asked."""

    arg_constraints: dict[str, Any] = {"probs": constraints.unit_interval, "logits": constraints.real}

    def _init_odds(self, probs: Any, logits: Any, validate_args: bool | None, **others: Tensor | float) -> None:
        name, odds = only_one(probs=probs, logits=logits)
        self._is_logits = probs is None
        self._init_scalar(validate_args, **{name: odds}, **others)

    @lazy_property
    def probs(self) -> Tensor:
        """The probability of a success."""
        return logits_to_probs(self.logits, is_binary=True)

    @lazy_property
    def logits(self) -> Tensor:
        """The log-odds of a success."""
        return probs_to_logits(self.probs, is_binary=True)

    @property
    def _param(self) -> Tensor:
        return self.logits if self._is_logits else self.probs

    @property
    def param_shape(self) -> Size:
        """The shape of `probs` and of `logits`."""
        return self._batch_shape


class OverCategories(Distribution):
    """A distribution over vectors that takes its `probs` and `logits` from an inner `Categorical`."""

    arg_constraints = {"probs": constraints.simplex, "logits": constraints.real_vector}
    _categorical: Any

    def _init_over(self, categorical: Any, validate_args: bool | None) -> None:
        self._categorical = categorical
        Distribution.__init__(self, categorical.batch_shape, categorical.param_shape[-1:], validate_args)

    def _validate_parameters(self) -> None:
        """Leave the parameters to the inner distribution, which has validated them."""

    probs = property(lambda self: self._categorical.probs, doc="The probability of each category.")
    logits = property(lambda self: self._categorical.logits, doc="The log-probability of each category.")
    param_shape = property(lambda self: self._categorical.param_shape, doc="The shape of `probs` and of `logits`.")
    _param = property(lambda self: self._categorical._param)
