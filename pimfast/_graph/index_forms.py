"""Recognising how a value changes with a loop's index: along a line, a polynomial, or in steps."""

from collections.abc import Sequence
from typing import NamedTuple

from pimfast._formula.operators import COMPARISONS
from pimfast._graph.graph import WHOLE_IF_OPERANDS_ARE, Graph, Node, in_order, is_power_of_two


class Line(NamedTuple):
    """The value `offset + slope * index`."""

    offset: Node
    slope: Node


class Switch(NamedTuple):
    """A node that takes one of two forms, by whether a line is below, at or above zero."""

    node: Node
    test: str  # "<", "<=" or "==", of the line and zero.
    line: Line
    sides: tuple[Node, ...]  # The line is the first of these two, less the second.
    if_true: Node
    if_false: Node


class Stairs(NamedTuple):
    """A node that is `floor(y / width)`, where `y` is a whole number that moves by one."""

    node: Node
    y: Node
    width: Node


class IndexForms:
    def __init__(self, graph: Graph, index: Node) -> None:
        self._graph, self._index = graph, index

    def changing(self, terms: Sequence[Node]) -> list[Node]:
        """Return the parts of some terms that the index changes, each after its operands."""
        parts = in_order(terms, lambda node: node.operands if self._changes(node) else ())
        return list(filter(self._changes, parts))

    def degree(self, term: Node) -> float:
        """Return a term's degree as a polynomial, or infinity.

        A size on a line is within its limit if its two ends are, so its check counts as a line.
        """
        degrees = {self._index: 1.0}
        for node in self.changing([term]):
            match node.operator, [degrees.get(operand, 0.0) for operand in node.operands]:
                case "index", _:
                    pass
                case ("+" | "-", [a, b]) | ("if", [0, a, b]) | ("/", [a, 0 as b]):
                    degrees[node] = max(a, b)
                case "*", [a, b]:
                    degrees[node] = a + b
                case "check_size", [a, 0 | 1, 0]:
                    degrees[node] = max(a, 1)
                case _:
                    degrees[node] = float("inf")
        return degrees.get(term, 0.0)

    def first_switch(self, term: Node) -> Switch | None:
        graph, (parts, lines) = self._graph, self._lines(term)
        for node in parts:
            test = {"min": "<", "max": "<", "if": "==", "!=": "=="}.get(
                node.operator, node.operator
            )
            sides = (node.operands[0], graph.zero) if node.operator == "if" else node.operands
            if test not in COMPARISONS or not any(map(self._changes, sides)):
                continue
            left, right = (self._line_of(side, lines) for side in sides)
            if left and right and self._is_outside_inner_loops(node):
                line = Line(*(graph.apply("-", *pair) for pair in zip(left, right, strict=True)))
                forms = {"min": sides, "max": sides[::-1], "if": node.operands[:0:-1]}
                truths = (
                    (graph.zero, graph.one) if node.operator == "!=" else (graph.one, graph.zero)
                )
                return Switch(node, test, line, sides, *forms.get(node.operator, truths))
        return None

    def only_stairs(self, term: Node) -> Stairs | None:
        """Return the rounded quotient through which alone a term uses the index."""
        graph, (parts, lines) = self._graph, self._lines(term)
        node = next((part for part in parts if part.operator in ("floor", "ceil")), None)
        if node is None or self._index in in_order(
            [term], lambda n: () if n is node else n.operands
        ):
            return None
        match node.operands[0]:
            case Node("/", (y, width)) if not self._changes(width):
                pass
            case Node("*", (scale, y)) if is_power_of_two(scale):
                width = graph.apply("/", 1, scale)
            case _:
                return None
        line = lines.get(y)
        if not line or line.slope.constant not in (1, -1) or not self._is_outside_inner_loops(node):
            return None
        shift = graph.apply("-", width, 1) if node.operator == "ceil" else 0
        return Stairs(node, graph.apply("+", graph.apply(node.operator, y), shift), width)

    def _changes(self, node: Node) -> bool:
        return self._index.serial in node.loops

    def _is_outside_inner_loops(self, node: Node) -> bool:
        return max(node.loops) == self._index.serial

    def _line_of(self, node: Node, lines: dict[Node, Line]) -> Line | None:
        return lines.get(node) if self._changes(node) else Line(node, self._graph.zero)

    def _lines(self, term: Node) -> tuple[list[Node], dict[Node, Line]]:
        """Return a term's changing parts, and the lines among them whose slope is not rounded."""
        apply, parts = self._graph.apply, self.changing([term])
        lines = {self._index: Line(self._graph.zero, self._graph.one)}
        for node in parts:
            match node.operator, [self._line_of(operand, lines) for operand in node.operands]:
                case "+" | "-", [Line() as a, Line() as b]:
                    lines[node] = Line(*(apply(node.operator, *p) for p in zip(a, b, strict=True)))
                case "*", [Line() as a, Line() as b]:
                    (scale, rest), line = (b, a) if self._changes(node.operands[0]) else (a, b)
                    if rest is self._graph.zero and _is_exact(scale):
                        scaled = (x if x is rest else apply("*", scale, x) for x in line)
                        lines[node] = Line(*scaled)
        return parts, lines


def _is_exact(factor: Node) -> bool:
    """Tell whether multiples of a value are free of rounding, if the inputs are whole."""
    parts = in_order([factor], lambda node: () if node.whole else node.operands)
    return all(
        node.whole or is_power_of_two(node) or node.operator in ("input", *WHOLE_IF_OPERANDS_ARE)
        for node in parts
    )
