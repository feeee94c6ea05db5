"""Ruling out whole boxes of a grid by bounds, and the part that is then left to walk."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from pimfast._evaluate.runner import Runner, schedule_of
from pimfast._graph.graph import BLOCKS
from pimfast._graph.program import Program
from pimfast._model.axes import Axis, count_points, point_strides
from pimfast._sweep import _native
from pimfast._sweep.loops import axes_behind
from pimfast._sweep.reductions import Candidates, Reduction

# A smaller grid is walked at once.
MIN_POINTS_TO_PRUNE = 2**14


class PruningCosts(NamedTuple):
    """What pruning and walking cost, roughly, in evaluations of one point by the interpreter."""

    leaf_points: int
    bound_cost: float
    # Of one point in a walk, which shares most terms between points.
    walk_cost: float


_STRAIGHT = PruningCosts(_native.BLOCK_LANES, bound_cost=250, walk_cost=1 / 20)
_WITH_LOOPS = PruningCosts(16, bound_cost=4, walk_cost=1)


class Pruned(NamedTuple):
    kept: Candidates
    # The first and the end position on each axis of what remains, or nothing.
    remaining: list[tuple[int, int]]
    n_boxes: int
    n_points: int


@dataclass(frozen=True)
class Pruning:
    """It holds data only, so that a Dask worker can run it."""

    program: Program
    axes: Sequence[Axis]
    reduction: Reduction
    effort: PruningCosts

    def run(self, chunk: int, report: Callable[[float], object] | None = None) -> Pruned:
        reduction, axes = self.reduction, list(map(self._described, self.axes))
        try:
            schedule = schedule_of(self.program)
            return Pruned(
                *_native.prune(schedule, axes, reduction.kind, reduction.size, *self.effort, report)
            )
        except _native.FrontTooLarge:
            raise reduction.front_too_large() from None

    def _described(self, axis: Axis) -> tuple[object, ...]:
        """Return the fields of a `GridAxis`, which csrc/sweep/pruning.hpp has."""
        inputs, values = self.program.inputs, axis.values
        listed = (
            (np.zeros(0), values.start, values.step)
            if isinstance(values, range)
            else (values, 0, 0)
        )
        position = inputs.index(axis.name) if axis.name in inputs else -1
        return len(axis), *listed, position, point_strides(self.reduction.per).get(axis.name, 0)


def plan_pruning(
    objectives: Runner, axes: Sequence[Axis], reduction: Reduction, n_threads: int
) -> Pruning:
    """Set up pruning, which has one thread where `n_threads` would share the walk."""
    effort = _STRAIGHT
    if objectives.has_loops:
        behind = axes_behind(objectives.outputs)
        names = set[str]().union(*(behind[node] for node in behind if node.operator in BLOCKS))
        n_runs = count_points([axis for axis in axes if axis.name in names])
        effort = _WITH_LOOPS._replace(walk_cost=n_runs / count_points(axes))
    shared = effort._replace(walk_cost=effort.walk_cost / n_threads)
    return Pruning(objectives.program, axes, reduction, shared)


@dataclass(frozen=True)
class Subgrid:
    whole: Sequence[Axis]
    spans: Sequence[tuple[int, int]]

    @property
    def axes(self) -> tuple[Axis, ...]:
        pairs = zip(self.whole, self.spans, strict=True)
        return tuple(replace(axis, values=axis.values[first:end]) for axis, (first, end) in pairs)

    def narrowed(self, reduction: Reduction) -> Reduction:
        if not reduction.per:
            return reduction
        by_name = {axis.name: axis for axis in self.axes}
        per = tuple(by_name[axis.name] for axis in reduction.per)
        return replace(reduction, size=count_points(per), per=per)

    def in_whole(self, found: Candidates) -> Candidates:
        """Number points as the whole grid does."""
        own, whole = point_strides(self.axes), point_strides(self.whole)
        numbered = found.copy()
        numbered["point"] = sum(
            (found["point"] // own[axis.name] % (end - first) + first) * whole[axis.name]
            for axis, (first, end) in zip(self.whole, self.spans, strict=True)
        )
        return numbered
