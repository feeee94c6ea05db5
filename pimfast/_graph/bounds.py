"""Dropping the comparisons and checks that a value's range settles.

With n from 64 to 2,560, `clamp(n, 2, 16)` is 16. Rounding is monotonic, so the ends of a range go
through the same floating-point operations as the values between them.
"""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from pimfast._formula.operators import OPERATORS
from pimfast._graph.graph import CHECKS, WHOLE_IF_OPERANDS_ARE, Graph, Node, in_order


class Bounds(NamedTuple):
    """The range of a value. One that may be NaN or infinite has none."""

    least: float
    greatest: float
    whole: bool

    def within(self, other: "Bounds") -> bool:
        is_inside = other.least <= self.least and self.greatest <= other.greatest
        return is_inside and (self.whole or not other.whole)


def allowed_by(check: str, limit: float) -> Bounds:
    return Bounds(1 if check == "check_count" else 0, limit, whole=check != "check_size")


def narrowed(graph: Graph, roots: Sequence[Node], inputs: Mapping[Node, Bounds]) -> list[Node]:
    """Return nodes that equal the roots wherever the inputs keep their bounds."""
    simpler: dict[Node, Node] = {}
    bounds = bounds_of(in_order(roots), inputs)
    for node, found in bounds.items():
        operands = [bounds[operand] for operand in node.operands]
        if found and found.least == found.greatest:
            simpler[node] = graph.constant(found.least)
        elif (winner := _settled_operand(node, operands)) is not None:
            simpler[node] = simpler[node.operands[winner]]
        else:
            simpler[node] = graph.rebuilt(node, [simpler[operand] for operand in node.operands])
    return [simpler[root] for root in roots]


def bounds_of(nodes: Sequence[Node], inputs: Mapping[Node, Bounds]) -> dict[Node, Bounds | None]:
    """Return the range of each of some ordered nodes."""
    bounds: dict[Node, Bounds | None] = {}
    for node in nodes:
        bounds[node] = inputs.get(node) or _derived(node, [bounds[o] for o in node.operands])
    return bounds


def _derived(node: Node, operands: list[Bounds | None]) -> Bounds | None:
    ranges = [bounds for bounds in operands if bounds]
    if node.constant is not None:
        values = [node.constant]
    elif isinstance(node.detail, tuple):
        values = list(node.detail)
    elif node.operator == "if" and operands[1] and operands[2]:
        values = [end for side in ranges[-2:] for end in (side.least, side.greatest)]
    elif len(ranges) == len(operands) and _is_monotonic(node.operator, ranges):
        corners = itertools.product(*((float(r.least), float(r.greatest)) for r in ranges))
        with np.errstate(all="ignore"):
            values = (
                OPERATORS[node.operator].compute(*np.array(list(corners)).T).astype(float).tolist()
            )
    else:
        return None
    if not all(map(math.isfinite, values)):
        return None
    stays_whole = node.operator in WHOLE_IF_OPERANDS_ARE and all(r.whole for r in ranges)
    return Bounds(min(values), max(values), node.whole or stays_whole)


def _is_monotonic(name: str, operands: list[Bounds]) -> bool:
    crosses_zero = name == "/" and operands[1].least <= 0 <= operands[1].greatest
    return name in OPERATORS and OPERATORS[name].is_monotonic and not crosses_zero


def _settled_operand(node: Node, operands: list[Bounds | None]) -> int | None:
    """Return the operand that a minimum, a maximum or a check always gives."""
    match node.operator, operands:
        case "min" | "max", [Bounds() as first, Bounds() as second]:
            if first.greatest <= second.least:
                return 0 if node.operator == "min" else 1
            if second.greatest <= first.least:
                return 1 if node.operator == "min" else 0
        case check, [_, Bounds() as value, Bounds() as limit] if check in CHECKS:
            if value.within(allowed_by(check, limit.least)):
                return 0
    return None
