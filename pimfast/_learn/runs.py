"""The runs of a log as columns, and the workloads of each region name."""

import math
from array import array
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from pimfast._learn.workloads import Floats, Integers, Mask, Workloads
from pimfast._model.behaviour import Parameter
from pimfast._model.expression import Expression, Name, apply
from pimfast._model.machine import FULL_RANK_DPUS
from pimfast._parse.traces import Column, Traces, Value

_DPU_BITS = 18


@dataclass(frozen=True, eq=False)
class Runs:
    """The fields of `Run`. A run without repetition marks has its `start` for both."""

    traces: Traces
    names: tuple[str, ...]
    name_codes: Integers
    file_codes: Integers
    gap_start: Integers
    start: Integers
    first_repetition: Integers
    last_repetition: Integers
    stop: Integers
    gap_stop: Integers
    is_marked: Mask
    columns: Mapping[str, Column]

    def sites(self, start: int, stop: int) -> Integers:
        return self.traces.event_sites[self.traces.call_events[start:stop]]

    def events_of(self, *calls: str) -> Mask:
        is_wanted = np.array([site.call in calls for site in self.traces.sites], dtype=bool)
        return is_wanted[self.traces.event_sites]

    def greatest(self, by_event: Integers | Mask, start: Integers, stop: Integers) -> Integers:
        """Return the greatest value among the calls of each range, or 0 for an empty one."""
        by_call = np.zeros(len(self.traces.call_events) + 1, dtype=by_event.dtype)
        by_call[:-1] = by_event[self.traces.call_events]
        bounds = np.stack([start, stop], axis=1).ravel()
        return np.where(stop > start, np.maximum.reduceat(by_call, bounds)[::2], 0)

    def where(self, number: int) -> str:
        run = self.traces.runs[number]
        return f"{run.file}:{run.line}"


def tabulate(traces: Traces) -> Runs:
    names: dict[str, int] = {}
    files: dict[str, int] = {}
    fields = array("q")
    cells: dict[str, list[Value]] = {}
    for number, run in enumerate(traces.runs):
        marks = run.repetition_starts or (run.start,)
        fields.extend(
            (names.setdefault(run.name, len(names)), files.setdefault(run.file, len(files)))
        )
        fields.extend((run.gap_start, run.start, marks[0], marks[-1], run.stop, run.gap_stop))
        fields.append(len(run.repetition_starts))
        for key, value in run.workload.items():
            if key not in cells:
                cells[key] = [math.nan] * len(traces.runs)
            cells[key][number] = value
    table = np.frombuffer(fields, dtype=np.int64).reshape(len(traces.runs), -1).T
    name, file, gap_start, start, first, last, stop, gap_stop, n_marks = table
    columns = {key: _finite(Column.of(cells.pop(key))) for key in list(cells)}
    bounds = gap_start, start, first, last, stop, gap_stop
    return Runs(traces, tuple(names), name, file, *bounds, n_marks > 0, columns)


def workloads_of(runs: Runs, name: str) -> Workloads:
    own = np.flatnonzero(runs.name_codes == runs.names.index(name))
    columns = {key: c for key, c in runs.columns.items() if not np.isnan(c.values[own]).all()}
    parameters = {key: _parameter(column.take(own)) for key, column in columns.items()}
    known = [
        key
        for key in ("n_dpus", "n_ranks")
        if key in columns and not columns[key].words and (columns[key].values[own] > 0).all()
    ]
    definitions: dict[str, Expression] = {}
    if known == ["n_ranks"] or (len(known) == 2 and _allocates_ranks(runs)):
        definitions["n_dpus"] = apply("dpus_in_ranks", Name("n_ranks"))
        if len(known) == 1:
            columns["n_dpus"] = Column(_observed_dpus(runs, columns["n_ranks"].values))
    elif known:
        definitions["n_ranks"] = apply("ranks_for_dpus", Name("n_dpus"))
        if len(known) == 1:
            columns["n_ranks"] = Column(_observed_ranks(runs, columns["n_dpus"].values))
    return Workloads(columns, own, parameters, definitions)


def _finite(column: Column) -> Column:
    return Column(np.where(np.isfinite(column.values), column.values, np.nan), column.words)


def _parameter(column: Column) -> Parameter:
    values = np.unique(column.values[~np.isnan(column.values)])
    if column.words:
        return Parameter(tuple(column.words[int(code)] for code in values))
    return Parameter((), float(values[0]), float(values[-1]))


def _allocates_ranks(runs: Runs) -> bool:
    return bool(runs.events_of("dpu_alloc_ranks").any() and not runs.events_of("dpu_alloc").any())


def _largest_sets(runs: Runs) -> tuple[Integers, Integers, float]:
    """Return the DPUs and ranks of each run's largest set, and the most DPUs that a rank has."""

    def logged(name: str, limit: int) -> Integers:
        column = runs.traces.arguments.get(name)
        if column is None or column.words:
            return np.zeros(len(runs.traces.event_sites), dtype=np.int32)
        return np.clip(np.nan_to_num(column.values), 0, limit - 1).astype(np.int32)

    dpus, ranks = logged("n_dpus", 1 << _DPU_BITS), logged("n_ranks", 1 << (31 - _DPU_BITS))
    largest = runs.greatest((ranks << _DPU_BITS | dpus) * (dpus > 0), runs.start, runs.stop)
    both = (dpus > 0) & (ranks > 0)
    per_rank = np.ceil(dpus[both] / ranks[both]).max() if both.any() else FULL_RANK_DPUS
    return largest % (1 << _DPU_BITS), largest >> _DPU_BITS, min(per_rank, FULL_RANK_DPUS)


def _observed_dpus(runs: Runs, n_ranks: Floats) -> Floats:
    dpus, ranks, per_rank = _largest_sets(runs)
    shown = (dpus > 0) & ((ranks == n_ranks) | (ranks == 0))
    # A run that never uses its whole set takes the size from one with as many ranks.
    sizes = dict(zip(n_ranks[shown].tolist(), dpus[shown].tolist(), strict=True))
    borrowed = [sizes.get(wanted, wanted * per_rank) for wanted in n_ranks.tolist()]
    return np.where(shown, dpus, borrowed).astype(np.float64)


def _observed_ranks(runs: Runs, n_dpus: Floats) -> Floats:
    dpus, ranks, per_rank = _largest_sets(runs)
    least = np.ceil(n_dpus / per_rank)
    return np.where(dpus == n_dpus, np.maximum(ranks, least), least)
