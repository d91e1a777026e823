"""Dragon 0.3's array operators. Of their `**kwargs` only `name` matters, as in Dragon."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import rushlight
from rushlight._dialect import refusing
from rushlight.dragon import _rules
from rushlight.dragon._inference import Outline
from rushlight.dragon._tape import as_list
from rushlight.dragon._tensor import NAMED, Op, Tensor, apply, as_tensor
from rushlight.dragon.operators import _array_ops as _ops

__all__ = [
    "Arange",
    "ArgMax",
    "ArgMin",
    "ChannelShuffle",
    "Concat",
    "Crop",
    "ExpandDims",
    "Flatten",
    "IndexSelect",
    "MaskedSelect",
    "Max",
    "Mean",
    "Min",
    "Multinomial",
    "NonZero",
    "OneHot",
    "Pad",
    "Reduce",
    "Repeat",
    "Reshape",
    "Shape",
    "Slice",
    "Squeeze",
    "Stack",
    "Sum",
    "Tile",
    "Transpose",
    "Where",
]

_ALL = ("bool", "int8", "uint8", "int32", "int64", "float16", "float32", "float64")
_NUMERIC = _ALL[1:]


def _require_dtype(label: str, dtype: str | None, allowed: Sequence[str] | None) -> None:
    if allowed and dtype and dtype not in allowed:
        raise TypeError(f"{label}: the dtype must be one of {', '.join(allowed)}; got {dtype}")


def _apply(
    label: str, op: Op, inputs: Sequence[Any], kwargs: dict[str, Any], allowed: Any = _ALL, /, **settings: Any
) -> Tensor:
    """Return `op` of tensors, with Dragon's errors. By default the result has the first one's dtype."""
    tensors = list(map(as_tensor, inputs))

    def checked(*values: rushlight.Tensor, **read: Any) -> rushlight.Tensor:
        if values:  # A symbolic input's dtype may be known only now.
            _require_dtype(label, values[0].dtype._name, allowed)
        try:
            with refusing(RuntimeError, IndexError):
                return op(*values, **read)
        except ValueError as error:
            raise ValueError(f"{label}: {error}") from None

    dtype = tensors[0].dtype if tensors else None
    _require_dtype(label, dtype, allowed)
    return apply(checked, *tensors, name=kwargs.get("name"), **{"fallback": Outline(None, dtype), **settings})


def _several(label: str, inputs: Any) -> list[Any]:
    if not as_list(inputs):
        raise ValueError(f"{label}: expected at least one tensor")
    return as_list(inputs)


def Where(inputs: Any, **kwargs: Any) -> Tensor:
    """Return `x` where `condition` holds and `y` elsewhere, for `[x, y, condition]`. One input means `NonZero`."""
    items = as_list(inputs)
    if len(items) not in (1, 3):
        raise ValueError(f"Where: expected [x, y, condition] or a single tensor, got {len(items)} inputs")
    if len(items) == 1:
        return NonZero(items[0], **kwargs)
    x, y, condition = items
    if isinstance(y, _rules.NUMBERS):
        return _apply("Where", lambda x, mask: _ops.where(x, y, mask), [x, condition], kwargs)
    if isinstance(x, _rules.NUMBERS):
        return _apply("Where", lambda y, mask: _ops.where(x, y, mask), [y, condition], kwargs)
    return _apply("Where", _ops.where, items, kwargs)


def NonZero(inputs: Any, **kwargs: Any) -> Tensor:
    """Return the indices of the nonzero elements, one row each."""
    shape = as_tensor(inputs).shape
    known = Outline((None, None if shape is None else len(shape)), "int64")
    return _apply("NonZero", rushlight.nonzero, [inputs], kwargs, fallback=known, needs_values=True)


def IndexSelect(inputs: Any, indices: Any, axis: int = 0, **kwargs: Any) -> Tensor:
    """Return what `numpy.take` would."""
    return _apply("IndexSelect", _ops.index_select, [inputs, indices], kwargs, axis=axis)


def MaskedSelect(inputs: Any, mask: Any, **kwargs: Any) -> Tensor:
    """Return the elements where a mask with as many elements holds, both read flat."""
    known = Outline((None,), as_tensor(inputs).dtype)
    return _apply("MaskedSelect", _ops.masked_select, [inputs, mask], kwargs, fallback=known, needs_values=True)


def Crop(
    inputs: Any,
    starts: Any = None,
    sizes: Any = None,
    start_axis: int | None = None,
    offsets: Any = None,
    shape_like: Any = None,
    **kwargs: Any,
) -> Tensor:
    """Return the window at `starts` of `sizes`, where -1 runs to the end and 0 drops the axis.

    With `start_axis`, the window is instead at `offsets` and has the sizes of `shape_like` from that axis on.
    """
    if start_axis is None and shape_like is None and offsets is None:
        return _apply("Crop", _ops.crop, [inputs], kwargs, starts=starts, sizes=sizes)
    if start_axis is None or shape_like is None:
        raise ValueError("Crop: start_axis and shape_like go together, and offsets needs both")
    return _apply("Crop", _ops.crop_like, [inputs, shape_like], kwargs, start_axis=start_axis, offsets=offsets)


def Slice(inputs: Any, axis: int = 0, num_slices: int = 1, slice_points: Any = None, **kwargs: Any) -> list[Tensor]:
    """Return the parts between `slice_points`, or else `num_slices` equal parts, of which the last may be smaller."""
    points = None if slice_points is None else _rules.listed(slice_points)
    count = num_slices if points is None else len(points) + 1
    if count < 1:
        raise ValueError(f"Slice: num_slices must be positive, got {num_slices}")
    x = as_tensor(inputs)
    return [
        _apply("Slice", _ops.part, [x], kwargs, index=k, axis=axis, count=count, points=points) for k in range(count)
    ]


def Stack(inputs: Any, axis: int = 0, **kwargs: Any) -> Tensor:
    """Return tensors of one shape joined along a new axis."""
    return _apply("Stack", lambda *parts: rushlight.stack(parts, axis), _several("Stack", inputs), kwargs)


def Concat(inputs: Any, axis: int = 0, **kwargs: Any) -> Tensor:
    """Return tensors joined along an axis that they have."""
    return _apply("Concat", lambda *parts: rushlight.cat(parts, axis), _several("Concat", inputs), kwargs)


def ChannelShuffle(inputs: Any, axis: int = 0, group: int = 1, **kwargs: Any) -> Tensor:
    """Return the tensor with the `group` equal runs along an axis interleaved."""
    return _apply("ChannelShuffle", _ops.channel_shuffle, [inputs], kwargs, axis=axis, group=group)


def Reduce(inputs: Any, axes: Any = None, operation: str = "SUM", keep_dims: bool = False, **kwargs: Any) -> Tensor:
    """Return the `"SUM"` or the `"MEAN"` over `axes`, or over all. Integers keep their dtype."""
    if operation.upper() not in ("SUM", "MEAN"):
        raise ValueError(f"Reduce: operation must be SUM or MEAN, got {operation!r}")
    is_mean = operation.upper() == "MEAN"
    return _apply("Reduce", _ops.reduce, [inputs], kwargs, _NUMERIC, axes=axes, is_mean=is_mean, keep_dims=keep_dims)


def Sum(inputs: Any, axes: Any = None, keep_dims: bool = False, **kwargs: Any) -> Tensor:
    """Return the sum over `axes`, or over all."""
    return Reduce(inputs, axes, "SUM", keep_dims, **kwargs)


def Mean(inputs: Any, axes: Any = None, keep_dims: bool = False, **kwargs: Any) -> Tensor:
    """Return the average over `axes`, or over all."""
    return Reduce(inputs, axes, "MEAN", keep_dims, **kwargs)


def _best(label: str, inputs: Any, kwargs: dict[str, Any], **settings: Any) -> Tensor:
    x, indices = as_tensor(inputs), label.startswith("Arg")
    known = Outline(None, "int64" if indices else x.dtype)
    return _apply(label, _ops.best, [x], kwargs, largest="Max" in label, indices=indices, fallback=known, **settings)


def ArgMax(inputs: Any, axis: int | None = None, top_k: int = 1, keep_dims: bool = False, **kwargs: Any) -> Tensor:
    """Return the indices of the `top_k` largest elements along an axis, or of the flattened input."""
    return _best("ArgMax", inputs, kwargs, axis=axis, top_k=top_k, keep_dims=keep_dims)


def ArgMin(inputs: Any, axis: int | None = None, top_k: int = 1, keep_dims: bool = False, **kwargs: Any) -> Tensor:
    """Return the indices of the `top_k` smallest elements along an axis, or of the flattened input."""
    return _best("ArgMin", inputs, kwargs, axis=axis, top_k=top_k, keep_dims=keep_dims)


def Max(inputs: Any, axis: int | None = None, top_k: int = 1, keep_dims: bool = False, **kwargs: Any) -> Tensor:
    """Return the `top_k` largest elements along an axis, or of the flattened input."""
    return _best("Max", inputs, kwargs, axis=axis, top_k=top_k, keep_dims=keep_dims)


def Min(inputs: Any, axis: int | None = None, top_k: int = 1, keep_dims: bool = False, **kwargs: Any) -> Tensor:
    """Return the `top_k` smallest elements along an axis, or of the flattened input."""
    return _best("Min", inputs, kwargs, axis=axis, top_k=top_k, keep_dims=keep_dims)


def Transpose(inputs: Any, perm: Any = None, **kwargs: Any) -> Tensor:
    """Return the tensor with its axes in the order `perm`, or else reversed."""
    return _apply("Transpose", _rules.transpose, [inputs], kwargs, perm=perm)


def Repeat(inputs: Any, axis: int | None = None, repeats: Any = 1, **kwargs: Any) -> Tensor:
    """Return each slice along an axis, or each element, `repeats` times in a row."""
    return _apply("Repeat", _ops.repeat, [inputs], kwargs, axis=axis, repeats=repeats)


def Tile(inputs: Any, multiples: Any, **kwargs: Any) -> Tensor:
    """Return the whole tensor repeated, with one count for each axis."""
    return _apply("Tile", _ops.tile, [inputs], kwargs, multiples=multiples)


def Pad(inputs: Any, pads: Any, mode: str = "CONSTANT", value: float = 0, **kwargs: Any) -> Tensor:
    """Return the tensor extended by an int or a `(before, after)` pair on each axis, first axis first."""
    return _apply("Pad", _ops.pad, [inputs], kwargs, pads=pads, mode=mode.upper(), value=value)


def OneHot(inputs: Any, depth: int, on_value: float = 1, off_value: float = 0, **kwargs: Any) -> Tensor:
    """Return a new last axis that is `on_value` at each index and `off_value` elsewhere, in the input's dtype."""
    allowed = ("int32", "int64", "float32")
    return _apply(
        "OneHot", _ops.one_hot, [inputs], kwargs, allowed, depth=depth, on_value=on_value, off_value=off_value
    )


def Flatten(inputs: Any, axis: int = 0, num_axes: int = -1, keep_axes: int | None = None, **kwargs: Any) -> Tensor:
    """Return the tensor with `num_axes` axes from `axis` merged, or with the last merged to leave `keep_axes`."""
    return _apply("Flatten", _ops.flatten, [inputs], kwargs, None, axis=axis, num_axes=num_axes, keep_axes=keep_axes)


def Reshape(inputs: Any, shape: Any, shape_like: Any = None, **kwargs: Any) -> Tensor:
    """Return the same elements with `shape`, or else with the shape of a tensor, which may be given by name."""
    if shape is not None:
        result = as_tensor(inputs).reshape(shape)
        result.name = kwargs.get("name")
        return result
    model = NAMED.get(shape_like) if isinstance(shape_like, str) else shape_like
    if model is None:
        raise ValueError(f"Reshape: expected a shape, a tensor or the name of a live one; got {shape_like!r}")
    known = Outline(as_tensor(model).shape, as_tensor(inputs).dtype)
    return _apply("Reshape", rushlight.Tensor.reshape_as, [inputs, model], kwargs, None, fallback=known)


def Squeeze(inputs: Any, axis: int | None = None, **kwargs: Any) -> Tensor:
    """Return the tensor without its axes of size one, or without `axis` if it has that size."""
    return _apply("Squeeze", rushlight.squeeze, [inputs], kwargs, None, dim=axis)


def ExpandDims(inputs: Any, axis: int = 0, **kwargs: Any) -> Tensor:
    """Return the tensor with a new axis of size one."""
    return _apply("ExpandDims", rushlight.unsqueeze, [inputs], kwargs, None, dim=axis)


def Shape(inputs: Any, **kwargs: Any) -> Tensor:
    """Return the shape that the input has when it is evaluated, as an int64 vector."""
    known = Outline((None,), "int64")
    return _apply(
        "Shape", lambda x: x.new_tensor(x.shape, dtype=rushlight.int64), [inputs], kwargs, None, fallback=known
    )


def Arange(start: Any, stop: Any = None, step: Any = 1, dtype: Any = "float32", **kwargs: Any) -> Tensor:
    """Return what `numpy.arange` would for integer arguments."""
    kind = _rules.as_dtype(dtype)
    _require_dtype("Arange", kind._name, _NUMERIC)
    known = Outline((None,), kind._name)
    return _apply("Arange", _ops.arange, [], kwargs, start=start, stop=stop, step=step, dtype=kind, fallback=known)


def Multinomial(inputs: Any, num_samples: int = 1, eps: float = 0.0, normalize: bool = False, **kwargs: Any) -> Tensor:
    """Return draws, with replacement, from each row of weights, or of logits if `normalize` is set.

    With probability `eps`, a row takes all of its draws uniformly instead.
    """
    allowed = [dtype for dtype in _NUMERIC if dtype != "float16"]
    settings = {"num_samples": num_samples, "eps": eps, "normalize": normalize, "fallback": Outline(None, "int64")}
    return _apply("Multinomial", _ops.multinomial, [inputs], kwargs, allowed, **settings)
