"""Exception types, and the means to point a message at the user's own line."""

import importlib.util
import os
import sys
from typing import Any, NamedTuple

PACKAGE_FOLDER = os.path.dirname(__file__) + os.sep


class LinAlgError(RuntimeError):
    """A matrix does not have the property that a factorisation or a solver needs."""


class OutOfMemoryError(RuntimeError):
    """A device could not allocate a result."""


class Line(NamedTuple):
    """A place in the user's program."""

    file: str
    number: int

    def __str__(self) -> str:
        return f"{self.file}:{self.number}"


def user_line() -> Line:
    """Return the innermost line on the stack that is not rushlight's."""
    frame = sys._getframe(1)
    while frame.f_back is not None and frame.f_code.co_filename.startswith(PACKAGE_FOLDER):
        frame = frame.f_back
    return Line(frame.f_code.co_filename, frame.f_lineno)


def _exists(module: str) -> bool:
    try:
        # The search imports the parent, and a placeholder puts its submodules straight into `sys.modules`.
        return importlib.util.find_spec(module) is not None or module in sys.modules
    except ModuleNotFoundError:
        return False


def _placeholder(module: str) -> str:
    return module.replace("rushlight", "rushlight._placeholders", 1)


def provider_of(module: str) -> str | None:
    """Return the name of the module that answers for a dotted name under rushlight: itself, or its placeholder."""
    return next(filter(_exists, (module, _placeholder(module))), None)


def submodule_or_error(module: str, name: str) -> Any:
    """Serve as a package's `__getattr__`: load a submodule or a placeholder, or say that rushlight lacks the name."""
    if name.isidentifier() and not name.startswith("__"):
        if provider := provider_of(f"{module}.{name}"):
            found = importlib.import_module(provider)
            setattr(sys.modules[module], name, found)
            return found
        additions = importlib.import_module(_placeholder(module)) if _exists(_placeholder(module)) else None
        if name in getattr(additions, "__all__", ()):
            return getattr(additions, name)
    spelled = module.replace("rushlight", "torch", 1)
    raise AttributeError(f"module '{spelled}' has no attribute '{name}': rushlight does not provide it")
