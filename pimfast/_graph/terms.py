"""Adding up costs with few operations, by collecting like terms.

Many calls are polynomials in the same few sizes, so their sum is one short polynomial. This
reorders floating-point arithmetic, and so serves costs only, never sizes or counts.
"""

import heapq
import math
from collections import defaultdict
from collections.abc import Container, Iterable
from dataclasses import dataclass, field
from functools import reduce

from pimfast._graph.graph import CHECKS, Graph, Node, is_power_of_two

ScaledNode = tuple[float, Node]
_MAX_FACTORS = 8
_MAX_MERGE_DEPTH = 12
_MAX_KNEES = 3


@dataclass
class _Collected:
    products: dict[tuple[Node, ...], float] = field(default_factory=lambda: defaultdict(float))
    choices: dict[Node, list[ScaledNode]] = field(default_factory=lambda: defaultdict(list))
    checks: list[Node] = field(default_factory=list)


def add_up(graph: Graph, nodes: Iterable[Node]) -> Node:
    return _add_terms(graph, [(1.0, node) for node in nodes], depth=0)


def times(graph: Graph, count: Node, term: Node) -> Node:
    """Multiply so that what never runs costs nothing, even if it could not have run."""
    if term.constant == 0:
        return term
    return graph.apply("if", count, graph.apply("*", count, term), 0)


def summands(graph: Graph, total: Node) -> list[Node]:
    """Take a sum apart. A check becomes a summand that is either zero or NaN."""
    collected = collect([(1.0, total)])
    choices = [term for terms in collected.choices.values() for term in terms]
    return [
        *(graph.apply("*", weight, node) for weight, node in _products(graph, collected) + choices),
        *(graph.apply(check.operator, 0, *check.operands[1:]) for check in collected.checks),
    ]


def _add_terms(graph: Graph, terms: list[ScaledNode], depth: int) -> Node:
    collected = collect(terms)
    parts = _products(graph, collected)
    for condition, choices in collected.choices.items():
        if len(choices) == 1 or depth == _MAX_MERGE_DEPTH:
            parts += choices
            continue
        sides = (
            _add_terms(graph, [(w, choice.operands[side]) for w, choice in choices], depth + 1)
            for side in (1, 2)
        )
        parts.append((1.0, graph.apply("if", condition, *sides)))
    total = graph.zero
    for weight, node in parts:
        total = graph.apply("+", total, graph.apply("*", weight, node))
    for kind, tested in dict.fromkeys((c.operator, c.operands[1:]) for c in collected.checks):
        total = graph.apply(kind, total, *tested)
    return total


def _products(graph: Graph, collected: _Collected) -> list[ScaledNode]:
    """Return the products, with the constant first so that each further one is a multiply-add."""
    products = []
    for factors, weight in sorted(collected.products.items(), key=lambda item: len(item[0])):
        if weight != 0:
            unscaled = [_unscaled(graph, factor) for factor in factors]
            weight *= math.prod(scale for scale, _ in unscaled)
            products.append((weight, product_of(graph, [node for _, node in unscaled])))
    return products


def product_of(graph: Graph, factors: Iterable[Node]) -> Node:
    return reduce(lambda a, b: graph.apply("*", a, b), factors, graph.one)


def _unscaled(graph: Graph, node: Node, depth: int = 0) -> ScaledNode:
    """Write `min(8 * n, 64)` as 8 times `min(n, 8)`, so that multiples of `n` share their work."""
    if node.operator == "*":
        scale, factors = factors_of(node)
        if factors and is_power_of_two(graph.constant(scale)):
            return scale, product_of(graph, factors)
    elif node.operator in ("min", "max", "-") and depth < _MAX_KNEES:
        varying = [operand for operand in node.operands if operand.constant is None]
        scale, inner = _unscaled(graph, varying[0], depth + 1) if len(varying) == 1 else (1, node)
        if scale != 1:
            sides = (inner if x.constant is None else x.constant / scale for x in node.operands)
            return scale, graph.apply(node.operator, *sides)
    return 1.0, node


def collect(terms: list[ScaledNode], whole: Container[Node] = ()) -> _Collected:
    """Sort the parts of a sum by kind. The nodes in `whole` are not taken apart."""
    # Weights go down from the deepest node to the leaves, so that each is visited once.
    collected = _Collected()
    weights: dict[Node, float] = {}
    deepest_first: list[tuple[int, int, Node]] = []

    def push(weight: float, node: Node) -> None:
        if node not in weights:
            heapq.heappush(deepest_first, (-node.order, -node.serial, node))
        weights[node] = weights.get(node, 0.0) + weight

    for term in terms:
        push(*term)
    while deepest_first:
        node = heapq.heappop(deepest_first)[-1]
        weight = weights[node]
        scale, factors = factors_of(node, whole)
        if node in whole:
            collected.products[factors] += weight * scale
        elif len(factors) == 1 and factors[0] is not node:
            push(weight * scale, factors[0])
        elif node.operator == "+":
            for operand in node.operands:
                push(weight, operand)
        elif node.operator in CHECKS:
            collected.checks.append(node)
            push(weight, node.operands[0])
        elif node.operator == "if":
            collected.choices[node.operands[0]].append((weight, node))
        else:
            collected.products[factors] += weight * scale
    return collected


def factors_of(product: Node, whole: Container[Node] = ()) -> tuple[float, tuple[Node, ...]]:
    """Return the constant factor, and the others, with those that loops change last."""
    scale, factors, pending = 1.0, list[Node](), [product]
    while pending:
        node = pending.pop()
        if node.constant is not None:
            scale *= node.constant
        elif node in whole:
            factors.append(node)
        elif node.operator == "*" and len(factors) + len(pending) < _MAX_FACTORS:
            pending += node.operands
        elif node.operator == "/" and (divisor := node.operands[1].constant):
            scale /= divisor
            pending.append(node.operands[0])
        else:
            factors.append(node)
    return scale, tuple(sorted(factors, key=lambda f: (max(f.loops, default=0), f.order, f.serial)))
