"""Many ops recorded as one, so that Python pays for them once. They are still interpreted and compiled one by one."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from rushlight._trace.cost import Cost
from rushlight._trace.interpreter import Interpreter
from rushlight._trace.kernel import Substitutes
from rushlight._trace.program import Node, Program
from rushlight._trace.signature import Signature
from rushlight._trace.values import ArrayType


def add_node(nodes: list[Node], signature: Signature, *operands: int) -> range:
    """Put an op at the end of `nodes`, and return the slots of its results."""
    nodes += [(signature, *operands), *[None] * (len(signature.results) - 1)]
    return range(len(nodes) - len(signature.results), len(nodes))


class Composite(Signature):
    """The op that runs a fixed trace, whose inputs are the operands."""

    overwrites = False

    def __init__(
        self,
        name: str,
        nodes: Sequence[Node],
        operands: Sequence[ArrayType],
        outputs: dict[int, ArrayType],
        updates_operands: bool = False,
    ) -> None:
        results = [(kind.shape, kind.dtype) for kind in outputs.values()]
        super().__init__(name, self._nothing, operands, results, next(iter(outputs.values())).device)
        self.updates_operands = updates_operands
        self._nodes = nodes
        self._outputs = list(outputs)

    @staticmethod
    def _nothing(*arrays: Any) -> Sequence[Any]:
        raise AssertionError("a composite op is never differentiated or applied to tracers")

    def _program(self, wanted: Sequence[bool]) -> Program:
        outputs = [slot for slot, keep in zip(self._outputs, wanted, strict=True) if keep]
        return Program(self._nodes, outputs, (), (), self.device)

    @cached_property
    def parts(self) -> list[Signature]:
        return [node[0] for node in self._nodes if node]

    @cached_property
    def cost(self) -> Cost:
        return Cost(sum(part.cost.primitives for part in self.parts), sum(part.cost.seconds for part in self.parts))

    def emit(self, wanted: tuple[bool, ...], operands: Sequence[Any], substitutes: Substitutes | None) -> list[Any]:
        program = self._program(wanted)
        slots = program.emit(dict(enumerate(operands)), substitutes)
        return [slots[slot] for slot in program.outputs]

    def _make_interpreter(self, wanted: tuple[bool, ...]) -> Interpreter:
        return self._program(wanted).evaluate
