"""An accelerator's source of noise: JAX's counter-based generator, keyed by a seed and an offset."""

from __future__ import annotations

import struct
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from rushlight._shapes import Shape

_STATE = struct.Struct("<QQ")
OFFSET_STEP = 4  # PyTorch's offsets are multiples of this.


def as_signed(number: int) -> int:
    """Return the int64 with the same 64 bits, which is how an unsigned number travels as an operand."""
    return (number + 2**63) % 2**64 - 2**63


class Counter:
    """The host's record of how far a device's stream has come."""

    def __init__(self, seed: int) -> None:
        self.reseed(seed)

    def reseed(self, seed: int) -> None:
        """Start the stream that `seed` selects."""
        self.seed, self.offset = seed, 0

    def save(self) -> bytes:
        """Return the state in PyTorch's layout."""
        return _STATE.pack(self.seed, self.offset)

    def restore(self, state: bytes) -> None:
        """Continue from what `save` wrote."""
        if len(state) != _STATE.size:
            raise RuntimeError(f"set_state: the state of this generator has {_STATE.size} bytes, got {len(state)}")
        self.seed, self.offset = _STATE.unpack(state)

    def advance(self) -> tuple[int, int]:
        """Return the operands that make the key of one draw."""
        offset, self.offset = self.offset, self.offset + OFFSET_STEP
        return as_signed(self.seed), as_signed(offset)


class Keyed:
    """The `Source` inside a recorded op. It has one key, so it serves one draw."""

    xp: Any = jnp

    def __init__(self, seed: Array, offset: Array) -> None:
        key = jax.random.key(seed.astype(jnp.int64), impl="threefry2x32")
        for half in (offset >> 32, offset):
            key = jax.random.fold_in(key, half.astype(jnp.uint32))
        self._key = key

    def bits(self, shape: Shape, wide: bool) -> Array:
        return jax.random.bits(self._key, shape, jnp.uint64 if wide else jnp.uint32).astype(jnp.uint64)

    def uniform(self, shape: Shape, wide: bool) -> Array:
        return jax.random.uniform(self._key, shape, jnp.float64 if wide else jnp.float32)

    def coins(self, shape: Shape, p: Any) -> Array:
        return self.uniform(shape, False) < p

    def exponential(self, shape: Shape) -> Array:
        # The middle of each of the uniform's 2**23 steps, so that the result is never zero and can be divided by.
        return -jnp.log(self.uniform(shape, False) + 2.0**-24)

    def normal(self, shape: Shape, kind: Any, contiguous: bool) -> Array:
        return jax.random.normal(self._key, shape, jnp.float64 if kind == jnp.float64 else jnp.float32)

    def permutation(self, count: int) -> Array:
        return jax.random.permutation(self._key, count)

    def gamma(self, concentration: Any) -> Array:
        return jax.random.gamma(self._key, concentration, dtype=concentration.dtype)

    def poisson(self, rate: Any) -> Array:
        return jax.random.poisson(self._key, rate, dtype=jnp.int64)

    def binomial(self, count: Any, p: Any) -> Array:
        return jax.random.binomial(self._key, count, p, dtype=p.dtype)
