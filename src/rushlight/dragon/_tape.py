"""Gradients of native tensors."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any, Self

import rushlight
from rushlight._dialect import DialectTensor, copy_of
from rushlight.dragon._recording import Shadows, state


def as_list(items: Any) -> list[Any]:
    """Return one item or a sequence of them as a list."""
    return list(items) if isinstance(items, (list, tuple)) else [items]


def _require_concrete(name: str, tensors: list[Any]) -> None:
    for tensor in tensors:
        if not isinstance(tensor, DialectTensor):
            raise TypeError(f"{name}: expected Dragon tensors, got {type(tensor).__name__}")
        if getattr(tensor, "_symbolic", False):
            raise RuntimeError(f"{name}: a tape records concrete tensors only; open it around the call to a function")


class GradientTape:
    """Records the ops on tensors that it watches, or that require grad, while it is open."""

    def __init__(self, persistent: bool = False) -> None:
        self._persistent, self._spent, self._shadows = persistent, False, Shadows()

    def __enter__(self) -> Self:
        if self._shadows in state.tapes:
            raise RuntimeError("this tape is already recording")
        state.tapes.append(self._shadows)
        return self

    def __exit__(self, *exception: object) -> None:
        state.tapes.remove(self._shadows)

    def watch(self, tensor: Any) -> None:
        """Track a tensor, or each of a sequence."""
        _require_concrete("watch", as_list(tensor))
        for item in as_list(tensor):
            self._shadows.watch(item)

    @contextlib.contextmanager
    def stop_recording(self) -> Iterator[None]:
        """Return a context in which this tape records nothing."""
        if self._shadows not in state.tapes:
            raise RuntimeError("stop_recording: this tape is not recording")
        self.__exit__()
        try:
            yield
        finally:
            self.__enter__()

    def reset(self) -> None:
        """Forget all that was watched and recorded."""
        self._shadows.watched.clear()
        self._shadows.latest.clear()
        self._spent = False

    def gradient(self, target: Any, sources: Any, output_gradients: Any = None) -> list[Any]:
        """Return the gradient of the targets' sum for each source, or `None` for one that they do not depend on."""
        if self._spent:
            raise RuntimeError("gradient: this tape has been used; make it with persistent=True to use it again")
        targets, sources = as_list(target), as_list(sources)
        _require_concrete("gradient", targets + sources)
        seeds = [None] * len(targets) if output_gradients is None else as_list(output_gradients)
        if len(seeds) != len(targets):
            raise ValueError(f"gradient: got {len(seeds)} output gradients for {len(targets)} targets")
        roots, starts = [], []
        for root, seed in zip(map(self._shadows.of, targets), seeds, strict=True):
            if root is not None:
                roots.append(root)
                starts.append(rushlight.ones_like(root) if seed is None else copy_of(seed))
        latest = {id(source): self._shadows.of(source) for source in sources}
        # A watched tensor that was then written to is differentiated at the value that was watched.
        ends = {key: self._shadows.watched.get(key, shadow) for key, shadow in latest.items()}
        tracked: Any = {key: end for key, end in ends.items() if end is not None}
        found = rushlight.autograd.grad(roots, tracked, starts, True, allow_unused=True) if roots and tracked else {}
        if not self._persistent:
            self.reset()
            self._spent = True
        return [None if found.get(id(s)) is None else s.from_tensor(found[id(s)].clone()) for s in sources]
