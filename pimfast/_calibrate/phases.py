"""Reading a table of phase totals, and finding the calls within each from a behaviour model."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

from pimfast._api.description import Api
from pimfast._api.hardware import Hardware
from pimfast._calibrate.measurements import check_names
from pimfast._calibrate.totals import Part, Total
from pimfast._errors import InputError, suggest, warn
from pimfast._io.checks import checked_names
from pimfast._io.types import StrPath, Value
from pimfast._io.units import LATENCY, MICROSECONDS
from pimfast._model.regions import Call, Region, calls_in, formulas_in
from pimfast._model.sites import is_at_or_from
from pimfast._model.unroll import MadeCall, unroll
from pimfast._parse.tables import CsvTable, read_table


@dataclass(frozen=True)
class _Phase:
    column: str
    metric: str
    # What takes the column's unit to the metric's.
    factor: float
    calls: tuple[Call, ...]


def read_totals(
    paths: Iterable[StrPath],
    region: Region,
    groups: Mapping[str, str | Sequence[str]],
    rename: Mapping[str, str],
    machine: Hardware,
) -> dict[str, list[Total]]:
    """Return the totals of each metric. `groups` names the calls or sites within each column."""
    phases = [
        _phase(machine.api, column, selectors, region) for column, selectors in groups.items()
    ]
    totals: dict[str, list[Total]] = {phase.metric: [] for phase in phases}
    contents_of = cache(partial(_contents, region, phases, machine))
    for path in paths:
        table = read_table(path, known={*region.parameters, *groups, *rename})
        check_names(list(rename), table, f"column in {table.file} named")
        table = replace(table, columns={rename.get(n, n): column for n, column in table.items()})
        values = {phase.column: table.numbers(phase.column) for phase in phases}
        n_unusable = 0
        for row, workload in enumerate(_workloads(table, region, phases)):
            try:
                contents = contents_of(tuple(workload.items()))
            except InputError as error:
                raise InputError(f"{table.where(row)}: {error}") from None
            for phase, (parts, kernel_us) in zip(phases, contents, strict=True):
                value = float(values[phase.column][row]) * phase.factor - kernel_us
                if parts and 0 < value < math.inf:
                    totals[phase.metric].append(Total(parts, value))
                elif parts:
                    n_unusable += 1
        if n_unusable:
            warn(f"{table.file}: left out {n_unusable} totals that are empty or not positive")
    if not all(totals.values()):
        raise InputError("no row has a usable total; give positive numbers for calls that are made")
    return totals


def _phase(api: Api, column: str, selectors: str | Sequence[str], region: Region) -> _Phase:
    calls: list[Call] = []
    listed = (
        selectors.split(",") if isinstance(selectors, str) else checked_names(column, selectors)
    )
    for selector in listed:
        name, kernel = api.canonical_call(selector)
        matches = [
            call
            for call in calls_in(region.body)
            if is_at_or_from(call.site, selector.strip())
            or (call.name == name and kernel in ("", call.kernel))
        ]
        if not matches:
            known = {
                word for call in calls_in(region.body) for word in (call.label, call.site) if word
            }
            raise InputError(
                f"{column}: {region.name} has no call or site {selector!r}; "
                + suggest(selector, known)
            )
        calls += matches
    if energy := re.search(r"energy_\w*J$", column):
        return _Phase(column, energy[0], 1, tuple(calls))
    unit = column.rpartition("_")[2]
    if unit not in MICROSECONDS:
        raise InputError(
            f"the total {column!r} has no unit; end its name in _s, _ms, _us, _ns or energy_uJ"
        )
    for call in calls:
        if call.name == api.calls.launch and call.kernel_time is None:
            raise InputError(
                f"{column} holds the kernel of {call.label} @ {call.site}, whose time the model "
                "lacks and which a platform must not hold; leave this total out"
            )
    return _Phase(column, LATENCY, MICROSECONDS[unit], tuple(calls))


def _workloads(table: CsvTable, region: Region, phases: Sequence[_Phase]) -> list[dict[str, Value]]:
    timed = [call.kernel_time for phase in phases for call in phase.calls if call.kernel_time]
    unused = [call.kernel_time for call in calls_in(region.body) if call.kernel_time not in timed]
    names = {name for f in formulas_in(region.body) if f not in unused for name in f.names}
    columns = {}
    for name in sorted(region.parameters_behind(names)):
        if name not in table:
            raise InputError(
                f"{table.file}: has no column for the parameter {name}; add it, or rename one of "
                f"{', '.join(table)}"
            )
        columns[name] = cells = table.parameter_cells(name, region.parameters[name].categories)
        if None in cells:
            raise InputError(f"{table.where(cells.index(None))}: {name} is empty; fill it in")
    return [
        {name: cell for name, cells in columns.items() if (cell := cells[row]) is not None}
        for row in range(len(table.lines))
    ]


def _contents(
    region: Region, phases: Sequence[_Phase], machine: Hardware, pairs: Iterable[tuple[str, Value]]
) -> list[tuple[tuple[Part, ...], float]]:
    """Return each phase's calls in one workload, and the kernel time among its total."""
    workload = dict(pairs)
    made, scope = list(unroll(region, workload, machine)), region.defined(workload, machine)
    contents = []
    for phase in phases:
        own = [one for one in made if any(one.call is call for call in phase.calls)]
        times = [one.call.kernel_time for one in own if phase.metric == LATENCY]
        kernel_us = sum(float(machine.value_of(time.expression, scope)) for time in times if time)
        contents.append((_parts(own, machine), kernel_us))
    return contents


def _parts(calls: Sequence[MadeCall], machine: Hardware) -> tuple[Part, ...]:
    api, counts = machine.api, Counter[Part]()
    distinct = Counter((made.call.name, tuple(made.arguments.items())) for made in calls)
    for (call, pairs), count in distinct.items():
        arguments = api.completed(dict(pairs), machine.value_of)
        sizes = {name: float(arguments.get(name, 0)) for name in api.arguments.physical_sizes}
        if not all(0 <= size < math.inf for size in sizes.values()):
            raise InputError(f"this workload gives {call} the sizes {sizes}; check its parameters")
        counts[Part.of(api, call, arguments)] += count
    return tuple(replace(part, count=count) for part, count in counts.items())
