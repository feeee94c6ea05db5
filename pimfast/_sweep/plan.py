"""A grid and its objectives, as the plan that csrc/sweep/plan.hpp describes. It holds data only."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from pimfast._columns.workloads import coded_columns
from pimfast._evaluate.runner import Runner
from pimfast._graph.bounds import Bounds, narrowed
from pimfast._graph.graph import Graph, Node, in_order
from pimfast._graph.program import Program, flatten
from pimfast._io.types import Floats, Positions
from pimfast._model.axes import Axis, all_values, count_points, point_strides
from pimfast._sweep import loops
from pimfast._sweep.loops import LoopNest, axes_behind, axes_to_fold, choose_nest

_MAX_TABLED_VALUES = 2**20


@dataclass(frozen=True)
class SweepTable:
    slot: int
    values: Floats
    strides: tuple[int, ...]


@dataclass
class Stage:
    length: int
    counters: list[int] = field(default_factory=list)
    tables: list[SweepTable] = field(default_factory=list)
    program: Program | None = None
    inputs: tuple[int, ...] = ()
    outputs: tuple[int, ...] = ()


@dataclass(frozen=True)
class Numbering:
    strides: tuple[int, ...]
    lane_offsets: Positions


@dataclass(frozen=True)
class Variant:
    first: int
    second: int
    point_offset: int
    cell_offset: int


@dataclass(frozen=True)
class Plan:
    stages: tuple[Stage, ...]
    lane_loop: int
    n_slots: int
    points: Numbering
    cells: Numbering
    variants: tuple[Variant, ...]


def make_plan(
    objectives: Sequence[Node], axes: Sequence[Axis], per: Sequence[Axis], threads: int
) -> Plan:
    """Plan the walk for one or two objectives. The axes `per` number the result's cells."""
    graph = Graph()
    roots = _with_fixed_axes(graph, objectives, axes)
    roots = narrowed(graph, roots, {graph.input(axis.name): _input_bounds(axis) for axis in axes})
    varying = [axis for axis in axes if len(axis) > 1]
    folded = axes_to_fold(roots, varying)
    walked = [axis for axis in varying if axis not in folded]
    values = all_values(folded)
    settings = (
        {graph.input(name): graph.constant(column[n]) for name, column in values.items()}
        for n in range(count_points(folded))
    )
    variants = [[graph.replace(root, setting) for root in roots] for setting in settings]
    results = [root for variant in variants for root in variant]
    # A Pareto front discards whole blocks best if its second objective is the same in all lanes.
    apart = {axis.name for axis in per}.union(*(axes_behind([root])[root] for root in roots[1:]))
    nest = choose_nest(results, walked, len(variants), apart)
    stages = _Stages(graph, nest, results, threads)
    numberings = point_strides(axes), point_strides(per)
    offsets = zip(*(_offsets(folded, strides).tolist() for strides in numberings), strict=True)
    return Plan(
        tuple(stages.stages),
        nest.loops.index(nest.lanes),
        len(stages.slots),
        _numbering(nest, numberings[0]),
        _numbering(nest, numberings[1]),
        tuple(
            Variant(stages.slots[variant[0]], stages.slots[variant[-1]], *offset)
            for variant, offset in zip(variants, offsets, strict=True)
        ),
    )


def _with_fixed_axes(graph: Graph, roots: Sequence[Node], axes: Sequence[Axis]) -> list[Node]:
    """Copy the objectives into a graph of their own, which leaves the predictor's as it is."""
    inputs = {}
    for axis in axes:
        inputs[axis.name] = value = graph.input(axis.name)
        if len(axis) == 1:
            inputs[axis.name] = graph.constant(axis.listed()[0])
        elif _is_counted(axis) and isinstance(steps := axis.values, range):
            inputs[axis.name] = graph.apply("+", steps.start, graph.apply("*", steps.step, value))
    return _replaced(graph, roots, inputs)


def _is_counted(axis: Axis) -> bool:
    """Tell whether an axis is a long range, whose values are counted and never listed."""
    return isinstance(axis.values, range) and len(axis) > loops.MAX_TABLE_VALUES


def _input_bounds(axis: Axis) -> Bounds:
    if _is_counted(axis):
        return Bounds(0, len(axis) - 1, whole=True)
    values = axis.listed()
    return Bounds(float(values.min()), float(values.max()), axis.is_whole)


def _replaced(graph: Graph, roots: Sequence[Node], inputs: Mapping[str, Node]) -> list[Node]:
    leaves = {}
    for node in in_order(roots):
        if node.constant is not None:
            leaves[node] = graph.constant(node.constant)
        elif node.operator == "input" and str(node.detail) in inputs:
            leaves[node] = inputs[str(node.detail)]
    return [graph.replace(root, leaves) for root in roots]


def _offsets(axes: Sequence[Axis], strides: Mapping[str, int]) -> Positions:
    """Return what each combination of these axes adds to a number."""
    offsets = np.zeros(1, dtype=np.int64)
    for axis in axes:
        offsets = np.add.outer(offsets, strides.get(axis.name, 0) * np.arange(len(axis))).ravel()
    return offsets


def _numbering(nest: LoopNest, strides: Mapping[str, int]) -> Numbering:
    by_loop = tuple(strides.get(loop[0].name, 0) if len(loop) == 1 else 0 for loop in nest.loops)
    is_joined = len(nest.lanes) > 1 and any(axis.name in strides for axis in nest.lanes)
    return Numbering(by_loop, _offsets(nest.lanes, strides) if is_joined else np.zeros(0, np.int64))


class _Stages:
    """Cuts a graph into tables, and one program for each loop."""

    def __init__(self, graph: Graph, nest: LoopNest, roots: Sequence[Node], threads: int) -> None:
        self._graph, self._nest, self._behind = graph, nest, axes_behind(roots)
        self._counted = {axis.name for loop in nest.loops for axis in loop if _is_counted(axis)}
        self._levels = {names: nest.levels_of(names) for names in set(self._behind.values())}
        self._tabled = self._affordable_tables(roots)
        self.stages = [Stage(count_points(loop)) for loop in nest.loops]
        self.slots: dict[Node, int] = {}
        self._assign_slots(roots)
        for level in reversed(range(len(self.stages))):
            self._add_program(level)
        by_levels = defaultdict(list)
        for node in filter(self._is_given, self.slots):
            if node.detail in self._counted:
                self.stages[self._level_of(node)].counters.append(self.slots[node])
            else:
                by_levels[self._levels[self._behind[node]]].append(node)
        for levels, nodes in by_levels.items():
            self._add_tables(levels, nodes, threads)

    def _affordable_tables(self, roots: Sequence[Node]) -> Collection[Node]:
        """Lower the size of a table until all of them together are small."""
        nest, most_values = self._nest, loops.MAX_TABLE_VALUES
        while True:
            small = {names for names in self._levels if nest.is_tabled(names, most_values)}
            tabled = {n for n, names in self._behind.items() if names in small and not n.loops}
            read = {o for n in self._behind if n not in tabled for o in n.operands}.union(roots)
            sizes = [nest.table_size(self._behind[node]) for node in read & tabled]
            if sum(sizes) <= _MAX_TABLED_VALUES or most_values <= 1:
                return tabled
            most_values //= 4

    def _is_given(self, node: Node) -> bool:
        return node.operator == "input" or node in self._tabled

    def _level_of(self, node: Node) -> int:
        return max(self._levels[self._behind[node]], default=0)

    def _assign_slots(self, nodes: Iterable[Node]) -> None:
        for node in nodes:
            self.slots.setdefault(node, len(self.slots))

    def _add_program(self, level: int) -> None:
        def is_ready(node: Node) -> bool:
            is_earlier = not node.loops and self._level_of(node) < level
            return node.constant is None and (is_earlier or self._is_given(node))

        outputs = [n for n in self.slots if self._level_of(n) == level and not self._is_given(n)]
        if not outputs:
            return
        ready = list(
            filter(is_ready, in_order(outputs, lambda n: () if is_ready(n) else n.operands))
        )
        self._assign_slots(ready)
        inputs = {node: self._graph.input(str(self.slots[node])) for node in ready}
        stage = self.stages[level]
        stage.program = flatten([self._graph.replace(node, inputs) for node in outputs])
        stage.inputs = tuple(map(int, stage.program.inputs))
        stage.outputs = tuple(self.slots[node] for node in outputs)

    def _add_tables(self, levels: Sequence[int], nodes: Sequence[Node], threads: int) -> None:
        """Tabulate nodes over some loops, with the lanes last so that a block lies in one piece."""
        nest = self._nest
        order = sorted(levels, key=lambda level: nest.loops[level] is nest.lanes)
        axes = [axis for level in order for axis in nest.loops[level]]
        columns = coded_columns(all_values(axes), {})
        by_name = point_strides(axes)
        strides = tuple(
            by_name[loop[-1].name] if level in levels else 0
            for level, loop in enumerate(nest.loops)
        )
        for node, values in zip(nodes, Runner(nodes).run(columns, threads), strict=True):
            self.stages[self._level_of(node)].tables.append(
                SweepTable(self.slots[node], values, strides)
            )
