"""Dropping the checks that hold on all of a grid, since they would cost as much as arithmetic."""

import itertools
import math
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from pimfast._lower.graph import CHECKS, Graph, Node, in_order
from pimfast._sweep.axes import Axis

# Each rises or falls with each operand, after rounding too, so its extremes lie at the corners.
_MONOTONE: dict[str, Callable[..., float]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "min": min,
    "max": max,
    "floor": math.floor,
    "ceil": math.ceil,
}


class Bounds(NamedTuple):
    """Of a value that is always finite."""

    least: float
    greatest: float
    whole: bool


def bounds_of_axis(axis: Axis) -> Bounds:
    values = axis.values
    if isinstance(values, range):
        return Bounds(min(values[0], values[-1]), max(values[0], values[-1]), whole=True)
    return Bounds(float(values.min()), float(values.max()), axis.is_whole)


def without_idle_checks(
    graph: Graph, roots: Sequence[Node], inputs: Mapping[str, Bounds]
) -> list[Node]:
    bounds: dict[Node, Bounds | None] = {}
    rebuilt: dict[Node, Node] = {}
    for node in in_order(roots):
        bounds[node] = _bounds_of(node, [bounds[operand] for operand in node.operands], inputs)
        if node.operator in CHECKS and _always_holds(node, bounds[node.operands[1]]):
            rebuilt[node] = rebuilt[node.operands[0]]
        else:
            rebuilt[node] = graph.replace(node, {part: rebuilt[part] for part in node.operands})
    return [rebuilt[root] for root in roots]


def _always_holds(check: Node, value: Bounds | None) -> bool:
    limit = check.operands[2].constant
    if value is None or limit is None or not (value.whole or check.operator == "check_size"):
        return False
    return value.least >= (1 if check.operator == "check_count" else 0) and value.greatest <= limit


def _bounds_of(
    node: Node, operands: Sequence[Bounds | None], inputs: Mapping[str, Bounds]
) -> Bounds | None:
    if node.operator == "input":
        return inputs[str(node.detail)]
    known = [bounds for bounds in operands if bounds is not None]
    if node.constant is not None:
        corners = [node.constant]
    elif len(known) < len(operands) or not _is_monotone(node.operator, known):
        return None
    else:
        ends = ((float(bounds.least), float(bounds.greatest)) for bounds in known)
        corners = [_MONOTONE[node.operator](*corner) for corner in itertools.product(*ends)]
    if not all(map(math.isfinite, corners)):
        return None
    stays_whole = bool(known) and node.operator != "/" and all(bounds.whole for bounds in known)
    return Bounds(min(corners), max(corners), node.whole or stays_whole)


def _is_monotone(name: str, operands: Sequence[Bounds]) -> bool:
    return name in _MONOTONE and not (
        name == "/" and operands[1].least <= 0 <= operands[1].greatest
    )
