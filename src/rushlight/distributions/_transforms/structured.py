"""Transforms onto simplexes and sets of matrices."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import rushlight as rl
from rushlight import Size, Tensor
from rushlight.distributions import constraints
from rushlight.distributions._transforms.base import Transform, require_rank
from rushlight.distributions._transforms.elementwise import inside_unit_interval, log_tanh_slope
from rushlight.distributions.utils import _triangle_size, tril_matrix_to_vec, vec_to_tril_matrix
from rushlight.nn import functional as F


class SoftmaxTransform(Transform):
    """The softmax over the last dimension, which is not one-to-one."""

    domain, codomain, _settings = constraints.real_vector, constraints.simplex, ()

    def _call(self, x: Tensor) -> Tensor:
        return x.softmax(-1)

    def _inverse(self, y: Tensor) -> Tensor:
        return y.log()

    def forward_shape(self, shape: Any) -> Any:
        require_rank(self, shape, 1)
        return shape

    inverse_shape = forward_shape


def _log_pieces_left(like: Tensor) -> Tensor:
    """Return the shift at each break that makes a vector of zeros give equal pieces."""
    return rl.arange(like.shape[-1], 0, -1, dtype=like.dtype, device=like.device).log()


class StickBreakingTransform(Transform):
    """A bijection onto the simplex with one more element: each number breaks a share off what is left of a stick."""

    bijective, domain, codomain, _settings = True, constraints.real_vector, constraints.simplex, ()

    def _call(self, x: Tensor) -> Tensor:
        shares = inside_unit_interval(rl.sigmoid(x - _log_pieces_left(x)))
        whole = x.new_ones((*x.shape[:-1], 1))
        return rl.cat([shares, whole], -1) * rl.cat([whole, 1 - shares], -1).cumprod(-1)

    def _inverse(self, y: Tensor) -> Tensor:
        pieces = y[..., :-1]
        left = (1 - pieces.cumsum(-1)).clamp(min=rl.finfo(y.dtype).tiny)
        return pieces.log() - left.log() + _log_pieces_left(pieces)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return (y[..., :-1].log() + F.logsigmoid(_log_pieces_left(x) - x)).sum(-1)

    def forward_shape(self, shape: Any) -> Any:
        require_rank(self, shape, 1)
        return shape[:-1] + Size([shape[-1] + 1])

    def inverse_shape(self, shape: Any) -> Any:
        require_rank(self, shape, 1)
        return shape[:-1] + Size([shape[-1] - 1])


def _with_diagonal(matrix: Tensor, change: Callable[[Tensor], Tensor]) -> Tensor:
    return matrix.tril(-1) + rl.diag_embed(change(matrix.diagonal(0, -2, -1)))


class LowerCholeskyTransform(Transform):
    """Keeps the lower triangle of a matrix, and exponentiates its diagonal."""

    domain, codomain, _settings = constraints.independent(constraints.real, 2), constraints.lower_cholesky, ()

    def _call(self, x: Tensor) -> Tensor:
        return _with_diagonal(x, rl.exp)

    def _inverse(self, y: Tensor) -> Tensor:
        return _with_diagonal(y, rl.log)


class PositiveDefiniteTransform(Transform):
    """Multiplies the result of `LowerCholeskyTransform` by its transpose."""

    domain, codomain, _settings = constraints.independent(constraints.real, 2), constraints.positive_definite, ()

    def _call(self, x: Tensor) -> Tensor:
        factor = _with_diagonal(x, rl.exp)
        return factor @ factor.mT

    def _inverse(self, y: Tensor) -> Tensor:
        return _with_diagonal(rl.linalg.cholesky(y), rl.log)


def factor_of_partial_correlations(partial: Tensor) -> Tensor:
    """Return the Cholesky factor of the correlation matrix with the partial correlations below this diagonal."""
    limit = 1 - rl.finfo(partial.dtype).eps
    partial = partial.tril(-1).clamp(-limit, limit)
    # Each element takes its share of the row's unit length that the elements before it have left.
    left = rl.sqrt(1 - partial.square()).cumprod(-1)
    return _with_diagonal(partial, rl.ones_like) * F.pad(left[..., :-1], (1, 0), value=1)


def _squares_left(factor: Tensor) -> Tensor:
    """Return, for each element below the diagonal, what those before it leave of the row's squared length."""
    return tril_matrix_to_vec(1 - F.pad(factor[..., :-1].square().cumsum(-1), (1, 0)), -1)


class CorrCholeskyTransform(Transform):
    """A bijection from vectors onto the Cholesky factors of correlation matrices, through partial correlations."""

    bijective, domain, codomain, _settings = True, constraints.real_vector, constraints.corr_cholesky, ()

    def _call(self, x: Tensor) -> Tensor:
        return factor_of_partial_correlations(vec_to_tril_matrix(x.tanh(), -1))

    def _inverse(self, y: Tensor) -> Tensor:
        return rl.atanh(tril_matrix_to_vec(y, -1) * _squares_left(y).rsqrt())

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return (log_tanh_slope(x) + _squares_left(y).log() / 2).sum(-1)

    def forward_shape(self, shape: Any) -> Any:
        require_rank(self, shape, 1)
        return shape[:-1] + Size([_triangle_size(shape[-1], -1)] * 2)

    def inverse_shape(self, shape: Any) -> Any:
        require_rank(self, shape, 2)
        if shape[-2] != shape[-1]:
            raise ValueError(f"CorrCholeskyTransform gives square matrices, got shape {tuple(shape)}")
        return shape[:-2] + Size([math.comb(shape[-1], 2)])
