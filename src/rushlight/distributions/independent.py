"""Treating a batch of distributions as one distribution over arrays."""

from __future__ import annotations

import types
from collections.abc import Sequence
from typing import Any

from rushlight import Size, Tensor
from rushlight.distributions import constraints
from rushlight.distributions._transforms.base import with_event_dim
from rushlight.distributions.distribution import Distribution
from rushlight.distributions.utils import _sum_rightmost


class Independent(Distribution):
    """Counts the last `reinterpreted_batch_ndims` batch dimensions of a distribution as part of its event."""

    arg_constraints: dict[str, Any] = {}
    __class_getitem__: Any = classmethod(types.GenericAlias)

    def __init__(
        self, base_distribution: Distribution, reinterpreted_batch_ndims: int, validate_args: bool | None = None
    ) -> None:
        batch = base_distribution.batch_shape
        kept = len(batch) - reinterpreted_batch_ndims
        if not 0 <= kept <= len(batch):
            raise ValueError(f"Independent: cannot reinterpret {reinterpreted_batch_ndims} dimensions of batch {batch}")
        self.base_dist, self.reinterpreted_batch_ndims = base_distribution, reinterpreted_batch_ndims
        super().__init__(batch[:kept], batch[kept:] + base_distribution.event_shape, validate_args)

    has_rsample = property(lambda self: self.base_dist.has_rsample)
    has_enumerate_support = property(
        lambda self: not self.reinterpreted_batch_ndims and self.base_dist.has_enumerate_support
    )

    @constraints.dependent_property
    def support(self) -> constraints.Constraint:
        return with_event_dim(self.base_dist.support, self.base_dist.support.event_dim + self.reinterpreted_batch_ndims)

    @property
    def mean(self) -> Tensor:
        return self.base_dist.mean

    @property
    def mode(self) -> Tensor:
        return self.base_dist.mode

    @property
    def variance(self) -> Tensor:
        return self.base_dist.variance

    def sample(self, sample_shape: Sequence[int] = Size()) -> Tensor:
        return self.base_dist.sample(sample_shape)

    def rsample(self, sample_shape: Sequence[int] = Size()) -> Tensor:
        return self.base_dist.rsample(sample_shape)

    def log_prob(self, value: Tensor) -> Tensor:
        return _sum_rightmost(self.base_dist.log_prob(value), self.reinterpreted_batch_ndims)

    def entropy(self) -> Tensor:
        return _sum_rightmost(self.base_dist.entropy(), self.reinterpreted_batch_ndims)

    def enumerate_support(self, expand: bool = True) -> Tensor:
        if self.reinterpreted_batch_ndims:
            raise NotImplementedError("Independent cannot enumerate every combination of its elements' outcomes")
        return self.base_dist.enumerate_support(expand)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.base_dist}, {self.reinterpreted_batch_ndims})"
