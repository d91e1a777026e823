"""The one place that asks XLA to compile, with the options that keep its answers PyTorch's."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.sharding import SingleDeviceSharding

from rushlight._device import CPU, device, jax_device
from rushlight._trace import counters
from rushlight._trace.kernel import our_jax_settings

_CPU_OPTIONS: dict[str, Any] = {
    # The algebraic simplifier turns x / s into x * (1 / s), log(exp(x)) into x and nan * mask into 0.
    "xla_disable_hlo_passes": "algsimp",
    # YNNPACK's reductions drop NaN from 4096 elements up, so it gets only the matrix products.
    "xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_DOT",
    # Otherwise half-precision results are not rounded between fused ops.
    "xla_allow_excess_precision": False,
}


@functools.cache
def _cpu_options() -> dict[str, Any]:
    """Return the options that this version of XLA knows. They come and go with the features they control."""

    def accepted(options: dict[str, Any]) -> bool:
        try:
            jax.jit(lambda: (), compiler_options=options, out_shardings=placement(CPU)).lower().compile()
        except jax.errors.JaxRuntimeError:
            return False
        return True

    if accepted(_CPU_OPTIONS):
        return _CPU_OPTIONS
    return {name: value for name, value in _CPU_OPTIONS.items() if accepted({name: value})}


@functools.cache
def placement(place: device) -> jax.sharding.Sharding:
    """Return the sharding that puts an array on `place`."""
    return SingleDeviceSharding(jax_device(place))


def put(array: Any, place: device) -> jax.Array:
    """Return `array` on a device, with all its bits. The result may share memory with an ndarray."""
    with jax.enable_x64(True), jax.ensure_compile_time_eval():
        moved: jax.Array = jax.device_put(array, placement(place))
    return moved


def compile_function(
    fn: Callable[..., Any], arguments: Sequence[Any], place: device, donated: Sequence[int] = ()
) -> Callable[..., Any]:
    """Return `fn` as an executable for arguments with these shapes and dtypes. Call it under `jax.enable_x64`."""
    sharding = placement(place)
    options = _cpu_options() if jax_device(place).platform == "cpu" else None
    abstract = [jax.ShapeDtypeStruct(argument.shape, argument.dtype, sharding=sharding) for argument in arguments]
    with counters.compiling, our_jax_settings():
        jitted = jax.jit(fn, donate_argnums=tuple(donated), compiler_options=options, out_shardings=sharding)
        return jitted.lower(*abstract).compile()


def host_function(fn: Callable[..., Sequence[Any]], arguments: Sequence[Any]) -> Callable[..., list[Any]]:
    """Return `fn` compiled for the CPU, from ndarrays to ndarrays."""
    executable = compile_function(fn, arguments, CPU)

    def call(*arrays: Any) -> list[Any]:
        with jax.enable_x64(True):
            return [np.asarray(result) for result in executable(*arrays)]

    return call
