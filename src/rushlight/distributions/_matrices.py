"""Covariance matrices, held as their Cholesky factors."""

from __future__ import annotations

from typing import Any

import rushlight as rl
from rushlight import Tensor
from rushlight.distributions import constraints
from rushlight.distributions._shared import only_one
from rushlight.distributions.distribution import Distribution
from rushlight.distributions.utils import lazy_property

COVARIANCE_CONSTRAINTS = {
    "covariance_matrix": constraints.positive_definite,
    "precision_matrix": constraints.positive_definite,
    "scale_tril": constraints.lower_cholesky,
}


def identity_like(matrix: Tensor) -> Tensor:
    """Return the one identity matrix that `matrix` can be multiplied by on the right."""
    return rl.eye(matrix.shape[-1], dtype=matrix.dtype, device=matrix.device)


def times_vector(matrix: Tensor, vector: Tensor) -> Tensor:
    """Multiply batches of matrices and vectors, without repeating a matrix for each vector that shares it."""
    if matrix.shape[-1] != vector.shape[-1]:  # `einsum` would stretch a size of one.
        raise RuntimeError(f"a matrix of shape {tuple(matrix.shape)} does not fit events of size {vector.shape[-1]}")
    return rl.einsum("...ij,...j->...i", matrix, vector)


def inverse_of(factor: Tensor) -> Tensor:
    """Return the inverse of a lower-triangular matrix."""
    return rl.linalg.solve_triangular(factor, identity_like(factor), upper=False)


def half_log_det(factor: Tensor) -> Tensor:
    """Return half the log-determinant of the matrix with this Cholesky factor."""
    return factor.diagonal(0, -2, -1).log().sum(-1)


def trace_of_ratio(numerator: Tensor, denominator: Tensor) -> Tensor:
    """Return the trace of one matrix times the inverse of another, given the Cholesky factor of each."""
    return rl.linalg.solve_triangular(denominator, numerator, upper=False).square().sum((-2, -1))


def given_matrix(covariance: Tensor | None, precision: Tensor | None, factor: Tensor | None) -> tuple[str, Tensor]:
    """Return the name and the value of the one form of a covariance matrix that was given."""
    name, matrix = only_one(covariance_matrix=covariance, precision_matrix=precision, scale_tril=factor)
    if matrix.ndim < 2:
        raise ValueError(f"{name} must have at least two dimensions, got shape {tuple(matrix.shape)}")
    return name, matrix


def factor_of(name: str, matrix: Tensor) -> Tensor:
    """Return the Cholesky factor of a covariance matrix, given in the form called `name`."""
    if name == "precision_matrix":
        # Reversing both axes turns the factor of the inverse into the inverse of a factor.
        return inverse_of(rl.linalg.cholesky(matrix.flip(-2, -1))).flip(-2, -1).mT
    return rl.linalg.cholesky(matrix) if name == "covariance_matrix" else matrix


class ByCovariance(Distribution):
    """A distribution with a covariance matrix, which it offers in three forms."""

    _unbroadcasted_scale_tril: Any

    def _batched(self, matrix: Tensor) -> Tensor:
        return matrix.expand(*self._batch_shape, -1, -1)

    @lazy_property
    def scale_tril(self) -> Tensor:
        """The lower Cholesky factor of the covariance matrix."""
        return self._batched(self._unbroadcasted_scale_tril)

    @lazy_property
    def covariance_matrix(self) -> Tensor:
        """The covariance matrix."""
        return self._batched(self._unbroadcasted_scale_tril @ self._unbroadcasted_scale_tril.mT)

    @lazy_property
    def precision_matrix(self) -> Tensor:
        """The inverse of the covariance matrix."""
        inverse = inverse_of(self._unbroadcasted_scale_tril)
        return self._batched(inverse.mT @ inverse)
