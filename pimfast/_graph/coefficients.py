"""Writing a total as a short sum of large sizes, with coefficients that small parameters decide.

A database's cost may be `a + b * rows_per_unit`, whatever its operation and its number of units:
those only change `a` and `b`. A table can then hold the coefficients, and each workload needs a few
operations. Like `terms`, this reorders floating-point arithmetic, and so serves costs only.
"""

import math
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field

from pimfast._graph.bounds import Bounds, allowed_by, bounds_of
from pimfast._graph.graph import CHECKS, Graph, Node, in_order
from pimfast._graph.terms import ScaledNode, collect, factors_of, product_of

# The most combinations of small parameters for which a table is made.
MAX_TABLE_ROWS = 4096
# Reading a coefficient from a table takes about as long as so many operations.
LOOKUP_COST = 3
_MAX_DEPTH = 24
_MAX_NODES = 20_000

Sizes = tuple[Node, ...]


@dataclass
class _Sum:
    # For each product of large sizes, its coefficient. The empty product has the constant.
    coefficients: dict[Sizes, Node] = field(default_factory=dict)
    # For some large sizes, the limit above which the sum is NaN.
    limits: dict[Node, Node] = field(default_factory=dict)


def small_inputs(bounds: Mapping[Node, Bounds]) -> dict[Node, int]:
    """Choose whole-numbered inputs with few combinations, and return the greatest value of each."""
    chosen, n_rows = {}, 1.0
    for node, own in sorted(bounds.items(), key=lambda item: item[1].greatest):
        if (
            own.whole
            and own.least >= 0
            and (n_rows := n_rows * (own.greatest + 1)) <= MAX_TABLE_ROWS
        ):
            chosen[node] = int(own.greatest)
    return chosen


def decided_by(nodes: Sequence[Node], inputs: Set[Node]) -> set[Node]:
    """Return those of some ordered nodes that need only constants and these inputs."""
    found = set(inputs)
    for node in nodes:
        is_leaf = node.operator in ("input", "index")
        if not is_leaf and not node.loops and found.issuperset(node.operands):
            found.add(node)
    return found


def by_coefficients(
    graph: Graph, total: Node, bounds: Mapping[Node, Bounds], small: Set[Node]
) -> Node:
    """Return a total in that form, if that saves work. It must be NaN outside the `bounds`."""
    nodes = in_order([total])
    if len(nodes) > _MAX_NODES or small.isdisjoint(nodes):
        return total
    collected = _Collector(graph, nodes, bounds, small).rewritten(total, 0)
    return min(total, collected, key=lambda root: _work_per_row(root, small))


def _work_per_row(root: Node, inputs: Set[Node]) -> int:
    nodes = in_order([root])
    small = decided_by(nodes, inputs)
    large = [node for node in nodes if node not in small]
    read = {o for node in large for o in node.operands if o in small and o.operands}
    return len(large) + LOOKUP_COST * len(read)


class _Collector:
    def __init__(
        self, graph: Graph, nodes: Sequence[Node], bounds: Mapping[Node, Bounds], small: Set[Node]
    ) -> None:
        self._graph, self._small = graph, decided_by(nodes, small)
        self._bounds = bounds_of(nodes, bounds)
        self._rewritten: dict[Node, Node] = {}

    def rewritten(self, cost: Node, depth: int) -> Node:
        if cost not in self._rewritten:
            self._rewritten[cost] = self._joined(self._split([(1.0, cost)], depth + 1))
        return self._rewritten[cost]

    def _split(self, terms: list[ScaledNode], depth: int) -> _Sum:
        graph, found = self._graph, _Sum()
        if depth > _MAX_DEPTH:
            for weight, node in terms:
                self._add(found, (node,), graph.constant(weight))
            return found
        collected = collect(terms, self._small)
        for factors, weight in collected.products.items():
            self._add_product(found, weight, factors, depth)
        for condition, choices in collected.choices.items():
            sides = ([(w, choice.operands[side]) for w, choice in choices] for side in (1, 2))
            then, otherwise = (self._split(side, depth + 1) for side in sides)
            self._add_choice(found, condition, then, otherwise)
        for check in collected.checks:
            self._add_check(found, check)
        return found

    def _add(self, found: _Sum, sizes: Sizes, coefficient: Node) -> None:
        found.coefficients[sizes] = self._graph.apply(
            "+", found.coefficients.get(sizes, 0), coefficient
        )

    def _add_limit(self, found: _Sum, size: Node, limit: Node) -> None:
        other = found.limits.get(size, limit)
        found.limits[size] = limit if other is limit else self._graph.apply("min", other, limit)

    def _add_product(self, found: _Sum, weight: float, factors: Sizes, depth: int) -> None:
        graph, pending = self._graph, list(factors)
        coefficient, large = graph.constant(weight), []
        while pending:
            if (factor := pending.pop()) in self._small:
                coefficient = graph.apply("*", coefficient, factor)
            elif factor.operator == "/" and factor.operands[1] in self._small:
                scale, inner = factors_of(factor.operands[0], self._small)
                share = graph.apply("/", scale, factor.operands[1])
                coefficient, pending = graph.apply("*", coefficient, share), [*pending, *inner]
            else:
                large.append(factor)
        if len(large) == 1 and large[0].operator in ("+", "if", *CHECKS):
            inner_sum = self._split([(1.0, large[0])], depth + 1)
            for sizes, own in inner_sum.coefficients.items():
                self._add(found, sizes, graph.apply("*", coefficient, own))
            for size, limit in inner_sum.limits.items():
                self._add_limit(found, size, limit)
        else:
            sizes = tuple(sorted(large, key=lambda node: (node.order, node.serial)))
            self._add(found, tuple(self._within(size, depth) for size in sizes), coefficient)

    def _within(self, factor: Node, depth: int) -> Node:
        """Rewrite a factor that is a sum itself, as the body of a loop is."""
        if factor.operator == "sum":
            count, index, term = factor.operands
            return self._graph.sum(count, index, self.rewritten(term, depth))
        if factor.operator == "+" and not factor.whole:
            new = self.rewritten(factor, depth)
            self._bounds.setdefault(new, self._bounds.get(factor))
            return new
        return factor

    def _add_choice(self, found: _Sum, condition: Node, then: _Sum, otherwise: _Sum) -> None:
        graph, sides = self._graph, (then, otherwise)
        if condition in self._small:
            # A size may be undefined on the side that is not taken, and 0 times NaN is NaN.
            for sizes in [*{**then.coefficients, **otherwise.coefficients}]:
                if all(map(self._bounds.get, sizes)):
                    both = (side.coefficients.pop(sizes, 0) for side in sides)
                    self._add(found, sizes, graph.apply("if", condition, *both))
            for size in [*{**then.limits, **otherwise.limits}]:
                limits = (side.limits.pop(size, math.inf) for side in sides)
                self._add_limit(found, size, graph.apply("if", condition, *limits))
        if (rest := graph.apply("if", condition, *map(self._joined, sides))) is not graph.zero:
            self._add(found, (rest,), graph.one)

    def _add_check(self, found: _Sum, check: Node) -> None:
        _, value, limit = check.operands
        term, known = self._graph.apply(check.operator, 0, value, limit), self._bounds.get(value)
        # The checks of the inputs are what makes the other bounds hold.
        is_known = known and limit.constant is not None and value.operator != "input"
        if is_known and known and known.within(allowed_by(check.operator, limit.constant or 0)):
            return
        if value in self._small and limit in self._small:
            self._add(found, (), term)
        elif check.operator == "check_size" and limit in self._small and known and known.least >= 0:
            self._add_limit(found, value, limit)
        else:
            self._add(found, (term,), self._graph.one)

    def _joined(self, found: _Sum) -> Node:
        graph, total, checks = self._graph, self._graph.zero, []
        for sizes, coefficient in sorted(found.coefficients.items(), key=lambda item: len(item[0])):
            match sizes:
                case (Node(check, (graph.zero, value, limit)),) if check in CHECKS:
                    checks.append((check, value, limit))
                case _:
                    term = graph.apply("*", coefficient, product_of(graph, sizes))
                    total = graph.apply("+", total, term)
        checks += (("check_size", size, limit) for size, limit in found.limits.items())
        for check, value, limit in checks:
            total = graph.apply(check, total, value, limit)
        return total
