"""Dividing a data set among the processes of one training run."""

from __future__ import annotations

import importlib
import itertools
from collections.abc import Iterator
from typing import Any

from rushlight._ops.random.generator import Generator
from rushlight.utils.data.sampler import Sampler, T_co, _group_count, _shuffled

__all__ = ["DistributedSampler"]


def _distributed() -> Any:
    """Return `rushlight.distributed`, which only the programs that use it should pay to load."""
    return importlib.import_module("rushlight.distributed")


class DistributedSampler(Sampler[T_co]):
    """One process's share of the indices. Shares are made equal by repeating the first few, or by `drop_last`."""

    def __init__(
        self,
        dataset: Any,
        num_replicas: int | None = None,
        rank: int | None = None,
        shuffle: bool = True,
        seed: int = 0,
        drop_last: bool = False,
    ) -> None:
        self.num_replicas: int = _distributed().get_world_size() if num_replicas is None else num_replicas
        self.rank: int = _distributed().get_rank() if rank is None else rank
        if not 0 <= self.rank < self.num_replicas:
            raise ValueError(f"Invalid rank {self.rank}: it must be at least 0 and less than {self.num_replicas}")
        self.dataset, self.shuffle, self.seed, self.drop_last, self.epoch = dataset, shuffle, seed, drop_last, 0
        self.num_samples = _group_count(len(dataset), self.num_replicas, drop_last)
        self.total_size = self.num_samples * self.num_replicas

    def set_epoch(self, epoch: int) -> None:
        """Choose the shuffle, which all processes agree on. Without this call every epoch has the same one."""
        self.epoch = epoch

    def __iter__(self) -> Iterator[Any]:
        size = len(self.dataset)
        order = _shuffled(size, Generator().manual_seed(self.seed + self.epoch)) if self.shuffle else range(size)
        return itertools.islice(itertools.cycle(order), self.rank, self.total_size, self.num_replicas)

    def __len__(self) -> int:
        return self.num_samples
