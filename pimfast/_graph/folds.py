"""Lowering the values that loops compute.

A fold stays one node, which rewriting treats as any function of its operands. It becomes a
recurrence when the program is put in order. But a sum over the very loop whose variable it is
takes it in first: both then share one pass, where each iteration would otherwise start anew.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from pimfast._formula.expression import Apply, Expression, Fold, Name, Number, Word, names_in
from pimfast._graph.graph import Graph, Node, in_order
from pimfast._limits import MAX_FOLD_STEPS

Translate = Callable[[Expression, Mapping[str, Node]], Node]


@dataclass(frozen=True, eq=False)
class _Plan:
    """A fold's `detail`. The node's operands are its count, its first values, and `outer`."""

    graph: Graph
    translate: Translate
    fold: Fold
    # The names under which its inner parts see what does not change from step to step.
    outer: tuple[str, ...]

    def firsts(self, node: Node) -> Sequence[Node]:
        return node.operands[1 : 1 + len(self.fold.carried)]

    def scope(self, node: Node, index: Node, variables: Sequence[Node]) -> dict[str, Node]:
        names = (self.fold.index, *(variable.name for variable in self.fold.carried), *self.outer)
        values = (index, *variables, *node.operands[1 + len(variables) :])
        return dict(zip(names, values, strict=True))

    def successors(self, scope: Mapping[str, Node]) -> list[Node]:
        return [self.translate(variable.successor, scope) for variable in self.fold.carried]


def fold_node(
    graph: Graph, fold: Fold, outside: Callable[[Expression], Node], translate: Translate
) -> Node:
    """Return the node of a fold. `outside` translates in the scope around it."""
    outer: dict[Expression, Name] = {}

    def lifted(part: Expression, own: set[str]) -> Expression:
        if isinstance(part, Number | Word):
            return part
        if names_in(part).isdisjoint(own):
            return outer.setdefault(part, Name(f"outer {len(outer)}"))
        if isinstance(part, Fold):
            inside = own | part.own_names
            return part.changed(lambda x: lifted(x, own), lambda x: lifted(x, inside))
        if isinstance(part, Apply):
            return Apply(part.operator, tuple(lifted(operand, own) for operand in part.operands))
        return part

    closed = fold.changed(lambda part: part, lambda part: lifted(part, fold.own_names))
    plan = _Plan(graph, translate, closed, tuple(name.name for name in outer.values()))
    return graph.opaque("fold", [*map(outside, (*fold.outer_parts, *outer))], plan)


def without_folds(roots: Sequence[Node]) -> list[Node]:
    """Replace each fold by a recurrence."""
    nodes = in_order(roots)
    graph = next((node.detail.graph for node in nodes if isinstance(node.detail, _Plan)), None)
    if graph is None:
        return list(roots)
    new: dict[Node, Node] = {}
    for node in nodes:
        own = graph.rebuilt(node, [new[operand] for operand in node.operands])
        new[node] = _recurrence(own, own.detail) if isinstance(own.detail, _Plan) else own
    # The steps of a fold may hold further folds.
    return without_folds([new[root] for root in roots])


def _recurrence(node: Node, plan: _Plan) -> Node:
    graph, count = plan.graph, node.operands[0]

    def step(_: Node, carried: list[Node]) -> tuple[list[Node], Node]:
        _, n_steps, *variables = carried
        scope = plan.scope(node, n_steps, variables)
        holds = graph.apply("!=", plan.translate(plan.fold.condition, scope), 0)
        goes_on = graph.apply("min", graph.apply("<", n_steps, count), holds)
        result = graph.apply("if", goes_on, math.nan, plan.translate(plan.fold.result, scope))
        successors = [graph.apply("+", n_steps, 1), *plan.successors(scope)]
        kept = (graph.apply("if", goes_on, *p) for p in zip(successors, carried[1:], strict=True))
        # The first test keeps the end inside the recurrence, whatever the others fold to.
        has_ended = graph.apply("<", goes_on, graph.apply("<=", 0, n_steps))
        return [result, *kept], has_ended

    total = graph.recurrence(MAX_FOLD_STEPS, [graph.zero, graph.zero, *plan.firsts(node)], step)
    return graph.apply("if", graph.apply("==", count, count), total, math.nan)


def carrying_sum(graph: Graph, count: Node, index: Node, term: Node) -> Node | None:
    """Sum a term in one recurrence with the variables that its loop carries, if it has any."""
    carried = {
        node: node.detail
        for node in in_order([term], lambda n: n.operands if index.serial in n.loops else ())
        if isinstance(node.detail, _Plan) and node.detail.fold.condition == Number(1)
        if node.operands[0] is index
        and all(o.loops <= _around(index, o) for o in node.operands[1:])
    }
    if not carried:
        return None

    def step(number: Node, values: list[Node]) -> tuple[list[Node], Node]:
        (_, total, *rest), successors, replaced = values, list[Node](), {index: number}
        for node, plan in carried.items():
            own, rest = rest[: len(plan.fold.carried)], rest[len(plan.fold.carried) :]
            scope = plan.scope(node, number, own)
            replaced[node] = plan.translate(plan.fold.result, scope)
            successors += plan.successors(scope)
        goes_on = graph.apply("<", number, count)
        total = graph.apply(
            "+", total, graph.apply("if", goes_on, graph.replace(term, replaced), 0)
        )
        has_ended = graph.apply("==", graph.apply("<", graph.apply("+", number, 1), count), 0)
        return [graph.apply("if", has_ended, total, math.nan), total, *successors], has_ended

    firsts = [first for node, plan in carried.items() for first in plan.firsts(node)]
    total = graph.recurrence(MAX_FOLD_STEPS, [graph.zero, graph.zero, *firsts], step)
    return graph.apply("if", graph.apply("==", count, count), total, math.nan)


def _around(index: Node, node: Node) -> frozenset[int]:
    """Return those of a node's loops that lie around the loop of this index."""
    return frozenset(loop for loop in node.loops if loop < index.serial)
