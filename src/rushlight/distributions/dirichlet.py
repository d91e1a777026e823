"""The Dirichlet distribution."""

from __future__ import annotations

from collections.abc import Sequence

import rushlight as rl
from rushlight import Size, Tensor
from rushlight._ops.random.continuous import sample_dirichlet
from rushlight.distributions import constraints
from rushlight.distributions._matrices import identity_like
from rushlight.distributions.exp_family import ExponentialFamily


class Dirichlet(ExponentialFamily):
    """Probability vectors that gather around the normalised `concentration`, the more tightly the larger it is."""

    arg_constraints = {"concentration": constraints.independent(constraints.positive, 1)}
    support, has_rsample = constraints.simplex, True

    def __init__(self, concentration: Tensor, validate_args: bool | None = None) -> None:
        if not concentration.ndim:
            raise ValueError("Dirichlet: concentration must have at least one dimension")
        self.concentration = concentration
        super().__init__(concentration.shape[:-1], concentration.shape[-1:], validate_args)

    @property
    def _total(self) -> Tensor:
        return self.concentration.sum(-1, keepdim=True)

    @property
    def mean(self) -> Tensor:
        return self.concentration / self._total

    @property
    def variance(self) -> Tensor:
        return self.mean * (1 - self.mean) / (self._total + 1)

    @property
    def mode(self) -> Tensor:
        excess = (self.concentration - 1).clamp(min=0)
        # With every concentration below 1 each corner is a mode, and the first stands for them all.
        cornered = (self.concentration < 1).all(-1, keepdim=True)
        weights = rl.where(cornered, identity_like(excess)[0], excess)
        return weights / weights.sum(-1, keepdim=True)

    @property
    def _mean_logs(self) -> Tensor:
        return self.concentration.digamma() - self._total.digamma()

    @property
    def _log_norm(self) -> Tensor:
        return self.concentration.lgamma().sum(-1) - self.concentration.sum(-1).lgamma()

    def rsample(self, sample_shape: Sequence[int] = Size()) -> Tensor:
        return sample_dirichlet(self.concentration.expand(self._extended_shape(sample_shape)))

    def log_prob(self, value: Tensor) -> Tensor:
        return rl.xlogy(self.concentration - 1, self._checked(value)).sum(-1) - self._log_norm

    def entropy(self) -> Tensor:
        return self._log_norm - ((self.concentration - 1) * self._mean_logs).sum(-1)
