"""The quickest way for XLA's CPU backend to compute each kind of convolution, on arrays whose channels are last.

Its own kernel is as quick as a matrix product when there are many channels and no gaps, and several times slower
otherwise. So the other kinds are reduced to that one, to a product, or to a loop.
"""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from rushlight._shapes import inverse_order

_MOST_TERMS = 75  # In a sum that is written out. Three colours under a 5 x 5 filter.
_FEW_CHANNELS = 8  # XLA's kernel copies patches element by element below this.


class _Axis(NamedTuple):
    """How a filter moves along one axis of an image."""

    stride: int
    padding: tuple[int, int]
    spread: int  # The distance between the image's elements.
    dilation: int  # The distance between the filter's.

    def places(self, length: int, taps: int) -> int:
        """Return the length of the result."""
        return ((length - 1) * self.spread + sum(self.padding) - (taps - 1) * self.dilation) // self.stride + 1

    def exchanged(self, length: int, taps: int) -> _Axis:
        """Return how to slide the image over the filter instead, for the same results in reverse."""
        before = (self.places(length, taps) - 1) * self.stride - self.padding[0]
        after = (length - 1) * self.spread + self.padding[0] - (taps - 1) * self.dilation
        return _Axis(self.stride, (before, after), self.dilation, self.spread)


def _native(image: Array, filters: Array, axes: Sequence[_Axis]) -> Array:
    rank = len(axes)
    spec = (0, rank + 1, *range(1, rank + 1))
    numbers = lax.ConvDimensionNumbers(spec, (rank + 1, rank, *range(rank)), spec)
    strides, padding, spreads, dilations = zip(*axes, strict=True)
    return lax.conv_general_dilated(image, filters, strides, padding, spreads, dilations, numbers)


def _cropped(image: Array, axes: Sequence[_Axis]) -> tuple[Array, list[_Axis]]:
    """Replace negative padding, which XLA's older emitters refuse, with a slice."""
    for index, axis in enumerate(axes, 1):
        if min(axis.padding) < 0:
            image = lax.slice_in_dim(image, max(-axis.padding[0], 0), min(axis.padding[1], 0) or None, axis=index)
    return image, [axis._replace(padding=(max(axis.padding[0], 0), max(axis.padding[1], 0))) for axis in axes]


def _shifted(image: Array, taps: Sequence[int], axes: Sequence[_Axis]) -> list[Array]:
    """Return, for each tap of a filter, the pixels that it meets."""
    places = [axis.places(length, size) for axis, length, size in zip(axes, image.shape[1:], taps, strict=False)]
    image, axes = _cropped(image, axes)
    if any(any(axis.padding) for axis in axes):
        edges = [(0, 0, 0), *[(*axis.padding, 0) for axis in axes], (0, 0, 0)]
        image = lax.optimization_barrier(lax.pad(image, np.zeros((), image.dtype), edges))
    spans = [(count - 1) * axis.stride + 1 for count, axis in zip(places, axes, strict=True)]
    strides = (1, *[axis.stride for axis in axes], 1)
    corners = itertools.product(
        *[range(0, n * axis.dilation, axis.dilation) for n, axis in zip(taps, axes, strict=True)]
    )
    return [
        lax.slice(image, (0, *corner, 0), (len(image), *map(operator.add, corner, spans), image.shape[-1]), strides)
        for corner in corners
    ]


def _rows(array: Array) -> Array:
    return lax.collapse(array, 0, -1)


def _as_product(image: Array, filters: Array, axes: Sequence[_Axis]) -> Array:
    """Filters of one tap are a matrix."""
    (pixels,) = _shifted(image, filters.shape[:-2], axes)
    return lax.dot(_rows(pixels), _rows(filters)).reshape(*pixels.shape[:-1], -1)


def _as_sum(image: Array, filters: Array, axes: Sequence[_Axis]) -> Array:
    """One term for each tap and channel, which XLA fuses into a loop that is vectorised over the filters."""
    channels = range(image.shape[-1])
    planes = [lax.index_in_dim(p, c, -1) for p in _shifted(image, filters.shape[:-2], axes) for c in channels]
    weights = filters.reshape(len(planes), *[1] * (image.ndim - 2), -1)
    terms = [lax.mul(plane, lax.index_in_dim(weights, index)) for index, plane in enumerate(planes)]
    return lax.optimization_barrier(functools.reduce(lax.add, terms))


def _by_phases(image: Array, filters: Array, axes: Sequence[_Axis], index: int) -> Array:
    """Skip the gaps in a spread-out axis: every `spread`-th result meets the image with every `spread`-th tap."""
    axis, length, taps = axes[index], image.shape[index + 1], filters.shape[index]
    total = axis.places(length, taps)
    places = -(-total // axis.spread)
    phases: list[Any] = []
    for phase in range(axis.spread):
        before, first = divmod(axis.padding[0] - phase, axis.spread)
        count = len(range(first, taps, axis.spread))
        if count == 0 or places + count - 1 <= before or length <= -before:
            phases.append(None)
            continue
        dense = _Axis(1, (before, places + count - 1 - length - before), 1, 1)
        part = lax.slice_in_dim(filters, first, None, axis.spread, index)
        phases.append(_correlate(image, part, [*axes[:index], dense, *axes[index + 1 :]]))
    shape = [len(image), *map(_Axis.places, axes, image.shape[1:], filters.shape), filters.shape[-1]]
    zeros = lax.full((*shape[: index + 1], places, *shape[index + 2 :]), 0, image.dtype)
    woven = lax.concatenate([lax.expand_dims(zeros if p is None else p, [index + 2]) for p in phases], index + 2)
    return lax.slice_in_dim(lax.collapse(woven, index + 1, index + 3), 0, total, axis=index + 1)


def _correlate(image: Array, filters: Array, axes: Sequence[_Axis]) -> Array:
    """Slide (taps..., channel, filter) filters over a (batch, pixels..., channel) image."""
    for index, axis in enumerate(axes):
        if axis.spread > 1:
            has_phases = axis.stride == axis.dilation == 1
            return _by_phases(image, filters, axes, index) if has_phases else _native(image, filters, axes)
    *taps, channels, _ = filters.shape
    if channels < _FEW_CHANNELS and math.prod(taps) * channels <= _MOST_TERMS:
        return _as_sum(image, filters, axes)
    return (_as_product if math.prod(taps) == 1 else _native)(image, filters, axes)


def _filter_gradient(image: Array, cotangent: Array, axes: Sequence[_Axis]) -> Array:
    """Slide a (batch, places..., filter) array over an image and sum over the batch, for (channel, taps..., filter)."""
    rank, taps = len(axes), list(map(_Axis.places, axes, image.shape[1:], cotangent.shape[1:]))
    if math.prod(taps) == 1 and all(axis.spread == 1 for axis in axes):
        (pixels,) = _shifted(image, taps, [axis._replace(stride=axis.dilation) for axis in axes])
        pixels = lax.slice(pixels, [0] * pixels.ndim, (*cotangent.shape[:-1], image.shape[-1]))
        product = lax.dot_general(_rows(pixels), _rows(cotangent), (((0,), (0,)), ((), ())))
        return lax.expand_dims(product, range(1, rank + 1))
    return _native(image.swapaxes(0, -1), jnp.moveaxis(cotangent, 0, -2), axes)


def _filter_gradient_either_way(image: Array, cotangent: Array, axes: Sequence[_Axis]) -> Array:
    """Like `_filter_gradient`, but slide the image over the cotangent where that is quicker.

    The one that is slid over has the slower transpose, and gaps in it make XLA allocate the other for each pixel.
    """
    is_better = any(axis.spread > 1 for axis in axes) or cotangent.shape[-1] <= image.shape[-1]
    if not is_better or any(axis.dilation > 1 for axis in axes):
        return _filter_gradient(image, cotangent, axes)
    exchanged = list(map(_Axis.exchanged, axes, image.shape[1:], cotangent.shape[1:]))
    return lax.rev(_filter_gradient(cotangent, image, exchanged), range(1, image.ndim - 1)).swapaxes(0, -1)


def yields_filters(params: dict[str, Any]) -> bool:
    """Tell whether a convolution is the gradient of some filters, for which JAX exchanges the batch and channels."""
    return bool(params["dimension_numbers"].lhs_spec[0] == 1)


def convolve_channels_last(left: Array, right: Array, **params: Any) -> Array:
    """Apply `conv_general_dilated` to operands whose axis 1 has been moved last. So is the result's, unless filters."""
    *numbers, result = params["dimension_numbers"]
    moved = [tuple([left.ndim - 1 if axis == 1 else axis - (axis > 1) for axis in s]) for s in (*numbers, result)]
    moved[2] = result if yields_filters(params) else moved[2]
    is_plain = params["feature_group_count"] == params["batch_group_count"] == 1 and left.dtype.kind == "f"
    if not (is_plain and left.size and right.size and params["preferred_element_type"] in (None, left.dtype)):
        params["dimension_numbers"] = lax.ConvDimensionNumbers(*moved)
        return cast(Array, lax.conv_general_dilated_p.bind(left, right, **params))
    (batch, channel, *pixels), (outputs, inputs, *taps), result = moved
    axes = list(map(_Axis, *[params[name] for name in ("window_strides", "padding", "lhs_dilation", "rhs_dilation")]))
    order = inverse_order((result[0], *result[2:], result[1]))
    if not yields_filters(params):
        image, filters = left.transpose(batch, *pixels, channel), right.transpose(*taps, inputs, outputs)
        return _correlate(image, filters, axes).transpose(order)
    image, cotangent = left.transpose(channel, *pixels, batch), right.transpose(inputs, *taps, outputs)
    gradient = _filter_gradient_either_way(image, cotangent, axes).transpose(order)
    # Otherwise XLA runs the optimizer in this order, and so transposes the weights and their state twice.
    return cast(Array, lax.optimization_barrier(gradient.ravel()).reshape(gradient.shape))
