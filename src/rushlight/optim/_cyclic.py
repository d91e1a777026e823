"""Schedules that move the learning rate up and down, and the momentum against it."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from rushlight.optim._schedule import (
    _CURVES,
    LRScheduler,
    _callable_state,
    _linear,
    _per_group,
    _require_choice,
    _set_rate,
)
from rushlight.optim.optimizer import Optimizer


class _Cycling(LRScheduler):
    """A schedule that can move the momentum, or Adam's first beta, against the rate."""

    def _start_momentum(self, optimizer: Optimizer, lowest: Any, highest: Any, fresh: bool) -> None:
        if "momentum" not in optimizer.defaults and "betas" not in optimizer.defaults:
            raise ValueError("optimizer must support momentum or beta1 with `cycle_momentum` option enabled")
        self.use_beta1 = "betas" in optimizer.defaults
        lows, highs = _per_group(optimizer, "base_momentum", lowest), _per_group(optimizer, "max_momentum", highest)
        if fresh:
            for group, low, high in zip(optimizer.param_groups, lows, highs, strict=True):
                self._set_momentum(group, high)
                group.update(max_momentum=high, base_momentum=low)

    def _set_momentum(self, group: dict[str, Any], momentum: float) -> None:
        if self.use_beta1:
            group["betas"] = (momentum, *group["betas"][1:])
        else:
            group["momentum"] = momentum


class CyclicLR(_Cycling):
    """Moves the rate up and down between two bounds (Smith, 2017). Step it after each batch."""

    __module__ = "rushlight.optim.lr_scheduler"

    def __init__(
        self,
        optimizer: Optimizer,
        base_lr: float | list[float],
        max_lr: float | list[float],
        step_size_up: int = 2000,
        step_size_down: int | None = None,
        mode: str = "triangular",
        gamma: float = 1.0,
        scale_fn: Callable[[float], float] | None = None,
        scale_mode: str = "cycle",
        cycle_momentum: bool = True,
        base_momentum: float = 0.8,
        max_momentum: float = 0.9,
        last_epoch: int = -1,
    ) -> None:
        lowest = _per_group(optimizer, "base_lr", base_lr)
        if last_epoch == -1:
            for group, rate in zip(optimizer.param_groups, lowest, strict=True):
                _set_rate(group, rate)
        self.max_lrs = _per_group(optimizer, "max_lr", max_lr)
        self.total_size = float(step_size_up + (step_size_up if step_size_down is None else step_size_down))
        self.step_ratio = step_size_up / self.total_size
        if scale_fn is None:
            _require_choice("mode", mode, ("triangular", "triangular2", "exp_range"))
            scale_mode = "iterations" if mode == "exp_range" else "cycle"
        self.mode, self.gamma, self.scale_mode, self.cycle_momentum = mode, gamma, scale_mode, cycle_momentum
        self._scale_fn_custom = scale_fn
        if cycle_momentum:
            self._start_momentum(optimizer, base_momentum, max_momentum, last_epoch == -1)
            self.base_momentums = _per_group(optimizer, "base_momentum", base_momentum)
            self.max_momentums = _per_group(optimizer, "max_momentum", max_momentum)
        super().__init__(optimizer, last_epoch)
        self.base_lrs = lowest

    def scale_fn(self, x: float) -> float:
        """Return the share of the full amplitude that is used at cycle, or iteration, `x`."""
        if self._scale_fn_custom is not None:
            return self._scale_fn_custom(x)
        if self.mode == "exp_range":
            return self.gamma**x
        return 0.5 ** (x - 1) if self.mode == "triangular2" else 1.0

    def get_lr(self) -> list[Any]:
        cycles, phase = divmod(self.last_epoch / self.total_size, 1)
        height = phase / self.step_ratio if phase <= self.step_ratio else (1 - phase) / (1 - self.step_ratio)
        height *= self.scale_fn(int(cycles) + 1 if self.scale_mode == "cycle" else self.last_epoch)
        if self.cycle_momentum:
            groups = self.optimizer.param_groups
            for group, low, high in zip(groups, self.base_momentums, self.max_momentums, strict=True):
                self._set_momentum(group, _linear(high, low, height))
        return [_linear(low, high, height) for low, high in zip(self.base_lrs, self.max_lrs, strict=True)]

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"_scale_fn_custom": _callable_state(self._scale_fn_custom)}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict | {"_scale_fn_custom": self._scale_fn_custom})
        if attributes := state_dict.get("_scale_fn_custom"):
            vars(self._scale_fn_custom).update(attributes)


def _cycle_phases(total_steps: int, pct_start: float, three_phase: bool) -> list[dict[str, Any]]:
    """Return the phases of one cycle, which name the options of a group that each runs between."""
    rise, last = float(pct_start * total_steps) - 1, total_steps - 1
    low, high = "base_momentum", "max_momentum"
    rows: list[tuple[Any, ...]] = [(rise, "initial_lr", "max_lr", high, low), (last, "max_lr", "min_lr", low, high)]
    if three_phase:
        rows[1:] = [(2 * rise, "max_lr", "initial_lr", low, high), (last, "initial_lr", "min_lr", high, high)]
    fields = "end_step", "start_lr", "end_lr", "start_momentum", "end_momentum"
    return [dict(zip(fields, row, strict=True)) for row in rows]


class OneCycleLR(_Cycling):
    """Raises the rate to `max_lr`, then lowers it far below its start (Smith and Topin, 2019). Step it each batch."""

    __module__ = "rushlight.optim.lr_scheduler"

    def __init__(
        self,
        optimizer: Optimizer,
        max_lr: float | list[float],
        total_steps: int | None = None,
        epochs: int | None = None,
        steps_per_epoch: int | None = None,
        pct_start: float = 0.3,
        anneal_strategy: str = "cos",
        cycle_momentum: bool = True,
        base_momentum: float | list[float] = 0.85,
        max_momentum: float | list[float] = 0.95,
        div_factor: float = 25.0,
        final_div_factor: float = 1e4,
        three_phase: bool = False,
        last_epoch: int = -1,
    ) -> None:
        peaks = _per_group(optimizer, "max_lr", max_lr)
        counts: list[Any] = [epochs, steps_per_epoch] if total_steps is None else [total_steps]
        if not all(isinstance(count, int) and count > 0 for count in counts):
            raise ValueError(f"give total_steps, or epochs and steps_per_epoch, as positive integers; got {counts}")
        if not (isinstance(pct_start, float) and 0 <= pct_start <= 1):
            raise ValueError(f"pct_start must be a float between 0 and 1, got {pct_start}")
        _require_choice("anneal_strategy", anneal_strategy, _CURVES)
        self.total_steps = math.prod(counts)
        self._schedule_phases = _cycle_phases(self.total_steps, pct_start, three_phase)
        self._anneal_func_type, self.cycle_momentum = anneal_strategy, cycle_momentum
        if last_epoch == -1:
            for group, peak in zip(optimizer.param_groups, peaks, strict=True):
                group.update(initial_lr=peak / div_factor, max_lr=peak, min_lr=peak / div_factor / final_div_factor)
        if cycle_momentum:
            self._start_momentum(optimizer, base_momentum, max_momentum, last_epoch == -1)
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[Any]:
        if self.last_epoch > self.total_steps:
            raise ValueError(f"Tried to step {self.last_epoch} times, but total_steps is {self.total_steps}")
        phases, curve = self._schedule_phases, _CURVES[self._anneal_func_type]
        index = sum(self.last_epoch > phase["end_step"] for phase in phases[:-1])
        phase, start = phases[index], phases[index - 1]["end_step"] if index else 0
        progress = (self.last_epoch - start) / (phase["end_step"] - start)
        groups = self.optimizer.param_groups
        if self.cycle_momentum:
            for group in groups:
                self._set_momentum(group, curve(group[phase["start_momentum"]], group[phase["end_momentum"]], progress))
        return [curve(group[phase["start_lr"]], group[phase["end_lr"]], progress) for group in groups]
