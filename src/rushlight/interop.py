"""Mixing with JAX code: a module as a pure function, a JAX function as an op, and random numbers from a JAX key."""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import jaxpr_as_fun

from rushlight import _dtypes
from rushlight._base import record_many
from rushlight._device import device
from rushlight._ops.core.construction import from_jax
from rushlight._ops.random.drawing import keyed_by
from rushlight._ops.random.generator import Generator
from rushlight._tensor import Tensor
from rushlight._trees import tree_map
from rushlight.autograd.grad_mode import enable_grad
from rushlight.nn.modules.module import Module
from rushlight.nn.utils.stateless import functional_call

__all__ = ["random_key", "split_module", "wrap_jax"]

_Arrays = dict[str, jax.Array]


def _as_tensor(leaf: Any) -> Any:
    """JAX's ordinary integer, which is int32 unless 64-bit types are on, becomes PyTorch's."""
    if not isinstance(leaf, (jax.Array, np.ndarray)):
        return leaf
    tensor = from_jax(jnp.asarray(leaf))
    return tensor.long() if tensor.dtype is _dtypes.int32 and not jax.enable_x64.value else tensor


def _as_array(leaf: Any) -> Any:
    if not isinstance(leaf, Tensor):
        return leaf
    return (leaf.int() if leaf.dtype is _dtypes.int64 and not jax.enable_x64.value else leaf).jax()


@contextlib.contextmanager
def random_key(key: jax.Array) -> Iterator[None]:
    """Within this block, draw every random number from a JAX key, which may be traced, and none from a generator."""
    high, low = from_jax(jax.random.bits(key, (2,), jnp.uint32)).long()
    turns = itertools.count()

    def keys(generator: Generator | None, place: device) -> tuple[Tensor, Tensor]:
        if generator is not None:
            raise RuntimeError("inside random_key every draw comes from the key, so it cannot take a generator")
        return high.to(place), ((low << 31) + next(turns)).to(place)

    with keyed_by(keys):
        yield


def split_module(module: Module) -> tuple[_Arrays, _Arrays, Callable[..., tuple[Any, _Arrays]]]:
    """Return a module's parameters and buffers as dictionaries of JAX arrays, and a pure function that runs it.

    `apply(parameters, buffers, *args, key=None, **kwargs)` takes and gives JAX arrays, and returns the output and the
    new buffers. Random layers draw from `key`. It follows the module's training mode and leaves its tensors alone.
    """

    def arrays(named: Iterable[tuple[str, Any]]) -> _Arrays:
        return {name: _as_array(tensor) for name, tensor in named}

    def apply(parameters: _Arrays, buffers: _Arrays, /, *args: Any, key: Any = None, **kwargs: Any) -> Any:
        state, args, kwargs = tree_map(_as_tensor, ({**parameters, **buffers}, args, kwargs))
        with enable_grad(), keyed_by(_no_key) if key is None else random_key(key):
            output = functional_call(module, state, args, kwargs)
        return tree_map(_as_array, output), arrays((name, state[name]) for name in buffers)

    return arrays(module.named_parameters()), arrays(module.named_buffers()), apply


def _no_key(generator: Generator | None, place: device) -> Any:
    raise RuntimeError("this module draws random numbers, so its pure function needs key=; or call module.eval() first")


def wrap_jax(fn: Callable[..., Any]) -> Callable[..., Any]:
    """Return a pure JAX function as a differentiable op on tensors, which joins the trace like any other.

    Tensors, arrays and Python floats, anywhere in the arguments, reach `fn` as arrays. The other arguments must be
    hashable, and `fn` is traced again when they change.
    """

    @functools.lru_cache(maxsize=256)
    def traced(tree: Any, leaves: tuple[Any, ...], wide: bool) -> tuple[Callable[..., Any], Any]:
        def flat(*arrays: Any) -> Any:
            supply = iter(arrays)
            args, kwargs = tree.unflatten([x.value if isinstance(x, _Static) else next(supply) for x in leaves])
            return fn(*args, **kwargs)

        with jax.enable_x64(wide):
            operands = [_canonical(leaf) for leaf in leaves if isinstance(leaf, jax.ShapeDtypeStruct)]
            jaxpr, shapes = jax.make_jaxpr(flat, return_shape=True)(*operands)

        def pure(*arrays: Any) -> Any:
            with jax.enable_x64(wide):
                return jaxpr_as_fun(jaxpr)(*map(_fitted, arrays, jaxpr.in_avals))

        pure.__name__ = getattr(fn, "__name__", "jax_function")
        return pure, jax.tree.structure(shapes)

    @functools.wraps(fn, updated=())
    def op(*args: Any, **kwargs: Any) -> Any:
        given, tree = jax.tree.flatten((args, kwargs), is_leaf=lambda leaf: isinstance(leaf, Tensor))
        given = list(map(_as_tensor, given))
        operands = [leaf for leaf in given if isinstance(leaf, (Tensor, float))]
        doubles = any(getattr(leaf, "dtype", None) in (_dtypes.float64, _dtypes.complex128) for leaf in operands)
        pure, results = traced(tree, tuple(map(_described, given)), doubles or jax.enable_x64.value)
        found = record_many(pure, *operands)
        return results.unflatten([item.long() if item.dtype is _dtypes.int32 else item for item in found])

    return op


class _Static(NamedTuple):
    """An argument that is part of the trace. Its type tells `1` from `True`."""

    type: type
    value: Any


def _described(leaf: Any) -> jax.ShapeDtypeStruct | _Static:
    if isinstance(leaf, Tensor):
        return jax.ShapeDtypeStruct(leaf._type.shape, leaf.dtype._numpy)
    if isinstance(leaf, float):
        return jax.ShapeDtypeStruct((), np.float64, weak_type=True)
    return _Static(type(leaf), leaf)


def _canonical(kind: jax.ShapeDtypeStruct) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(kind.shape, jax.dtypes.canonicalize_dtype(kind.dtype), weak_type=kind.weak_type)


def _fitted(array: Any, wanted: Any) -> Any:
    return array if array.dtype == wanted.dtype else array.astype(wanted.dtype)
