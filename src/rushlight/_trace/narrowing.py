"""Ops that use 64-bit types, inside a JAX transformation that has them off.

JAX differentiates, batches and lowers a jitted function after our `enable_x64` block has ended, and then refuses or
truncates what is 64 bits wide. So such an op's derivative is traced by us, and its primitives get 32-bit indices.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.custom_derivatives import SymbolicZero
from jax.extend.core import Primitive

from rushlight._trace.kernel import Kernel, trace_kernel
from rushlight._trace.signature import ArrayFunction, Signature
from rushlight._trace.values import Form

_WIDE = ("int64", "uint64", "float64", "complex128")
_INDEX_OPERANDS = {
    **dict.fromkeys(("gather", "scatter", "scatter-add", "scatter-mul", "scatter-min", "scatter-max"), slice(1, 2)),
    "dynamic_slice": slice(1, None),
    "dynamic_update_slice": slice(2, None),
}
_FINDING = ("argmax", "argmin")
_NARROWED = (*_INDEX_OPERANDS, *_FINDING, "random_seed", "random_bits")
_THREEFRY = "threefry2x32"
_LIMITS = np.iinfo(np.int32)


class _Narrow(NamedTuple):
    """A primitive that handles its indices, its seed or its random bits 32 bits at a time."""

    primitive: Primitive
    multiple_results: bool = False

    def bind(self, *operands: Any, **params: Any) -> Any:
        if self.primitive.name in _FINDING:
            found = self.primitive.bind(*operands, **params | {"index_dtype": _LIMITS.dtype})
            return found.astype(params["index_dtype"])
        if self.primitive.name == "random_seed":
            if operands[0].dtype != np.int64 or params["impl"].name != _THREEFRY:
                return self.primitive.bind(*operands, **params)
            words = jax.numpy.stack([operands[0] >> 32, operands[0]], -1).astype(np.uint32)
            return jax.random.wrap_key_data(words, impl=_THREEFRY)
        if self.primitive.name == "random_bits":
            if params["bit_width"] < 64:
                return self.primitive.bind(*operands, **params)
            halves = self.primitive.bind(*operands, bit_width=32, shape=(*params["shape"], 2))
            return jax.lax.bitcast_convert_type(halves, np.uint64)
        narrowed, indices = list(operands), _INDEX_OPERANDS[self.primitive.name]
        narrowed[indices] = [
            jax.numpy.clip(index, _LIMITS.min, _LIMITS.max).astype(np.int32) if index.dtype == np.int64 else index
            for index in operands[indices]
        ]
        return self.primitive.bind(*narrowed, **params)


def _emitter(kernel: Kernel) -> ArrayFunction:
    equations = [
        equation._replace(primitive=_Narrow(equation.primitive))  # type: ignore[arg-type]
        if equation.primitive.name in _NARROWED
        else equation
        for equation in kernel.equations
    ]

    def emit(*arrays: Any) -> list[Any]:
        with jax.enable_x64(True):
            return list(map(jax.numpy.asarray, dataclasses.replace(kernel, equations=equations).emit(*arrays)))

    return emit


def _with_tangents(signature: Signature, moving: Sequence[int]) -> ArrayFunction:
    """Return a function from (operands, tangents of those `moving`) to (results, tangents of the inexact ones)."""
    count = len(signature.operands)

    def both(*arrays: Any) -> list[Any]:
        def of_moving(*moved: Any) -> list[Any]:
            given = dict(enumerate(arrays[:count])) | dict(zip(moving, moved, strict=True))
            return list(signature.fn(*given.values()))

        results, tangents = jax.jvp(of_moving, [arrays[index] for index in moving], list(arrays[count:]))
        return [*results, *[tangent for tangent in tangents if tangent.dtype != jax.dtypes.float0]]

    kinds = [*signature.operands, *[signature.operands[index] for index in moving]]
    return _emitter(trace_kernel(both, [kind.abstract() for kind in kinds]))


@functools.lru_cache(maxsize=1024)
def narrowed(signature: Signature) -> ArrayFunction:
    """Return an op's function in a form that is safe where 64-bit types are off."""
    kernel, kinds = signature.kernel, signature.operands + signature.results
    if not any(kind.form is not Form.NUMBER and kind.dtype._name in _WIDE for kind in kinds) and not any(
        equation.primitive.name in _NARROWED for equation in kernel.equations
    ):
        return signature.fn
    with_tangents = functools.cache(functools.partial(_with_tangents, signature))

    def derivative(operands: Sequence[Any], tangents: Sequence[Any]) -> tuple[list[Any], list[Any]]:
        moving = tuple([index for index, tangent in enumerate(tangents) if not isinstance(tangent, SymbolicZero)])
        found = list(with_tangents(moving)(*operands, *[tangents[index] for index in moving]))
        results, pushed = found[: len(signature.results)], iter(found[len(signature.results) :])
        pairs = zip(results, signature.differentiable, strict=True)
        return results, [next(pushed) if inexact else np.zeros(r.shape, jax.dtypes.float0) for r, inexact in pairs]

    op = jax.custom_jvp(_emitter(kernel))
    op.defjvp(derivative, symbolic_zeros=True)
    return op
