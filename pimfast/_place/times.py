"""Kernel and CPU times from what the user gives: numbers, formulas or measurements."""

import math
import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal
from enum import Enum
from functools import lru_cache
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from pimfast._api.description import Api
from pimfast._api.hardware import Hardware
from pimfast._errors import InputError, counted, warn
from pimfast._fit.fitting import fit_formula
from pimfast._formula.expression import Expression, Number
from pimfast._formula.formula import Formula
from pimfast._formula.tree import Leaf
from pimfast._io.checks import checked_mapping
from pimfast._io.frames import Frame, as_array, durations_us, is_missing, plain_cell
from pimfast._io.types import StrPath, Value
from pimfast._io.units import MICROSECONDS, is_result, named_units, plain_number
from pimfast._model.categories import Categories, category_words
from pimfast._model.workloads import Cells, check_unused_columns, named_columns
from pimfast._parse.tables import read_table

# Microseconds as a number or a formula, a duration, or measurements as a CSV file or a table.
TimeSource = (
    float | timedelta | StrPath | Frame | Mapping[str, Cells] | Sequence[Mapping[str, Value]]
)
Times = TimeSource | Mapping[str, TimeSource] | None
_TimeColumn = tuple[float | str, ...]

_TIME_COLUMNS = ("time", "latency")
_THREADS = "n_threads"


@dataclass(frozen=True)
class _Measurements:
    columns: tuple[tuple[str, _TimeColumn], ...]
    times_us: tuple[float, ...]

    def by_threads(self) -> dict[str, "_Measurements"]:
        columns, groups = dict(self.columns), {}
        threads = np.array(columns.pop(_THREADS, ()))
        for count in np.unique(threads).tolist():
            rows = np.flatnonzero(threads == count)
            groups[counted(plain_number(count), "thread")] = _Measurements(
                tuple((name, tuple(cells[r] for r in rows)) for name, cells in columns.items()),
                tuple(self.times_us[row] for row in rows),
            )
        return groups


def cpu_formulas(cpu: Times, parameters: Categories, machine: Hardware) -> dict[str, Formula]:
    """Return each way to use the CPU. Measurements give one for each value of `n_threads`."""
    formulas = {}
    for name, source in _by_name(cpu, "cpu").items():
        if _is_formula(source):
            formulas[name or "cpu"] = _given(machine.api, source, "cpu")
            continue
        own = {n: w for n, w in parameters.items() if n not in _device_settings(machine.api)}
        measured = _read(machine.api, source, "cpu", own | {_THREADS: ()})
        for threads, part in (measured.by_threads() or {"": measured}).items():
            formulas[", ".join(filter(None, (name, threads))) or "cpu"] = _fitted(part, machine)
    return formulas


def kernel_formulas(kernel: Times, parameters: Categories, machine: Hardware) -> dict[str, Formula]:
    """Return the time of each named kernel or, under the empty name, of all together."""
    return {
        name: _given(machine.api, source, "kernel")
        if _is_formula(source)
        else _fitted(_read(machine.api, source, "kernel", parameters), machine)
        for name, source in _by_name(kernel, "kernel").items()
    }


def given_expressions(api: Api, cpu: Times, kernel: Times) -> list[Expression]:
    """Return those of the times that are formulas."""
    return [
        _given(api, source, side).expression
        for side, times in (("cpu", cpu), ("kernel", kernel))
        for source in _by_name(times, side).values()
        if _is_formula(source)
    ]


def has_measurements(cpu: Times, kernel: Times) -> bool:
    sources = [*_by_name(cpu, "cpu").values(), *_by_name(kernel, "kernel").values()]
    return not all(map(_is_formula, sources))


def _is_file(text: str) -> bool:
    return bool(re.search(r"\.(csv|tsv|txt|gz|xz|bz2)$", text, re.IGNORECASE)) or (
        len(text) < 255 and Path(text).is_file()
    )


def _by_name(sources: Any, side: str) -> Mapping[str, Any]:
    if sources is None:
        return {}
    if isinstance(sources, Mapping) and not sources.keys() & _time_columns(side).keys():
        return checked_mapping(side, sources, '{"fast": "0.002 * n"}')
    return {"": sources}


def _device_settings(api: Api) -> set[str]:
    return {*api.arguments.widths, *api.arguments.settings}


def _time_columns(side: str) -> dict[str, float]:
    """Return the names that a column of times may have, best first, and each one's unit."""
    return named_units((side, *_TIME_COLUMNS), MICROSECONDS)


def _is_formula(source: object) -> bool:
    return isinstance(source, Real | Decimal | timedelta | Formula) or (
        isinstance(source, str) and not _is_file(source)
    )


def _given(api: Api, source: Any, side: str) -> Formula:
    if isinstance(source, Formula):
        return source
    try:
        if isinstance(source, str):
            expression = api.parse(source)
        else:
            duration_us = durations_us(side, source)
            expression = Number(float(source if duration_us is None else duration_us))
    except InputError as error:
        raise InputError(f"{side} time: {error}") from None
    if isinstance(expression, Number) and not 0 <= expression.value < math.inf:
        raise InputError(f"the {side} time is {source}; give microseconds, from 0 up")
    return Formula(Leaf(expression), "given")


def _read(api: Api, source: Any, side: str, parameters: Categories) -> _Measurements:
    units_us = _time_columns(side)
    given: dict[str, Any]
    if isinstance(source, str | os.PathLike):
        table = read_table(source, known=[*parameters, *units_us])
        where, place_of = table.file, table.where
        given = {name: column.tolist() for name, column in table.items()}
        numbers = {name for name in parameters if not parameters[name] and name.startswith("b_")}
        for name in table.keys() & {*units_us, *numbers, _THREADS}:
            given[name] = table.parameter_cells(name, ())
    else:
        where, place_of = f"the {side} measurements", lambda row: f"{where}, row {row}"
        given = dict(named_columns(source))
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
        _check_cells(name, cells, len(times), name in (time, _THREADS), place_of)
    others = given.keys() - {time, *used, *_device_settings(api)}
    _warn_of_ignored(where, {name: given[name] for name in given if name in others})
    unit_us = units_us[time] if durations is None else 1
    return _Measurements(
        tuple((name, tuple(cells)) for name, cells in used.items()),
        tuple((np.array(times, dtype=np.float64) * unit_us).tolist()),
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


@lru_cache(maxsize=16)
def _fitted(measured: _Measurements, machine: Hardware) -> Formula:
    """Fit measurements, and keep the result, since callers pass the same data again."""
    return fit_formula(dict(measured.columns), measured.times_us, machine)
