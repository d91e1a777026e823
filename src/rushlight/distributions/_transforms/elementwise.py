"""Transforms that map each number on its own."""

from __future__ import annotations

import math
from typing import Any

import rushlight as rl
from rushlight import Tensor
from rushlight.distributions import constraints
from rushlight.distributions._transforms.base import Transform, with_event_dim
from rushlight.distributions.distribution import Distribution
from rushlight.distributions.utils import _sum_rightmost, broadcast_all
from rushlight.nn import functional as F


class AbsTransform(Transform):
    """The absolute value."""

    domain, codomain, _settings = constraints.real, constraints.positive, ()

    def _call(self, x: Tensor) -> Tensor:
        return x.abs()

    def _inverse(self, y: Tensor) -> Tensor:
        return y


class _Increasing(Transform):
    """An increasing bijection, by default from the real line and without settings."""

    bijective, sign, domain = True, 1, constraints.real
    _settings: tuple[str, ...] = ()


class ExpTransform(_Increasing):
    """The exponential."""

    codomain = constraints.positive

    def _call(self, x: Tensor) -> Tensor:
        return x.exp()

    def _inverse(self, y: Tensor) -> Tensor:
        return y.log()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return x


def inside_unit_interval(y: Tensor) -> Tensor:
    """Move numbers off 0 and 1, so that their log-odds are finite."""
    limits = rl.finfo(y.dtype)
    return y.clamp(limits.tiny, 1 - limits.eps)


class SigmoidTransform(_Increasing):
    """The logistic function, which never quite reaches 0 or 1."""

    codomain = constraints.unit_interval

    def _call(self, x: Tensor) -> Tensor:
        return inside_unit_interval(x.sigmoid())

    def _inverse(self, y: Tensor) -> Tensor:
        return inside_unit_interval(y).logit()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return F.logsigmoid(x) + F.logsigmoid(-x)


class SoftplusTransform(_Increasing):
    """The map from x to log(1 + exp(x))."""

    codomain = constraints.positive

    def _call(self, x: Tensor) -> Tensor:
        return F.softplus(x)

    def _inverse(self, y: Tensor) -> Tensor:
        return y + rl.log(-rl.expm1(-y))

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return F.logsigmoid(x)


def log_tanh_slope(x: Tensor) -> Tensor:
    """Return log(1 - tanh(x)**2), without the cancellation that large `x` would bring."""
    return math.log(4) + 2 * (F.logsigmoid(2 * x) - x)


class TanhTransform(_Increasing):
    """The hyperbolic tangent. Give it a cache if its outputs may round to -1 or 1."""

    codomain = constraints.interval(-1.0, 1.0)

    def _call(self, x: Tensor) -> Tensor:
        return x.tanh()

    def _inverse(self, y: Tensor) -> Tensor:
        return y.atanh()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return log_tanh_slope(x)


class CumulativeDistributionTransform(_Increasing):
    """The `cdf` of a distribution."""

    codomain, _settings = constraints.unit_interval, ("distribution",)

    def __init__(self, distribution: Distribution, cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.distribution, self.domain = distribution, distribution.support

    def _call(self, x: Tensor) -> Tensor:
        return self.distribution.cdf(x)

    def _inverse(self, y: Tensor) -> Tensor:
        return self.distribution.icdf(y)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return self.distribution.log_prob(x)


class _Broadcasting(Transform):
    """A bijection whose settings broadcast against its input."""

    bijective = True
    _settings: tuple[str, ...]

    def forward_shape(self, shape: Any) -> Any:
        settings = [getattr(self, name) for name in self._settings]
        return rl.broadcast_shapes(shape, *[setting.shape for setting in settings if isinstance(setting, Tensor)])

    inverse_shape = forward_shape


class PowerTransform(_Broadcasting):
    """The map from x to x ** exponent."""

    domain, codomain, _settings = constraints.positive, constraints.positive, ("exponent",)

    def __init__(self, exponent: Tensor | float, cache_size: int = 0) -> None:
        super().__init__(cache_size)
        (self.exponent,) = broadcast_all(exponent)

    @property
    def sign(self) -> Tensor:
        return self.exponent.sign()

    def _call(self, x: Tensor) -> Tensor:
        return x**self.exponent

    def _inverse(self, y: Tensor) -> Tensor:
        return y ** self.exponent.reciprocal()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return rl.log(rl.abs(y / x * self.exponent))


class AffineTransform(_Broadcasting):
    """The map from x to loc + scale * x, on events of `event_dim` dimensions."""

    _settings = ("loc", "scale", "event_dim")

    def __init__(self, loc: Tensor | float, scale: Tensor | float, event_dim: int = 0, cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.loc, self.scale = loc, scale
        self.domain = self.codomain = with_event_dim(constraints.real, event_dim)

    @property
    def sign(self) -> Any:
        return self.scale.sign() if isinstance(self.scale, Tensor) else int(self.scale > 0) - int(self.scale < 0)

    def _call(self, x: Tensor) -> Tensor:
        return x * self.scale + self.loc

    def _inverse(self, y: Tensor) -> Tensor:
        return (y - self.loc) / self.scale

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        scale = self.scale if isinstance(self.scale, Tensor) else x.new_full((), self.scale)
        return _sum_rightmost(broadcast_all(scale.abs().log(), x)[0], self.event_dim)
