"""A graph of values in which equal computations are one node and constants are folded.

Every rewrite here keeps the exact result, so integer formulas stay exact.
"""

import itertools
import math
import os
import threading
import zlib
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, reduce
from weakref import WeakValueDictionary

from pimfast._errors import InputError
from pimfast._formula.expression import apply
from pimfast._formula.numeric import evaluate
from pimfast._formula.operators import COMPARISONS, OPERATORS
from pimfast._limits import MAX_PROGRAM_VALUES

# Strictest first. Each takes a value to pass on, the value to check and its limit.
CHECKS = ("check_count", "check_index", "check_size")
# Each takes a count, an index and its last value, and stands for the instructions around that.
BLOCKS = {
    "sum": ("loop", "sum"),
    "least": ("options", "least"),
    "recurrence": ("recurrence", "until"),
    "timeline": ("timeline", "end"),
    "rounds": ("rounds", "end"),
    "turns": ("turns", "end"),
}
OPENERS, CLOSERS = map(frozenset, zip(*BLOCKS.values(), strict=True))
_NO_LOOPS = frozenset[int]()
_COMMUTATIVE = {name for name, operator in OPERATORS.items() if operator.is_commutative}
WHOLE_IF_OPERANDS_ARE = {name for name, row in OPERATORS.items() if row.whole == "if operands are"}
_ALWAYS_WHOLE = {"index", "least", *(n for n, row in OPERATORS.items() if row.whole == "always")}


# It is held across a fork, so that a child never inherits it from a thread that it lacks.
_ADDING_NODE = threading.Lock()
os.register_at_fork(
    before=_ADDING_NODE.acquire,
    after_in_parent=_ADDING_NODE.release,
    after_in_child=_ADDING_NODE.release,
)


@dataclass(eq=False, slots=True, weakref_slot=True)
class Node:
    """An operator of the expression language, a check, or one of these:

    `constant` and `input`, whose `detail` is the number or the name; `index`, of a loop;
    `sum` over (count, index, term); and `lookup` of (position) in the table `detail`.
    csrc/evaluate/opcodes.hpp has those of the other blocks. A node never changes; it is not
    frozen only because that would double the time to make one.
    """

    operator: str
    operands: tuple["Node", ...] = field(repr=False)
    detail: Hashable
    serial: int  # Larger than that of every operand.
    # So is this, which depends only on what the node computes. Sums and products that go by it
    # round alike, whatever else was lowered before them.
    order: int
    loops: frozenset[int]  # The serials of the indices that the value depends on.
    whole: bool
    constant: float | None
    is_truth: bool


class Graph:
    def __init__(self) -> None:
        # A node lives only while something uses it, so that answering does not make a graph grow.
        self._nodes = WeakValueDictionary[Hashable, Node]()
        # Threads that share a predictor may add nodes at once; a counter keeps serials distinct.
        self._serials = itertools.count()
        self.zero, self.one = self.constant(0), self.constant(1)

    def constant(self, value: float) -> Node:
        return self._node("constant", (), float(value) + 0.0)

    def input(self, name: str) -> Node:
        return self._node("input", (), name)

    def new_index(self) -> Node:
        return self._node("index", (), next(self._serials))

    def sum(self, count: Node, index: Node, term: Node) -> Node:
        return self._node("sum", (count, index, term))

    def least(self, count: int, index: Node, term: Node) -> Node:
        """Return the first index below `count` with the least term; 0 if all are NaN."""
        return self._node("least", (self.constant(count), index, term))

    def recurrence(
        self,
        most_steps: int,
        first: Sequence[Node],
        step: Callable[[Node, list[Node]], tuple[Sequence[Node], Node]],
    ) -> Node:
        """Carry some values through steps, and return the first, which is a running total.

        `step` takes its number and the values. It returns their successors, and the truth that
        those are final: further steps, which may still run, must leave the first as it is.
        """
        index, numbers = self.new_index(), list(map(self.constant, range(len(first))))
        carried = [
            self._node("carried", (index, value, number))
            for value, number in zip(first, numbers, strict=True)
        ]
        successors, has_ended = step(index, carried)
        for value, number in zip(successors, numbers, strict=True):
            has_ended = self._node("carry", (has_ended, value, number))
        return self._node("recurrence", (self.constant(most_steps), index, has_ended))

    def in_timeline(self, operator: str, *operands: Node) -> Node:
        """Add a step of a timeline. It changes clocks, so nothing is folded."""
        return self._node(operator, operands)

    def opaque(self, operator: str, operands: Sequence[Node], detail: Hashable) -> Node:
        """Add a function of the operands that only its `detail` knows how to compute."""
        return self._node(operator, tuple(operands), detail)

    def lookup(self, position: Node, table: tuple[float, ...]) -> Node:
        if position.constant is not None and 0 <= position.constant < len(table):
            return self.constant(table[int(position.constant)])
        return self._node("lookup", (position,), table)

    def apply(self, operator: str, *operands: Node | float) -> Node:
        nodes = [x if isinstance(x, Node) else self.constant(x) for x in operands]
        if operator in CHECKS:
            return self._check(operator, *nodes)
        first, last = nodes[0], nodes[-1]
        if first.constant is not None:
            constants = [node.constant for node in nodes if node.constant is not None]
            if len(constants) == len(nodes):
                return self.constant(_folded(operator, *constants))
        # A constant comes first, and otherwise the older operand.
        elif operator in _COMMUTATIVE and (last.constant is not None or last.serial < first.serial):
            nodes = [last, first]
        is_logic = operator in ("min", "max") and first.is_truth and last.is_truth
        return self._simplified(operator, nodes) or self._node(
            operator, tuple(nodes), "truth" if is_logic else None
        )

    def replace(self, root: Node, replacements: Mapping[Node, Node]) -> Node:
        """Rebuild `root` with some nodes replaced, folding what becomes constant."""
        return self.replace_in([root], replacements)[0]

    def replace_in(self, roots: Sequence[Node], replacements: Mapping[Node, Node]) -> list[Node]:
        new = dict(replacements)
        for node in in_order(roots, known=replacements):
            new[node] = (
                self.rebuilt(node, [new[o] for o in node.operands]) if node.operands else node
            )
        return [new[root] for root in roots]

    def with_inputs(self, roots: Sequence[Node], values: Mapping[str, Node | float]) -> list[Node]:
        """Rebuild the roots with other values for some inputs."""
        nodes = {n: x if isinstance(x, Node) else self.constant(x) for n, x in values.items()}
        return self.replace_in(roots, {self.input(name): node for name, node in nodes.items()})

    def added(self, terms: Iterable[Node]) -> Node:
        """Add in this order, and as they are."""
        return reduce(lambda a, b: self.apply("+", a, b), terms, self.zero)

    def any_of(self, truths: Iterable[Node]) -> Node:
        return reduce(lambda a, b: self.apply("max", a, b), truths, self.zero)

    def all_of(self, truths: Iterable[Node]) -> Node:
        return reduce(lambda a, b: self.apply("min", a, b), truths, self.one)

    def or_else(self, value: Node, otherwise: Node | float) -> Node:
        """Return `value`, or `otherwise` where that is NaN."""
        return self.apply("if", self.apply("==", value, value), value, otherwise)

    def rebuilt(self, node: Node, operands: Sequence[Node]) -> Node:
        """Return the same operation on other operands."""
        if tuple(operands) == node.operands:
            return node
        if node.operator not in OPERATORS and node.operator not in CHECKS:
            return self._node(node.operator, tuple(operands), node.detail)
        return self.apply(node.operator, *operands)

    def _simplified(self, operator: str, operands: list[Node]) -> Node | None:
        a, b = operands[0], operands[-1]
        match operator:
            case "+" if a.constant == 0:
                return b
            case "*" if a.constant == 1:
                return b
            case "*" if b.operator == "*" and b.operands[0].constant is not None:
                if is_power_of_two(a):
                    return self.apply("*", self.apply("*", a, b.operands[0]), b.operands[1])
            case "if":
                return self._simplified_choice(*operands)
            case "-" if b.constant == 0:
                return a
            case "-" if a.constant == 0 and b.operator == "-":
                return self.apply("-", *b.operands[::-1])
            case "min" | "max" if a.constant is not None and a.is_truth and b.is_truth:
                return b if (a.constant == 1) == (operator == "min") else a
            case "min" | "max" if b.constant is not None and a.is_truth and b.is_truth:
                return self._simplified(operator, [b, a])
            case "/" if is_power_of_two(b):
                return self.apply("*", self.apply("/", 1, b), a)
            case "**" if b.constant in (1, 2):
                return a if b.constant == 1 else self.apply("*", a, a)
            case "floor" | "ceil" if a.whole:
                return a
            case "floor" | "ceil" if a.operator == "*" and a.operands[1].operator == operator:
                scale, rounded = a.operands
                if is_power_of_two(scale) and (scale.constant or 1) < 1:
                    return self.apply(operator, self.apply("*", scale, *rounded.operands))
            case "!=" if a.constant == 0 and b.is_truth:
                return b
        return None

    def _simplified_choice(self, condition: Node, then: Node, otherwise: Node) -> Node | None:
        if condition.constant is not None or then is otherwise:
            return otherwise if condition is self.zero else then
        match condition:
            case Node("==", (Node(constant=0), x)) if x.is_truth:
                return self.apply("if", x, otherwise, then)
            case Node("min", (first, second)) if condition.is_truth and otherwise is self.zero:
                return self.apply("if", first, self.apply("if", second, then, 0), 0)
            case Node("!=", sides):
                return self.apply("if", self.apply("==", *sides), otherwise, then)
        return None

    def _check(self, check: str, passed: Node, value: Node, limit: Node) -> Node:
        if value.constant is None or limit.constant is None:
            return self._node(check, (passed, value, limit))
        least = 1 if check == "check_count" else 0
        holds = least <= value.constant <= limit.constant and (value.whole or check == "check_size")
        return passed if holds else self.constant(math.nan)

    def _node(self, operator: str, operands: tuple[Node, ...], detail: Hashable = None) -> Node:
        key = (operator, operands, "nan" if detail != detail else detail)
        if node := self._nodes.get(key):
            return node
        if len(self._nodes) > 5 * MAX_PROGRAM_VALUES:
            raise too_large()
        serial, loops = next(self._serials), _NO_LOOPS
        for operand in operands:
            if operand.loops:
                loops |= operand.loops
        if operator == "index":
            loops = frozenset([serial])
        elif operator in BLOCKS:
            loops -= operands[1].loops
        constant = detail if isinstance(detail, float) else None
        is_logic = detail == "truth" and bool(operands)
        is_truth = operator in COMPARISONS or constant in (0, 1) or is_logic
        whole = _is_whole(operator, operands, detail)
        order = _order_of(operator, operands, detail)
        node = Node(operator, operands, detail, serial, order, loops, whole, constant, is_truth)
        with _ADDING_NODE:
            return self._nodes.setdefault(key, node)


def _order_of(operator: str, operands: tuple[Node, ...], detail: Hashable) -> int:
    """Return a node's depth in the upper bits, and a checksum of its structure in the lower."""
    if not operands:
        return zlib.crc32(b"index" if operator == "index" else repr(detail).encode())
    orders = [operand.order for operand in operands]
    if operator in _COMMUTATIVE:
        orders.sort()
    return (max(orders) >> 32) + 1 << 32 | hash((zlib.crc32(operator.encode()), *orders)) % 2**32


@lru_cache(maxsize=4096)
def _folded(operator: str, *constants: float) -> float:
    return float(evaluate(apply(operator, *constants), {}).item())


def too_large() -> InputError:
    return InputError(
        f"the model needs more than {MAX_PROGRAM_VALUES:,} operations; "
        "learn it from traces with fewer call sites, or one region at a time"
    )


def in_order(
    roots: Iterable[Node],
    needs: Callable[[Node], Iterable[Node]] | None = None,
    known: Iterable[Node] = (),
) -> list[Node]:
    """Return what the roots need, depth first, each node after its own needs.

    By default a node needs its operands. The `known` nodes are left out, with what only they need.
    """
    ordered, seen = list[Node](), set(known)
    path: list[Node] = []
    pending = [iter(roots)]
    while pending:
        for node in pending[-1]:
            if node not in seen:
                seen.add(node)
                if own := needs(node) if needs else node.operands:
                    path.append(node)
                    pending.append(iter(own))
                    break
                ordered.append(node)
        else:
            pending.pop()
            if path:
                ordered.append(path.pop())
    return ordered


def inputs_of(roots: Iterable[Node]) -> list[str]:
    return sorted(str(node.detail) for node in in_order(roots) if node.operator == "input")


def is_power_of_two(node: Node) -> bool:
    return node.constant is not None and math.frexp(node.constant)[0] == 0.5


def _is_whole(operator: str, operands: tuple[Node, ...], detail: Hashable) -> bool:
    if isinstance(detail, float):
        return detail.is_integer()
    if isinstance(detail, tuple):
        return all(float(entry).is_integer() for entry in detail)
    if operator == "if":
        return operands[1].whole and operands[2].whole
    if operator in WHOLE_IF_OPERANDS_ARE:
        return operands[0].whole and operands[-1].whole
    return operator in _ALWAYS_WHOLE
