"""What a random factory's keywords ask for."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

from rushlight import _device, _dtypes
from rushlight._base import filled, into
from rushlight._base.state import nest
from rushlight._formats import require_strided
from rushlight._ops.core.copying import in_format
from rushlight._ops.random.drawing import Recipe, draw
from rushlight._ops.random.generator import Generator
from rushlight._shapes import Shape, as_ints, inverse_order
from rushlight._trace.layout import dense

if TYPE_CHECKING:
    from rushlight._tensor import Tensor


class Target(NamedTuple):
    """The tensor that a factory is to return."""

    shape: Shape
    dtype: _dtypes.dtype
    device: _device.device
    requires_grad: bool = False
    out: Tensor | None = None
    order: Shape | None = None  # The dimensions from outermost to innermost, unless that is row-major.

    @property
    def contiguous(self) -> bool:
        """Whether the elements lie in memory in row-major order."""
        return self.order is None or dense(self.shape, self.order).contiguous

    def drawn(self, recipe: Recipe, generator: Generator | None, /, *operands: Any, **static: Any) -> Tensor:
        """Return the tensor, filled by `recipe` in the order of its memory."""
        shape = self.shape if self.order is None else tuple([self.shape[dim] for dim in self.order])
        result = draw(recipe, shape, self.dtype, self.device, generator, *operands, **static)
        if self.order is not None:
            result = nest(result.permute(inverse_order(self.order)).contiguous().clone(), self.order)
        result = into(self.out, result)
        return result.requires_grad_() if self.requires_grad else result


def sized(
    name: str,
    sizes: tuple[Any, ...],
    default: _dtypes.dtype | None = None,
    /,
    *,
    size: Any = None,
    out: Tensor | None = None,
    dtype: Any = None,
    layout: Any = None,
    device: Any = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Target:
    """Return the target of a factory that is given a size."""
    if bool(sizes) == (size is not None):
        raise TypeError(f"{name}() takes one size, as integers or as a tuple")
    shape = as_ints(sizes or (size,))
    if shape and min(shape) < 0:
        raise RuntimeError(f"{name}: Trying to create tensor with negative dimension {min(shape)}: {list(shape)}")
    require_strided(layout)
    if out is not None:
        if dtype is not None and dtype is not out.dtype:
            raise RuntimeError(f"{name}: dtype {dtype} does not match dtype of out parameter ({out.dtype})")
        return Target(shape, out.dtype, out.device, requires_grad, out)
    kind = (default or _dtypes.get_default_dtype()) if dtype is None else _dtypes.as_dtype(dtype)
    return Target(shape, kind, _device.resolve(device), requires_grad)


def like(
    input: Tensor,
    *,
    dtype: Any = None,
    layout: Any = None,
    device: Any = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
    memory_format: Any = None,
) -> Target:
    """Return the target of a factory that imitates `input`."""
    require_strided(layout)
    shape, kind = input._type.shape, input.dtype if dtype is None else _dtypes.as_dtype(dtype)
    place, order = input.device if device is None else _device.resolve(device), None
    if input._window is not None or memory_format is not None:
        order = in_format(filled(shape, 0, kind, _device.META), memory_format, input)._storage.order
    return Target(shape, kind, place, requires_grad, None, order)
