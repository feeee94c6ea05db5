"""The runs of a log as columns, and the workloads of each region name."""

import math
from array import array
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from pimfast._api.hardware import Hardware, default_hardware
from pimfast._formula.expression import Expression
from pimfast._io.types import Floats, Mask, Value
from pimfast._learn.workloads import Integers, TrainingSet
from pimfast._model.regions import Parameter
from pimfast._parse.lines import pairs_field
from pimfast._parse.traces import Column, Traces

# A set's units and groups share one integer, so that the largest set is one maximum.
_UNIT_BITS = 18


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

    def greatest(self, by_event: Integers | Mask, start: Integers, stop: Integers) -> Integers:
        """Return the greatest value among the calls of each range, or 0 for an empty one."""
        by_call = np.zeros(len(self.traces.call_events) + 1, dtype=by_event.dtype)
        by_call[:-1] = by_event[self.traces.call_events]
        bounds = np.stack([start, stop], axis=1).ravel()
        return np.where(stop > start, np.maximum.reduceat(by_call, bounds)[::2], 0)

    def workload_text(self, number: int) -> str:
        return pairs_field(self.traces.runs[number].workload)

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


def workloads_of(runs: Runs, name: str, machine: Hardware | None = None) -> TrainingSet:
    """Return one region's workloads. The `machine` may be unknown, since a log lacks it."""
    own = np.flatnonzero(runs.name_codes == runs.names.index(name))
    columns = {key: c for key, c in runs.columns.items() if not np.isnan(c.values[own]).all()}
    parameters = {key: _parameter(column.take(own)) for key, column in columns.items()}
    api = runs.traces.api
    units, groups = api.arguments.units, api.arguments.groups
    known = [
        key
        for key in (units, groups)
        if key in columns and not columns[key].words and (columns[key].values[own] > 0).all()
    ]
    definitions: dict[str, Expression] = {}
    if known and units and groups:
        is_by_groups = known == [groups] or (len(known) == 2 and _allocates_groups(runs))
        given = groups if is_by_groups else units
        derived, definition = api.other_width(given)
        definitions[derived] = definition
        if len(known) == 1:
            observe = _observed_units if is_by_groups else _observed_groups
            columns[derived] = Column(observe(runs, columns[given].values))
    return TrainingSet(machine or default_hardware(api), columns, own, parameters, definitions)


def _finite(column: Column) -> Column:
    return Column(np.where(np.isfinite(column.values), column.values, np.nan), column.words)


def _parameter(column: Column) -> Parameter:
    values = np.unique(column.values[~np.isnan(column.values)])
    if column.words:
        return Parameter(tuple(column.words[int(code)] for code in values))
    return Parameter((), float(values[0]), float(values[-1]))


def _allocates_groups(runs: Runs) -> bool:
    roles = runs.traces.api.calls
    return {site.call for site in runs.traces.sites}.intersection(roles.acquire) == {
        roles.acquire_groups
    }


def _largest_sets(runs: Runs) -> tuple[Integers, Integers, float]:
    """Return the units and groups of each run's largest set, and the most units in a group."""

    def logged(name: str, limit: int) -> Integers:
        column = runs.traces.arguments.get(name)
        if column is None or column.words:
            return np.zeros(len(runs.traces.event_sites), dtype=np.int32)
        return np.clip(np.nan_to_num(column.values), 0, limit - 1).astype(np.int32)

    names, group_size = runs.traces.api.arguments, runs.traces.api.machine.group_size
    units, groups = (
        logged(names.units, 1 << _UNIT_BITS),
        logged(names.groups, 1 << (31 - _UNIT_BITS)),
    )
    largest = runs.greatest((groups << _UNIT_BITS | units) * (units > 0), runs.start, runs.stop)
    both = (units > 0) & (groups > 0)
    per_group = np.ceil(units[both] / groups[both]).max() if both.any() else group_size
    return largest % (1 << _UNIT_BITS), largest >> _UNIT_BITS, min(per_group, group_size)


def _observed_units(runs: Runs, n_groups: Floats) -> Floats:
    units, groups, per_group = _largest_sets(runs)
    shown = (units > 0) & ((groups == n_groups) | (groups == 0))
    # A run that never uses its whole set takes the size from one with as many groups.
    sizes = dict(zip(n_groups[shown].tolist(), units[shown].tolist(), strict=True))
    borrowed = [sizes.get(wanted, wanted * per_group) for wanted in n_groups.tolist()]
    return np.where(shown, units, borrowed).astype(np.float64)


def _observed_groups(runs: Runs, n_units: Floats) -> Floats:
    units, groups, per_group = _largest_sets(runs)
    least = np.ceil(n_units / per_group)
    return np.where(units == n_units, np.maximum(groups, least), least)
