"""One direction of one recurrent layer: a single scan forward, and a single scan backward.

Only the product with the hidden state stays inside the loops. The input projection comes before the forward scan, and
each weight gradient is one product after the backward scan. The loop bodies close over nothing, and the weights ride
in the carry, so JAX traces each body once for all sequence lengths.
"""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from rushlight._base import any_size
from rushlight._ops.recurrent.cells import CELLS, Cell, State, initial_state, linear, prepared

Weights = tuple[Array, Array | None]
"""The hidden-to-hidden matrix, and an LSTM's projection if it has one."""


class _Plan(NamedTuple):
    cell: Cell
    reverse: bool
    precision: lax.Precision


_body = functools.cache(functools.partial)  # JAX recognises a body that it has traced by its identity.


def _where_active(active: Array | None, new: State, old: State) -> State:
    return new if active is None else tuple([jnp.where(active, a, b) for a, b in zip(new, old, strict=True)])


def _forward_step(plan: _Plan, saving: bool, carry: tuple[Weights, State], inputs: Any) -> Any:
    ((w_hh_t, w_hr), state), (shift, bypass, active) = carry, inputs
    gates = lax.dot(state[0], w_hh_t, precision=plan.precision) + shift
    h, *rest = plan.cell.update(gates, bypass, *state)
    if w_hr is not None:
        h = linear(h, w_hr, plan.precision)
    return (carry[0], _where_active(active, (h, *rest), state)), (h, (gates, state) if saving else None)


def _backward_step(plan: _Plan, carry: tuple[Weights, State], inputs: Any) -> Any:
    ((w_hh, w_hr), d_next), (d_output, (gates, state), bypass, active) = carry, inputs
    zeros = tuple([lax.full_like(array, 0) for array in d_next])
    d_h, *d_rest = _where_active(active, d_next, zeros)
    d_h += d_output
    (unprojected, *_), pull = jax.vjp(plan.cell.update, gates, bypass, *state)
    d_unprojected = d_h if w_hr is None else lax.dot(d_h, w_hr, precision=plan.precision)
    d_gates, d_bypass, *d_state = pull((d_unprojected, *d_rest))
    d_state[0] += lax.dot(d_gates, w_hh, precision=plan.precision)
    if active is not None:
        d_state = [a + b for a, b in zip(d_state, _where_active(active, zeros, d_next), strict=True)]
    return (carry[0], tuple(d_state)), (d_gates, d_bypass, None if w_hr is None else (d_h, unprojected))


def _run(plan: _Plan, saving: bool, weights: Weights, state: State, inputs: Any) -> Any:
    start = ((weights[0].T, weights[1]), state)
    (_, final), (outputs, saved) = lax.scan(_body(_forward_step, plan, saving), start, inputs, reverse=plan.reverse)
    return (outputs, final), saved


def _recurrence(plan: _Plan, weights: Weights, state: State, inputs: Any) -> Any:
    return _run(plan, False, weights, state, inputs)[0]


def _recurrence_forward(plan: _Plan, weights: Weights, state: State, inputs: Any) -> Any:
    results, saved = _run(plan, True, weights, state, inputs)
    return results, (weights, (saved, *inputs[1:]))


def _flat(x: Array) -> Array:
    return x.reshape(x.shape[0] * x.shape[1], x.shape[2])


def _weight_gradient(d_results: Array, operands: Array, precision: lax.Precision) -> Array:
    return lax.dot_general(_flat(d_results), _flat(operands), (((0,), (0,)), ((), ())), precision)


def _recurrence_backward(plan: _Plan, residuals: Any, cotangents: Any) -> Any:
    (weights, saved), (d_outputs, d_final) = residuals, cotangents
    (_, d_state), (d_gates, d_bypass, projection) = lax.scan(
        _body(_backward_step, plan), (weights, d_final), (d_outputs, *saved), reverse=not plan.reverse
    )
    _, (previous_h, *_) = saved[0]
    d_w_hh = _weight_gradient(d_gates, previous_h, plan.precision)
    d_w_hr = None if projection is None else _weight_gradient(projection[0], projection[1], plan.precision)
    return (d_w_hh, d_w_hr), d_state, (d_gates, d_bypass, None)


_with_own_gradient = jax.custom_vjp(_recurrence, nondiff_argnums=(0,))
_with_own_gradient.defvjp(_recurrence_forward, _recurrence_backward)


@any_size
@any_size
def rnn_layer(
    x: Array,
    active: Array | None,
    h: Array | None,
    c: Array | None,
    *weights: Any,
    mode: str,
    reverse: bool,
    precision: lax.Precision,
    own_gradient: bool,
) -> tuple[Array, ...]:
    """Return the outputs and the final state for a (time, batch, feature) input.

    The weights are `w_ih`, `w_hh`, `b_ih`, `b_hh` and `w_hr`. A sequence keeps its state wherever `active` is false.
    Without `own_gradient` JAX differentiates the loop itself, which is slower but has a forward mode.
    """
    cell, (w_ih, w_hh, b_ih, b_hh, w_hr) = CELLS[mode], weights
    state = initial_state(cell, x, x.shape[1:2], (h, c), weights)
    parts = prepared(cell, _flat(x), w_ih, b_ih, b_hh, precision)
    inputs = (*[None if part is None else part.reshape(*x.shape[:2], part.shape[1]) for part in parts], active)
    recurrence = _with_own_gradient if own_gradient else _recurrence
    outputs, final = recurrence(_Plan(cell, reverse, precision), (w_hh, w_hr), state, inputs)
    return outputs, *final
