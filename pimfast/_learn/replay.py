"""Running a learnt block on the training workloads, to see whether it makes their calls."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from pimfast._formula.expression import Expression, substitute
from pimfast._io.types import Mask
from pimfast._learn.phases import Stretches
from pimfast._learn.scope import Scope
from pimfast._learn.workloads import Integers, TrainingSet
from pimfast._model.regions import Block, Call, Loop, Step
from pimfast._parse.traces import Site, Traces

_ROWS_AT_ONCE = 1 << 17


def replays(block: Block, stretches: Stretches, workloads: TrainingSet, traces: Traces) -> Mask:
    """Return whether the block makes the calls of each stretch, with all its exact arguments."""
    replay = _Replay(traces, stretches.stop, stretches.lengths, np.ones(len(stretches), dtype=bool))
    scope, owners = Scope(workloads, stretches.runs), np.arange(len(stretches))
    end = replay.block(block, scope, owners, stretches.start)
    replay.agrees[end != stretches.stop] = False
    return replay.agrees


@dataclass
class _Replay:
    """Each row of a scope has an owner, which is its stretch, and a place in the log.

    Without places, a walk only counts calls. A loop does that first, to place its iterations.
    """

    traces: Traces
    stops: Integers
    lengths: Integers
    agrees: Mask

    def block(
        self, block: Block, scope: Scope, owners: Integers, places: Integers | None
    ) -> Integers:
        """Return where each row ends, or how many calls it makes."""
        ends = np.zeros(len(scope), dtype=np.int64) if places is None else places.astype(np.int64)
        for step in block if len(scope) else ():
            ends += self._length(step, scope, owners, None if places is None else ends)
        return ends

    def _length(
        self, step: Step, scope: Scope, owners: Integers, places: Integers | None
    ) -> Integers:
        lengths = np.zeros(len(scope), dtype=np.int64)
        if isinstance(step, Call):
            if places is not None:
                self._compare(step, scope, owners, places)
            return lengths + 1
        if isinstance(step, Loop):
            return self._loop(step, scope, owners, places)
        taken = scope.values_of(step.is_taken) != 0
        for side, rows in ((step.then, taken), (step.otherwise, ~taken)):
            start = None if places is None else places[rows]
            lengths[rows] = self.block(side, scope.select(rows), owners[rows], start)
            lengths[rows] -= 0 if start is None else start
        return lengths

    def _loop(
        self, loop: Loop, scope: Scope, owners: Integers, places: Integers | None
    ) -> Integers:
        wanted = np.nan_to_num(scope.values_of(loop.iterations))
        counts = np.clip(wanted, 0, len(self.traces.call_events) + 1).astype(np.int64)
        self.agrees[np.bincount(owners, counts, len(self.stops)) > self.lengths] = False
        counts *= self.agrees[owners]
        lengths = np.zeros(len(scope), dtype=np.int64)
        for rows, indices in _iterations(counts):
            inner = scope.select(rows).counting(loop.index, indices)
            sizes = self.block(loop.body, inner, owners[rows], None)
            if places is not None:
                before = np.cumsum(sizes) - sizes
                offsets = before - before[np.searchsorted(rows, rows)]
                self.block(loop.body, inner, owners[rows], places[rows] + lengths[rows] + offsets)
            np.add.at(lengths, rows, sizes)
        return lengths

    def _compare(self, call: Call, scope: Scope, owners: Integers, places: Integers) -> None:
        traces = self.traces
        events = traces.call_events[np.minimum(places, len(traces.call_events) - 1)]
        site = traces.sites.index(Site(call.name, call.kernel, call.site))
        same = (places < self.stops[owners]) & (traces.event_sites[events] == site)
        earlier: dict[str, Expression] = {}
        for name, formula in call.arguments.items():
            earlier[f"call.{name}"] = expression = substitute(formula.expression, earlier)
            if formula.approximate or (column := traces.arguments.get(name)) is None:
                continue
            logged = column.values[events]
            absent = ~np.isfinite(logged)
            if column.words:
                logged = np.array(column.words)[np.nan_to_num(logged).astype(int)]
            same &= absent | (scope.values_of(expression) == logged)
        self.agrees[owners[~same]] = False


def _iterations(counts: Integers) -> Iterator[tuple[Integers, Integers]]:
    """Yield the row and the index of all iterations, a batch at a time."""
    ends = np.cumsum(counts)
    for start in range(0, int(ends[-1]), _ROWS_AT_ONCE):
        numbers = np.arange(start, min(start + _ROWS_AT_ONCE, ends[-1]))
        rows = np.searchsorted(ends, numbers, side="right")
        yield rows, numbers - (ends - counts)[rows]
