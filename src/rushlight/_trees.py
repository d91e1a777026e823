"""Nests of containers. Unlike in JAX's pytrees, a dictionary keeps its order, and `None` and tensors are leaves.

`utils._pytree` offers PyTorch's interface to the same table of containers. The functions here also look inside a
subclass of `tuple`, `list` or `dict` that nobody has registered, which to PyTorch is a leaf.
"""

from __future__ import annotations

import copy
from collections import OrderedDict, defaultdict, deque, namedtuple
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from rushlight._shapes import Size


class NodeDef(NamedTuple):
    """How to take one type of container apart, into its children and a context, and put it together."""

    flatten_fn: Callable[[Any], tuple[Iterable[Any], Any]]
    unflatten_fn: Callable[[list[Any], Any], Any]


def dict_flatten(d: dict[Any, Any]) -> tuple[list[Any], list[Any]]:
    """Return a dictionary's values and its keys."""
    return list(d.values()), list(d)


def dict_unflatten(values: Iterable[Any], context: list[Any]) -> dict[Any, Any]:
    """Undo `dict_flatten`."""
    return dict(zip(context, values, strict=True))


MAPPINGS = (dict, OrderedDict, defaultdict)

CONTAINERS: dict[Any, NodeDef] = {
    tuple: NodeDef(lambda items: (items, None), lambda items, _: tuple(items)),
    list: NodeDef(lambda items: (items, None), lambda items, _: items),
    deque: NodeDef(lambda items: (items, items.maxlen), deque),
    # It also stands for the named results of ops, which are built from one sequence.
    namedtuple: NodeDef(lambda items: (items, type(items)), lambda items, kind: getattr(kind, "_make", kind)(items)),
    dict: NodeDef(dict_flatten, dict_unflatten),
    OrderedDict: NodeDef(dict_flatten, lambda values, keys: OrderedDict(dict_unflatten(values, keys))),
    defaultdict: NodeDef(
        lambda d: (d.values(), (d.default_factory, list(d))),
        lambda values, context: defaultdict(context[0], dict_unflatten(values, context[1])),
    ),
}


def container_type(tree: Any) -> Any:
    """Return the key under which `CONTAINERS` describes `tree`, if it does."""
    if type(tree) in CONTAINERS:
        return type(tree)
    return namedtuple if isinstance(tree, tuple) and hasattr(tree, "__match_args__") else None


def _children(tree: Any) -> dict[Any, Any] | None:
    """Return a container's children by key or by position, or `None` for a leaf."""
    kind = container_type(tree)
    if kind is not None and kind not in MAPPINGS:
        return dict(enumerate(CONTAINERS[kind].flatten_fn(tree)[0]))
    if isinstance(tree, dict):
        return dict(tree.items())
    return dict(enumerate(tree)) if isinstance(tree, (tuple, list)) and not isinstance(tree, Size) else None


def _with_children(tree: Any, children: dict[Any, Any]) -> Any:
    if kind := container_type(tree):
        flatten, unflatten = CONTAINERS[kind]
        return unflatten(list(children.values()), flatten(tree)[1])
    if isinstance(tree, tuple):
        return type(tree)(children.values())
    twin = copy.copy(tree)
    for key, child in children.items():
        twin[key] = child
    return twin


def tree_map(fn: Callable[[Any], Any], tree: Any) -> Any:
    """Return a nest like `tree` that holds `fn` of each leaf."""
    children = _children(tree)
    if children is None:
        return fn(tree)
    return _with_children(tree, {key: tree_map(fn, child) for key, child in children.items()})


def leaves(tree: Any) -> list[Any]:
    """Return the leaves in order."""
    children = _children(tree)
    return [tree] if children is None else [leaf for child in children.values() for leaf in leaves(child)]


def rebuild(tree: Any, items: Iterable[Any]) -> Any:
    """Return a nest like `tree` whose leaves are `items`."""
    supply = iter(items)
    return tree_map(lambda _: next(supply), tree)


def matched(given: Any, tree: Any, spread: bool = False) -> list[Any] | None:
    """Return the leaf of `given` for each leaf of `tree`, or `None` if the nests differ.

    With `spread`, one leaf of `given` may stand for a whole branch.
    """
    offered, wanted = _children(given), _children(tree)
    if offered is None:
        return [given] * len(leaves(tree)) if spread or wanted is None else None
    if wanted is None or offered.keys() != wanted.keys():
        return None
    parts = [matched(offered[key], branch, spread) for key, branch in wanted.items()]
    return None if any(part is None for part in parts) else [leaf for part in parts for leaf in part or ()]
