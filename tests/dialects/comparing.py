"""Compares a dialect with `jax.numpy`, and finds the members that a test file leaves out."""

import ast
from pathlib import Path
from types import ModuleType

import chex
import jax
import jax.numpy as jnp
import numpy as np

import rushlight

X = np.float32([[1, 5, 3], [4, 2, 6]])
A = np.float32([[0.3, -1.7, 2.2], [-0.6, 1.4, 0.9]])
P = np.float32([[1.2, 0.4, 2.6], [0.7, 3.1, 1.9]])
K = np.int64([[7, -7, 0], [2, 5, -3]])
L = np.int64([[3, 2, 1], [2, -4, 6]])
MASK = X > 3


def holds(tensor, values, dtype=None):
    """Fail unless a tensor has these values, their shape and, if given, this dtype."""
    chex.assert_equal_shape([np.asarray(tensor), np.asarray(values)])
    chex.assert_trees_all_close(np.asarray(tensor).astype(float), np.asarray(values, float), atol=1e-4)
    assert dtype is None or tensor.dtype == dtype


def agree(dialect, functions, reference, *arrays):
    """Fail unless each of `functions` has the values and dtypes of `reference`, and the gradients of `jax.grad`."""
    floating = [index for index, array in enumerate(arrays) if array.dtype.kind == "f"]

    def weights(result):
        return np.linspace(1, 2, result.size).reshape(result.shape).astype(result.dtype)

    def total(*values):
        result = reference(*values)
        return (result * weights(result)).sum().astype(float)

    def both(*values):
        result = reference(*values)
        return result, jax.grad(total, floating)(*values) if floating and result.dtype.kind == "f" else ()

    with jax.enable_x64(True):
        want, gradients = jax.tree.map(np.asarray, jax.jit(both)(*arrays))

    def make(array):
        return dialect.from_tensor(rushlight.tensor(array))

    for function in functions if isinstance(functions, list) else [functions]:
        result = function(*map(make, arrays))
        assert type(result) is dialect
        chex.assert_trees_all_equal_shapes_and_dtypes(np.asarray(result), want)
        chex.assert_trees_all_close(np.asarray(result), want, rtol=1e-5, atol=1e-6)
        if gradients:
            tensors = list(map(make, arrays))

            def weighted(function=function, tensors=tensors):
                return function(*[t * 1 if i in floating else t for i, t in enumerate(tensors)]) * make(weights(want))

            for got, expected in zip(
                dialect._gradients(weighted, [tensors[i] for i in floating]), gradients, strict=True
            ):
                got = np.zeros_like(expected) if got is None else np.asarray(got)
                chex.assert_trees_all_close(got, expected, rtol=1e-5, atol=1e-6)


def truncated(x, y):
    return jnp.trunc(x / y).astype(x.dtype)


def untested(owner, file, tabled=()):
    """Return the members of a class or a module that are neither in `tabled` nor used as attributes in `file`."""
    used = {node.attr for node in ast.walk(ast.parse(Path(file).read_text())) if isinstance(node, ast.Attribute)}
    members = {
        name
        for name, member in vars(owner).items()
        if not isinstance(member, ModuleType)
        and (not name.startswith("_") or (name.endswith("__") and callable(member) and isinstance(owner, type)))
        and name in getattr(owner, "__all__", [name])
    }
    return members - used - set(tabled) - {"__init__"}
