"""The KL divergence between two distributions, and the means to add rules for it."""

from rushlight.distributions._divergences.registry import kl_divergence as kl_divergence
from rushlight.distributions._divergences.registry import register_kl as register_kl
