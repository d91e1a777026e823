"""Distributions whose log-density is linear in their natural parameters."""

from __future__ import annotations

from typing import Any

import rushlight as rl
from rushlight import Tensor
from rushlight.distributions.distribution import Distribution
from rushlight.distributions.utils import _sum_rightmost


class ExponentialFamily(Distribution):
    """A distribution with log-density <t(x), theta> - A(theta) + k(x).

    A subclass that gives theta as `_natural_params` and A as `_log_normalizer` gets its KL divergence by
    differentiating A, and with the mean of k as `_mean_carrier_measure`, its entropy too.
    """

    @property
    def _natural_params(self) -> tuple[Tensor, ...]:
        raise NotImplementedError

    def _log_normalizer(self, *natural_params: Tensor) -> Tensor:
        raise NotImplementedError

    @property
    def _mean_carrier_measure(self) -> Any:
        raise NotImplementedError

    def _expected_log_kernel(self, other: ExponentialFamily) -> Tensor:
        """Return the mean, under this distribution, of the log-density of `other` without k."""
        tracked = any(theta.requires_grad for theta in self._natural_params)
        with rl.enable_grad():
            own = [theta.clone().requires_grad_() for theta in self._natural_params]
            statistics = rl.autograd.grad(self._log_normalizer(*own).sum(), own, create_graph=tracked)
        total = -other._log_normalizer(*other._natural_params)
        for mean, theta in zip(statistics, other._natural_params, strict=True):
            total = total + _sum_rightmost(mean * theta, mean.ndim - len(self._batch_shape))
        return total

    def entropy(self) -> Tensor:
        return -self._mean_carrier_measure - self._expected_log_kernel(self)
