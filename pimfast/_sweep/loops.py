"""Choosing how to walk a grid: which axes are folded away, which fill the lanes, and the order."""

import math
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

from pimfast._graph.graph import BLOCKS, Node, in_order
from pimfast._model.axes import Axis, count_points
from pimfast._sweep._native import BLOCK_LANES

# A term is computed beforehand if its table is this small, and is read this often.
MAX_TABLE_VALUES = 2**16
MIN_TABLE_READS = 16
# Folding takes Python's time, which only a large grid repays.
MIN_POINTS_TO_FOLD = 2**24
MIN_LANES = 2 * BLOCK_LANES
_MAX_JOINED_LANES = 2**14
_MAX_FOLDED_LENGTH = 16
_MAX_VARIANTS = 64
_MAX_FOLDED_NODES = 20_000
# Rough costs, as multiples of one operation on one value.
_BLOCK_COST, _LOOP_COST, _LANE_BY_LANE_COST = 3, 1000, 60

# The axes that one loop steps through; only the loop of the lanes may have several.
SweepLoop = tuple[Axis, ...]
Names = frozenset[str]


@dataclass(frozen=True)
class LoopNest:
    loops: tuple[SweepLoop, ...]  # Outermost first.
    lanes: SweepLoop

    def levels_of(self, names: Names) -> tuple[int, ...]:
        return tuple(n for n, loop in enumerate(self.loops) if _touches(loop, names))

    def table_size(self, names: Names) -> int:
        return math.prod(count_points(self.loops[level]) for level in self.levels_of(names))

    def is_tabled(self, names: Names, most_values: int) -> bool:
        n_points = math.prod(map(count_points, self.loops))
        return not names or self.table_size(names) <= min(most_values, n_points / MIN_TABLE_READS)


def axes_behind(roots: Sequence[Node]) -> dict[Node, Names]:
    """Return the inputs that each node depends on."""
    behind: dict[Node, Names] = {}
    for node in in_order(roots):
        own = [str(node.detail)] if node.operator == "input" else []
        behind[node] = frozenset(own).union(*(behind[operand] for operand in node.operands))
    return behind


def axes_to_fold(roots: Sequence[Node], axes: Sequence[Axis]) -> list[Axis]:
    """Return short axes that decide branches. With those as constants, the branches vanish."""
    behind, n_points = axes_behind(roots), count_points(axes)
    if n_points < MIN_POINTS_TO_FOLD:
        return []
    short = {axis.name for axis in axes if len(axis) <= _MAX_FOLDED_LENGTH}
    conditions = [behind[node.operands[0]] for node in behind if node.operator == "if"]
    deciding = set[str]().union(*(names for names in conditions if names <= short))
    most = min(_MAX_VARIANTS, _MAX_FOLDED_NODES // len(behind), n_points // MIN_LANES)
    folded: list[Axis] = []
    for axis in sorted(axes, key=len):
        if axis.name in deciding and count_points([*folded, axis]) <= most:
            folded.append(axis)
    return folded


def choose_nest(
    roots: Sequence[Node], axes: Sequence[Axis], n_variants: int, apart: Collection[str]
) -> LoopNest:
    """Choose the cheapest walk. Lanes that differ in an axis of `apart` stay separate."""
    work = Counter[Names]()
    for node, names in axes_behind(roots).items():
        work[names] += _LOOP_COST if node.operator in BLOCKS else 1

    def planned(lanes: SweepLoop) -> tuple[float, LoopNest]:
        unordered = LoopNest((lanes, *((axis,) for axis in axes if axis not in lanes)), lanes)
        left = {n: cost for n, cost in work.items() if not unordered.is_tabled(n, MAX_TABLE_VALUES)}
        nest = LoopNest(_ordered(unordered.loops, left), lanes)
        reducing = _LANE_BY_LANE_COST if _touches(lanes, frozenset(apart)) else 1
        return _cost(nest, left, n_variants * reducing), nest

    return min(map(planned, _lane_choices(axes)), key=lambda pair: pair[0])[1]


def _lane_choices(axes: Sequence[Axis]) -> Iterator[SweepLoop]:
    """Start from each axis, and join short ones to it until blocks are full."""
    for first in axes:
        joined = [first]
        for axis in sorted(axes, key=len):
            too_few = count_points(joined) < MIN_LANES
            if too_few and axis is not first and count_points([*joined, axis]) <= _MAX_JOINED_LANES:
                joined.append(axis)
        yield tuple(axis for axis in axes if axis in joined)
    if not axes:
        yield ()


def _ordered(loops: Sequence[SweepLoop], work: Mapping[Names, int]) -> tuple[SweepLoop, ...]:
    """Order loops so that the one which the least work depends on is innermost."""
    if not loops:
        return ()

    def burden(loop: SweepLoop) -> tuple[int, int]:
        return sum(c for names, c in work.items() if _touches(loop, names)), -count_points(loop)

    inner = min(loops, key=burden)
    outside = {names: cost for names, cost in work.items() if not _touches(inner, names)}
    return (*_ordered([loop for loop in loops if loop is not inner], outside), inner)


def _cost(nest: LoopNest, work: Mapping[Names, int], per_block: int) -> float:
    steps = [
        math.ceil(count_points(loop) / (BLOCK_LANES if loop is nest.lanes else 1))
        for loop in nest.loops
    ]
    return per_block * _BLOCK_COST * math.prod(steps) + sum(
        cost
        * (_BLOCK_COST if _touches(nest.lanes, names) else 1)
        * math.prod(steps[: nest.levels_of(names)[-1] + 1])
        for names, cost in work.items()
    )


def _touches(loop: SweepLoop, names: Names) -> bool:
    return any(axis.name in names for axis in loop)
