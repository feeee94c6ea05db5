"""Kernel and CPU times from what the user gives: numbers, formulas or measurements."""

import math
import re
from collections.abc import Mapping, Sequence
from datetime import timedelta
from decimal import Decimal
from functools import lru_cache
from numbers import Real
from pathlib import Path
from typing import Any

from pimfast._api.description import Api
from pimfast._api.hardware import Hardware
from pimfast._columns.categories import Categories
from pimfast._columns.workloads import Cells
from pimfast._errors import InputError, listed
from pimfast._formula.expression import Expression, Number
from pimfast._formula.formula import Formula
from pimfast._formula.tree import Leaf
from pimfast._io.checks import checked_mapping
from pimfast._io.frames import Frame, durations_us
from pimfast._io.types import StrPath, Value
from pimfast._parse.benchmarks import THREADS
from pimfast._place.measurements import MeasuredTimes, device_settings, read_times, time_columns

# Microseconds as a number or a formula, a duration, or measurements as a CSV file or a table.
TimeSource = (
    float | timedelta | StrPath | Frame | Mapping[str, Cells] | Sequence[Mapping[str, Value]]
)
Times = TimeSource | Mapping[str, TimeSource] | None


def cpu_formulas(cpu: Times, parameters: Categories, machine: Hardware) -> dict[str, Formula]:
    """Return each way to use the CPU. Measurements give one for each value of `n_threads`."""
    formulas = {}
    for name, source in _by_name(cpu, "cpu").items():
        if _is_formula(source):
            formulas[name or "cpu"] = _given(machine.api, source, "cpu")
            continue
        own = {n: w for n, w in parameters.items() if n not in device_settings(machine.api)}
        for program, measured in read_times(
            machine.api, source, "cpu", own | {THREADS: ()}
        ).items():
            for threads, part in (measured.by_threads() or {"": measured}).items():
                way = ", ".join(filter(None, (name, program, threads))) or "cpu"
                formulas[way] = _fitted(part, machine.api)
    return formulas


def kernel_formulas(kernel: Times, parameters: Categories, machine: Hardware) -> dict[str, Formula]:
    """Return the time of each named kernel or, under the empty name, of all together."""
    formulas = {}
    for name, source in _by_name(kernel, "kernel").items():
        if _is_formula(source):
            formulas[name] = _given(machine.api, source, "kernel")
            continue
        programs = read_times(machine.api, source, "kernel", parameters)
        if len(programs) > 1:
            raise InputError(f"{source}: times {listed(programs)}; give a file for each kernel")
        formulas[name] = _fitted(*programs.values(), machine.api)
    return formulas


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
    return bool(re.search(r"\.(csv|tsv|txt|json|gz|xz|bz2)$", text, re.IGNORECASE)) or (
        len(text) < 255 and Path(text).is_file()
    )


def _by_name(sources: Any, side: str) -> Mapping[str, Any]:
    if sources is None:
        return {}
    if isinstance(sources, Mapping) and not sources.keys() & time_columns(side).keys():
        return checked_mapping(side, sources, '{"fast": "0.002 * n"}')
    return {"": sources}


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


@lru_cache(maxsize=16)
def _fitted(measured: MeasuredTimes, api: Api) -> Formula:
    """Fit measurements, and keep the result, since callers pass the same data again."""
    from pimfast._fit.fitting import checked_samples, fit_time
    from pimfast._fit.vocabulary import Grammar

    widths = api.arguments.widths
    return fit_time(checked_samples(dict(measured.columns), measured.times_us, widths), Grammar())
