"""What a tensor is made of: a window on a storage, and a place in the autograd graph."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from jax.extend.core import find_top_trace

from rushlight._device import device
from rushlight._dtypes import dtype
from rushlight._graph.modes import modes
from rushlight._graph.nodes import Edge
from rushlight._shapes import Shape, Size, inverse_order
from rushlight._trace.layout import Layout, dense
from rushlight._trace.recording import on_host
from rushlight._trace.values import ArrayType, Form, Host, Value, host_value, is_exclusive, references
from rushlight._trace.windows import Window

if TYPE_CHECKING:
    from rushlight._tensor import Tensor

Number = bool | int | float | complex

_new = object.__new__


class Storage:
    """A mutable cell shared by aliases.

    It has a `value`, or else `memory`: a contiguous ndarray that the user can also see and change. The value's
    dimensions count as nested in `order`, so that a result can have PyTorch's strides without being transposed.
    """

    __slots__ = ("__dict__", "__weakref__", "inference", "memory", "order", "scope", "type", "value", "version")
    memory: Host

    def __init__(self, kind: ArrayType, value: Value | None, order: Shape | None = None) -> None:
        self.type = kind
        self.value = value
        self.order = order
        self.version = 0
        self.inference = modes.inference
        self.scope = id(find_top_trace(()))  # The JAX transformation that it was made inside, if any.

    def require_inside(self) -> None:
        """Refuse to let a tracer escape from a JAX transformation into this storage."""
        traced = self.value is not None and self.value.type.form is Form.TRACER
        if self.value is None or not (traced or self.scope == id(find_top_trace(()))):
            raise RuntimeError(
                "cannot write a traced value into a tensor made outside this JAX transformation; "
                "pass the tensor in as an argument and return the new one"
            )

    def share(self) -> Host:
        """Make this storage host-backed, and return its memory."""
        if self.value is not None:
            on_host(self.value)
            holder: list[Any] = [self.private_array()]
            if holder[0] is None or holder[0].base is not None or self.order is not None:
                array = on_host(self.value)
                holder[0] = np.array(array if self.order is None else array.transpose(self.order), order="C")
            self.memory, self.value = holder[0], None
        return self.memory

    def reclaim(self) -> Value | None:
        """Turn ordinary again, and return the value, if every array that shared the memory is gone."""
        holder = [self.memory]
        if holder[0].base is None and references(holder, 0) == 1:
            memory = holder[0] if self.order is None else holder[0].transpose(inverse_order(self.order))
            self.value = host_value(memory)
            del self.memory
        return self.value

    def private_array(self) -> Host | None:
        """Return the value's ndarray if nothing else can see it, so that it may be changed in place."""
        values = [self.value]
        if values[0] is None or type(values[0].data) is not np.ndarray or references(values, 0) != 1:
            return None
        holder = [values[0].data]
        return holder[0] if is_exclusive(holder, 0, others=1) else None

    def whole(self) -> Window:
        """Return the window that shows the value as it is."""
        return _whole(self.type, self.order)


@functools.lru_cache(maxsize=4096)
def _whole(kind: ArrayType, order: Shape | None) -> Window:
    return Window(order, dense(kind.shape, order), kind.dtype, 0, False)


class Origin:
    """The tensor that a view was taken from, and the history which that tensor had when the view last looked."""

    __slots__ = ("base", "edge", "tracked")

    def __init__(self, base: Tensor, edge: Edge | None, tracked: bool) -> None:
        self.base = base
        self.edge = edge
        self.tracked = tracked  # False for a view taken under no_grad, through which no gradient flows.


class TensorBase:
    """A tensor's state. `Tensor` adds the methods."""

    __slots__ = ("__dict__", "__weakref__", "_counter", "_edge", "_grad", "_origin", "_storage", "_type", "_window")
    _concrete: ClassVar[type[Tensor]]

    _storage: Storage
    _window: Window | None  # None for the whole of a row-major storage, which is the common and quick case.
    _type: ArrayType
    _origin: Origin | None
    _edge: Edge | None  # Not None exactly when the tensor requires grad. Stale in a view until `edge_of` is called.
    _grad: Tensor | None
    _counter: list[int] | None  # Counts writes in place of the storage, for `.data` and its aliases.

    @property
    def shape(self) -> Size:
        """The size of each dimension."""
        return self._type.size

    @property
    def ndim(self) -> int:
        """The number of dimensions."""
        return self._type.ndim

    @property
    def _layout(self) -> Layout:
        return dense(self._type.shape) if self._window is None else self._window.layout

    @property
    def device(self) -> device:
        """Where the elements are."""
        return self._type.device

    @property
    def dtype(self) -> dtype:
        """The type of the elements."""
        return self._type.dtype


def assemble(storage: Storage, window: Window | None, kind: ArrayType, edge: Edge | None = None) -> Tensor:
    """Return a tensor made of these parts."""
    tensor = _new(TensorBase._concrete)
    tensor._storage, tensor._window, tensor._type = storage, window, kind
    tensor._edge = edge
    tensor._origin = tensor._grad = tensor._counter = None
    return tensor


def wrap(value: Value, edge: Edge | None = None) -> Tensor:
    """Return a tensor with a storage of its own that holds `value`."""
    # As in `Storage` and `assemble`, spelled out because every op comes through here.
    tensor, storage = _new(TensorBase._concrete), _new(Storage)
    tensor._type = storage.type = value.type
    storage.value, storage.order, storage.version = value, None, 0
    storage.inference, storage.scope = modes.inference, id(find_top_trace(()))
    tensor._storage, tensor._edge = storage, edge
    tensor._window = tensor._origin = tensor._grad = tensor._counter = None
    return tensor


def nest(fresh: Tensor, order: Shape | None) -> Tensor:
    """Give a tensor that has no aliases the strides that nest its dimensions in `order`, and return it."""
    if order is not None and order != tuple(range(len(order))):
        fresh._storage.order = order
        fresh._window = fresh._storage.whole()
    return fresh


def window_of(tensor: TensorBase) -> Window:
    """Return the part of its storage that a tensor shows."""
    return tensor._window or _whole(tensor._storage.type, None)


def is_whole(window: Window, kind: ArrayType) -> bool:
    """Tell whether a window shows a storage's value of type `kind` as it is."""
    layout = window.layout
    return (
        layout.shape == kind.shape
        and layout.strides == dense(kind.shape, window.order).strides
        and window.dtype is kind.dtype
    )


def adopt(tensor: Any, source: TensorBase) -> None:
    """Make `tensor` show what `source` shows, keeping its own identity and history."""
    tensor._storage, tensor._window, tensor._type = source._storage, source._window, source._type
