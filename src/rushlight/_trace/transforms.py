"""Applying an op at once, inside one of the user's own JAX transformations."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp

from rushlight._trace.signature import Signature


def apply_to_tracers(signature: Signature, operands: Sequence[Any]) -> list[Any]:
    """Return the results of an op on tracers, arrays and numbers. Calling its function keeps its derivative rules."""
    with jax.enable_x64(True):
        return list(signature.fn(*map(jnp.asarray, operands)))
