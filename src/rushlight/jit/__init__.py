"""TorchScript's decorators. Scripted or traced code stays Python, and XLA compiles its ops like any others."""

import typing as _typing
from typing import Any as _Any
from typing import Final as Final

from rushlight._submodules import submodule_or_error as _submodule_or_error
from rushlight.jit import annotations as annotations
from rushlight.nn import Module as _Module

_T = _typing.TypeVar("_T")


class ScriptModule(_Module):
    """A base class for modules with `script_method`s. `script` and `trace` do not convert a module into one."""


def script(obj: _T, optimize: _Any = None, _frames_up: int = 0, _rcb: _Any = None, example_inputs: _Any = None) -> _T:
    """Return `obj` itself."""
    return obj


def trace(
    func: _T,
    example_inputs: _Any = None,
    optimize: _Any = None,
    check_trace: bool = True,
    check_inputs: _Any = None,
    check_tolerance: float = 1e-5,
    strict: bool = True,
    *,
    example_kwarg_inputs: _Any = None,
) -> _T:
    """Return `func` itself, so its control flow follows each call's inputs and not the examples."""
    return func


def export(fn: _T) -> _T:
    """Return `fn` itself, since no code needs to be marked for a script compiler or kept from it."""
    return fn


unused = interface = script_method = script_if_tracing = _script_if_tracing = _overload = _overload_method = export


def ignore(drop: _Any = False, **kwargs: _Any) -> _Any:
    """Leave a function as it is, whether used as a bare decorator or called first."""
    return drop if callable(drop) or isinstance(drop, (staticmethod, classmethod, property)) else export


def annotate(the_type: _Any, the_value: _T) -> _T:
    """Return `the_value`."""
    return the_value


def is_scripting() -> bool:
    """Tell whether TorchScript is running or capturing this code, which it never is."""
    return False


is_tracing = is_scripting


def _no_files(*args: _Any, **kwargs: _Any) -> _typing.NoReturn:
    """Refuse to read or write a TorchScript file."""
    raise NotImplementedError("rushlight does not support TorchScript files; save and load the model's state_dict")


save = load = _no_files


def __getattr__(name: str) -> _Any:
    return _submodule_or_error(__name__, name)
