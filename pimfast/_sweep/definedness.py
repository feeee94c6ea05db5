"""Whether a user's formula was computed without meeting a NaN.

Arithmetic passes a NaN on. Comparisons, logic and a few functions hide it, and could so make a
point look good.
"""

from collections.abc import Callable

from pimfast._formula.expression import Apply, Expression
from pimfast._formula.operators import COMPARISONS
from pimfast._graph.graph import Graph, Node
from pimfast._graph.translate import Lowered

_HIDING = {*COMPARISONS, "not", "min", "max", "clamp", "**"}


class Definedness:
    """Finds where a formula met a NaN. `total` is checked by itself, and counts as defined."""

    def __init__(
        self, graph: Graph, value_of: Callable[[Expression], Lowered], total: Node
    ) -> None:
        self._graph, self._value_of, self._total = graph, value_of, total

    def is_defined(self, expression: Expression) -> Node:
        graph, value = self._graph, self._value_of(expression)
        hides_none = self.hides_none(expression)
        if not isinstance(value, Node) or value.operator == "input" or value.is_truth:
            return hides_none
        is_number = graph.one if value is self._total else graph.apply("==", value, value)
        return graph.all_of([hides_none, is_number])

    def hides_none(self, expression: Expression) -> Node:
        graph = self._graph
        match expression:
            case Apply("if", (test, then, otherwise)):
                taken = graph.apply(
                    "if", self._holds(test), *map(self.hides_none, (then, otherwise))
                )
                return graph.all_of([self.is_defined(test), taken])
            case Apply("and" | "or" as operator, sides):
                defined = list(map(self.is_defined, sides))
                if (both := graph.all_of(defined)) is graph.one:
                    return both
                # One side may settle it alone, as in `n == 0 or size / n < 8`.
                settles = (graph.apply("==", self._holds(x), operator == "or") for x in sides)
                return graph.any_of([both, *map(graph.all_of, zip(defined, settles, strict=True))])
            case Apply(operator, operands):
                rule = self.is_defined if operator in _HIDING else self.hides_none
                return graph.all_of(map(rule, operands))
        return graph.one

    def _holds(self, test: Expression) -> Node:
        value = self._value_of(test)
        assert isinstance(value, Node)
        return self._graph.apply("!=", value, 0)
