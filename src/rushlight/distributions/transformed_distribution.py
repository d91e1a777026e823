"""The distribution of a function of another distribution's outcome."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any

import rushlight as rl
from rushlight import Size, Tensor
from rushlight.distributions import constraints
from rushlight.distributions._transforms.base import require_rank, with_event_dim
from rushlight.distributions.distribution import Distribution
from rushlight.distributions.independent import Independent
from rushlight.distributions.transforms import ComposeTransform, Transform
from rushlight.distributions.utils import _sum_rightmost


class TransformedDistribution(Distribution):
    """The outcome of `base_distribution`, passed through each of `transforms` in turn."""

    arg_constraints: dict[str, Any] = {}
    base_dist: Any

    def __init__(
        self,
        base_distribution: Distribution,
        transforms: Transform | list[Transform],
        validate_args: bool | None = None,
    ) -> None:
        self.transforms = transforms if isinstance(transforms, list) else [transforms]
        if not all(isinstance(part, Transform) for part in self.transforms):
            raise ValueError(f"transforms must be a Transform or a list of them, got {transforms!r}")
        whole, base = ComposeTransform(self.transforms), base_distribution
        domain_rank, base_rank = whole.domain.event_dim, len(base.event_shape)
        require_rank(whole, base._extended_shape(), domain_rank)
        shape = Size(whole.forward_shape(base._extended_shape()))
        # The transforms may broadcast the batch, and may join some of its dimensions into one event.
        before = whole.inverse_shape(shape)
        if before != base._extended_shape():
            base = base.expand(before[: len(before) - base_rank])
        self.base_dist = Independent(base, domain_rank - base_rank) if domain_rank > base_rank else base
        batch_rank = len(shape) - whole.codomain.event_dim - max(base_rank - domain_rank, 0)
        super().__init__(shape[:batch_rank], shape[batch_rank:], validate_args)

    has_rsample = property(lambda self: self.base_dist.has_rsample)

    @constraints.dependent_property(is_discrete=False)
    def support(self) -> constraints.Constraint:
        if not self.transforms:
            return self.base_dist.support
        return with_event_dim(self.transforms[-1].codomain, len(self._event_shape))

    def _transformed(self, value: Tensor) -> Tensor:
        for part in self.transforms:
            value = part(value)
        return value

    def _stages(self, value: Tensor) -> list[Tensor]:
        """Return the base's outcome that leads to `value`, and then what each transform makes of it."""
        stages = [value]
        for part in reversed(self.transforms):
            stages.insert(0, part.inv(stages[0]))
        return stages

    def _oriented(self, level: Tensor) -> Tensor:
        """Return a level of the cdf counted from the other end, where the transforms reverse the order."""
        sign = math.prod(part.sign for part in self.transforms)
        return level if isinstance(sign, int) and sign == 1 else 0.5 + sign * (level - 0.5)

    def sample(self, sample_shape: Sequence[int] = Size()) -> Tensor:
        with rl.no_grad():
            return self._transformed(self.base_dist.sample(sample_shape))

    def rsample(self, sample_shape: Sequence[int] = Size()) -> Tensor:
        return self._transformed(self.base_dist.rsample(sample_shape))

    def log_prob(self, value: Tensor) -> Tensor:
        stages, event_dim = self._stages(self._checked(value)), len(self.base_dist.event_shape)
        total = self.base_dist.log_prob(stages[0])
        for part, ends in zip(self.transforms, itertools.pairwise(stages), strict=True):
            total = total - _sum_rightmost(part.log_abs_det_jacobian(*ends), event_dim - part.domain.event_dim)
            event_dim += part.codomain.event_dim - part.domain.event_dim
        return total

    def cdf(self, value: Tensor) -> Tensor:
        outcome = self._stages(value)[0]
        if self._validate_args and not self.base_dist._validate_args:
            self.base_dist._validate_sample(outcome)
        return self._oriented(self.base_dist.cdf(outcome))

    def icdf(self, value: Tensor) -> Tensor:
        return self._transformed(self.base_dist.icdf(self._oriented(value)))
