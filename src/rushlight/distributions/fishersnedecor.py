"""The F distribution."""

from __future__ import annotations

import math
from collections.abc import Sequence

from rushlight import Size, Tensor
from rushlight.distributions import constraints
from rushlight.distributions._shared import log_beta
from rushlight.distributions.distribution import Distribution
from rushlight.distributions.gamma import Gamma, positive_sample


class FisherSnedecor(Distribution):
    """The ratio of two chi-squared numbers, each divided by its degrees of freedom."""

    arg_constraints = {"df1": constraints.positive, "df2": constraints.positive}
    support, has_rsample = constraints.positive, True
    df1: Tensor
    df2: Tensor

    def __init__(self, df1: Tensor | float, df2: Tensor | float, validate_args: bool | None = None) -> None:
        self._init_scalar(validate_args, df1=df1, df2=df2)

    @property
    def mean(self) -> Tensor:
        return self.df2 / (self.df2 - 2).masked_fill(self.df2 <= 2, math.nan)

    @property
    def mode(self) -> Tensor:
        return ((1 - 2 / self.df1) * self.df2 / (self.df2 + 2)).masked_fill(self.df1 <= 2, math.nan)

    @property
    def variance(self) -> Tensor:
        spare = (self.df2 - 4).masked_fill(self.df2 <= 4, math.nan)
        return 2 * self.mean.square() * (self.df1 + self.df2 - 2) / (self.df1 * spare)

    def rsample(self, sample_shape: Sequence[int] = Size()) -> Tensor:
        top, bottom = [Gamma(df / 2, df, validate_args=False).rsample(sample_shape) for df in (self.df1, self.df2)]
        return positive_sample(top / bottom)

    def log_prob(self, value: Tensor) -> Tensor:
        a, b, odds = self.df1 / 2, self.df2 / 2, self._checked(value) * self.df1 / self.df2
        return a * odds.log() - (a + b) * odds.log1p() - value.log() - log_beta(a, b)
