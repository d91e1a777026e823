"""Nests of containers. Unlike in JAX's pytrees, a dictionary keeps its order, and `None` and tensors are leaves."""

from __future__ import annotations

import collections
import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

PyTree = Any
Context = Any
IsLeaf = Callable[[Any], bool] | None


class NodeDef(NamedTuple):
    """How to take one type of container apart and put it together."""

    flatten_fn: Callable[[Any], tuple[Iterable[Any], Context]]
    unflatten_fn: Callable[[list[Any], Context], Any]


@dataclass(frozen=True)
class MappingKey:
    """The step from a dictionary to one of its values."""

    key: Any


def _dict_flatten(d: dict[Any, Any]) -> tuple[list[Any], Context]:
    return list(d.values()), list(d)


def _dict_flatten_with_keys(d: dict[Any, Any]) -> tuple[list[tuple[MappingKey, Any]], Context]:
    return [(MappingKey(key), value) for key, value in d.items()], list(d)


def _dict_unflatten(values: Iterable[Any], context: Context) -> dict[Any, Any]:
    return dict(zip(context, values, strict=True))


SUPPORTED_NODES: dict[Any, NodeDef] = {
    tuple: NodeDef(lambda items: (items, None), lambda items, _: tuple(items)),
    list: NodeDef(lambda items: (items, None), lambda items, _: items),
    dict: NodeDef(_dict_flatten, _dict_unflatten),
    collections.namedtuple: NodeDef(lambda items: (items, type(items)), lambda items, kind: kind._make(items)),
    collections.deque: NodeDef(lambda items: (items, items.maxlen), collections.deque),
    collections.OrderedDict: NodeDef(
        _dict_flatten, lambda values, keys: collections.OrderedDict(_dict_unflatten(values, keys))
    ),
    collections.defaultdict: NodeDef(
        lambda d: (d.values(), (d.default_factory, list(d))),
        lambda values, context: collections.defaultdict(context[0], _dict_unflatten(values, context[1])),
    ),
}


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
    context: Context
    children_specs: list[TreeSpec]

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
        if _container_type(tree) is not self.type:
            raise ValueError(f"Node type mismatch; expected {self.type}, but got {type(tree)}.")
        if self.type is dict and tree.keys() == set(self.context):
            tree = {key: tree[key] for key in self.context}
        children, context = SUPPORTED_NODES[self.type].flatten_fn(tree)
        if context != self.context:
            raise ValueError(f"Node context mismatch; expected {self.context}, but got {context}.")
        pairs = zip(self.children_specs, children, strict=True)
        return [part for spec, child in pairs for part in spec.flatten_up_to(child)]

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


def _container_type(tree: PyTree) -> Any:
    if type(tree) in SUPPORTED_NODES:
        return type(tree)
    return collections.namedtuple if isinstance(tree, tuple) and hasattr(tree, "_make") else None


def tree_flatten(tree: PyTree, is_leaf: IsLeaf = None) -> tuple[list[Any], TreeSpec]:
    """Return a nest's leaves, and what `tree_unflatten` needs to put them back."""
    kind = _container_type(tree)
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


def tree_map_only(type_or_types: Any, /, func: Callable[[Any], Any], tree: PyTree, is_leaf: IsLeaf = None) -> PyTree:
    """Like `tree_map`, but leaves of other types stay as they are."""
    return tree_map(lambda leaf: func(leaf) if isinstance(leaf, type_or_types) else leaf, tree, is_leaf=is_leaf)
