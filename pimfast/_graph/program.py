"""Putting a graph in order, as the flat program that the interpreter and the C export share."""

from collections import ChainMap
from collections.abc import Sequence
from dataclasses import dataclass

from pimfast._formula.operators import OPERATORS
from pimfast._graph.folds import without_folds
from pimfast._graph.graph import BLOCKS, Node, in_order, inputs_of, too_large
from pimfast._limits import MAX_PROGRAM_VALUES

Instruction = tuple[str, tuple[int, ...]]


@dataclass(frozen=True)
class Program:
    """A flat program. Its values are the constants, the inputs, then one for each instruction.

    csrc/evaluate/opcodes.hpp defines the instructions.
    """

    constants: tuple[float, ...]
    inputs: tuple[str, ...]
    instructions: tuple[Instruction, ...]
    tables: tuple[tuple[float, ...], ...]
    outputs: tuple[int, ...]

    @property
    def n_given(self) -> int:
        """The number of the first instruction's value."""
        return len(self.constants) + len(self.inputs)


def flatten(outputs: Sequence[Node]) -> Program:
    """Order the nodes that the outputs need. Inputs come in sorted order of their names."""
    outputs = without_folds(outputs)
    nodes = in_order(outputs)
    constants = {node: node.constant for node in nodes if node.constant is not None}
    inputs = sorted(
        (node for node in nodes if node.operator == "input"), key=lambda n: str(n.detail)
    )
    emitter = _Emitter([*constants, *inputs])
    numbers = tuple(emitter.emit(output, emitter.top_level) for output in outputs)
    return Program(
        tuple(constants.values()),
        tuple(inputs_of(inputs)),
        tuple(emitter.instructions),
        tuple(emitter.tables),
        numbers,
    )


class _Emitter:
    def __init__(self, given: list[Node]) -> None:
        self.top_level = ChainMap({node: number for number, node in enumerate(given)})
        self.instructions: list[Instruction] = []
        self.tables: dict[tuple[float, ...], int] = {}
        self._n_given = len(given)

    def emit(self, root: Node, numbers: ChainMap[Node, int]) -> int:
        for node in in_order([root], lambda node: () if node in numbers else _needed_before(node)):
            if node not in numbers:
                numbers[node] = self._emit_one(node, numbers)
        return numbers[root]

    def _emit_one(self, node: Node, numbers: ChainMap[Node, int]) -> int:
        if node.operator in BLOCKS:
            (count, index, term), (opener, closer) = node.operands, BLOCKS[node.operator]
            inside = numbers.new_child({index: self._append(opener, numbers[count])})
            return self._append(closer, self.emit(term, inside))
        operands = [numbers[operand] for operand in node.operands]
        if isinstance(node.detail, tuple):
            operands.append(self.tables.setdefault(node.detail, len(self.tables)))
        opcode = OPERATORS[node.operator].opcode if node.operator in OPERATORS else node.operator
        return self._append(opcode, *operands)

    def _append(self, opcode: str, *operands: int) -> int:
        number = self._n_given + len(self.instructions)
        if number >= MAX_PROGRAM_VALUES:
            raise too_large()
        self.instructions.append((opcode, operands))
        return number


def _needed_before(node: Node) -> Sequence[Node]:
    """Return a node's operands or, for a loop, its count and what its index does not change."""
    if node.operator not in BLOCKS:
        return node.operands
    count, _, term = node.operands

    def is_lifted(part: Node) -> bool:
        return part.loops <= node.loops

    parts = in_order([term], lambda part: () if is_lifted(part) else part.operands)
    return [count, *filter(is_lifted, parts)]
