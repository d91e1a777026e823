"""From a constraint to a transform that maps unconstrained numbers into its set."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from rushlight import Tensor
from rushlight.distributions import constraints
from rushlight.distributions.transforms import (
    AffineTransform,
    CatTransform,
    ComposeTransform,
    CorrCholeskyTransform,
    ExpTransform,
    IndependentTransform,
    LowerCholeskyTransform,
    PositiveDefiniteTransform,
    SigmoidTransform,
    SoftmaxTransform,
    StackTransform,
    StickBreakingTransform,
    Transform,
    identity_transform,
)

Factory = Callable[[Any], Transform]


class ConstraintRegistry:
    """Finds a transform for a constraint, by the constraint's class."""

    def __init__(self) -> None:
        self._registry: dict[type, Factory] = {}

    def register(self, constraint: Any, factory: Factory | None = None) -> Any:
        """Use `factory(constraint)` for every constraint of this class. Without `factory`, return a decorator."""
        if factory is None:
            return functools.partial(self.register, constraint)
        kind = constraint if isinstance(constraint, type) else type(constraint)
        if not issubclass(kind, constraints.Constraint):
            raise TypeError(f"register: expected a Constraint or a subclass of it, got {constraint!r}")
        self._registry[kind] = factory
        return factory

    def __call__(self, constraint: constraints.Constraint) -> Transform:
        """Return a transform whose codomain is `constraint`."""
        if type(constraint) not in self._registry:
            raise NotImplementedError(f"no transform is registered for {type(constraint).__name__} constraints")
        return self._registry[type(constraint)](constraint)


def _above(c: Any) -> Transform:
    return ComposeTransform([ExpTransform(), AffineTransform(c.lower_bound, 1)])


def _below(c: Any) -> Transform:
    return ComposeTransform([ExpTransform(), AffineTransform(c.upper_bound, -1)])


def _between(c: Any) -> Transform:
    low, high = c.lower_bound, c.upper_bound
    if not isinstance(high - low, Tensor) and (low, high) == (0, 1):
        return SigmoidTransform()
    return ComposeTransform([SigmoidTransform(), AffineTransform(low, high - low)])


def _with_bijections() -> ConstraintRegistry:
    to = ConstraintRegistry()
    to.register(constraints.real, lambda c: identity_transform)
    to.register(constraints.greater_than, _above)
    to.register(constraints.greater_than_eq, _above)
    to.register(constraints.less_than, _below)
    to.register(constraints.interval, _between)
    to.register(constraints.half_open_interval, _between)
    to.register(constraints.simplex, lambda c: StickBreakingTransform())
    to.register(constraints.corr_cholesky, lambda c: CorrCholeskyTransform())
    to.register(
        constraints.independent, lambda c: IndependentTransform(to(c.base_constraint), c.reinterpreted_batch_ndims)
    )
    to.register(constraints.cat, lambda c: CatTransform(map(to, c.cseq), c.dim, c.lengths))
    to.register(constraints.stack, lambda c: StackTransform(map(to, c.cseq), c.dim))
    return to


biject_to = _with_bijections()
"""Gives one-to-one transforms, which have a `log_abs_det_jacobian`."""

transform_to = _with_bijections()
"""Gives transforms that suit optimisation, and need not be one-to-one."""
transform_to.register(constraints.simplex, lambda c: SoftmaxTransform())
transform_to.register(constraints.lower_cholesky, lambda c: LowerCholeskyTransform())
transform_to.register(constraints.positive_definite, lambda c: PositiveDefiniteTransform())
transform_to.register(constraints.positive_semidefinite, lambda c: PositiveDefiniteTransform())
