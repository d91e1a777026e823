"""The common backward pass, in which no Python of the user's runs, as one recorded op.

A training loop builds the same graph on every step. Reading off its structure costs much less than recording an op
for each node, and is the key under which the whole pass is kept.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from itertools import compress
from typing import Any

from rushlight._graph.nodes import Edge, Leaf, Node, OpNode, adding, filling
from rushlight._trace import program
from rushlight._trace.composite import Composite, add_node
from rushlight._trace.recording import apply
from rushlight._trace.signature import Route, Signature, intern
from rushlight._trace.values import ArrayType, Value, number_value

_ZERO = number_value(0.0)
_MOST_PLANS = 64
_plans: dict[Hashable, _Plan] = {}


def replay(root: Edge, seed: Value, retain_graph: bool) -> bool:
    """Send `seed` from `root` to the leaves, or return false if the graph needs to be walked node by node."""
    edges: list[Any] = [root]  # Grows as it is read.
    found: dict[Node, int] = {}
    ops: list[OpNode] = []
    leaves: list[Leaf] = []
    operands = [seed, _ZERO]
    structure: list[Any] = [seed.type]  # For each edge, the result that it leads to, and its node or the node's number.
    for node, index in edges:
        structure.append(index)
        if node in found:
            structure.append(found[node])
            continue
        found[node] = len(found)
        if node.hooks is not None:
            return False
        if type(node) is OpNode and node.saved is not None:
            structure.append(node.derivative)
            ops.append(node)
            operands += node.saved
            edges += node.edges
        elif type(node) is Leaf:
            structure.append(node.results[0])
            leaves.append(node)
        else:
            return False
    key = tuple(structure)
    plan = _plans.get(key)
    if plan is None:
        if len(_plans) >= _MOST_PLANS:
            _plans.clear()
        plan = _plans[key] = _Plan(key, root, ops, leaves, [value.type for value in operands])
    if plan.signature is None:
        return False
    for leaf, gradient in zip(leaves, apply(plan.signature, operands), strict=True):
        leaf.pull([(gradient, None)], False)
    if not retain_graph:
        for node in compress(ops, plan.released):
            node.saved = None
    return True


class _Plan:
    """The ops that walking a graph would record, given (the seed, zero, and the saved values of `ops`)."""

    def __init__(
        self, key: Hashable, root: Edge, ops: Sequence[OpNode], leaves: Sequence[Leaf], operands: Sequence[ArrayType]
    ) -> None:
        self.signature: Signature | None = None
        place = operands[0].device
        is_plain = all(node.derivative.signature.route is Route.RECORD for node in ops)
        if (
            not ops
            or not is_plain
            or any(kind.device is not place for node in (*ops, *leaves) for kind in node.results)
        ):
            return
        if operands[0] is not root[0].results[root[1]]:
            return
        self._nodes: list[program.Node] = []
        self._slots: dict[Edge, int] = {root: ~0}
        inputs = iter(range(2, len(operands)))
        saved = {node: [~next(inputs) for _ in node.saved or ()] for node in ops}
        for node in sorted(ops, key=lambda node: -node.age):
            self._pull(node, saved[node])
        ends = [(self._slots[node, 0], node.results[0]) for node in leaves]
        del self._slots
        if all(self._type_of(slot) is kind for slot, kind in ends):
            self.signature = intern(key, Composite, "backward", self._nodes, operands, dict(ends))
            self.released = [node.holds_tensors() for node in ops]

    def _type_of(self, slot: int) -> ArrayType:
        first = next(index for index in range(slot, -1, -1) if self._nodes[index])
        node: Any = self._nodes[first]
        kind: ArrayType = node[0].results[slot - first]
        return kind

    def _pull(self, node: OpNode, saved: list[int]) -> None:
        slots = [self._slots.pop((node, index), None) for index in range(len(node.results))]
        for index in node.derivative.required:
            if slots[index] is None:
                (slots[index],) = add_node(self._nodes, filling(node.results[index], _ZERO.type), ~1)
        present = [slot for slot in slots if slot is not None]
        kinds = tuple([None if slot is None else kind for slot, kind in zip(slots, node.results, strict=True)])
        signature = node.derivative.pullback(kinds, False)
        results = add_node(self._nodes, signature, *saved[: len(signature.operands) - len(present)], *present)
        for edge, slot, kind in zip(node.edges, results, signature.results, strict=True):
            earlier = self._slots.get(edge)
            self._slots[edge] = slot if earlier is None else add_node(self._nodes, adding(kind, kind), earlier, slot)[0]
