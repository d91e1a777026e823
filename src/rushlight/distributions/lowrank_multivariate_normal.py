"""The multivariate normal distribution with a few shared factors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import rushlight as rl
from rushlight import Size, Tensor
from rushlight.distributions import constraints
from rushlight.distributions._gaussian import Gaussian
from rushlight.distributions._matrices import COVARIANCE_CONSTRAINTS, half_log_det, identity_like, times_vector
from rushlight.distributions._shared import normal_noise
from rushlight.distributions.utils import lazy_property


class LowRankMultivariateNormal(Gaussian):
    """A normal vector whose covariance is `cov_factor @ cov_factor.mT` plus the diagonal `cov_diag`.

    Sampling, densities and the entropy never form that matrix: they use Woodbury's identity.
    """

    arg_constraints = {
        "loc": constraints.real_vector,
        "cov_factor": constraints.independent(constraints.real, 2),
        "cov_diag": constraints.independent(constraints.positive, 1),
    }

    def __init__(self, loc: Tensor, cov_factor: Tensor, cov_diag: Tensor, validate_args: bool | None = None) -> None:
        if not cov_factor.shape[-2:-1] == cov_diag.shape[-1:] == loc.shape[-1:]:
            shapes = ", ".join(str(tuple(part.shape)) for part in (loc, cov_factor, cov_diag))
            raise ValueError(f"loc, cov_factor and cov_diag must end in (n,), (n, rank) and (n,), got {shapes}")
        self._init_around(loc, validate_args, cov_factor=cov_factor, cov_diag=cov_diag)
        self._factor, self._diagonal = cov_factor, cov_diag
        weighted = cov_factor.mT / cov_diag.unsqueeze(-2)
        self._core = rl.linalg.cholesky(weighted @ cov_factor + identity_like(cov_factor))
        # The precision matrix is the inverse of the diagonal, less this matrix's transpose times itself.
        self._correction = rl.linalg.solve_triangular(self._core, weighted, upper=False)

    def _expanded_state(self, batch_shape: Size) -> dict[str, Any]:
        cached = COVARIANCE_CONSTRAINTS.keys() & vars(self).keys()
        matrices = {name: getattr(self, name).expand(*batch_shape, -1, -1) for name in cached}
        return super()._expanded_state(batch_shape) | matrices

    @property
    def variance(self) -> Tensor:
        return (self._diagonal + self._factor.square().sum(-1)).expand(self.loc.shape)

    @property
    def _half_log_det(self) -> Tensor:
        return half_log_det(self._core) + self._diagonal.log().sum(-1) / 2

    @property
    def _covariance(self) -> Tensor:
        return self._factor @ self._factor.mT + self._diagonal.diag_embed()

    @lazy_property
    def _unbroadcasted_scale_tril(self) -> Tensor:
        return rl.linalg.cholesky(self._covariance)

    @lazy_property
    def covariance_matrix(self) -> Tensor:
        """The covariance matrix."""
        return self._batched(self._covariance)

    def _squared_distance(self, offset: Tensor) -> Tensor:
        return (offset.square() / self._diagonal).sum(-1) - times_vector(self._correction, offset).square().sum(-1)

    def rsample(self, sample_shape: Sequence[int] = Size()) -> Tensor:
        shape = self._extended_shape(sample_shape)
        shared = times_vector(self._factor, normal_noise(shape[:-1] + self._factor.shape[-1:], self.loc))
        return self.loc + shared + self._diagonal.sqrt() * normal_noise(shape, self.loc)
