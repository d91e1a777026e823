"""Exception types, and the means to point a message at the user's own line."""

import importlib.util
import os
import sys
from types import ModuleType
from typing import NamedTuple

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


def submodule_or_error(module: str, name: str) -> ModuleType:
    """Serve as a package's `__getattr__`: load a submodule when it is first named, or say that rushlight lacks it."""
    is_package = "__path__" in vars(sys.modules[module])
    if is_package and name.isidentifier() and name[:2] != "__" and importlib.util.find_spec(f"{module}.{name}"):
        return importlib.import_module(f"{module}.{name}")
    spelled = module.replace("rushlight", "torch", 1)
    raise AttributeError(f"module '{spelled}' has no attribute '{name}': rushlight does not provide it")
