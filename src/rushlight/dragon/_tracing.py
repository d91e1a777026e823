"""Both forms of `function`: one traces a Python function, and one runs a graph that is already built."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import jax
import numpy as np

from rushlight.dragon._recording import graph_mode, state
from rushlight.dragon._tape import as_list
from rushlight.dragon._tensor import Tensor, evaluate, is_tensor

_TRACES_KEPT = 64


def _key(item: Any) -> Hashable:
    """Return what must stay the same of an argument for a trace to serve again."""
    if isinstance(item, Tensor):
        return Tensor, item._known()
    if isinstance(item, (np.ndarray, jax.Array)):
        return item.dtype, item.shape, item.tobytes()
    return (type(item), item) if isinstance(item, Hashable) else object()  # What may change unseen is traced anew.


def _fed(argument: Any, entry: Tensor) -> Tensor:
    """Return an argument as a tensor of the dtype in its entry of the signature."""
    if isinstance(argument, Tensor):
        return argument if entry.dtype in (None, argument.dtype) else argument.astype(entry.dtype)
    return Tensor.from_tensor(Tensor(dtype=entry.dtype, symbolic=True).set_value(argument))


class _Traced:
    """A function whose body runs once for each set of constants, to build the graph that its calls evaluate."""

    def __init__(self, body: Callable[..., Any], input_signature: Sequence[Tensor] | None) -> None:
        functools.update_wrapper(self, body)
        self._body, self._signature = body, input_signature
        self._traces: dict[Hashable, tuple[list[Any], Any]] = {}

    def __get__(self, instance: Any, owner: type) -> Any:
        if instance is None:
            return self
        body, slot = self._body.__get__(instance, owner), f"_traced_{self._body.__qualname__}"
        if slot not in vars(instance) or vars(instance)[slot]._body != body:  # A shallow copy has its source's.
            vars(instance)[slot] = _Traced(body, self._signature)
        return vars(instance)[slot]

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        entries = self._signature
        if entries is not None:
            if len(args) > len(entries):
                raise ValueError(f"got {len(args)} arguments, but input_signature has {len(entries)} entries")
            given = inspect.signature(self._body).bind(*args, **kwargs)
            if len(given.args) > len(entries):
                raise ValueError(f"got {len(given.args)} arguments, but input_signature has {len(entries)} entries")
            args, kwargs = tuple(map(_fed, given.args, entries)), given.kwargs
        leaves, structure = jax.tree.flatten((args, kwargs), is_tensor)
        if state.building or any(is_tensor(leaf) and leaf._symbolic for leaf in leaves):
            return self._body(*args, **kwargs)
        models = [*entries[: len(args)], *leaves[len(args) :]] if entries else leaves
        stand_ins, outputs = self._trace(models, structure)
        fed = {id(stand_in): leaf for stand_in, leaf in zip(stand_ins, leaves, strict=True) if is_tensor(leaf)}
        results, shape = jax.tree.flatten(outputs, is_tensor)
        values = iter(evaluate(list(filter(is_tensor, results)), fed))
        return jax.tree.unflatten(shape, [next(values).copy() if is_tensor(result) else result for result in results])

    def _trace(self, models: list[Any], structure: Any) -> tuple[list[Any], Any]:
        key = (structure, *map(_key, models))
        if key not in self._traces:
            stand_ins = [Tensor(m.shape, m.dtype, symbolic=True) if is_tensor(m) else m for m in models]
            args, kwargs = structure.unflatten(stand_ins)
            with graph_mode():
                self._traces[key] = stand_ins, self._body(*args, **kwargs)
            if len(self._traces) > _TRACES_KEPT:
                del self._traces[next(iter(self._traces))]
        return self._traces[key]


def _of_graph(inputs: Any = None, outputs: Any = None, givens: Mapping[Tensor, Tensor] | None = None) -> Any:
    sources, targets = [[] if tensors is None else as_list(tensors) for tensors in (inputs, outputs)]
    replacements = {id(old): new for old, new in (givens or {}).items()}
    if not all(map(is_tensor, [*sources, *targets, *replacements.values()])):
        raise TypeError("function: expected a callable, or Dragon tensors as inputs, outputs and givens")

    def call(*values: Any) -> Any:
        if len(values) != len(sources):
            raise RuntimeError(f"this function takes {len(sources)} values, but got {len(values)}")
        for source, value in zip(sources, values, strict=True):
            source.set_value(value)
        arrays = [result.get_value() for result in evaluate(targets, givens=replacements)]
        return arrays[0] if len(arrays) == 1 else arrays

    return call


def function(func: Any = None, input_signature: Any = None, *args: Any, **kwargs: Any) -> Any:
    """Trace a callable, also as a decorator; or, as `function(inputs, outputs, givens)`, run a symbolic graph."""
    if callable(func):
        if args or kwargs:
            raise TypeError("function: a callable takes only input_signature beside it")
        return _Traced(func, input_signature)
    if func is None and not args and not kwargs and not is_tensor(input_signature):
        return functools.partial(_Traced, input_signature=input_signature)
    if len(args) > 1:
        raise TypeError(f"function: expected at most inputs, outputs and givens, got {2 + len(args)} arguments")
    given = zip(("inputs", "outputs", "givens"), (func, input_signature, *args), strict=False)
    return _of_graph(**{name: value for name, value in given if value is not None}, **kwargs)
