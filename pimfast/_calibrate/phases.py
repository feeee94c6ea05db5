"""Reading tables of timed phases, and finding the calls within each from behaviour models.

A table has one of two forms. Either each row is one phase, and names its program and its sites;
or each row is one workload, with a column for each phase.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from pimfast._api.description import Api
from pimfast._api.hardware import Hardware
from pimfast._calibrate.measurements import check_names
from pimfast._calibrate.totals import EqualCalls, Total
from pimfast._columns.workloads import check_unused_columns
from pimfast._errors import InputError, option, suggest, warn
from pimfast._fit.samples import configuration_numbers
from pimfast._io.checks import checked_names
from pimfast._io.types import StrPath, Value
from pimfast._io.units import ENERGY_UNITS, LATENCY, LATENCY_UNITS, MICROSECONDS
from pimfast._model.calls import informative_widths
from pimfast._model.made_calls import CallCounts, tally
from pimfast._model.regions import Block, Region, only_calls
from pimfast._model.selection import selected_calls
from pimfast._parse.tables import CsvTable, read_table

APP, SITES = "app", "sites"
Selectors = Mapping[str, str | Sequence[str]]


@dataclass(frozen=True)
class _Phase:
    """One cell of a table, and the calls whose total it holds."""

    row: int
    column: str
    program: str
    region: Region
    block: Block


def read_totals(
    paths: Iterable[StrPath],
    regions: Mapping[str, Region],
    selectors: Selectors | None,
    rename: Mapping[str, str],
    machine: Hardware,
) -> dict[str, list[Total]]:
    """Return the totals of each metric.

    `regions` has each program by its name, which is empty for a lone one. `selectors` names the
    calls or sites within each column, unless the rows do.
    """
    parameters = {name for region in regions.values() for name in region.parameters}
    known = {*parameters, *rename, *(selectors or (APP, SITES, *LATENCY_UNITS, *ENERGY_UNITS))}
    totals: dict[str, list[Total]] = defaultdict(list)
    for path in paths:
        table = read_table(path, known=known)
        check_names(list(rename), table, f"column in {table.file} named")
        table = table.renamed(rename)
        check_unused_columns(table.file, table.texts, parameters | {APP}, {"repetitions": 1})
        phases = (
            _phases_by_row(machine.api, table, regions)
            if selectors is None
            else _phases_by_column(machine.api, table, regions, selectors)
        )
        for metric, total in _totals(table, list(phases), machine):
            totals[metric].append(total)
    if not totals:
        raise InputError("no row has a usable total; give positive numbers for calls that are made")
    return totals


def _phases_by_column(
    api: Api, table: CsvTable, regions: Mapping[str, Region], selectors: Selectors
) -> Iterator[_Phase]:
    for column, stated in selectors.items():
        listed = stated.split(",") if isinstance(stated, str) else checked_names(column, stated)
        for row, program in enumerate(_programs_of_rows(table, regions)):
            calls = _timed_calls(api, regions[program], column, listed)
            yield _Phase(row, column, program, regions[program], calls)


def _phases_by_row(api: Api, table: CsvTable, regions: Mapping[str, Region]) -> Iterator[_Phase]:
    found = f"its columns are {', '.join(table)}"
    if SITES not in table:
        raise InputError(
            f"{table.file}: has no column {SITES}, for the FILE:LINE of each phase's calls; "
            f"{found}. Add it, or name the calls within each column of totals "
            f"({option('totals', '--total')})"
        )
    times = [name for name in LATENCY_UNITS if name in table]
    columns = times[:1] + [name for name in ENERGY_UNITS if name in table][:1]
    if not columns:
        raise InputError(f"{table.file}: has no column such as latency_ms; {found}. Rename one")
    cells = zip(_programs_of_rows(table, regions), table[SITES].tolist(), strict=True)
    for row, (program, sites) in enumerate(cells):
        if sites is None:
            raise InputError(f"{table.where(row)}: {SITES} is empty; write it like host.c:12")
        for column in columns:
            try:
                calls = _timed_calls(api, regions[program], column, str(sites).split())
            except InputError as error:
                raise InputError(f"{table.where(row)}: {error}") from None
            yield _Phase(row, column, program, regions[program], calls)


def _programs_of_rows(table: CsvTable, regions: Mapping[str, Region]) -> list[str]:
    if "" in regions:
        check_unused_columns(table.file, {APP: table.texts.get(APP, ())}, regions[""].parameters)
    if "" in regions or (len(regions) == 1 and APP not in table):
        return [*regions] * len(table.lines)
    table.require(APP)
    names = list(table.texts[APP])
    for row, name in enumerate(names):
        if name not in regions:
            raise InputError(
                f"{table.where(row)}: {APP} is {name!r}, for which no model was given; "
                f"give one, or {suggest(name, regions)}"
            )
    return names


def _timed_calls(api: Api, region: Region, column: str, selectors: Iterable[str]) -> Block:
    try:
        calls = selected_calls(api, [region], selectors)
    except InputError as error:
        raise InputError(f"{column}: {error}") from None
    is_time = _metric_of(column)[0] == LATENCY
    for call in calls:
        if is_time and call.name == api.calls.launch and call.kernel_time is None:
            raise InputError(
                f"{column} holds the kernel of {call.where}, whose time the model "
                "lacks and which a platform must not hold; leave this total out"
            )
    return only_calls(region.body, calls.__contains__)


def _metric_of(column: str) -> tuple[str, float]:
    """Return a column's metric, and what takes its unit to the metric's."""
    if energy := re.search(r"energy_\w*J$", column):
        return energy[0], 1
    unit = column.rpartition("_")[2]
    if unit not in MICROSECONDS:
        raise InputError(
            f"the total {column!r} has no unit; end its name in _s, _ms, _us, _ns or energy_uJ"
        )
    return LATENCY, MICROSECONDS[unit]


def _totals(
    table: CsvTable, phases: Sequence[_Phase], machine: Hardware
) -> Iterator[tuple[str, Total]]:
    measured = {column: table.numbers(column) for column in {phase.column for phase in phases}}
    cells_of = cache(table.parameter_cells)
    n_unusable = 0
    for phase in phases:
        metric, factor = _metric_of(phase.column)
        cells = {
            name: cells_of(name, phase.region.parameters[name].categories)[phase.row]
            for name in _needed_parameters(table, phase, machine.api)
        }
        workload = {name: cell for name, cell in cells.items() if cell is not None}
        try:
            if empty := sorted(cells.keys() - workload.keys()):
                raise InputError(f"{empty[0]} is empty; fill it in")
            parts, kernel_us = _contents(phase, workload, machine)
        except InputError as error:
            raise InputError(f"{table.where(phase.row)}: {error}") from None
        value = float(measured[phase.column][phase.row]) * factor - kernel_us * (metric == LATENCY)
        if parts and 0 < value < math.inf:
            yield metric, Total(parts, value, phase.program)
        elif parts:
            n_unusable += 1
    if n_unusable:
        warn(f"{table.file}: left out {n_unusable} totals that are empty or not positive")


def _needed_parameters(table: CsvTable, phase: _Phase, api: Api) -> list[str]:
    region = phase.region
    needed = region.parameters_of(phase.block)
    if missing := sorted(needed - table.keys()):
        raise InputError(
            f"{table.file}: has no column for the parameter {missing[0]}; add it, or rename one of "
            f"{', '.join(table)}"
        )
    # A call that did not log its set acts on that of the workload.
    widths = region.parameters_behind(set(informative_widths(api, region))) & table.keys()
    return sorted(needed | widths)


def _contents(
    phase: _Phase, workload: Mapping[str, Value], machine: Hardware
) -> tuple[tuple[EqualCalls, ...], float]:
    """Return a phase's calls in one workload, and the time of their kernels."""
    counts: dict[EqualCalls, float] = defaultdict(float)
    kernel_us = 0.0
    for made in tally(phase.region, phase.block, workload, machine):
        kernel_us += float(made.kernel_us @ made.counts)
        for part, count in _distinct(machine.api, made):
            counts[part] += count
    return tuple(replace(part, count=count) for part, count in counts.items()), kernel_us


def _distinct(api: Api, made: CallCounts) -> Iterator[tuple[EqualCalls, float]]:
    numbers = configuration_numbers(made.arguments, len(made.counts))
    firsts = np.unique(numbers, return_index=True)[1]
    for row, count in zip(firsts, np.bincount(numbers, made.counts).tolist(), strict=True):
        arguments = {name: column[row].item() for name, column in made.arguments.items()}
        sizes = {name: arguments.get(name, 0) for name in api.arguments.physical_sizes}
        if not all(0 <= size < math.inf for size in sizes.values()):
            raise InputError(
                f"this workload gives {made.call.name} the sizes {sizes}; check its parameters"
            )
        yield EqualCalls.of(api, made.call.name, arguments), count
