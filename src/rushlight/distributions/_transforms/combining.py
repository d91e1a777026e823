"""Transforms that are made of other transforms, or that only rearrange."""

from __future__ import annotations

import itertools
import math
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import rushlight as rl
from rushlight import Size, Tensor
from rushlight.distributions import constraints
from rushlight.distributions._transforms.base import Transform, require_rank, with_event_dim
from rushlight.distributions.utils import _sum_rightmost


class ComposeTransform(Transform):
    """Applies `parts` one after another. Only the parts keep caches."""

    _settings = ("parts",)

    def __init__(self, parts: Iterable[Transform], cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.parts = [part.with_cache(cache_size) if cache_size else part for part in parts]

    def _event_dims(self) -> list[int]:
        """Return the number of event dimensions before each part, and after the last."""
        changes = [part.codomain.event_dim - part.domain.event_dim for part in self.parts]
        gained = list(itertools.accumulate(changes, initial=0))
        first = max(part.domain.event_dim - before for part, before in zip(self.parts, gained, strict=False))
        return [first + change for change in gained]

    @property
    def domain(self) -> constraints.Constraint:
        return with_event_dim(self.parts[0].domain, self._event_dims()[0]) if self.parts else constraints.real

    @property
    def codomain(self) -> constraints.Constraint:
        return with_event_dim(self.parts[-1].codomain, self._event_dims()[-1]) if self.parts else constraints.real

    bijective = property(lambda self: all(part.bijective for part in self.parts))
    sign = property(lambda self: math.prod(part.sign for part in self.parts))

    @property
    def inv(self) -> Transform:
        inverse = self._inv and self._inv()
        if inverse is None:
            inverse = ComposeTransform([part.inv for part in reversed(self.parts)])
            self._inv, inverse._inv = weakref.ref(inverse), weakref.ref(self)
        return inverse

    def __repr__(self) -> str:
        parts = ",\n    ".join(map(repr, self.parts))
        return f"{type(self).__name__}(\n    {parts}\n)"

    def __call__(self, x: Tensor) -> Tensor:
        for part in self.parts:
            x = part(x)
        return x

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        if not self.parts:
            return rl.zeros_like(x)
        stages = [x]
        for part in self.parts[:-1]:
            stages.append(part(stages[-1]))
        stages.append(y)
        terms = [
            _sum_rightmost(part.log_abs_det_jacobian(*ends), event_dim - part.domain.event_dim)
            for part, ends, event_dim in zip(self.parts, itertools.pairwise(stages), self._event_dims(), strict=False)
        ]
        return sum(terms[1:], terms[0])

    def forward_shape(self, shape: Any) -> Any:
        for part in self.parts:
            shape = part.forward_shape(shape)
        return shape

    def inverse_shape(self, shape: Any) -> Any:
        for part in reversed(self.parts):
            shape = part.inverse_shape(shape)
        return shape


identity_transform = ComposeTransform([])


class IndependentTransform(Transform):
    """Another transform, with some of its batch dimensions counted as part of the event."""

    _settings = ("base_transform", "reinterpreted_batch_ndims")

    def __init__(self, base_transform: Transform, reinterpreted_batch_ndims: int, cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.base_transform = base_transform.with_cache(cache_size)
        self.reinterpreted_batch_ndims = reinterpreted_batch_ndims
        self.domain = constraints.independent(base_transform.domain, reinterpreted_batch_ndims)
        self.codomain = constraints.independent(base_transform.codomain, reinterpreted_batch_ndims)

    bijective = property(lambda self: self.base_transform.bijective)
    sign = property(lambda self: self.base_transform.sign)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.base_transform}, {self.reinterpreted_batch_ndims})"

    def _call(self, x: Tensor) -> Tensor:
        require_rank(self, x.shape, self.domain.event_dim)
        return self.base_transform(x)

    def _inverse(self, y: Tensor) -> Tensor:
        require_rank(self, y.shape, self.codomain.event_dim)
        return self.base_transform.inv(y)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return _sum_rightmost(self.base_transform.log_abs_det_jacobian(x, y), self.reinterpreted_batch_ndims)

    def forward_shape(self, shape: Any) -> Any:
        return self.base_transform.forward_shape(shape)

    def inverse_shape(self, shape: Any) -> Any:
        return self.base_transform.inverse_shape(shape)


def _replace_end(shape: Any, old: Size, new: Size) -> Any:
    kept = len(shape) - len(old)
    if kept < 0 or tuple(shape[kept:]) != old:
        raise ValueError(f"ReshapeTransform needs a shape that ends with {tuple(old)}, got {tuple(shape)}")
    return shape[:kept] + new


class ReshapeTransform(Transform):
    """Gives each event of `in_shape` the shape `out_shape`."""

    bijective, _settings = True, ("in_shape", "out_shape")

    def __init__(self, in_shape: Sequence[int], out_shape: Sequence[int], cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.in_shape, self.out_shape = Size(in_shape), Size(out_shape)
        if self.in_shape.numel() != self.out_shape.numel():
            raise ValueError(f"ReshapeTransform: {self.in_shape} and {self.out_shape} differ in number of elements")
        self.domain = constraints.independent(constraints.real, len(self.in_shape))
        self.codomain = constraints.independent(constraints.real, len(self.out_shape))

    def _call(self, x: Tensor) -> Tensor:
        return x.reshape(self.forward_shape(x.shape))

    def _inverse(self, y: Tensor) -> Tensor:
        return y.reshape(self.inverse_shape(y.shape))

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return x.new_zeros(_replace_end(x.shape, self.in_shape, Size()))

    def forward_shape(self, shape: Any) -> Any:
        return _replace_end(shape, self.in_shape, self.out_shape)

    def inverse_shape(self, shape: Any) -> Any:
        return _replace_end(shape, self.out_shape, self.in_shape)


class _Piecewise(Transform):
    """Applies a transform of its own to each piece of a tensor along `dim`."""

    _size: Any  # Along `dim`.
    _split: Callable[[Tensor], Sequence[Tensor]]
    _join: Callable[..., Tensor]

    def __init__(self, tseq: Iterable[Transform], dim: int, cache_size: int) -> None:
        super().__init__(cache_size)
        self.transforms = [part.with_cache(cache_size) if cache_size else part for part in tseq]
        self.dim = dim

    bijective = property(lambda self: all(part.bijective for part in self.transforms))

    def _pieces(self, *tensors: Tensor) -> Iterable[Any]:
        for tensor in tensors:
            if tensor.size(self.dim) != self._size:
                raise AssertionError(
                    f"{type(self).__name__} needs size {self._size} along dim {self.dim}, got {tuple(tensor.shape)}"
                )
        return zip(self.transforms, *map(self._split, tensors), strict=True)

    def _call(self, x: Tensor) -> Tensor:
        return self._join([part(piece) for part, piece in self._pieces(x)], self.dim)

    def _inverse(self, y: Tensor) -> Tensor:
        return self._join([part.inv(piece) for part, piece in self._pieces(y)], self.dim)


class CatTransform(_Piecewise):
    """Applies each transform to its own stretch of `lengths` along `dim`."""

    _settings, _join = ("transforms", "dim", "lengths"), staticmethod(rl.cat)

    def __init__(
        self, tseq: Iterable[Transform], dim: int = 0, lengths: Iterable[int] | None = None, cache_size: int = 0
    ) -> None:
        super().__init__(tseq, dim, cache_size)
        self.lengths = [1] * len(self.transforms) if lengths is None else list(lengths)
        self.length = sum(self.lengths)
        self.domain = constraints.cat([part.domain for part in self.transforms], dim, self.lengths)
        self.codomain = constraints.cat([part.codomain for part in self.transforms], dim, self.lengths)

    _size = property(lambda self: self.length)

    def _split(self, tensor: Tensor) -> Sequence[Tensor]:
        return tensor.split(self.lengths, self.dim)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        terms = [
            _sum_rightmost(part.log_abs_det_jacobian(*ends), self.event_dim - part.event_dim)
            for part, *ends in self._pieces(x, y)
        ]
        dim = self.dim % x.ndim
        return rl.cat(terms, dim) if dim < x.ndim - self.event_dim else sum(terms[1:], terms[0])


class StackTransform(_Piecewise):
    """Applies each transform to its own slice along `dim`."""

    _settings, _join = ("transforms", "dim"), staticmethod(rl.stack)

    def __init__(self, tseq: Iterable[Transform], dim: int = 0, cache_size: int = 0) -> None:
        super().__init__(tseq, dim, cache_size)
        self.domain = constraints.stack([part.domain for part in self.transforms], dim)
        self.codomain = constraints.stack([part.codomain for part in self.transforms], dim)

    _size = property(lambda self: len(self.transforms))

    def _split(self, tensor: Tensor) -> Sequence[Tensor]:
        return tensor.unbind(self.dim)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return rl.stack([part.log_abs_det_jacobian(*ends) for part, *ends in self._pieces(x, y)], self.dim)
