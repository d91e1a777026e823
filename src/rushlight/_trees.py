"""Nests of tuples, lists and dictionaries. Unlike JAX's, these keep a dictionary's order and count `None` as a leaf."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable
from typing import Any

from rushlight._shapes import Size


def _children(tree: Any) -> dict[Any, Any] | None:
    if isinstance(tree, dict):
        return dict(tree.items())
    return dict(enumerate(tree)) if isinstance(tree, (tuple, list)) and not isinstance(tree, Size) else None


def tree_map(fn: Callable[[Any], Any], tree: Any) -> Any:
    """Return a nest like `tree` that holds `fn` of each leaf."""
    children = _children(tree)
    if children is None:
        return fn(tree)
    mapped = {key: tree_map(fn, child) for key, child in children.items()}
    if isinstance(tree, tuple):
        return getattr(type(tree), "_make", type(tree))(mapped.values())
    twin = copy.copy(tree)
    for key, child in mapped.items():
        twin[key] = child
    return twin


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
