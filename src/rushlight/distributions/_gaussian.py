"""What the two forms of the multivariate normal distribution share."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import rushlight as rl
from rushlight import Tensor
from rushlight.distributions import constraints
from rushlight.distributions._matrices import ByCovariance
from rushlight.distributions._shared import HALF_LOG_TWO_PI
from rushlight.distributions.distribution import Distribution


class Gaussian(ByCovariance):
    """A normal vector with mean `loc`, given the means to measure its covariance matrix."""

    support, has_rsample = constraints.real_vector, True
    loc: Tensor
    _half_log_det: Any
    _squared_distance: Callable[[Tensor], Tensor]  # Of an offset from the mean, in standard deviations.

    def _init_around(self, loc: Tensor, validate_args: bool | None, **parts: Tensor) -> None:
        """Set up with `loc` and the parts of the covariance, whose batch dimensions are broadcast together."""
        if not loc.ndim:
            raise ValueError(f"{type(self).__name__}: loc must have at least one dimension")
        parts["loc"] = loc
        ranks = {name: part.ndim - self.arg_constraints[name].event_dim for name, part in parts.items()}
        batch_shape = rl.broadcast_shapes(*[part.shape[: ranks[name]] for name, part in parts.items()])
        vars(self).update({name: part.expand(batch_shape + part.shape[ranks[name] :]) for name, part in parts.items()})
        Distribution.__init__(self, batch_shape, loc.shape[-1:], validate_args)

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def mode(self) -> Tensor:
        return self.loc

    @property
    def _log_norm(self) -> Tensor:
        return self._half_log_det + self._event_shape[0] * HALF_LOG_TWO_PI

    def log_prob(self, value: Tensor) -> Tensor:
        return -self._squared_distance(self._checked(value) - self.loc) / 2 - self._log_norm

    def entropy(self) -> Tensor:
        return (self._log_norm + self._event_shape[0] / 2).expand(self._batch_shape)
