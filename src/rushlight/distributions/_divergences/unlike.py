"""KL divergences found as the mean of -log q under p, less the entropy of p."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable
from typing import Any

import rushlight as rl
from rushlight import Tensor
from rushlight.distributions._divergences.registry import Rule, infinite_where, register_kl
from rushlight.distributions._shared import HALF_LOG_TWO_PI, log_beta
from rushlight.distributions.bernoulli import Bernoulli
from rushlight.distributions.beta import Beta
from rushlight.distributions.binomial import Binomial
from rushlight.distributions.continuous_bernoulli import ContinuousBernoulli
from rushlight.distributions.distribution import Distribution
from rushlight.distributions.exponential import Exponential
from rushlight.distributions.gamma import Gamma
from rushlight.distributions.gumbel import Gumbel
from rushlight.distributions.laplace import Laplace
from rushlight.distributions.normal import Normal
from rushlight.distributions.pareto import Pareto
from rushlight.distributions.poisson import Poisson
from rushlight.distributions.uniform import Uniform
from rushlight.distributions.utils import euler_constant


def _registered(kinds: Iterable[type], *targets: type) -> Callable[[Rule], Rule]:
    """Return a decorator that registers one rule for each of `kinds` against each of `targets`."""

    def register(rule: Rule) -> Rule:
        for kind, target in itertools.product(kinds, targets):
            register_kl(kind, target)(rule)
        return rule

    return register


def _mean_log_between(low: Tensor, high: Tensor) -> Tensor:
    return (rl.xlogy(high, high) - rl.xlogy(low, low)) / (high - low) - 1


def _mean_log(p: Any) -> Tensor:
    """Return the mean of log(x)."""
    match p:
        case Beta():
            return p._dirichlet._mean_logs[..., 0]
        case Exponential():
            return -euler_constant - p.rate.log()
        case Pareto():
            return p.scale.log() + 1 / p.alpha
    return _mean_log_between(p.low, p.high)


def _log_mean_decay(p: Any, scale: Tensor) -> Tensor:
    """Return the logarithm of the mean of exp(-x / scale)."""
    match p:
        case Exponential():
            return -rl.log1p(1 / (p.rate * scale))
        case Gamma():
            return -p.concentration * rl.log1p(1 / (p.rate * scale))
        case Normal():
            return (p.scale / scale).square() / 2 - p.loc / scale
        case Gumbel():
            return rl.lgamma(1 + p.scale / scale) - p.loc / scale
    width = p._width / scale
    return rl.log(-rl.expm1(-width) / width) - p.low / scale


def _within(p: Any, low: Tensor | float, high: Tensor | float, cross_entropy: Tensor) -> Tensor:
    """Return the divergence, given the ends of the support of q and the cross-entropy for a `p` that stays inside."""
    first, last = p.support.lower_bound, getattr(p.support, "upper_bound", math.inf)
    uncovered = rl.as_tensor((first < low) | (last > high), device=cross_entropy.device)
    return infinite_where(uncovered, cross_entropy - p.entropy())


@_registered([Beta, ContinuousBernoulli, Exponential, Gamma, Gumbel, Laplace, Pareto, Uniform], Normal)
def _to_normal(p: Distribution, q: Normal) -> Tensor:
    spread = (p.variance + (p.mean - q.loc).square()) / q.variance
    return spread / 2 + q.scale.log() + HALF_LOG_TWO_PI - p.entropy()


@_registered([Beta, ContinuousBernoulli, Gamma, Pareto, Uniform], Exponential)
def _to_exponential(p: Distribution, q: Exponential) -> Tensor:
    return _within(p, 0, math.inf, q.rate * p.mean - q.rate.log())


@_registered([Beta, Exponential, Pareto, Uniform], Gamma)
def _to_gamma(p: Distribution, q: Gamma) -> Tensor:
    a = q.concentration
    return _within(p, 0, math.inf, q.rate * p.mean - (a - 1) * _mean_log(p) + a.lgamma() - a * q.rate.log())


@_registered([Exponential, Gamma, Gumbel, Normal, Uniform], Gumbel)
def _to_gumbel(p: Distribution, q: Gumbel) -> Tensor:
    decay = rl.exp(_log_mean_decay(p, q.scale) + q.loc / q.scale)
    return (p.mean - q.loc) / q.scale + decay + q.scale.log() - p.entropy()


@_registered([Beta, ContinuousBernoulli, Uniform], Uniform)
def _to_uniform(p: Distribution, q: Uniform) -> Tensor:
    return _within(p, q.low, q.high, q.entropy())


@_registered([Beta, ContinuousBernoulli, Uniform], ContinuousBernoulli)
def _to_continuous_bernoulli(p: Distribution, q: ContinuousBernoulli) -> Tensor:
    return _within(p, 0, 1, -q._log_density(p.mean))


@_registered([Pareto, Uniform], Pareto)
def _to_pareto(p: Distribution, q: Pareto) -> Tensor:
    return _within(p, q.scale, math.inf, (q.alpha + 1) * _mean_log(p) - q.alpha * q.scale.log() - q.alpha.log())


@register_kl(Uniform, Beta)
def _uniform_to_beta(p: Uniform, q: Beta) -> Tensor:
    a, b = q.concentration1, q.concentration0
    kernel = (a - 1) * _mean_log(p) + (b - 1) * _mean_log_between(1 - p.high, 1 - p.low)
    return _within(p, 0, 1, log_beta(a, b) - kernel)


@register_kl(Normal, Laplace)
def _normal_to_laplace(p: Normal, q: Laplace) -> Tensor:
    z = (p.loc - q.loc) / (p.scale * math.sqrt(2))
    mean_distance = p.scale * math.sqrt(2) * (z * z.erf() + rl.exp(-z.square()) / math.sqrt(math.pi))
    return mean_distance / q.scale + rl.log(2 * q.scale) - p.entropy()


@register_kl(Bernoulli, Poisson)
def _coin_to_poisson(p: Bernoulli, q: Poisson) -> Tensor:
    return q.rate - p.probs * q.rate.log() - p.entropy()


@_registered([Beta, ContinuousBernoulli, Exponential, Gamma, Gumbel, Laplace, Normal], Pareto)
@_registered([Exponential, Gamma, Gumbel, Laplace, Normal, Pareto], Beta, ContinuousBernoulli, Uniform)
@_registered([Gumbel, Laplace, Normal], Exponential, Gamma)
@_registered([Poisson], Bernoulli, Binomial)
def _never_covered(p: Distribution, q: Distribution) -> Tensor:
    """Return infinity, since `p` gives outcomes that `q` cannot, whatever their parameters."""
    return p.mean.new_full(rl.broadcast_shapes(p.batch_shape, q.batch_shape), math.inf)
