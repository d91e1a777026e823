"""Student's t distribution."""

from __future__ import annotations

import math
from collections.abc import Sequence

import rushlight as rl
from rushlight import Size, Tensor
from rushlight._ops.random.continuous import standard_gamma
from rushlight.distributions import constraints
from rushlight.distributions._shared import normal_noise
from rushlight.distributions.distribution import Distribution


class StudentT(Distribution):
    """A bell around `loc` whose tails are the heavier the fewer its degrees of freedom `df`."""

    arg_constraints = {"df": constraints.positive, "loc": constraints.real, "scale": constraints.positive}
    support, has_rsample = constraints.real, True
    df: Tensor
    loc: Tensor
    scale: Tensor

    def __init__(
        self,
        df: Tensor | float,
        loc: Tensor | float = 0.0,
        scale: Tensor | float = 1.0,
        validate_args: bool | None = None,
    ) -> None:
        self._init_scalar(validate_args, df=df, loc=loc, scale=scale)

    @property
    def mean(self) -> Tensor:
        return self.loc.masked_fill(self.df <= 1, math.nan)

    @property
    def mode(self) -> Tensor:
        return self.loc

    @property
    def variance(self) -> Tensor:
        df = rl.where(self.df > 2, self.df, 3)
        finite = self.scale.square() * df / (df - 2)
        return finite.masked_fill(self.df <= 2, math.inf).masked_fill(self.df <= 1, math.nan)

    @property
    def _log_norm(self) -> Tensor:
        return self.scale.log() + rl.log(math.pi * self.df) / 2 + rl.lgamma(self.df / 2) - rl.lgamma((self.df + 1) / 2)

    def rsample(self, sample_shape: Sequence[int] = Size()) -> Tensor:
        half, noise = self.df / 2, normal_noise(self._extended_shape(sample_shape), self.df)
        return self.loc + self.scale * noise * half.sqrt() * standard_gamma(half.expand(noise.shape)).rsqrt()

    def log_prob(self, value: Tensor) -> Tensor:
        z = (self._checked(value) - self.loc) / self.scale
        return -(self.df + 1) / 2 * rl.log1p(z.square() / self.df) - self._log_norm

    def entropy(self) -> Tensor:
        power = (self.df + 1) / 2
        return self._log_norm + power * (power.digamma() - rl.digamma(self.df / 2))
