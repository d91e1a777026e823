"""Layer, group, batch and instance normalisation, which differ only in the axes that they standardise."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from rushlight._base import any_size, overwrite, record, record_many, require_kind, with_layout_of
from rushlight._ops.neural.common import as_type, constant, sum_kept, widen
from rushlight._shapes import Shape, as_ints

if TYPE_CHECKING:
    from rushlight._tensor import Tensor


def _mean(x: Array, axes: Shape) -> Array:
    return lax.div(sum_kept(x, axes), constant(math.prod(x.shape[axis] for axis in axes), x))


def _affine(x: Array, gain: Array | None, shift: Array | None) -> Array:
    scaled = x if gain is None else lax.mul(x, gain)
    return scaled if shift is None else lax.add(scaled, shift)


def _inverse_deviation(variance: Array, eps: Array) -> Array:
    return lax.rsqrt(lax.add(variance, as_type(eps, variance)))


@functools.partial(jax.custom_jvp, nondiff_argnums=(4,))
def _standardize(x: Array, gain: Array | None, shift: Array | None, eps: Array, axes: Shape) -> tuple[Array, ...]:
    """Return the standardised `x` times `gain` plus `shift`, both constant along `axes`; the mean; the variance."""
    mean = _mean(x, axes)
    centred = lax.sub(x, mean)
    variance = _mean(lax.mul(centred, centred), axes)
    return _affine(lax.mul(centred, _inverse_deviation(variance, eps)), gain, shift), mean, variance


@_standardize.defjvp
def _standardize_jvp(axes: Shape, primals: Any, tangents: Any) -> tuple[tuple[Array, ...], tuple[Array, ...]]:
    # Grouped so that its transpose needs only two sums, which the gradients of the gain and the shift share.
    (x, gain, shift, eps), (dx, dgain, dshift, _) = primals, tangents
    unit, mean, variance = _standardize(x, None, None, eps, axes)
    inverse = _inverse_deviation(variance, eps)
    scale = _affine(inverse, gain, None)
    dmean, dspread = _mean(dx, axes), _mean(lax.mul(dx, unit), axes)
    against = lax.neg(scale)
    dy = lax.add(_affine(dx, scale, _affine(dmean, against, dshift)), lax.mul(unit, _affine(dspread, against, dgain)))
    dvariance = lax.mul(dspread, lax.div(constant(2, x), inverse))
    return (_affine(unit, gain, shift), mean, variance), (dy, dmean, dvariance)


def _laid_out(name: str, x: Array, expected: Shape, shape: Shape, **parameters: Array | None) -> list[Any]:
    """Check that the parameters suit `x` and have the `expected` shape, and return them widened and in `shape`."""
    require_kind(name, x, "f")
    for label, array in parameters.items():
        if array is not None and array.shape != expected:
            raise RuntimeError(
                f"{name}: for an input of shape {list(x.shape)}, {label} must have shape {list(expected)}, "
                f"got {list(array.shape)}"
            )
        if array is not None and array.dtype != x.dtype and not (x.dtype.itemsize == 2 and array.dtype == np.float32):
            raise RuntimeError(f"{name}: the input is {x.dtype} but {label} is {array.dtype}; convert one with .to()")
    return [None if array is None else lax.reshape(widen(array), shape) for array in parameters.values()]


def _as_statistic(array: Array, shape: Shape, *like: Array | None) -> Array:
    """Statistics take the dtype of the parameters, which may be wider than the input's."""
    return as_type(lax.reshape(array, shape), next(other for other in like if other is not None))


def _leading_sizes(name: str, x: Array, trailing: Shape) -> Shape:
    if not trailing or x.shape[-len(trailing) :] != trailing:
        raise RuntimeError(
            f"{name}: Given normalized_shape={list(trailing)}, which cannot be empty, expected an input whose shape "
            f"ends with it, but got {list(x.shape)}"
        )
    return x.shape[: -len(trailing)]


@any_size
def _native_layer_norm(
    x: Array, weight: Array | None, bias: Array | None, eps: Array, *, shape: Shape, statistics: bool
) -> tuple[Array, ...]:
    leading, width = _leading_sizes("layer_norm", x, shape), math.prod(shape)
    gain, shift = _laid_out("layer_norm", x, shape, (1, width), weight=weight, bias=bias)
    unit, mean, variance = _standardize(lax.reshape(widen(x), (math.prod(leading), width)), None, None, eps, (1,))
    result = lax.reshape(as_type(_affine(unit, gain, shift), x), x.shape)
    if not statistics:
        return (result,)
    found = (mean if width else jnp.zeros_like(mean), _inverse_deviation(variance, eps))
    return result, *[_as_statistic(array, (*leading, *[1] * len(shape)), weight, bias, x) for array in found]


def layer_norm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Standardise over the last dimensions, whose sizes are `normalized_shape`, then scale and shift."""
    return record(_native_layer_norm, input, weight, bias, eps, shape=tuple(normalized_shape), statistics=False)


def native_layer_norm(
    input: Tensor, normalized_shape: Sequence[int], weight: Tensor | None, bias: Tensor | None, eps: float
) -> tuple[Tensor, Tensor, Tensor]:
    """Return the result of `layer_norm`, the means, and the reciprocals of the standard deviations."""
    shape = as_ints([normalized_shape])
    result, mean, inverse = record_many(_native_layer_norm, input, weight, bias, eps, shape=shape, statistics=True)
    return result, mean.detach(), inverse.detach()


@any_size
def _rms_norm(x: Array, weight: Array | None, eps: Array | None, *, shape: Shape) -> Array:
    require_kind("rms_norm", x, "fc")
    leading, wide = _leading_sizes("rms_norm", x, shape), widen(x)
    if weight is not None and weight.shape != shape:
        raise RuntimeError(f"rms_norm: weight must have shape {list(shape)}, got {list(weight.shape)}")
    power = _mean(lax.mul(wide, wide), tuple(range(len(leading), x.ndim)))
    unit = lax.mul(wide, _inverse_deviation(power, constant(np.finfo(wide.dtype).eps, wide) if eps is None else eps))
    return as_type(unit if weight is None else unit * widen(weight), x)


def rms_norm(
    input: Tensor, normalized_shape: Sequence[int], weight: Tensor | None = None, eps: float | None = None
) -> Tensor:
    """Divide by the root mean square of the last dimensions, whose sizes are `normalized_shape`, then scale."""
    return record(_rms_norm, input, weight, eps, shape=tuple(normalized_shape))


def _native_group_norm(
    x: Array, weight: Array | None, bias: Array | None, eps: Array, *, groups: int, statistics: bool
) -> tuple[Array, ...]:
    if x.ndim < 2 or groups <= 0 or x.shape[1] % groups:
        raise RuntimeError(
            f"group_norm: needs an input of shape (batch, channels, ...) whose channels divide into {groups} groups, "
            f"got {list(x.shape)}"
        )
    batch, channels = x.shape[:2]
    gain, shift = _laid_out("group_norm", x, (channels,), (1, channels, *[1] * (x.ndim - 2)), weight=weight, bias=bias)
    rows = lax.reshape(widen(x), (batch * groups, math.prod(x.shape[1:]) // groups))
    unit, mean, variance = _standardize(rows, None, None, eps, (1,))
    result = as_type(_affine(lax.reshape(unit, x.shape), gain, shift), x)
    found = (mean, _inverse_deviation(variance, eps)) if statistics else ()
    return result, *[_as_statistic(array, (batch, groups), weight, bias, x) for array in found]


def group_norm(
    input: Tensor, num_groups: int, weight: Tensor | None = None, bias: Tensor | None = None, eps: float = 1e-5
) -> Tensor:
    """Standardise each group of channels of each example, then scale and shift each channel."""
    result = record(_native_group_norm, input, weight, bias, eps, groups=num_groups, statistics=False)
    return with_layout_of(result, input)


def native_group_norm(
    input: Tensor, weight: Tensor | None, bias: Tensor | None, N: int, C: int, HxW: int, group: int, eps: float
) -> tuple[Tensor, Tensor, Tensor]:
    """Return the result of `group_norm`, the means, and the reciprocals of the standard deviations."""
    rows = input.reshape(N, C, HxW)
    result, mean, inverse = record_many(_native_group_norm, rows, weight, bias, eps, groups=group, statistics=True)
    return result.reshape(input.shape), mean, inverse


def _per_channel(name: str, x: Array, **parameters: Array | None) -> list[Any]:
    if x.ndim < 2:
        raise RuntimeError(f"{name}: needs an input of shape (batch, channels, ...), got {list(x.shape)}")
    return _laid_out(name, x, x.shape[1:2], (1, x.shape[1], *[1] * (x.ndim - 2)), **parameters)


def _native_batch_norm(
    x: Array,
    weight: Array | None,
    bias: Array | None,
    running_mean: Array | None,
    running_var: Array | None,
    momentum: Array,
    eps: Array,
    *,
    per_example: bool,
    statistics: bool,
) -> tuple[Array, ...]:
    """Return the result, the new running statistics if there are any, and the batch's own if they are wanted."""
    name = "instance_norm" if per_example else "batch_norm"
    gain, shift, *old = _per_channel(
        name, x, weight=weight, bias=bias, running_mean=running_mean, running_var=running_var
    )
    axes = tuple(range(2, x.ndim)) if per_example else (0, *range(2, x.ndim))
    wide = widen(x)
    y, mean, variance = _standardize(wide, gain, shift, eps, axes)
    results = [as_type(y, x)]
    if running_mean is not None:
        count, rate = math.prod(x.shape[axis] for axis in axes), as_type(momentum, wide)
        unbiased = lax.mul(variance, constant(count / (count - 1) if count != 1 else math.nan, wide))
        for before, now in zip(old, (mean, unbiased), strict=True):
            kept = lax.mul(before, lax.sub(constant(1, wide), rate))
            after = lax.add(kept, lax.mul(_mean(now, (0,)) if per_example else now, rate)) if x.size else before
            results.append(_as_statistic(after, x.shape[1:2], running_mean))
    found = (mean, _inverse_deviation(variance, eps)) if statistics else ()
    return *results, *[_as_statistic(array, x.shape[1:2], weight, running_mean, x) for array in found]


def _native_batch_norm_1(
    x: Array, weight: Array | None, bias: Array | None, running_mean: Array, running_var: Array, eps: Array
) -> Array:
    parameters = {"weight": weight, "bias": bias, "running_mean": running_mean, "running_var": running_var}
    gain, shift, mean, variance = _per_channel("batch_norm", x, **parameters)
    scale = _affine(_inverse_deviation(variance, eps), gain, None)
    return as_type(_affine(lax.sub(widen(x), mean), scale, shift), x)


def normalize_channels(
    input: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    training: bool,
    momentum: float | Tensor,
    eps: float,
    per_example: bool = False,
    statistics: bool = False,
) -> list[Tensor]:
    """Return the normalised input and then, when training, the statistics if wanted. Updates the running ones."""
    if (running_mean is None) != (running_var is None):
        raise ValueError("running_mean and running_var must either both be None or neither be None")
    if not training:
        if running_mean is None:
            raise RuntimeError("running_mean must be defined in evaluation mode")
        return [
            with_layout_of(record(_native_batch_norm_1, input, weight, bias, running_mean, running_var, eps), input)
        ]
    operands = (input, weight, bias, running_mean, running_var, momentum, eps)
    result, *others = record_many(_native_batch_norm, *operands, per_example=per_example, statistics=statistics)
    others = [other.detach() for other in others]
    if running_mean is not None and running_var is not None:
        overwrite(running_mean, others.pop(0))
        overwrite(running_var, others.pop(0))
    return [with_layout_of(result, input), *others]


def batch_norm(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float | Tensor = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Standardise each channel, by the batch's statistics when training and otherwise by the running ones."""
    if input._type.shape == (0,):
        return input.clone()
    if training and input.ndim > 1 and input._type.numel == input._type.shape[1] != 0:
        raise ValueError(f"Expected more than 1 value per channel when training, got input size {input.shape}")
    if eps < 0 or (eps == 0 and training):
        raise ValueError(f"batch_norm: eps must be positive, got {eps}")
    return normalize_channels(input, weight, bias, running_mean, running_var, training, momentum, eps)[0]


def instance_norm(
    input: Tensor,
    running_mean: Tensor | None = None,
    running_var: Tensor | None = None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    use_input_stats: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Standardise each channel of each example, by its own statistics or else by the running ones."""
    if use_input_stats and math.prod(input.shape[2:]) == 1:
        raise ValueError(f"Expected more than 1 spatial element when training, got input size {input.shape}")
    return normalize_channels(input, weight, bias, running_mean, running_var, use_input_stats, momentum, eps, True)[0]


def _local_response_norm(x: Array, alpha: Array, beta: Array, k: Array, *, size: int, before: int) -> Array:
    require_kind("local_response_norm", x, "if")
    wide = widen(x)
    squares = jnp.pad(wide * wide, [(0, 0), (before, size - 1 - before), *[(0, 0)] * (x.ndim - 2)])
    total = sum(squares[:, start : start + x.shape[1]] for start in range(size))
    if x.dtype.kind in "iu":
        return x.astype(np.float32) / (k + alpha * jnp.asarray(total // size, np.float32)) ** beta
    return as_type(wide / (k + alpha * (total / size)) ** beta, x)


def damp_by_neighbours(input: Tensor, size: int, alpha: float, beta: float, k: float, before: int) -> Tensor:
    """Return `local_response_norm` with a window that starts `before` channels ahead of each one."""
    if input.ndim < 3:
        raise ValueError(f"local_response_norm: Expected 3D or higher dimensionality input, got {input.ndim}D")
    if size < 1:
        raise RuntimeError(f"local_response_norm: size must be positive, got {size}")
    if input._type.numel == 0:
        return input
    return record(_local_response_norm, input, float(alpha), float(beta), float(k), size=size, before=before)


def local_response_norm(input: Tensor, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0) -> Tensor:
    """Divide by `(k + alpha * m) ** beta`, where `m` is the mean square of `size` neighbouring channels."""
    return damp_by_neighbours(input, size, alpha, beta, k, size // 2)
