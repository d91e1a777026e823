"""The LKJ distribution over correlation matrices."""

from __future__ import annotations

import math
from collections.abc import Sequence

import rushlight as rl
from rushlight import Size, Tensor
from rushlight.distributions import constraints
from rushlight.distributions._shared import log_beta
from rushlight.distributions._transforms.structured import factor_of_partial_correlations
from rushlight.distributions.beta import Beta
from rushlight.distributions.distribution import Distribution
from rushlight.distributions.utils import broadcast_all
from rushlight.nn import functional as F


class LKJCholesky(Distribution):
    """The Cholesky factor of a correlation matrix whose density goes as its determinant to `concentration - 1`."""

    arg_constraints = {"concentration": constraints.positive}
    support = constraints.corr_cholesky

    def __init__(self, dim: int, concentration: Tensor | float = 1.0, validate_args: bool | None = None) -> None:
        if dim < 2:
            raise ValueError(f"LKJCholesky: dim must be at least 2, got {dim}")
        self.dim = dim
        (self.concentration,) = broadcast_all(concentration)
        super().__init__(self.concentration.shape, (dim, dim), validate_args)

    @property
    def _by_column(self) -> Tensor:
        """The concentration of the symmetric beta distribution that a column's partial correlations follow."""
        below = rl.arange(self.dim - 1, 0, -1, dtype=self.concentration.dtype, device=self.concentration.device)
        return self.concentration.unsqueeze(-1) + (below - 1) / 2

    def sample(self, sample_shape: Sequence[int] = Size()) -> Tensor:
        shape = self._extended_shape(sample_shape)
        both = self._by_column.detach().unsqueeze(-2).expand(*shape[:-1], self.dim - 1)
        return factor_of_partial_correlations(F.pad(2 * Beta(both, both, validate_args=False).sample() - 1, (0, 1)))

    def log_prob(self, value: Tensor) -> Tensor:
        b, below = self._by_column, rl.arange(self.dim - 1, 0, -1, device=value.device)
        log_norm = (below * ((2 * b - 1) * math.log(2) + log_beta(b, b))).sum(-1)
        return ((2 * b - 2) * self._checked(value).diagonal(0, -2, -1)[..., 1:].log()).sum(-1) - log_norm
