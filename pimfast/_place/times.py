"""Kernel and CPU times from what the user gives: numbers, formulas or measurements."""

import math
import os
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import lru_cache
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from pimfast._errors import InputError, warn
from pimfast._evaluate.columns import named_columns
from pimfast._model.expression import Number
from pimfast._model.formula import Formula
from pimfast._model.syntax import parse_expression
from pimfast._model.tree import Leaf
from pimfast._parse.tables import read_table
from pimfast._units import MICROSECONDS

# Microseconds as a number or a formula, or measurements as a CSV file or a data frame.
TimeSource = Any
Cells = tuple[float | str, ...]

_TIME_COLUMNS = ("time", "latency")
_MEASUREMENT = re.compile(r"_(ns|us|ms|s|[num]?J|W)$")
_PIM_SETTINGS = ("n_dpus", "n_ranks", "n_tasklets")
_THREADS = "n_threads"


@dataclass(frozen=True)
class _Measurements:
    columns: tuple[tuple[str, Cells], ...]
    times_us: tuple[float, ...]

    def by_threads(self) -> dict[str, "_Measurements"]:
        columns, groups = dict(self.columns), {}
        threads = np.array(columns.pop(_THREADS, ()))
        for count in np.unique(threads).tolist():
            rows = np.flatnonzero(threads == count)
            groups[f"{count:g} thread{'s' * (count != 1)}"] = _Measurements(
                tuple((name, tuple(cells[r] for r in rows)) for name, cells in columns.items()),
                tuple(self.times_us[row] for row in rows),
            )
        return groups


def cpu_formulas(cpu: Any, parameters: Collection[str]) -> dict[str, Formula]:
    """Return each way to use the CPU. Measurements give one for each value of `n_threads`."""
    formulas = {}
    for name, source in _by_name(cpu, "cpu").items():
        if _is_formula(source):
            formulas[name or "cpu"] = _given(source, "cpu")
            continue
        measured = _read(source, "cpu", {*parameters, _THREADS} - set(_PIM_SETTINGS))
        for threads, part in (measured.by_threads() or {"": measured}).items():
            formulas[", ".join(filter(None, (name, threads))) or "cpu"] = _fitted(part)
    return formulas


def kernel_formulas(kernel: Any, parameters: Collection[str]) -> dict[str, Formula]:
    """Return the time of each named kernel or, under the empty name, of all together."""
    return {
        name: _given(source, "kernel")
        if _is_formula(source)
        else _fitted(_read(source, "kernel", parameters))
        for name, source in _by_name(kernel, "kernel").items()
    }


def _is_file(text: str) -> bool:
    return bool(re.search(r"\.(csv|tsv|txt|gz|xz|bz2)$", text, re.IGNORECASE)) or (
        len(text) < 255 and Path(text).is_file()
    )


def _by_name(sources: Any, side: str) -> Mapping[str, TimeSource]:
    if sources is None:
        return {}
    is_named = isinstance(sources, Mapping) and not sources.keys() & _time_columns(side).keys()
    return sources if is_named else {"": sources}


def _time_columns(side: str) -> dict[str, float]:
    """Return the names that a column of times may have, best first, and each one's unit."""
    return {
        f"{stem}_{unit}": unit_us
        for stem in (side, *_TIME_COLUMNS)
        for unit, unit_us in MICROSECONDS.items()
    }


def _is_formula(source: TimeSource) -> bool:
    return isinstance(source, Real) or (isinstance(source, str) and not _is_file(source))


def _given(source: str | float, side: str) -> Formula:
    try:
        expression = parse_expression(source) if isinstance(source, str) else Number(float(source))
    except InputError as error:
        raise InputError(f"{side} time: {error}") from None
    if isinstance(expression, Number) and not 0 <= expression.value < math.inf:
        raise InputError(f"the {side} time is {source}; give microseconds, from 0 up")
    return Formula(Leaf(expression), "given")


def _read(source: TimeSource, side: str, parameters: Collection[str]) -> _Measurements:
    units_us = _time_columns(side)
    if isinstance(source, str | os.PathLike):
        table = read_table(source, known=[*parameters, *units_us])
        where, place_of = table.file, table.where
        columns = {name: column.tolist() for name, column in table.items()}
        for name in table.keys() & {*units_us, _THREADS}:
            table.numbers(name)
    else:
        where, place_of = f"the {side} measurements", lambda row: f"{where}, row {row}"
        columns = {n: np.ravel(cells).tolist() for n, cells in named_columns(source).items()}
    time = next((name for name in units_us if name in columns), None)
    if time is None or not columns[time]:
        raise InputError(f"{where}: no times; put them in a column {side}_us, _ms, _s or _ns")
    used = [name for name in columns if name in parameters]
    for name in [*used, time]:
        _check_cells(name, columns[name], len(columns[time]), name in (time, _THREADS), place_of)
    _warn_of_ignored(where, {n: c for n, c in columns.items() if n not in (*used, *_PIM_SETTINGS)})
    return _Measurements(
        tuple((name, tuple(columns[name])) for name in used),  # type: ignore[arg-type]
        tuple((np.array(columns[time], dtype=np.float64) * units_us[time]).tolist()),
    )


def _check_cells(name: str, cells: list[Any], n_rows: int, is_amount: bool, place_of: Any) -> None:
    if len(cells) != n_rows:
        raise InputError(f"{name} has {len(cells)} values for {n_rows} times; give one for each")
    for row, cell in enumerate(cells):
        if not isinstance(cell, str | int | float) or cell != cell:
            raise InputError(f"{place_of(row)}: {name} is empty; fill it in, or drop the row")
        if is_amount and (isinstance(cell, str) or not 0 <= cell < math.inf):
            raise InputError(f"{place_of(row)}: {name} is {cell!r}; give a number from 0 up")


def _warn_of_ignored(where: str, columns: Mapping[str, list[Any]]) -> None:
    varying = [
        name
        for name, cells in columns.items()
        if not _MEASUREMENT.search(str(name)) and len(set(map(str, cells))) > 1
    ]
    if varying:
        warn(
            f"{where}: the fit ignores {', '.join(map(str, varying))}; to use a column, name it "
            "after a parameter of the model, or give it a value in the workload"
        )


@lru_cache(maxsize=16)
def _fitted(measured: _Measurements) -> Formula:
    """Fitting takes far longer than deciding, and callers pass the same data again and again."""
    from pimfast._calibrate.fitting import fit_formula

    return fit_formula(dict(measured.columns), measured.times_us)
