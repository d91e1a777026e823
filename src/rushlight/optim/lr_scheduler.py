"""Schedules for the learning rate. They work on Python numbers, which reach the step's program as operands."""

from __future__ import annotations

import bisect
import math
import types
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from rushlight._base import from_host, overwrite
from rushlight._tensor import Tensor
from rushlight.optim.optimizer import Optimizer

__all__ = [
    "ChainedScheduler",
    "ConstantLR",
    "CosineAnnealingLR",
    "CosineAnnealingWarmRestarts",
    "CyclicLR",
    "ExponentialLR",
    "LRScheduler",
    "LambdaLR",
    "LinearLR",
    "MultiStepLR",
    "MultiplicativeLR",
    "OneCycleLR",
    "PolynomialLR",
    "ReduceLROnPlateau",
    "SequentialLR",
    "StepLR",
]


def _snapshot(rate: Any) -> Any:
    return rate.clone() if isinstance(rate, Tensor) else rate


def _rates(optimizer: Optimizer, name: str = "lr") -> list[Any]:
    """Return each group's option as a number, so that a rate kept in a tensor records no ops."""
    rates = [group[name] for group in optimizer.param_groups]
    return [rate.item() if isinstance(rate, Tensor) else rate for rate in rates]


def _snapshots(optimizer: Optimizer) -> list[Any]:
    return [_snapshot(group["lr"]) for group in optimizer.param_groups]


def _set_rate(group: dict[str, Any], rate: Any) -> None:
    held = group["lr"]
    if isinstance(held, Tensor):
        overwrite(held, from_host(np.full(held.shape, float(rate), held.dtype._numpy)))
    else:
        group["lr"] = rate


def _checked(optimizer: Optimizer) -> Optimizer:
    if not isinstance(optimizer, Optimizer):
        raise TypeError(f"{type(optimizer).__name__} is not an Optimizer")
    return optimizer


def _per_group(optimizer: Optimizer, name: str, value: Any) -> list[Any]:
    count = len(_checked(optimizer).param_groups)
    values = list(value) if isinstance(value, (list, tuple)) else [value] * count
    if len(values) != count:
        raise ValueError(f"{name} needs one value for each of the {count} parameter groups, got {len(values)}")
    return values


def _require_choice(name: str, value: Any, choices: Iterable[str]) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {list(choices)}, got {value!r}")


def _callable_state(function: Any) -> dict[str, Any] | None:
    """Return what can be saved of a callable: the attributes of an object, and nothing of a plain function."""
    return None if function is None or isinstance(function, types.FunctionType) else dict(vars(function))


def _cosine(start: Any, end: Any, progress: float) -> Any:
    return end + (start - end) * (1 + math.cos(math.pi * progress)) / 2


def _linear(start: Any, end: Any, progress: float) -> Any:
    return start + (end - start) * progress


class LRScheduler:
    """The base of all schedules. A subclass defines `get_lr`; the rates for epoch zero are set on construction."""

    _get_lr_called_within_step = False
    _is_initial = False
    _last_lr: list[Any]

    def __init__(self, optimizer: Optimizer, last_epoch: int = -1) -> None:
        self.optimizer = _checked(optimizer)
        for number, group in enumerate(optimizer.param_groups):
            if last_epoch == -1:
                group.setdefault("initial_lr", _snapshot(group["lr"]))
            elif "initial_lr" not in group:
                raise KeyError(
                    f"param 'initial_lr' is not specified in param_groups[{number}]; to resume with last_epoch, "
                    "load the optimizer's state first"
                )
        self.base_lrs = _rates(optimizer, "initial_lr")
        self.last_epoch = last_epoch
        self._initial_step()

    def _initial_step(self) -> None:
        self._step_count, self._is_initial = 0, True
        try:
            self.step()
        finally:
            self._is_initial = False

    def get_lr(self) -> list[Any]:
        """Compute each group's rate for `last_epoch`. To read the rates in force, call `get_last_lr`."""
        raise NotImplementedError(f"{type(self).__name__} does not define get_lr")

    def get_last_lr(self) -> list[Any]:
        """Return the rate that this schedule last gave each group."""
        return self._last_lr

    def step(self, epoch: int | None = None) -> None:
        """Move on by one epoch, or jump to `epoch`. Call it after the optimizer's `step`."""
        if self._step_count == 1 and not getattr(self.optimizer, "_opt_called", False):
            message = "lr_scheduler.step() was called before optimizer.step(), which skips the schedule's first rate"
            warnings.warn(message, stacklevel=2)
        self._step_count += 1
        self._update_lr(epoch)

    def _update_lr(self, epoch: int | None = None) -> None:
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        self._apply(self.get_lr if epoch is None else getattr(self, "_get_closed_form_lr", self.get_lr))

    def _apply(self, compute: Callable[[], Sequence[Any]]) -> None:
        try:
            self._get_lr_called_within_step = True
            rates = compute()
        finally:
            self._get_lr_called_within_step = False
        for group, rate in zip(self.optimizer.param_groups, rates, strict=True):
            _set_rate(group, rate)
        self._last_lr = _snapshots(self.optimizer)

    def _scaled(self, factor: float) -> list[Any]:
        """Return the present rates times `factor`. Schedules that work this way can be chained."""
        return [rate * factor for rate in _rates(self.optimizer)]

    def state_dict(self) -> dict[str, Any]:
        """Return every attribute but the optimizer."""
        return {name: item for name, item in vars(self).items() if name != "optimizer"}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Take over what `state_dict` returned."""
        vars(self).update(state_dict)


class _LRScheduler(LRScheduler):
    """The old name of the base class."""


class _ByFunction(LRScheduler):
    def __init__(self, optimizer: Optimizer, lr_lambda: Any, last_epoch: int = -1) -> None:
        self.lr_lambdas = _per_group(optimizer, "lr_lambda", lr_lambda)
        super().__init__(optimizer, last_epoch)

    def state_dict(self) -> dict[str, Any]:
        state = super().state_dict()
        functions = state.pop("lr_lambdas")
        return state | {"lr_lambdas": list(map(_callable_state, functions))}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict | {"lr_lambdas": self.lr_lambdas})
        for function, attributes in zip(self.lr_lambdas, state_dict["lr_lambdas"], strict=True):
            if attributes:
                vars(function).update(attributes)


class LambdaLR(_ByFunction):
    """The initial rate times `lr_lambda(epoch)`."""

    def get_lr(self) -> list[Any]:
        return [base * factor(self.last_epoch) for base, factor in zip(self.base_lrs, self.lr_lambdas, strict=True)]


class MultiplicativeLR(_ByFunction):
    """Multiplies the rate by `lr_lambda(epoch)` at each epoch."""

    def __init__(self, optimizer: Optimizer, lr_lambda: Any, last_epoch: int = -1) -> None:
        if not all(map(callable, _per_group(optimizer, "lr_lambda", lr_lambda))):
            raise TypeError(f"lr_lambda must be a function or a list of functions, got {lr_lambda!r}")
        super().__init__(optimizer, lr_lambda, last_epoch)

    def get_lr(self) -> list[Any]:
        pairs = zip(_rates(self.optimizer), self.lr_lambdas, strict=True)
        return [rate if self._is_initial else rate * factor(self.last_epoch) for rate, factor in pairs]


class StepLR(LRScheduler):
    """Multiplies the rate by `gamma` every `step_size` epochs."""

    def __init__(self, optimizer: Optimizer, step_size: int, gamma: float = 0.1, last_epoch: int = -1) -> None:
        self.step_size, self.gamma = step_size, gamma
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[Any]:
        return self._scaled(self.gamma if self.last_epoch and self.last_epoch % self.step_size == 0 else 1)

    def _get_closed_form_lr(self) -> list[Any]:
        return [base * self.gamma ** (self.last_epoch // self.step_size) for base in self.base_lrs]


class MultiStepLR(LRScheduler):
    """Multiplies the rate by `gamma` at each milestone."""

    def __init__(
        self, optimizer: Optimizer, milestones: Iterable[int], gamma: float = 0.1, last_epoch: int = -1
    ) -> None:
        self.milestones, self.gamma = Counter(milestones), gamma
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[Any]:
        return self._scaled(self.gamma ** self.milestones.get(self.last_epoch, 0))

    def _get_closed_form_lr(self) -> list[Any]:
        passed = sum(count for epoch, count in self.milestones.items() if epoch <= self.last_epoch)
        return [base * self.gamma**passed for base in self.base_lrs]


class ExponentialLR(LRScheduler):
    """Multiplies the rate by `gamma` at each epoch."""

    def __init__(self, optimizer: Optimizer, gamma: float, last_epoch: int = -1) -> None:
        self.gamma = gamma
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[Any]:
        return self._scaled(1 if self._is_initial else self.gamma)

    def _get_closed_form_lr(self) -> list[Any]:
        return [base * self.gamma**self.last_epoch for base in self.base_lrs]


class _Ramp(LRScheduler):
    """Follows a factor of the initial rate for `total_iters` epochs, by the ratio of each value to the last."""

    total_iters: int

    def _factor_at(self, epoch: int) -> float:
        raise NotImplementedError

    def get_lr(self) -> list[Any]:
        if self.last_epoch == 0:
            return self._scaled(self._factor_at(0))
        if self._is_initial or self.last_epoch > self.total_iters:
            return self._scaled(1)
        return self._scaled(self._factor_at(self.last_epoch) / self._factor_at(self.last_epoch - 1))

    def _get_closed_form_lr(self) -> list[Any]:
        return [base * self._factor_at(min(self.last_epoch, self.total_iters)) for base in self.base_lrs]


class ConstantLR(_Ramp):
    """Holds the rate at `factor` times its value for the first `total_iters` epochs."""

    def __init__(self, optimizer: Optimizer, factor: float = 1 / 3, total_iters: int = 5, last_epoch: int = -1) -> None:
        if not 0 <= factor <= 1:
            raise ValueError(f"factor must be between 0 and 1, got {factor}")
        self.factor, self.total_iters = factor, total_iters
        super().__init__(optimizer, last_epoch)

    def _factor_at(self, epoch: int) -> float:
        return self.factor if epoch < self.total_iters else 1

    def get_lr(self) -> list[Any]:
        if self.last_epoch == 0:
            return self._scaled(self.factor)
        return self._scaled(1 / self.factor if self.last_epoch == self.total_iters else 1)


class LinearLR(_Ramp):
    """Moves a factor of the rate in a straight line from `start_factor` to `end_factor`."""

    def __init__(
        self,
        optimizer: Optimizer,
        start_factor: float = 1 / 3,
        end_factor: float = 1.0,
        total_iters: int = 5,
        last_epoch: int = -1,
    ) -> None:
        if not (0 < start_factor <= 1 and 0 <= end_factor <= 1):
            raise ValueError(
                f"start_factor must be in (0, 1] and end_factor in [0, 1], got {start_factor}, {end_factor}"
            )
        self.start_factor, self.end_factor, self.total_iters = start_factor, end_factor, total_iters
        super().__init__(optimizer, last_epoch)

    def _factor_at(self, epoch: int) -> float:
        return _linear(self.start_factor, self.end_factor, epoch and epoch / self.total_iters)


class PolynomialLR(_Ramp):
    """Brings the rate to zero over `total_iters` epochs, as a power of the share that is left."""

    def __init__(self, optimizer: Optimizer, total_iters: int = 5, power: float = 1.0, last_epoch: int = -1) -> None:
        self.total_iters, self.power = total_iters, power
        super().__init__(optimizer, last_epoch)

    def _factor_at(self, epoch: int) -> float:
        return (1 - (epoch and epoch / self.total_iters)) ** self.power


class CosineAnnealingLR(LRScheduler):
    """Follows a cosine from the initial rate down to `eta_min` at epoch `T_max`, and then back up."""

    def __init__(self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0, last_epoch: int = -1) -> None:
        self.T_max, self.eta_min = T_max, eta_min
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[Any]:
        if self._is_initial:
            return self._scaled(1)
        if self._step_count == 1 and self.last_epoch > 0:
            return self._get_closed_form_lr()
        now, before = [_cosine(1, 0, epoch / self.T_max) for epoch in (self.last_epoch, self.last_epoch - 1)]
        pairs = zip(_rates(self.optimizer), self.base_lrs, strict=True)
        if before == 0:  # There is no ratio out of the trough.
            return [rate + (base - self.eta_min) * now for rate, base in pairs]
        return [self.eta_min + (rate - self.eta_min) * (now / before) for rate, _ in pairs]

    def _get_closed_form_lr(self) -> list[Any]:
        return [_cosine(base, self.eta_min, self.last_epoch / self.T_max) for base in self.base_lrs]


class CosineAnnealingWarmRestarts(LRScheduler):
    """Falls along a cosine and restarts, after `T_0` epochs and then after `T_mult` times as many each time."""

    def __init__(
        self, optimizer: Optimizer, T_0: int, T_mult: int = 1, eta_min: float = 0.0, last_epoch: int = -1
    ) -> None:
        if not all(isinstance(count, int) and count > 0 for count in (T_0, T_mult)):
            raise ValueError(f"T_0 and T_mult must be positive integers, got {T_0} and {T_mult}")
        if not isinstance(eta_min, (int, float)):
            raise ValueError(f"eta_min must be a number, got {type(eta_min).__name__}")
        self.T_0, self.T_i, self.T_mult, self.eta_min = T_0, T_0, T_mult, eta_min
        self.T_cur: float = last_epoch
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[Any]:
        return [_cosine(base, self.eta_min, self.T_cur / self.T_i) for base in self.base_lrs]

    def step(self, epoch: float | None = None) -> None:
        """Move on by one epoch, or jump to `epoch`, which may be fractional."""
        if epoch is None and self.last_epoch >= 0:
            self.last_epoch, self.T_cur = self.last_epoch + 1, self.T_cur + 1
            if self.T_cur >= self.T_i:
                self.T_cur, self.T_i = self.T_cur % self.T_i, self.T_i * self.T_mult
        else:
            self._seek(epoch or 0)
        self._apply(self.get_lr)

    def _seek(self, epoch: float) -> None:
        if epoch < 0:
            raise ValueError(f"epoch must not be negative, got {epoch}")
        self.last_epoch, self.T_i = math.floor(epoch), self.T_0
        self.T_cur = epoch % self.T_0 if self.T_mult == 1 else epoch
        while self.T_cur >= self.T_i:
            self.T_cur, self.T_i = self.T_cur - self.T_i, self.T_i * self.T_mult


class _Cycling(LRScheduler):
    """A schedule that can move the momentum, or Adam's first beta, against the rate."""

    def _start_momentum(self, optimizer: Optimizer, lowest: Any, highest: Any, fresh: bool) -> None:
        if "momentum" not in optimizer.defaults and "betas" not in optimizer.defaults:
            raise ValueError("optimizer must support momentum or beta1 with `cycle_momentum` option enabled")
        self.use_beta1 = "betas" in optimizer.defaults
        bounds = _per_group(optimizer, "base_momentum", lowest), _per_group(optimizer, "max_momentum", highest)
        for group, low, high in zip(optimizer.param_groups, *bounds, strict=True) if fresh else ():
            self._set_momentum(group, high)
            group.update(max_momentum=high, base_momentum=low)

    def _set_momentum(self, group: dict[str, Any], momentum: float) -> None:
        group.update({"betas": (momentum, *group["betas"][1:])} if self.use_beta1 else {"momentum": momentum})


class CyclicLR(_Cycling):
    """Moves the rate up and down between two bounds (Smith, 2017). Step it after each batch."""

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
        for group, rate in zip(optimizer.param_groups, lowest, strict=True) if last_epoch == -1 else ():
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
        return self.gamma**x if self.mode == "exp_range" else 0.5 ** (x - 1) if self.mode == "triangular2" else 1.0

    def get_lr(self) -> list[Any]:
        cycles, phase = divmod(self.last_epoch / self.total_size, 1)
        height = phase / self.step_ratio if phase <= self.step_ratio else (1 - phase) / (1 - self.step_ratio)
        height *= self.scale_fn(int(cycles) + 1 if self.scale_mode == "cycle" else self.last_epoch)
        if self.cycle_momentum:
            for group, low, high in zip(
                self.optimizer.param_groups, self.base_momentums, self.max_momentums, strict=True
            ):
                self._set_momentum(group, _linear(high, low, height))
        return [_linear(low, high, height) for low, high in zip(self.base_lrs, self.max_lrs, strict=True)]

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"_scale_fn_custom": _callable_state(self._scale_fn_custom)}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict | {"_scale_fn_custom": self._scale_fn_custom})
        if attributes := state_dict.get("_scale_fn_custom"):
            vars(self._scale_fn_custom).update(attributes)


_CURVES = {"cos": _cosine, "linear": _linear}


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
        for group, peak in zip(optimizer.param_groups, peaks, strict=True) if last_epoch == -1 else ():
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
        for group in groups if self.cycle_momentum else ():
            self._set_momentum(group, curve(group[phase["start_momentum"]], group[phase["end_momentum"]], progress))
        return [curve(group[phase["start_lr"]], group[phase["end_lr"]], progress) for group in groups]


class _Composite(LRScheduler):
    def __init__(self, optimizer: Optimizer | None, schedulers: Sequence[LRScheduler]) -> None:
        name = type(self).__name__
        if not schedulers:
            raise ValueError(f"{name} needs at least one scheduler")
        for scheduler in schedulers:
            if not hasattr(scheduler, "optimizer"):
                raise TypeError(f"{name} takes schedulers, got a {type(scheduler).__name__}")
            if isinstance(scheduler, ReduceLROnPlateau):
                raise ValueError(f"{name} cannot hold ReduceLROnPlateau, whose step needs a metric")
            if scheduler.optimizer is not (optimizer or schedulers[0].optimizer):
                raise ValueError(f"{name} needs all its schedulers to belong to the same optimizer")
        self.optimizer, self._schedulers = schedulers[0].optimizer, schedulers

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"_schedulers": [scheduler.state_dict() for scheduler in self._schedulers]}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict | {"_schedulers": self._schedulers})
        for scheduler, state in zip(self._schedulers, state_dict["_schedulers"], strict=True):
            scheduler.load_state_dict(state)


class ChainedScheduler(_Composite):
    """Steps several schedules together, so that their factors multiply."""

    def __init__(self, schedulers: Sequence[LRScheduler], optimizer: Optimizer | None = None) -> None:
        super().__init__(optimizer, schedulers)
        self._last_lr = _snapshots(self.optimizer)

    def step(self) -> None:  # type: ignore[override]
        """Step each schedule in turn."""
        for scheduler in self._schedulers:
            scheduler.step()
        self._last_lr = _snapshots(self.optimizer)


class SequentialLR(_Composite):
    """Hands over from one schedule to the next at each milestone."""

    def __init__(
        self, optimizer: Optimizer, schedulers: list[LRScheduler], milestones: list[int], last_epoch: int = -1
    ) -> None:
        super().__init__(optimizer, schedulers)
        if len(milestones) != len(schedulers) - 1:
            raise ValueError(f"{len(schedulers)} schedulers need {len(schedulers) - 1} milestones, got {milestones}")
        self._milestones, self.last_epoch = milestones, last_epoch + 1
        # Building each schedule has already applied its first step.
        for group in optimizer.param_groups:
            _set_rate(group, group["initial_lr"])
        self.recursive_undo()
        schedulers[0]._initial_step()
        self._last_lr = schedulers[0].get_last_lr()

    def recursive_undo(self, sched: Any = None) -> None:
        """Set every schedule inside `sched`, by default this one, back by one epoch."""
        sched = sched or self
        if hasattr(sched, "_schedulers"):
            for inner in sched._schedulers:
                self.recursive_undo(inner)
        elif hasattr(sched, "last_epoch"):
            sched.last_epoch -= 1

    def step(self) -> None:  # type: ignore[override]
        """Step the schedule whose turn it is."""
        self.last_epoch += 1
        current = self._schedulers[bisect.bisect_right(self._milestones, self.last_epoch)]
        if self.last_epoch in self._milestones:
            current._update_lr(0)
        else:
            current.step()
        self._last_lr = current.get_last_lr()


class ReduceLROnPlateau(LRScheduler):
    """Multiplies the rate by `factor` when a metric has not improved for more than `patience` epochs."""

    def __init__(
        self,
        optimizer: Optimizer,
        mode: str = "min",
        factor: float = 0.1,
        patience: int = 10,
        threshold: float = 1e-4,
        threshold_mode: str = "rel",
        cooldown: int = 0,
        min_lr: list[float] | float = 0,
        eps: float = 1e-8,
    ) -> None:
        if factor >= 1:
            raise ValueError(f"factor must be less than 1, got {factor}")
        _require_choice("mode", mode, ("min", "max"))
        _require_choice("threshold_mode", threshold_mode, ("rel", "abs"))
        self.min_lrs = _per_group(optimizer, "min_lr", min_lr)
        self.default_min_lr = None if isinstance(min_lr, (list, tuple)) else min_lr
        self.optimizer, self.factor, self.patience, self.cooldown, self.eps = optimizer, factor, patience, cooldown, eps
        self.mode, self.threshold, self.threshold_mode = mode, threshold, threshold_mode
        self.mode_worse = math.inf if mode == "min" else -math.inf
        self.last_epoch, self._last_lr = 0, _snapshots(optimizer)
        self._reset()

    def _reset(self) -> None:
        self.best, self.cooldown_counter, self.num_bad_epochs = self.mode_worse, 0, 0

    @property
    def in_cooldown(self) -> bool:
        """Whether bad epochs go uncounted because the rate has just been reduced."""
        return self.cooldown_counter > 0

    def step(self, metrics: Any, epoch: int | None = None) -> None:  # type: ignore[override]
        """Take this epoch's metric. Reading a tensor flushes."""
        metric = float(metrics)
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        improved = self._is_better(metric, self.best)
        self.best = metric if improved else self.best
        self.num_bad_epochs = 0 if improved or self.in_cooldown else self.num_bad_epochs + 1
        self.cooldown_counter -= self.in_cooldown
        if self.num_bad_epochs > self.patience:
            self._reduce_lr(self.last_epoch)
            self.cooldown_counter, self.num_bad_epochs = self.cooldown, 0
        self._last_lr = _snapshots(self.optimizer)

    def _is_better(self, a: float, best: float) -> bool:
        margin = -self.threshold if self.mode == "min" else self.threshold
        bar = best * (1 + margin) if self.threshold_mode == "rel" else best + margin
        return a < bar if self.mode == "min" else a > bar

    def _reduce_lr(self, epoch: int) -> None:
        groups = self.optimizer.param_groups
        if len(groups) != len(self.min_lrs):
            if self.default_min_lr is None:
                raise RuntimeError(f"the optimizer now has {len(groups)} groups; set `min_lrs` to that many values")
            self.min_lrs = [self.default_min_lr] * len(groups)
        for group, floor in zip(groups, self.min_lrs, strict=True):
            reduced = max(float(group["lr"]) * self.factor, floor)
            if float(group["lr"]) - reduced > self.eps:
                _set_rate(group, reduced)
