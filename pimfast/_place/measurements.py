"""Reading measured times of the CPU or of a kernel, from tables and from benchmarks."""

import math
import os
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from itertools import chain, compress
from typing import Any

import numpy as np

from pimfast._api.description import Api
from pimfast._columns.categories import Categories, category_words
from pimfast._columns.workloads import check_unused_columns, named_columns
from pimfast._errors import InputError, counted, listed, warn
from pimfast._io.frames import as_array, durations_us, is_missing, plain_cell
from pimfast._io.streams import open_file
from pimfast._io.types import Value
from pimfast._io.units import MICROSECONDS, is_result, named_units, plain_number
from pimfast._parse.benchmarks import (
    FORMATS,
    THREADS,
    UNNAMED,
    Benchmark,
    is_benchmark_file,
    is_other_output,
    read_benchmarks,
    what_it_seems,
)
from pimfast._parse.tables import parse_table

_TimeColumn = tuple[float | str, ...]
_TIME_COLUMNS = ("time", "latency")


@dataclass(frozen=True)
class MeasuredTimes:
    columns: tuple[tuple[str, _TimeColumn], ...]
    times_us: tuple[float, ...]

    def by_threads(self) -> dict[str, "MeasuredTimes"]:
        columns, groups = dict(self.columns), {}
        threads = np.array(columns.pop(THREADS, ()))
        for count in np.unique(threads).tolist():
            rows = np.flatnonzero(threads == count)
            groups[counted(plain_number(count), "thread")] = MeasuredTimes(
                tuple((name, tuple(cells[r] for r in rows)) for name, cells in columns.items()),
                tuple(self.times_us[row] for row in rows),
            )
        return groups


def device_settings(api: Api) -> set[str]:
    return {*api.arguments.widths, *api.arguments.settings}


def time_columns(side: str) -> dict[str, float]:
    """Return the names that a column of times may have, best first, and each one's unit."""
    return named_units((side, *_TIME_COLUMNS), MICROSECONDS)


def read_times(
    api: Api, source: Any, side: str, parameters: Categories
) -> dict[str, MeasuredTimes]:
    """Return the measurements of each program. A lone one has the empty name."""
    if not isinstance(source, str | os.PathLike):
        where, given = f"the {side} measurements", dict(named_columns(source))
        return {
            "": _checked(api, given, side, parameters, where, lambda row: f"{where}, row {row}")
        }
    file, start, chunks = open_file(source)
    if is_benchmark_file(start):
        programs = _benchmark_columns(api, read_benchmarks(start, chunks, file), parameters, file)
        return {
            name if len(programs) > 1 else "": _checked(
                api, given, side, parameters, file, lambda _: file
            )
            for name, given in programs.items()
        }
    units_us = time_columns(side)
    table = None
    if not is_other_output(start):
        table = parse_table(chunks, file, known=[*parameters, *units_us])
    if table is None or table.keys().isdisjoint(units_us):
        raise InputError(
            f"{file}: no times, and it {what_it_seems(start)}; put them in a column {side}_us, "
            f"_ms, _s or _ns, or give {FORMATS}"
        )
    given = {name: column.tolist() for name, column in table.items()}
    numbers = {name for name in parameters if not parameters[name] and name.startswith("b_")}
    for name in table.keys() & {*units_us, *numbers, THREADS}:
        given[name] = table.parameter_cells(name, ())
    return {"": _checked(api, given, side, parameters, file, table.where)}


def _benchmark_columns(
    api: Api, benchmarks: Sequence[Benchmark], parameters: Categories, file: str
) -> dict[str, dict[str, Any]]:
    """Return the columns of each program that has times for the model's parameters."""
    rows: dict[str, list[dict[str, Value]]] = defaultdict(list)
    for name, values, times_us in benchmarks:
        named = {THREADS if key == "threads" else key: value for key, value in values.items()}
        rows[name] += [named | {"time_us": time_us} for time_us in times_us]
    sizes = [n for n, words in parameters.items() if not words and not n.startswith("b_")]
    sizes = [name for name in sizes if name not in (THREADS, *device_settings(api))]
    programs = {}
    for name, own in rows.items():
        columns = {key: [row.get(key) for row in own] for key in dict.fromkeys(chain(*own))}
        if THREADS in columns:
            columns[THREADS] = [count or 1 for count in columns[THREADS]]
        others = [
            k for k in columns if k not in (*parameters, "time_us") and len({*columns[k]}) > 1
        ]
        lacking = [size for size in sizes if size not in columns]
        if len(others) == len(lacking) == 1:
            # A benchmark often leaves its one size unnamed, or has a name of its own for it.
            if not UNNAMED.fullmatch(others[0]):
                warn(f"{file}: {others[0]} is taken for the model's {lacking[0]}")
            columns[lacking[0]] = columns.pop(others[0])
        elif others:
            raise InputError(
                f"{file}: the times of {name} differ in {listed(others)}, which the model lacks; "
                f"add {others[0]}=VALUE to the workload, or name the benchmark's parameters after "
                f"the model's: {', '.join(sorted(sizes)) or 'none'}"
            )
        programs[name] = columns
    # A benchmark without a size times something else, if others have one.
    return {n: c for n, c in programs.items() if c.keys() & set(sizes)} or programs


def _checked(
    api: Api,
    given: dict[str, Any],
    side: str,
    parameters: Categories,
    where: str,
    place_of: Callable[[int], str],
) -> MeasuredTimes:
    units_us = time_columns(side)
    check_unused_columns(where, given, parameters, {"repetitions": 1, "operations": 1})
    time = next((name for name in (*units_us, side, *_TIME_COLUMNS) if name in given), None)
    # Durations carry their own unit, whatever their column is called.
    durations = None if time is None else durations_us(time, given[time])
    if time is None or (durations is None and time not in units_us):
        raise InputError(f"{where}: no times; put them in a column {side}_us, _ms, _s or _ns")
    times = _cells(time, given[time] if durations is None else durations, ())
    if not times:
        raise InputError(f"{where}: no times; give at least one row")
    used = {
        name: _cells(name, given[name], parameters[name]) for name in given if name in parameters
    }
    for name, cells in (*used.items(), (time, times)):
        _check_cells(name, cells, len(times), name in (time, THREADS), place_of)
    others = given.keys() - {time, *used, *device_settings(api)}
    _warn_of_ignored(where, {name: given[name] for name in given if name in others})
    unit_us = units_us[time] if durations is None else 1
    succeeded = [time > 0 for time in times]
    if not any(succeeded):
        raise InputError(f"{where}: every time is 0, as if all runs had failed; measure again")
    if not all(succeeded):
        warn(f"{where}: left out {counted(succeeded.count(False), 'time')} of 0, as failed runs")
    return MeasuredTimes(
        tuple((name, tuple(compress(cells, succeeded))) for name, cells in used.items()),
        tuple(time * unit_us for time in compress(times, succeeded)),
    )


def _cells(name: str, values: Any, words: Sequence[str]) -> list[Any]:
    """Return a column as plain Python values. It may hold words that the model never saw."""
    array = as_array(name, values, keep_objects=True).ravel()
    if array.dtype.kind in "mM":
        raise InputError(f"{name} carries its own unit; give plain numbers")

    def plain(cell: Any) -> Any:
        is_word = bool(words) and isinstance(cell, Enum | bool)
        return category_words(name, cell, words).item() if is_word else plain_cell(name, cell)

    return [plain(cell) for cell in array.tolist()]


def _check_cells(
    name: str, cells: list[Any], n_rows: int, is_amount: bool, place_of: Callable[[int], str]
) -> None:
    if len(cells) != n_rows:
        raise InputError(f"{name} has {len(cells)} values for {n_rows} times; give one for each")
    for row, cell in enumerate(cells):
        if is_missing(cell):
            raise InputError(f"{place_of(row)}: {name} is empty; fill it in, or drop the row")
        if is_amount and (isinstance(cell, str) or not 0 <= cell < math.inf):
            raise InputError(f"{place_of(row)}: {name} is {cell!r}; give a number from 0 up")


def _warn_of_ignored(where: str, columns: Mapping[str, Any]) -> None:
    varying = [
        name
        for name, cells in columns.items()
        if not is_result(str(name)) and len(set(map(str, as_array(name, cells).flat))) > 1
    ]
    if varying:
        warn(
            f"{where}: the fit ignores {', '.join(map(str, varying))}; to use a column, name it "
            "after a parameter of the model, or give it a value in the workload"
        )
