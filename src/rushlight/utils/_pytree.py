"""PyTorch's interface to nests of containers. A class registered here is a container to `vmap` and `func` too."""

from __future__ import annotations

import itertools
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, get_origin

from rushlight._trees import CONTAINERS, MAPPINGS, NodeDef, container_type, dict_flatten, dict_unflatten

PyTree = Any
Context = Any
IsLeaf = Callable[[Any], bool] | None

# The names by which libraries import these.
SUPPORTED_NODES, _dict_flatten, _dict_unflatten = CONTAINERS, dict_flatten, dict_unflatten


@dataclass(frozen=True)
class MappingKey:
    """The step from a dictionary to one of its values."""

    key: Any


def _dict_flatten_with_keys(d: dict[Any, Any]) -> tuple[list[tuple[MappingKey, Any]], Context]:
    return [(MappingKey(key), value) for key, value in d.items()], list(d)


def register_pytree_node(
    cls: type,
    flatten_fn: Callable[[Any], tuple[Iterable[Any], Context]],
    unflatten_fn: Callable[[list[Any], Context], Any],
    *,
    serialized_type_name: str | None = None,
    to_dumpable_context: Any = None,
    from_dumpable_context: Any = None,
    flatten_with_keys_fn: Any = None,
) -> None:
    """Make a class a container. The keywords serve serializing and key paths, neither of which is offered here."""
    if cls in SUPPORTED_NODES:
        raise ValueError(f"{cls} is already registered as pytree node.")
    SUPPORTED_NODES[cls] = NodeDef(flatten_fn, unflatten_fn)


@dataclass(frozen=True)
class TreeSpec:
    """A nest without its leaves. A leaf's type is `None`."""

    type: Any
    context: Context = field(hash=False)
    children_specs: list[TreeSpec] = field(hash=False)

    @property
    def num_leaves(self) -> int:
        """How many leaves the nest holds."""
        return 1 if self.is_leaf() else sum(child.num_leaves for child in self.children_specs)

    def is_leaf(self) -> bool:
        """Tell whether the nest is a single leaf."""
        return self.type is None

    def flatten_up_to(self, tree: PyTree) -> list[PyTree]:
        """Return the parts of `tree` that stand where this nest has leaves."""
        if self.is_leaf():
            return [tree]
        pairs = zip(self.children_specs, self._children_of(tree), strict=True)
        return [part for spec, child in pairs for part in spec.flatten_up_to(child)]

    def _children_of(self, tree: PyTree) -> Iterable[Any]:
        """Return the children of a container like this one. Dictionaries need only have the same keys."""
        kind = container_type(tree)
        if kind in MAPPINGS and self.type in MAPPINGS:
            keys = self.context[1] if self.type is defaultdict else self.context
            if tree.keys() != set(keys):
                raise ValueError(f"Node keys mismatch; expected {keys}, but got {list(tree)}.")
            return [tree[key] for key in keys]
        if kind is not self.type:
            raise ValueError(f"Node type mismatch; expected {self.type}, but got {type(tree)}.")
        children, context = SUPPORTED_NODES[kind].flatten_fn(tree)
        if context != self.context and kind is not deque:
            raise ValueError(f"Node context mismatch; expected {self.context}, but got {context}.")
        return children

    def unflatten(self, leaves: Iterable[Any]) -> PyTree:
        """Return the nest with these leaves."""
        leaves = list(leaves)
        if len(leaves) != self.num_leaves:
            raise ValueError(f"tree_unflatten: the nest holds {self.num_leaves} leaves, got {len(leaves)}")
        return self._build(iter(leaves))

    def _build(self, leaves: Iterator[Any]) -> PyTree:
        if self.is_leaf():
            return next(leaves)
        children = [child._build(leaves) for child in self.children_specs]
        return SUPPORTED_NODES[self.type].unflatten_fn(children, self.context)


def tree_flatten(tree: PyTree, is_leaf: IsLeaf = None) -> tuple[list[Any], TreeSpec]:
    """Return a nest's leaves, and what `tree_unflatten` needs to put them back."""
    kind = container_type(tree)
    if kind is None or (is_leaf is not None and is_leaf(tree)):
        return [tree], TreeSpec(None, None, [])
    children, context = SUPPORTED_NODES[kind].flatten_fn(tree)
    parts = [tree_flatten(child, is_leaf) for child in children]
    return [leaf for leaves, _ in parts for leaf in leaves], TreeSpec(kind, context, [spec for _, spec in parts])


def tree_unflatten(leaves: Iterable[Any], treespec: TreeSpec) -> PyTree:
    """Return the nest that `treespec` describes, with these leaves."""
    return treespec.unflatten(leaves)


def tree_leaves(tree: PyTree, is_leaf: IsLeaf = None) -> list[Any]:
    """Return a nest's leaves."""
    return tree_flatten(tree, is_leaf)[0]


def tree_structure(tree: PyTree, is_leaf: IsLeaf = None) -> TreeSpec:
    """Return a nest without its leaves."""
    return tree_flatten(tree, is_leaf)[1]


def tree_map(func: Callable[..., Any], tree: PyTree, *rests: PyTree, is_leaf: IsLeaf = None) -> PyTree:
    """Return a nest like `tree`, of `func` applied to each leaf and to what `rests` hold in its place."""
    leaves, spec = tree_flatten(tree, is_leaf)
    return spec.unflatten(itertools.starmap(func, zip(leaves, *map(spec.flatten_up_to, rests), strict=True)))


def tree_map_only(type_or_pred: Any, /, func: Callable[[Any], Any], tree: PyTree, is_leaf: IsLeaf = None) -> PyTree:
    """Like `tree_map`, but only for the leaves of these types, or for those that pass this test."""
    is_test = callable(type_or_pred) and not isinstance(type_or_pred, type) and not get_origin(type_or_pred)

    def mapped(leaf: Any) -> Any:
        chosen = type_or_pred(leaf) if is_test else isinstance(leaf, type_or_pred)
        return func(leaf) if chosen else leaf

    return tree_map(mapped, tree, is_leaf=is_leaf)
