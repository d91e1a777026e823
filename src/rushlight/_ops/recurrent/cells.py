"""One time step of each kind of recurrent network.

A step has three parts, so that a whole layer can do the first for all steps at once:

    shift, bypass = cell.prepare(x @ w_ih.T + b_ih, b_hh)
    gates = h @ w_hh.T + shift
    state = cell.update(gates, bypass, *state)
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from rushlight._base import any_size, autocast_lower, precision, record_many, require_kind, widened

if TYPE_CHECKING:
    from rushlight._tensor import Tensor

State = tuple[Array, ...]


class Cell(NamedTuple):
    """A kind of step, with its numbers of gates and of arrays of state."""

    name: str
    gates: int
    states: int
    prepare: Callable[[Array, Array | None], tuple[Array, Array | None]]
    update: Callable[..., State]


def _plus(x: Array, bias: Array | None) -> Array:
    """Add with `lax`: the operator goes through a `jit`, which is slow to trace for each new sequence length."""
    return x if bias is None else lax.add(x, lax.broadcast(bias, x.shape[:-1]))


def _summed(projected: Array, bias: Array | None) -> tuple[Array, None]:
    return _plus(projected, bias), None


def _candidate_apart(projected: Array, bias: Array | None) -> tuple[Array, Array]:
    """A GRU's reset gate scales only the hidden part of the candidate, so the input's part bypasses the sum."""
    size = projected.shape[-1] // 3
    shift, candidate = lax.split(projected, (2 * size, size), projected.ndim - 1)
    return _plus(lax.concatenate([shift, lax.full_like(candidate, 0)], shift.ndim - 1), bias), candidate


def _chunks(gates: Array, count: int) -> Sequence[Array]:
    return lax.split(gates, (gates.shape[-1] // count,) * count, gates.ndim - 1)


def _tanh_update(gates: Array, bypass: None, h: Array) -> State:
    return (lax.tanh(gates),)


def _relu_update(gates: Array, bypass: None, h: Array) -> State:
    return (jnp.where(gates <= 0, 0, gates),)


@widened
def _gru_update(gates: Array, bypass: Array, h: Array) -> State:
    reset, keep, hidden = _chunks(gates, 3)
    candidate = lax.tanh(bypass + lax.logistic(reset) * hidden)
    return (candidate + lax.logistic(keep) * (h - candidate),)


@widened
def _lstm_update(gates: Array, bypass: None, h: Array, c: Array) -> State:
    admit, keep, candidate, emit = _chunks(gates, 4)
    c = lax.logistic(keep) * c + lax.logistic(admit) * lax.tanh(candidate)
    return lax.logistic(emit) * lax.tanh(c), c


CELLS = {
    "RNN_TANH": Cell("rnn_tanh", 1, 1, _summed, _tanh_update),
    "RNN_RELU": Cell("rnn_relu", 1, 1, _summed, _relu_update),
    "GRU": Cell("gru", 3, 1, _candidate_apart, _gru_update),
    "LSTM": Cell("lstm", 4, 2, _summed, _lstm_update),
}
"""The cells, by the names that `nn.RNNBase.mode` uses."""


def linear(x: Array, weight: Array, precision: lax.Precision) -> Array:
    """Return `x @ weight.T`."""
    return lax.dot_general(x, weight, (((x.ndim - 1,), (1,)), ((), ())), precision)


def prepared(
    cell: Cell, x: Array, w_ih: Array, b_ih: Array | None, b_hh: Array | None, precision: lax.Precision
) -> tuple[Array, Array | None]:
    """Return the parts of a step that do not depend on the state."""
    return cell.prepare(_plus(linear(x, w_ih, precision), b_ih), b_hh)


def initial_state(cell: Cell, x: Array, batch: Any, given: Sequence[Any], weights: Sequence[Any]) -> State:
    """Check a step's operands against each other, and return the state with zeros for what is not given."""
    w_ih, w_hh = weights[:2]
    require_kind(cell.name, x, "fc")
    if kinds := {str(array.dtype) for array in (*given, *weights) if array is not None and array.dtype != x.dtype}:
        raise RuntimeError(f"{cell.name}: the state and weights must have the input's dtype {x.dtype}, got {kinds}")
    if x.shape[-1] != w_ih.shape[1]:
        raise RuntimeError(
            f"{cell.name}: input has inconsistent input_size: got {x.shape[-1]} expected {w_ih.shape[1]}"
        )
    shapes = [(*batch, size) for size in (w_hh.shape[1], w_hh.shape[0] // cell.gates)][: cell.states]
    state = [lax.full(s, 0, x.dtype) if a is None else a for a, s in zip(given, shapes, strict=False)]
    for number, (array, shape) in enumerate(zip(state, shapes, strict=True)):
        if array.shape != shape:
            raise RuntimeError(f"{cell.name}: Expected hidden{number} of size {list(shape)}, got {list(array.shape)}")
    return tuple(state)


@any_size
def _rnn_cell(x: Array, h: Array | None, c: Array | None, *weights: Any, mode: str, precision: lax.Precision) -> State:
    cell, (w_ih, w_hh, b_ih, b_hh) = CELLS[mode], weights
    state = initial_state(cell, x, x.shape[:-1], (h, c), weights)
    shift, bypass = prepared(cell, x, w_ih, b_ih, b_hh, precision)
    return cell.update(linear(state[0], w_hh, precision) + shift, bypass, *state)


def step(mode: str, input: Tensor, h: Tensor | None, c: Tensor | None, *weights: Tensor | None) -> list[Tensor]:
    """Record one step. The weights are `w_ih`, `w_hh`, `b_ih` and `b_hh`, and a missing state is zero."""
    return record_many(_rnn_cell, *autocast_lower(input, h, c, *weights), mode=mode, precision=precision())


def rnn_tanh_cell(
    input: Tensor, hx: Tensor, w_ih: Tensor, w_hh: Tensor, b_ih: Tensor | None = None, b_hh: Tensor | None = None
) -> Tensor:
    """Return the next hidden state of a plain recurrent network with tanh."""
    return step("RNN_TANH", input, hx, None, w_ih, w_hh, b_ih, b_hh)[0]


def rnn_relu_cell(
    input: Tensor, hx: Tensor, w_ih: Tensor, w_hh: Tensor, b_ih: Tensor | None = None, b_hh: Tensor | None = None
) -> Tensor:
    """Return the next hidden state of a plain recurrent network with ReLU."""
    return step("RNN_RELU", input, hx, None, w_ih, w_hh, b_ih, b_hh)[0]


def gru_cell(
    input: Tensor, hx: Tensor, w_ih: Tensor, w_hh: Tensor, b_ih: Tensor | None = None, b_hh: Tensor | None = None
) -> Tensor:
    """Return the next hidden state of a gated recurrent unit."""
    return step("GRU", input, hx, None, w_ih, w_hh, b_ih, b_hh)[0]


def lstm_cell(
    input: Tensor,
    hx: Sequence[Tensor],
    w_ih: Tensor,
    w_hh: Tensor,
    b_ih: Tensor | None = None,
    b_hh: Tensor | None = None,
) -> tuple[Tensor, ...]:
    """Return the next hidden state and cell state of an LSTM."""
    if len(hx) != 2:
        raise RuntimeError(f"lstm_cell expects two hidden states, got {len(hx)}")
    return tuple(step("LSTM", input, hx[0], hx[1], w_ih, w_hh, b_ih, b_hh))
