"""Loss scaling. Whether to skip a step is decided on the host, so the scale lives there too."""

from __future__ import annotations

import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np

from rushlight import _device, _dtypes
from rushlight._ops.core.construction import tensor
from rushlight._tensor import Tensor
from rushlight.autograd.grad_mode import no_grad

__all__ = ["GradScaler"]


class GradScaler:
    """Multiplies the loss by a factor that grows while gradients stay finite, and shrinks when they do not."""

    _has_scaled = False

    def __init__(
        self,
        device: str = "cuda",
        init_scale: float = 65536.0,
        growth_factor: float = 2.0,
        backoff_factor: float = 0.5,
        growth_interval: int = 2000,
        enabled: bool = True,
    ) -> None:
        if enabled and device == "cuda" and not _device.accelerators():
            warnings.warn("GradScaler is enabled, but CUDA is not available. Disabling.", stacklevel=2)
            enabled = False
        if enabled and not growth_factor > 1 > backoff_factor:
            raise AssertionError(
                f"GradScaler: needs growth_factor > 1 > backoff_factor, got {growth_factor} and {backoff_factor}"
            )
        self._enabled = enabled
        self._scale = float(init_scale)
        self._growth_factor, self._backoff_factor = growth_factor, backoff_factor
        self._growth_interval = growth_interval
        self._clean_steps = 0
        # Both are keyed by the optimizer's id, and cover the time since the last `update`.
        self._finite: dict[int, dict[_device.device, Tensor]] = {}
        self._stepped: set[int] = set()

    def scale(self, outputs: Any) -> Any:
        """Return a tensor, or each tensor of an iterable, times the scale."""
        if not self._enabled:
            return outputs
        if isinstance(outputs, Tensor):
            self._has_scaled = True
            return outputs * tensor(self._scale, dtype=_dtypes.float32, device=outputs.device)
        if not isinstance(outputs, Iterable) or isinstance(outputs, str):
            raise ValueError(f"scale: expected a tensor or an iterable of tensors, got {type(outputs).__name__}")
        scaled = map(self.scale, outputs)
        return type(outputs)(scaled) if isinstance(outputs, (list, tuple)) else scaled

    def unscale_(self, optimizer: Any) -> None:
        """Divide an optimizer's gradients by the scale ahead of `step`, so that they can be clipped or read."""
        if not self._enabled:
            return
        if not self._has_scaled:
            raise AssertionError("GradScaler: no loss has been scaled; call scaler.scale(loss).backward() first")
        if id(optimizer) in self._finite:
            raise RuntimeError("unscale_() has already been called on this optimizer since the last update().")
        gradients = [p.grad for group in optimizer.param_groups for p in group["params"] if p.grad is not None]
        if any(gradient.dtype is _dtypes.float16 for gradient in gradients):
            raise ValueError("Attempting to unscale FP16 gradients. Keep the parameters in float32.")
        finite = self._finite[id(optimizer)] = {}
        inverse = 1 / self._scale if self._scale else float("inf")
        with no_grad():
            for gradient in gradients:
                finite[gradient.device] = gradient.isfinite().all() & finite.get(gradient.device, True)
                gradient.mul_(inverse)

    def step(self, optimizer: Any, *args: Any, **kwargs: Any) -> Any:
        """Unscale the gradients, and step the optimizer unless one of them is not finite. Flushes the trace."""
        if not self._enabled:
            return optimizer.step(*args, **kwargs)
        if "closure" in kwargs:
            raise RuntimeError("step: a closure cannot be used with an enabled GradScaler")
        if id(optimizer) in self._stepped:
            raise RuntimeError("step() has already been called since the last update().")
        if id(optimizer) not in self._finite:
            self.unscale_(optimizer)
        if not self._finite[id(optimizer)]:
            raise AssertionError("step: none of this optimizer's parameters has a gradient")
        self._stepped.add(id(optimizer))
        return optimizer.step(*args, **kwargs) if all(self._finite[id(optimizer)].values()) else None

    def update(self, new_scale: float | Tensor | None = None) -> None:
        """Finish an iteration: adjust the scale by what its steps found, or set it to `new_scale`."""
        if not self._enabled:
            return
        flags = [flag for by_device in self._finite.values() for flag in by_device.values()]
        if new_scale is not None:
            self._scale = float(new_scale)
        elif not flags:
            raise AssertionError("update: no gradients were checked since the last update; call step first")
        elif not all(flags):
            self._rescale(self._backoff_factor)
        elif self._clean_steps + 1 == self._growth_interval:
            self._rescale(self._growth_factor)
        else:
            self._clean_steps += 1
        self._finite, self._stepped = {}, set()

    def _rescale(self, factor: float) -> None:
        self._clean_steps = 0
        if self._scale * factor <= float(np.finfo(np.float32).max):
            self._scale = float(np.float32(self._scale * factor))

    def is_enabled(self) -> bool:
        """Tell whether this scaler scales."""
        return self._enabled

    def get_scale(self) -> float:
        """Return the scale, which is 1 if scaling is off."""
        return self._scale if self._enabled else 1.0

    def get_growth_factor(self) -> float:
        """Return what the scale is multiplied by after a run of finite steps."""
        return self._growth_factor

    def set_growth_factor(self, new_factor: float) -> None:
        """Choose what the scale is multiplied by after a run of finite steps."""
        self._growth_factor = new_factor

    def get_backoff_factor(self) -> float:
        """Return what the scale is multiplied by after a skipped step."""
        return self._backoff_factor

    def set_backoff_factor(self, new_factor: float) -> None:
        """Choose what the scale is multiplied by after a skipped step."""
        self._backoff_factor = new_factor

    def get_growth_interval(self) -> int:
        """Return how many finite steps in a row make the scale grow."""
        return self._growth_interval

    def set_growth_interval(self, new_interval: int) -> None:
        """Choose how many finite steps in a row make the scale grow."""
        self._growth_interval = new_interval

    def state_dict(self) -> dict[str, Any]:
        """Return the state in PyTorch's layout, which is empty if scaling is off."""
        state = {
            "scale": self._scale,
            "growth_factor": self._growth_factor,
            "backoff_factor": self._backoff_factor,
            "growth_interval": self._growth_interval,
            "_growth_tracker": self._clean_steps,
        }
        return state if self._enabled else {}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Continue from what `state_dict` returned."""
        if not self._enabled:
            return
        if not state_dict:
            raise RuntimeError("load_state_dict: the state is empty, as a disabled GradScaler's is")
        self._scale, self._clean_steps = float(state_dict["scale"]), state_dict["_growth_tracker"]
        self._growth_factor, self._backoff_factor = state_dict["growth_factor"], state_dict["backoff_factor"]
        self._growth_interval = state_dict["growth_interval"]
