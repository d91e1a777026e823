"""What each array operator does once its inputs have values, as functions of `rushlight.Tensor`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

import rushlight
from rushlight import Tensor
from rushlight._shapes import wrap_dim
from rushlight.dragon import _rules
from rushlight.dragon._rules import listed, number_like

_PAD_MODES = ("CONSTANT", "REFLECT", "EDGE")


def _axis(tensor: Tensor, axis: int) -> int:
    if not tensor.ndim:
        raise ValueError(f"a 0-d tensor has no axis {axis}")
    return wrap_dim(axis, tensor.ndim)


def _mask(mask: Tensor) -> Tensor:
    if mask.dtype not in (rushlight.bool, rushlight.uint8):
        raise TypeError(f"a mask must be one of bool, uint8; got {mask.dtype._name}")
    return mask.bool()


def where(x: Any, y: Any, condition: Tensor) -> Tensor:
    return rushlight.where(_mask(condition), number_like(x, y), number_like(y, x))


def index_select(x: Tensor, indices: Tensor, axis: int) -> Tensor:
    return _rules.take(x, indices, _axis(x, axis))


def masked_select(x: Tensor, mask: Tensor) -> Tensor:
    if mask.numel() != x.numel():
        raise ValueError(f"the mask has {mask.numel()} elements, and the input {x.numel()}")
    return x.reshape(-1)[_mask(mask).reshape(-1)]


def crop(x: Tensor, starts: Sequence[int] | None, sizes: Sequence[int] | None) -> Tensor:
    starts, sizes = list(starts or ()), list(sizes or ())
    if max(len(starts), len(sizes)) > x.ndim:
        raise ValueError(f"starts {starts} and sizes {sizes} name more than the input's {x.ndim} axes")
    key: list[Any] = []
    for length, start, size in zip(x.shape, starts + [0] * x.ndim, sizes + [-1] * x.ndim, strict=False):
        end = length if size == -1 else start + max(size, 1)
        if size < -1 or not 0 <= start <= end <= length or start == length > 0:
            raise ValueError(f"the window at {starts} of sizes {sizes} leaves an input of shape {tuple(x.shape)}")
        key.append(slice(start, end) if size else start)
    return x[tuple(key)]


def crop_like(x: Tensor, model: Tensor, start_axis: int, offsets: Any) -> Tensor:
    if model.ndim != x.ndim:
        raise ValueError(f"shape_like has {model.ndim} axes, and the input {x.ndim}")
    first, shifts = _axis(x, start_axis), listed(0 if offsets is None else offsets) or (0,)
    if len(shifts) > x.ndim - first or 0 in model.shape[first:]:
        raise ValueError(f"offsets {offsets} and shape {tuple(model.shape)} name no window from axis {start_axis}")
    starts = [0] * first + [*shifts, *[shifts[-1]] * x.ndim]
    return crop(x, starts[: x.ndim], [-1] * first + list(model.shape[first:]))


def part(x: Tensor, index: int, axis: int, count: int, points: Sequence[int] | None) -> Tensor:
    length = x.shape[_axis(x, axis)]
    cuts = [0, *(points or [math.ceil(length / count) * k for k in range(1, count)]), length]
    if not 0 <= cuts[index] < cuts[index + 1] <= length:
        raise ValueError(f"cutting an axis of size {length} at {cuts[1:-1]} leaves an empty part")
    return x.narrow(axis, cuts[index], cuts[index + 1] - cuts[index])


def channel_shuffle(x: Tensor, axis: int, group: int) -> Tensor:
    axis = _axis(x, axis)
    if group < 1 or x.shape[axis] % group:
        raise ValueError(f"group must divide the axis's size of {x.shape[axis]}, got {group}")
    return x.unflatten(axis, (group, x.shape[axis] // group)).transpose(axis, axis + 1).reshape(x.shape)


def reduce(x: Tensor, axes: Any, is_mean: bool, keep_dims: bool) -> Tensor:
    dims = None if axes is None else listed(axes) or None
    return _rules.mean(x, dims, keep_dims) if is_mean else x.sum(dims, keep_dims, dtype=x.dtype)


def best(x: Tensor, axis: int | None, top_k: int, keep_dims: bool, largest: bool, indices: bool) -> Tensor:
    x, axis = (x.reshape(-1), 0) if axis is None else (x, _axis(x, axis))
    if not 1 <= top_k <= x.shape[axis]:
        raise ValueError(f"top_k must be between 1 and the axis's size of {x.shape[axis]}, got {top_k}")
    if top_k == 1:
        return (x.max if largest else x.min)(axis, keep_dims)[indices]
    ranked: Tensor = x.sort(dim=axis, descending=largest, stable=True)[indices]
    return ranked.narrow(axis, 0, top_k)


def repeat(x: Tensor, axis: int | None, repeats: Any) -> Tensor:
    if len(listed(repeats)) != 1:
        raise ValueError(f"repeats must be one count, got {repeats}")
    return rushlight.repeat_interleave(x, listed(repeats)[0], axis)


def tile(x: Tensor, multiples: Sequence[int]) -> Tensor:
    if len(listed(multiples)) != x.ndim:
        raise ValueError(f"multiples needs one count for each of {x.ndim} axes, got {multiples}")
    return x.tile(listed(multiples))


def pad(x: Tensor, pads: Sequence[Any], mode: str, value: float) -> Tensor:
    if mode not in _PAD_MODES:
        raise ValueError(f"mode must be one of {', '.join(_PAD_MODES)}; got {mode!r}")
    pairs = [listed(entry) if np.ndim(entry) else (entry, entry) for entry in pads]
    if len(pairs) != x.ndim or any(len(pair) != 2 or min(pair) < 0 for pair in pairs):
        raise ValueError(f"pads needs a non-negative int or pair for each of {x.ndim} axes, got {pads}")
    if mode == "CONSTANT":
        return rushlight.constant_pad_nd(x, [n for pair in reversed(pairs) for n in pair], number_like(value, x))
    for axis, pair in enumerate(pairs):
        if any(pair):
            x = _rules.take(x, np.pad(np.arange(x.shape[axis]), pair, "edge" if mode == "EDGE" else "reflect"), axis)
    return x


def one_hot(x: Tensor, depth: int, on_value: float, off_value: float) -> Tensor:
    if depth < 1:
        raise ValueError(f"depth must be positive, got {depth}")
    hits = x.long().unsqueeze(-1) == rushlight.arange(depth, device=x.device)
    return rushlight.where(hits, x.new_full((), on_value), x.new_full((), off_value))


def flatten(x: Tensor, axis: int, num_axes: int, keep_axes: int | None) -> Tensor:
    if keep_axes is not None:
        if not 1 <= keep_axes <= x.ndim:
            raise ValueError(f"keep_axes must be between 1 and the input's {x.ndim} axes, got {keep_axes}")
        return x.flatten(keep_axes - 1)
    first = wrap_dim(axis, x.ndim)
    return x.flatten(first, -1 if num_axes < 1 else first + num_axes - 1)


def arange(start: Any, stop: Any, step: Any, dtype: rushlight.dtype) -> Tensor:
    bounds = [np.asarray(bound).item() for bound in ((0, start, step) if stop is None else (start, stop, step))]
    if not all(isinstance(bound, int) for bound in bounds) or not bounds[2]:
        raise ValueError(f"start, stop and step must be integers, and step not 0; got {bounds}")
    numbers = range(*bounds)
    return rushlight.arange(numbers.start, numbers.start + len(numbers) * numbers.step, numbers.step).to(dtype)


def multinomial(x: Tensor, num_samples: int, eps: float, normalize: bool) -> Tensor:
    if not 0 <= eps <= 1:
        raise ValueError(f"eps is a probability, got {eps}")
    weights = x if x.is_floating_point() else x.double()
    weights = weights.softmax(-1) if normalize else weights
    if eps:
        weights = weights.where(rushlight.rand(*x.shape[:-1], 1, device=x.device) >= eps, 1)
    return _rules.draw_classes(weights, num_samples)
