"""The von Mises distribution."""

from __future__ import annotations

import math
from collections.abc import Sequence

import rushlight as rl
from rushlight import Size, Tensor
from rushlight.distributions import constraints
from rushlight.distributions._shared import uniform_noise
from rushlight.distributions.distribution import Distribution


class VonMises(Distribution):
    """An angle near `loc`, the nearer the larger `concentration` is. Its `variance` is the circular one."""

    arg_constraints = {"loc": constraints.real, "concentration": constraints.positive}
    support = constraints.real
    loc: Tensor
    concentration: Tensor

    def __init__(self, loc: Tensor | float, concentration: Tensor | float, validate_args: bool | None = None) -> None:
        self._init_scalar(validate_args, loc=loc, concentration=concentration)

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def mode(self) -> Tensor:
        return self.loc

    @property
    def variance(self) -> Tensor:
        return 1 - rl.special.i1e(self.concentration) / rl.special.i0e(self.concentration)

    def sample(self, sample_shape: Sequence[int] = Size()) -> Tensor:
        """Draw angles from -pi to pi by Best and Fisher's rejection of wrapped Cauchy proposals. Flushes."""
        shape, kappa = self._extended_shape(sample_shape), self.concentration.detach().double()
        envelope = 0.5 / kappa + rl.sqrt(1 + 0.25 / kappa**2)
        angle, waiting = kappa.new_full(shape, math.nan), envelope.isfinite().expand(shape)
        while waiting.any():
            turn, level, side = uniform_noise((3, *shape), kappa)
            straight = rl.cos(math.pi * turn)
            cosine = (1 + envelope * straight) / (envelope + straight)
            gap = kappa * (envelope - cosine)
            kept = ~(level > gap * rl.exp(1 - gap))
            angle, waiting = rl.where(kept, cosine.acos().copysign(side - 0.5), angle), waiting & ~kept
        return ((angle + self.loc.detach() + math.pi) % (2 * math.pi) - math.pi).to(self.loc.dtype)

    def log_prob(self, value: Tensor) -> Tensor:
        log_norm = rl.log(2 * math.pi * rl.special.i0e(self.concentration))
        return self.concentration * (rl.cos(self._checked(value) - self.loc) - 1) - log_norm
