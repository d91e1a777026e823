"""Building a module without drawing its initial values."""

from __future__ import annotations

import inspect
from typing import Any

from rushlight.nn.modules.module import Module


def skip_init(module_cls: type[Module], *args: Any, **kwargs: Any) -> Module:
    """Return `module_cls(*args, **kwargs)` with unset parameters. The class must take a `device` argument."""
    if not issubclass(module_cls, Module) or "device" not in inspect.signature(module_cls).parameters:
        raise RuntimeError(f"skip_init needs a Module class that takes a 'device' argument, got {module_cls}")
    return module_cls(*args, **kwargs | {"device": "meta"}).to_empty(device=kwargs.get("device", "cpu"))
