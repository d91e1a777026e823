"""The multivariate normal distribution."""

from __future__ import annotations

from collections.abc import Sequence

from rushlight import Size, Tensor
from rushlight.distributions import constraints
from rushlight.distributions._gaussian import Gaussian
from rushlight.distributions._matrices import (
    COVARIANCE_CONSTRAINTS,
    factor_of,
    given_matrix,
    half_log_det,
    inverse_of,
    times_vector,
)
from rushlight.distributions._shared import normal_noise


class MultivariateNormal(Gaussian):
    """A normal vector with mean `loc`, given its covariance matrix, that matrix's inverse or its Cholesky factor."""

    arg_constraints = {"loc": constraints.real_vector, **COVARIANCE_CONSTRAINTS}

    def __init__(
        self,
        loc: Tensor,
        covariance_matrix: Tensor | None = None,
        precision_matrix: Tensor | None = None,
        scale_tril: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        name, matrix = given_matrix(covariance_matrix, precision_matrix, scale_tril)
        self._init_around(loc, validate_args, **{name: matrix})
        self._unbroadcasted_scale_tril = factor_of(name, matrix)

    @property
    def variance(self) -> Tensor:
        return self._unbroadcasted_scale_tril.square().sum(-1).expand(self.loc.shape)

    @property
    def _half_log_det(self) -> Tensor:
        return half_log_det(self._unbroadcasted_scale_tril)

    def _squared_distance(self, offset: Tensor) -> Tensor:
        return times_vector(inverse_of(self._unbroadcasted_scale_tril), offset).square().sum(-1)

    def rsample(self, sample_shape: Sequence[int] = Size()) -> Tensor:
        noise = normal_noise(self._extended_shape(sample_shape), self.loc)
        return self.loc + times_vector(self._unbroadcasted_scale_tril, noise)
