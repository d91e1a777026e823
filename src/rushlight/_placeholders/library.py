"""Custom operators. One that is written in Python runs as the function that it is."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from rushlight._placeholders._refusal import refuse
from rushlight.autograd import Function

DEFINED: dict[str, CustomOpDef] = {}
"""The operators by "namespace::name"."""

refuse(__name__, "registering kernels with PyTorch's dispatcher", "Library", "define", "impl")


def register_fake(op: Any, func: Any = None, /, *, lib: Any = None) -> Any:
    """Accept a rule for shapes, which only the capture of Python code would use."""
    return func or (lambda fn: fn)


class CustomOpDef:
    """A function that is differentiated through its body, unless it is given a backward of its own."""

    def __init__(self, fn: Callable[..., Any]) -> None:
        self._body = self._call = fn
        self.default = self

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._call(*args, **kwargs)

    def register_fake(self, fn: Any, /) -> Any:
        return register_fake(self, fn)

    def register_autograd(self, backward: Any, /, *, setup_context: Any = None) -> None:
        steps = {"forward": self._body, "backward": backward, "setup_context": setup_context or (lambda *args: None)}
        function: Any = type(self._body.__name__, (Function,), {name: staticmethod(fn) for name, fn in steps.items()})
        self._call = function.apply


def custom_op(name: str, fn: Any = None, /, *, mutates_args: Any, device_types: Any = None, schema: Any = None) -> Any:
    """Define `ops.namespace.name`. What it writes to, and its schema, need no declaring here."""
    if fn is None:
        return functools.partial(custom_op, name, mutates_args=mutates_args, device_types=device_types, schema=schema)
    DEFINED[name] = CustomOpDef(fn)
    return DEFINED[name]


def register_autograd(op: Any, backward: Any, /, *, setup_context: Any = None, lib: Any = None) -> None:
    """Give an operator, or the one of that name, its own backward."""
    if isinstance(op, str) and op not in DEFINED:
        raise RuntimeError(f"register_autograd: no operator {op} was defined with custom_op")
    DEFINED.get(op, op).register_autograd(backward, setup_context=setup_context)
