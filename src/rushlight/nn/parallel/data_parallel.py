"""Splitting each batch over the devices of one process."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

from jax.sharding import Mesh

from rushlight._device import accelerators, jax_device, resolve
from rushlight._tensor import Tensor
from rushlight._trace.xla import spread_of
from rushlight.nn.modules.module import Module
from rushlight.nn.parallel._inputs import map_tensors
from rushlight.sharding import shard


class DataParallel(Module):
    """Shards the tensors that a module is called with along `dim`, and keeps a copy of the module on each device.

    The module still runs once and sees the whole batch, so it returns what it would on one device. A batch that does
    not divide evenly is copied to every device. With no accelerator, this only calls the module.
    """

    def __init__(
        self, module: Module, device_ids: Sequence[Any] | None = None, output_device: Any = None, dim: int = 0
    ) -> None:
        super().__init__()
        self.module, self.dim = module, dim
        if device_ids is None or not accelerators():
            device_ids = range(len(accelerators()))
        self.device_ids = [resolve(id).index for id in device_ids]
        if self.device_ids:
            self.output_device = self.device_ids[0] if output_device is None else resolve(output_device).index
        if len(self.device_ids) == 1:
            module.to(self.device_ids[0])

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        """Call the module on the sharded inputs."""
        if not self.device_ids:
            return self.module(*inputs, **kwargs)
        first = resolve(self.device_ids[0])
        mesh = Mesh([jax_device(resolve(id)) for id in self.device_ids], ("data",))
        for tensor in itertools.chain(self.module.parameters(), self.module.buffers()):
            if tensor.device is not first:
                raise RuntimeError(
                    f"module must have its parameters and buffers on device {first} (device_ids[0]) but found one of "
                    f"them on device: {tensor.device}"
                )
            value = tensor._storage.value
            if mesh.size > 1 and value is not None and value.data is not None and not spread_of(value.data):
                tensor.data = shard(tensor.data, mesh)

        def split(tensor: Tensor) -> Tensor:
            if mesh.size == 1 or not tensor.ndim or tensor.size(self.dim) % mesh.size:
                return tensor.to(first)
            return shard(tensor, mesh, *[None] * (self.dim % tensor.ndim), "data")

        inputs, kwargs = map_tensors(split, (inputs, kwargs))
        output = self.module(*inputs, **kwargs)
        if self.output_device == first.index:
            return output
        return map_tensors(lambda tensor: tensor.to(self.output_device), output)
