"""Collectives on Python objects. They travel as pickles, so every process of the job must be trusted."""

from __future__ import annotations

import pickle
from typing import Any

import numpy as np

from rushlight._device import CPU
from rushlight.distributed import _runtime
from rushlight.distributed._collectives import Group, root_rank
from rushlight.distributed._groups import ProcessGroup, joined


def gathered(obj: Any, group: ProcessGroup) -> list[Any]:
    """Return every rank's object."""
    data = np.frombuffer(pickle.dumps(obj), np.uint8)
    longest = int(_runtime.exchange(np.array(data.size), CPU, group._ranks, _runtime.unchanged).max())
    # Powers of two keep the programs few, and unpickling stops before the padding.
    padded = np.pad(data, (0, 2 ** longest.bit_length() - data.size))
    return [pickle.loads(row.tobytes()) for row in _runtime.exchange(padded, CPU, group._ranks, _runtime.unchanged)]


def all_gather_object(object_list: list[Any], obj: Any, group: Group = None) -> None:
    """Fill `object_list` with every rank's object."""
    if members := joined(group):
        object_list[: members.size()] = gathered(obj, members)


def gather_object(
    obj: Any,
    object_gather_list: list[Any] | None = None,
    dst: int | None = None,
    group: Group = None,
    group_dst: int | None = None,
) -> None:
    """Fill the `object_gather_list` of rank `dst` with every rank's object."""
    if members := joined(group):
        receives = root_rank(members, dst, group_dst, default=0) == members.rank()
        if receives != (object_gather_list is not None):
            raise ValueError("gather_object: the list must be given on the destination rank, and on no other")
        all_gather_object([] if object_gather_list is None else object_gather_list, obj, members)


def broadcast_object_list(
    object_list: list[Any],
    src: int | None = None,
    group: Group = None,
    device: Any = None,
    group_src: int | None = None,
) -> None:
    """Replace each rank's objects with those of rank `src`. They travel through the host, whatever `device` is."""
    if members := joined(group):
        sender = root_rank(members, src, group_src, default=0)
        received = gathered(object_list if sender == members.rank() else None, members)[sender]
        if sender != members.rank():
            object_list[:] = received
