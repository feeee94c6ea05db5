"""Dropping the comparisons that a value's range settles.

With 1 to 40 ranks, `clamp(n_dpus, 2, 16)` is 16. Rounding is monotonic, so the ends of a range go
through the same floating-point operations as the values between them.
"""

import itertools
import math
import operator
from collections.abc import Callable, Mapping

from pimfast._lower.graph import Graph, Node, in_order

# The least and the greatest value. A value that may be NaN or infinite has none.
Bounds = tuple[float, float]

# Each of these is at its extremes when its operands are at theirs.
_MONOTONIC: dict[str, Callable[..., float]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "<": operator.lt,
    "<=": operator.le,
    "min": min,
    "max": max,
    "floor": math.floor,
    "ceil": math.ceil,
}


def narrowed(graph: Graph, root: Node, known: Mapping[Node, Bounds]) -> Node:
    """Return a node that equals `root` wherever the `known` bounds hold."""
    bounds: dict[Node, Bounds | None] = {}
    simpler: dict[Node, Node] = {}
    for node in in_order([root]):
        operands = [bounds[operand] for operand in node.operands]
        bounds[node] = found = _intersection(_derived(node, operands), known.get(node))
        if found and found[0] == found[1]:
            simpler[node] = graph.constant(found[0])
        elif (winner := _settled_choice(node, operands)) is not None:
            simpler[node] = simpler[node.operands[winner]]
        else:
            simpler[node] = graph.rebuilt(node, [simpler[operand] for operand in node.operands])
    return simpler[root]


def _derived(node: Node, operands: list[Bounds | None]) -> Bounds | None:
    ranges = [bounds for bounds in operands if bounds]
    if node.constant is not None:
        values = [node.constant]
    elif isinstance(node.detail, tuple):
        values = list(node.detail)
    elif node.operator not in _MONOTONIC or len(ranges) < len(operands):
        return None
    elif node.operator == "/" and ranges[1][0] <= 0 <= ranges[1][1]:
        return None
    else:
        function = _MONOTONIC[node.operator]
        values = [float(function(*ends)) for ends in itertools.product(*ranges)]
    return (min(values), max(values)) if all(map(math.isfinite, values)) else None


def _intersection(first: Bounds | None, second: Bounds | None) -> Bounds | None:
    if first is None or second is None:
        return first or second
    low, high = max(first[0], second[0]), min(first[1], second[1])
    return (low, high) if low <= high else first


def _settled_choice(node: Node, operands: list[Bounds | None]) -> int | None:
    """Return the operand that a minimum or maximum always takes."""
    if node.operator not in ("min", "max"):
        return None
    first, second = operands
    if first is None or second is None or (first[1] > second[0] and second[1] > first[0]):
        return None
    first_is_less = first[1] <= second[0]
    return 0 if first_is_less == (node.operator == "min") else 1
