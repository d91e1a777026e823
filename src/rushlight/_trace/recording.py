"""Each thread's pending ops, and flushing them.

A trace holds its inputs but refers to its results weakly, and ops name their operands by slot. So the values still
alive at a flush are exactly the program's outputs, and an input that only the trace holds may be overwritten.
Every change to a trace is a single list or dict operation, which Ctrl-C cannot cut in two.
"""

from __future__ import annotations

import threading
import weakref
from collections import deque
from collections.abc import Sequence
from enum import Enum
from typing import Any, NamedTuple

import jax
import numpy as np

from rushlight._device import META, device
from rushlight._errors import Line, OutOfMemoryError, user_line
from rushlight._trace import cache, counters, settings, xla
from rushlight._trace.executable import Executable
from rushlight._trace.interrupts import uninterrupted
from rushlight._trace.program import Node, compact, is_unheld, live_steps
from rushlight._trace.reports import note_flush
from rushlight._trace.signature import Route, Signature
from rushlight._trace.transforms import apply_to_tracers, innermost_batch
from rushlight._trace.values import LOST, Form, Host, Value, to_numpy

_MOST_OPS = 256
_MOST_OPS_OF_A_STEP = 8192
_MOST_HOST_BYTES = 2**27
_MOST_UNCHECKED = 16


class Phase(Enum):
    """How far through a training step a trace is."""

    PLAIN = "no gradient has been recorded"
    GRADIENT = "a gradient is being recorded"
    UPDATE = "backward has finished, so the next op that records a gradient starts a new step"


_RECORD, _GRADIENT = Route.RECORD, Phase.GRADIENT  # Naming an enum's member costs a tenth of recording an op.


class Check(NamedTuple):
    """An error to raise if a pending boolean turns out true."""

    slot: int
    error: type[Exception]
    message: str
    line: Line


class Trace:
    """Ops recorded for one device by one thread, and not yet run."""

    def __init__(self, place: device, anchor: Signature | None = None) -> None:
        self.device = place
        self.nodes: list[Node] = []
        self.inputs: dict[Value, int] = {}
        self.results: list[weakref.ref[Value]] = []
        self.checks: list[Check] = []
        self.host_bytes = 0
        self.phase = Phase.PLAIN
        self.limit = _MOST_OPS
        self.anchor = anchor  # The op that ended the previous trace, if its length ended it.
        self.lock = threading.RLock()

    def capture(self, value: Value) -> int:
        """Make `value` an input, and return its slot."""
        if value.data is None:
            finish(value)
        elif type(value.data) is np.ndarray:
            self.host_bytes += value.type.nbytes
            if self.host_bytes > _MOST_HOST_BYTES:
                self.limit = 0
        slot = self.inputs[value] = ~len(self.inputs)
        return slot


class _Traces(dict[device, Trace]):
    def __missing__(self, place: device) -> Trace:
        return self.setdefault(place, Trace(place))


class _Thread(threading.local):
    def __init__(self) -> None:
        self.traces = _Traces()
        self.unchecked: deque[tuple[Any, list[Check]]] = deque()


_thread = _Thread()


def apply(signature: Signature, operands: Sequence[Value], differentiable: bool = False) -> list[Value]:
    """Return the results of an op, which usually are pending."""
    if signature.route is not _RECORD:
        if signature.route is not Route.INDEX or are_at_hand(operands):
            return _apply_at_once(signature, operands)
    trace = _thread.traces[signature.device]
    if differentiable and trace.phase is not _GRADIENT:
        trace = _begin_step(trace)
    node: list[Any] = [signature]
    for value in operands:
        node.append(value.slot if value.trace is trace else trace.inputs.get(value) or trace.capture(value))
    nodes, kinds = trace.nodes, signature.results
    slot = len(nodes)
    if len(kinds) == 1:
        nodes.append(tuple(node))
    else:
        nodes += [tuple(node)] + [None] * (len(kinds) - 1)
    results = []
    for kind in kinds:
        value = Value(kind)
        value.trace, value.slot = trace, slot
        trace.results.append(weakref.ref(value))
        results.append(value)
        slot += 1
    if slot >= trace.limit or settings.eager:
        _at_limit(trace, signature)
    return results


def are_at_hand(values: Sequence[Value]) -> bool:
    """Tell whether all of `values` are finished, so that cheap work on them can skip the trace."""
    for value in values:
        if value.data is None:
            return False
    return settings.tier is None or settings.tier is settings.Tier.INTERPRETED


def _apply_at_once(signature: Signature, operands: Sequence[Value]) -> list[Value]:
    if signature.route is Route.META:
        return [Value(kind) for kind in signature.results]
    if signature.route is Route.INDEX:
        arrays = list(map(compact, interpret_now(signature, operands)))
    elif batch := innermost_batch(operands):
        return batch.apply(signature, operands)
    else:
        arrays = apply_to_tracers(signature, [_lent(value) for value in operands])
    return list(map(Value, signature.results, arrays))


def _lent(value: Value) -> Any:
    """Return data for a JAX transformation, which may keep it as a constant."""
    data = finish(value)
    value.donatable = False
    return data


def interpret_now(signature: Signature, operands: Sequence[Value]) -> list[Any]:
    """Return the results of an op on finished CPU values."""
    run = signature.interpreter((True,) * len(signature.results))
    with np.errstate(all="ignore"):
        return run([to_numpy(value.data, value.type) for value in operands])


def _begin_step(trace: Trace) -> Trace:
    if trace.phase is Phase.UPDATE:
        _flush(trace, "a new training step began")
        trace = _thread.traces[trace.device]
    trace.phase, trace.limit = Phase.GRADIENT, _MOST_OPS_OF_A_STEP
    return trace


def begin_backward(place: device) -> None:
    """Let the pending trace grow to the length of a training step."""
    _thread.traces[place].limit = _MOST_OPS_OF_A_STEP


def end_backward() -> None:
    """Arm a cut, so that a hand-written update joins this step's program and the next step starts its own."""
    for trace in _thread.traces.values():
        trace.phase = Phase.UPDATE


def _at_limit(trace: Trace, latest: Signature) -> None:
    """Flush a long trace at the same op as last time, so that a loop that reads nothing repeats few programs."""
    if settings.eager:
        _flush(trace, "RUSHLIGHT_EAGER is set")
    elif trace.anchor in (None, latest) or len(trace.nodes) >= 2 * trace.limit:
        _flush(trace, "the trace reached its limit", latest)


def defer_check(failed: Value, error: type[Exception], message: str) -> None:
    """Raise `error` at this thread's next read, if the 0-d boolean `failed` turns out true."""
    while batch := innermost_batch((failed,)):
        failed = batch.any(failed)
    if failed.trace is not None:
        failed.trace.checks.append(Check(failed.slot, error, message, user_line()))
    elif failed.type.form is Form.ARRAY and failed.data is not None and failed.data:
        raise error(message)


def raise_deferred_errors(keep: int = 0) -> None:
    """Raise the first error that this thread's programs have reported, leaving the latest `keep` unexamined."""
    unchecked = _thread.unchecked
    while len(unchecked) > keep:
        flags, checks = unchecked.popleft()
        flags = to_numpy(flags)
        if flags.any():
            unchecked.clear()
            check = checks[flags.argmax()]
            raise check.error(f"{check.message} (found after the call, which was at {check.line})")


def flush(reason: str) -> None:
    """Run all that this thread has pending."""
    for trace in list(_thread.traces.values()):
        _flush(trace, reason)


def finish(value: Value) -> Any:
    """Return a value's data, running whatever it waits for."""
    trace = value.trace
    if trace is not None:
        if _thread.traces.get(trace.device) is trace:
            try:
                _flush(trace, "a value was read")
            except Exception:
                # The failure may belong to another tensor, and will be raised again when that one is read.
                if _thread.traces.get(trace.device) is trace:
                    raise
        if value.data is None:
            _run_ancestors(trace, value)
    elif value.type.device is META:
        raise NotImplementedError("Cannot copy out of meta tensor; no data!")
    return value.data


def on_host(value: Value) -> Host:
    """Return a value as an ndarray that must not be written to, and raise any error that is waiting for a read."""
    data = value.data
    if data is None:
        data = finish(value)
    if _thread.unchecked:
        raise_deferred_errors()
    if value.type.form is Form.TRACER:
        raise RuntimeError("this tensor stands for a value inside a JAX transformation, so its numbers cannot be read")
    return to_numpy(data)


def _flush(trace: Trace, reason: str, anchor: Signature | None = None) -> None:
    with trace.lock:
        outputs = [value for reference in trace.results if (value := reference()) is not None]
        try:
            if outputs or trace.checks:
                with counters.flushing:
                    _run(trace, trace.nodes, outputs, trace.checks, reason, owner=True)
        except Exception:
            # What is pending stays in the old trace, from which each read takes just what it needs.
            _thread.traces[trace.device] = Trace(trace.device)
            raise
        _thread.traces[trace.device] = Trace(trace.device, anchor)
    if len(_thread.unchecked) > _MOST_UNCHECKED:
        raise_deferred_errors(keep=_MOST_UNCHECKED // 2)


def _run_ancestors(trace: Trace, value: Value) -> None:
    """Compute one value of a trace that belongs to another thread, or whose flush failed."""
    with trace.lock, counters.flushing:
        if value.data is not None:
            return
        nodes = trace.nodes[:]
        needed = {slot for step in live_steps(nodes, [value.slot]) for slot in step.operands + step.results}
        checks = [c for c in trace.checks[:] if c.slot < len(nodes) and needed.issuperset(nodes[c.slot][1:])]  # type: ignore[index]
        inputs = list(trace.inputs)
        if any(_is_gone(inputs[~slot].data) for slot in needed if slot < 0):
            raise RuntimeError(LOST)
        outputs = [v for reference in trace.results[:] if (v := reference()) is not None and v.slot in needed]
        _run(trace, nodes, outputs, checks, "a value was read from outside its trace", owner=False)


def _is_gone(data: Any) -> bool:
    return data is None or (isinstance(data, jax.Array) and data.is_deleted())


def _run(trace: Trace, nodes: list[Node], outputs: list[Value], checks: list[Check], reason: str, owner: bool) -> None:
    inputs = list(trace.inputs)
    shardings = tuple([xla.spread_of(value.data) for value in inputs]) if xla.sharding_in_use else ()
    slots = [value.slot for value in outputs], [check.slot for check in checks]
    program = cache.program_for(nodes, *slots, shardings if any(shardings) else (), trace.device)
    executable, compiles = program.executable, False
    if executable is None:
        if owner and program.is_worth_donating:
            program.consumed |= {i: slot for i, slot in program.successors.items() if is_unheld(inputs, i)}
        if compiles := cache.is_hot(program):
            executable = Executable(program)
    elif (settings.tier or settings.deterministic) and not cache.is_hot(program):
        executable = None
    surrendered = [] if executable or not owner else [i for i in program.overwritten if is_unheld(inputs, i)]

    def run_and_bind() -> None:
        if executable is None:
            results = program.interpret(inputs, surrendered)
        elif compiles:
            # A program that fails, for want of memory say, does so the first time. Waiting keeps the trace for rescue.
            results = jax.block_until_ready(executable.launch(inputs, owner))
            program.executable = executable
        else:
            with counters.hitting:
                results = executable.launch(inputs, owner)
        if checks and (executable or results[-1].any()):
            _thread.unchecked.append((results[-1], checks))
        for value, data in zip(outputs, results, strict=False):
            value.data, value.donatable, value.trace = data, executable is not None, None
        if owner:
            _thread.traces[trace.device] = Trace(trace.device)

    try:
        if surrendered or (executable and program.consumed):
            uninterrupted(run_and_bind)
        else:
            run_and_bind()
    except (MemoryError, jax.errors.JaxRuntimeError) as error:
        if isinstance(error, MemoryError) or "RESOURCE_EXHAUSTED" in str(error):
            raise OutOfMemoryError(f"out of memory on {trace.device}: {error}") from None
        raise
    note_flush(reason, program, compiles)
