"""What the differentiable stand-ins for discrete draws share."""

from __future__ import annotations

from rushlight import Tensor
from rushlight.distributions.transformed_distribution import TransformedDistribution


class Relaxed(TransformedDistribution):
    """A softened draw. Its base distribution lives in log space, and holds the parameters."""

    has_rsample = True

    def _validate_parameters(self) -> None:
        """Leave the parameters to the base distribution, which has validated them."""

    @property
    def temperature(self) -> Tensor:
        return self.base_dist.temperature

    @property
    def logits(self) -> Tensor:
        return self.base_dist.logits

    @property
    def probs(self) -> Tensor:
        return self.base_dist.probs
