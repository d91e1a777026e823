"""Keeps from YNNPACK two kinds of broadcast on which it reads out of bounds, for wrong answers or a crash.

One is a stretched axis of length one. JAX lowers that to a broadcast that changes nothing, a reshape and a second
broadcast, and with the simplifier off the first survives. So the axis is dropped here, and a new one made in its place.
The other is a factor of a product that is nothing but a broadcast, which is written to memory first.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import jax
from jax import Array, lax
from jax.extend.core import Primitive

from rushlight._shapes import Shape
from rushlight._trace.kernel import Equation, Kernel, Substitutes, flatten
from rushlight._trace.rules import ELEMENTWISE

_MOVEMENTS = frozenset({"concatenate", "reshape", "rev", "slice", "split", "squeeze", "stack", "transpose"})


def _spread(array: Array, shape: Shape, axes: Sequence[int]) -> Array:
    kept = [axis for size, axis in zip(array.shape, axes, strict=True) if size != 1]
    return lax.broadcast_in_dim(lax.reshape(array, [shape[axis] for axis in kept]), shape, kept)


def _broadcast_in_dim(array: Array, **params: Any) -> Any:
    if 1 not in array.shape:
        return lax.broadcast_in_dim_p.bind(array, **params)
    return _spread(array, params["shape"], params["broadcast_dimensions"])


def _elementwise(primitive: Primitive, *operands: Array, **params: Any) -> Any:
    shapes = {operand.shape for operand in operands if operand.ndim}
    if len(shapes) > 1:
        shape = lax.broadcast_shapes(*shapes)
        operands = tuple([x if x.shape in ((), shape) else _spread(x, shape, range(x.ndim)) for x in operands])
    return primitive.bind(*operands, **params)


def _is_spread(kernel: Kernel, equation: Equation, spread: set[int]) -> bool:
    """Tell whether an equation's result is made of broadcasts alone, given the variables that are."""
    name, shape = equation.primitive.name, kernel.avals[equation.results[0]].shape
    if name in ELEMENTWISE:
        return all(variable in spread or kernel.avals[variable].shape != shape for variable in equation.operands)
    return name == "broadcast_in_dim" or (name in _MOVEMENTS and spread.issuperset(equation.operands))


def _with_factors_in_memory(kernel: Kernel) -> Kernel:
    avals, equations = list(kernel.avals), []
    spread = set(kernel.constants)  # JAX makes a broadcast of one whose elements are equal.
    for equation in kernel.equations:
        if equation.primitive is lax.dot_general_p:
            factors = list(equation.operands)
            for side, variable in enumerate(equation.operands):
                if variable in spread:
                    factors[side] = len(avals)
                    avals.append(avals[variable])
                    equations.append(Equation(lax.optimization_barrier_p, {}, (variable,), (factors[side],)))
            equation = equation._replace(operands=tuple(factors))
        (spread.update if _is_spread(kernel, equation, spread) else spread.difference_update)(equation.results)
        equations.append(equation)
    return dataclasses.replace(kernel, avals=avals, equations=equations)


def _with_safe_body(param: Any) -> Any:
    if type(param) is tuple:
        return tuple(map(_with_safe_body, param))
    if not hasattr(param, "eqns"):
        return param
    body = flatten(param)
    return jax.make_jaxpr(functools.partial(emit_safely, body))(*[body.avals[variable] for variable in body.inputs])


def _control(primitive: Primitive, *operands: Array, **params: Any) -> Any:
    return primitive.bind(*operands, **{name: _with_safe_body(param) for name, param in params.items()})


def emit_safely(kernel: Kernel, *arguments: Any) -> list[Any]:
    """Like `kernel.emit`, for a program in which YNNPACK may run."""
    substitutes: Substitutes = {"broadcast_in_dim": _broadcast_in_dim}
    for primitive in {equation.primitive for equation in kernel.equations}:
        if primitive.name in ELEMENTWISE:
            substitutes[primitive.name] = functools.partial(_elementwise, primitive)
        elif primitive.name in ("cond", "scan", "while"):
            substitutes[primitive.name] = functools.partial(_control, primitive)
    return _with_factors_in_memory(kernel).emit(*arguments, substitutes=substitutes)
