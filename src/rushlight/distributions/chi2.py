"""The chi-squared distribution."""

from __future__ import annotations

from typing import Any

from rushlight import Size, Tensor
from rushlight.distributions import constraints
from rushlight.distributions.gamma import Gamma


class Chi2(Gamma):
    """The sum of the squares of `df` standard normal numbers."""

    arg_constraints = {"df": constraints.positive}

    def __init__(self, df: Tensor | float, validate_args: bool | None = None) -> None:
        super().__init__(df / 2, 0.5, validate_args)

    @property
    def df(self) -> Tensor:
        return 2 * self.concentration

    def _validate_parameters(self) -> None:
        self._validate_parameter("df", constraints.positive, self.concentration)

    def _expanded_state(self, batch_shape: Size) -> dict[str, Any]:
        return {"concentration": self.concentration.expand(batch_shape), "rate": self.rate.expand(batch_shape)}
