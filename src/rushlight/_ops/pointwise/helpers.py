"""What the elementwise ops share: argument checks, and a short way to state a derivative."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.custom_derivatives import SymbolicZero

from rushlight._base import TO_FLOAT, Promotion, TensorBase, pointwise, require_kind

if TYPE_CHECKING:
    from rushlight._tensor import Tensor

Pure = Callable[..., Array]

REAL = "bif"
"""The kinds of tensor, as `require_kind` spells them, that are not complex."""


def require_tensors(name: str, *arguments: Any) -> None:
    """Refuse anything but tensors."""
    for argument in arguments:
        if not isinstance(argument, TensorBase):
            raise TypeError(f"{name.strip('_')}(): argument must be Tensor, not {type(argument).__name__}")


def of_tensors(
    fn: Pure, *tensors: Tensor, takes: str = "", promote: Promotion = TO_FLOAT, out: Tensor | None = None, **static: Any
) -> Tensor:
    """Like `pointwise`, for an op that takes no Python numbers and, if `takes` is given, only those kinds of tensor."""
    require_tensors(fn.__name__, *tensors)
    for tensor in tensors if takes else ():
        require_kind(fn.__name__.strip("_"), tensor, takes)
    return pointwise(fn, *tensors, promote=promote, out=out, **static)


def with_tangents(*rules: Pure | None) -> Callable[[Pure], Pure]:
    """Give a pure function its derivative, as one `rule(tangent, result, *operands)` for each operand.

    A rule returns that operand's share of the result's tangent. `None` stands for a derivative of zero.
    """

    def decorate(fn: Pure) -> Pure:
        differentiable = jax.custom_jvp(fn)

        def jvp(operands: tuple[Array, ...], tangents: tuple[Any, ...]) -> tuple[Array, Array]:
            result = differentiable(*operands)
            shares = [
                rule(tangent, result, *operands)
                for rule, tangent in zip(rules, tangents, strict=True)
                if rule and tangent is not None and type(tangent) is not SymbolicZero
            ]
            total = functools.reduce(operator.add, shares) if shares else jnp.zeros_like(result)
            return result, jnp.broadcast_to(total, result.shape)

        differentiable.defjvp(jvp, symbolic_zeros=True)
        return differentiable

    return decorate
