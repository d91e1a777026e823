"""Builds the API reference from the docstrings with pdoc: `python docs/reference.py FOLDER`.

pdoc shows what a module or a class defines itself. rushlight's public ones mostly gather from private ones, so this
script first has them claim what they gather.
"""

import ast
import importlib
import sys
import warnings
from pathlib import Path
from types import ModuleType

import pdoc

import rushlight


class AsWritten(str):
    """An annotation left as text. Evaluated inside `Tensor`, `int` and `float` would name its methods."""

    __repr__ = str.__str__


def as_written(annotation, *scopes):
    return AsWritten(annotation) if isinstance(annotation, str) else annotation


def public_modules():
    root = Path(rushlight.__file__).parent
    paths = [path.relative_to(root.parent).with_suffix("") for path in root.rglob("*.py")]
    names = sorted(".".join(path.parts).removesuffix(".__init__") for path in paths)
    return [importlib.import_module(name) for name in names if "._" not in name]


def is_ours(member):
    return str(getattr(member, "__module__", "")).startswith("rushlight")


def exports(module):
    """Return a module's public names. One that is imported without `as` is only for the module's own use."""
    imports = [node for node in ast.parse(Path(module.__file__).read_bytes()).body if isinstance(node, ast.ImportFrom)]
    borrowed = {clause.name for node in imports for clause in node.names if clause.asname is None}
    gathered = [name for name, member in vars(module).items() if is_ours(member) and name not in borrowed]
    names = getattr(module, "__all__", gathered)
    return sorted(name for name in names if name[0] != "_" and not isinstance(getattr(module, name), ModuleType))


def claim_methods(classes):
    """Copy into each class what it inherits from bases that have no entry of their own."""
    for owner in classes:
        documented = {base for parent in owner.__mro__[1:] if parent in classes for base in parent.__mro__}
        for base in owner.__mro__[1:]:
            if base not in documented and is_ours(base):
                for name, member in vars(base).items():
                    if name[0] != "_" and name not in vars(owner):
                        setattr(owner, name, member)


def adds_to_its_package(module):
    package = sys.modules.get(module.__name__.rpartition(".")[0])
    return any(getattr(module, name) is not getattr(package, name, None) for name in module.__all__)


if __name__ == "__main__":
    modules = public_modules()
    for module in modules:
        module.__all__ = exports(module)
    members = [getattr(module, name) for module in modules for name in module.__all__]
    claim_methods({member for member in members if isinstance(member, type) and is_ours(member)})
    pdoc.doc.safe_eval_type = pdoc.doc_types.safe_eval_type = as_written
    pdoc.render.configure(docformat="markdown", show_source=False, search=False)
    # pdoc remarks on submodules that it finds twice, and on private attributes that it does not show anyway.
    warnings.filterwarnings("ignore", r"The module specification|Cannot determine where \S*\._")
    pages = [module.__name__ for module in modules if adds_to_its_package(module)]
    pdoc.pdoc(*pages, output_directory=Path(sys.argv[1]))
