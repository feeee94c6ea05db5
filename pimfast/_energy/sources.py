"""Single readings, from the rows of a table or the lines of a log."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from pimfast._energy.spans import Span, read_spans, repeated
from pimfast._errors import InputError, warn
from pimfast._io.types import Value
from pimfast._io.units import MICROJOULES, MICROSECONDS, named_units
from pimfast._parse.logs import read_traces
from pimfast._parse.tables import read_table
from pimfast._parse.traces import Run

DURATIONS = named_units(
    ("duration", "time", "latency"),
    {unit: MICROSECONDS[unit] / 1e6 for unit in ("s", "ms", "us", "ns")},
)
ENERGIES = named_units(
    ["energy"], {unit: MICROJOULES[unit] / 1e6 for unit in ("J", "mJ", "uJ", "nJ")}
)
# That of Linux's powercap counters.
USUAL_RESOLUTION_MS = 1.0
WORK = {"flops": 1.0, "operations": 1.0}
_NAMES = ("region", "kernel", "name", "call")
_VARIANTS = ("variant", "precision", "dtype")
_NUMBERS = (
    *(*DURATIONS, *ENERGIES, *WORK),
    *("bytes", "repetitions", "temperature_C", "power_W", "resolution_ms"),
)


@dataclass(frozen=True)
class Reading:
    """One row, one closed region, or the repetitions of one span."""

    name: str
    variant: str
    # The readings of one track ran one after the other.
    track: Hashable
    where: str
    numbers: Mapping[str, float]
    # Of repetitions that were timed one by one: the time between them, and each one's temperature.
    gaps_s: float = 0.0
    temperatures_C: Sequence[float] = ()

    def get(self, factors: Mapping[str, float] | str) -> float | None:
        """Return the first of the named quantities that it has, in the base unit."""
        for key, factor in ({factors: 1.0} if isinstance(factors, str) else factors).items():
            if key in self.numbers:
                return self.numbers[key] * factor
        return None


class _Logged(NamedTuple):
    """A reading whose variant is yet to be named."""

    reading: Reading
    # "run", or a span's "kernel" or "region".
    kind: str
    workload: Mapping[str, Value]


def table_readings(path: Path) -> Iterator[Reading]:
    table = read_table(path, known=(*_NAMES, *_VARIANTS, *_NUMBERS))
    names, variants = (
        next((table[key].tolist() for key in keys if key in table), None)
        for keys in (_NAMES, _VARIANTS)
    )
    if names is None:
        raise InputError(f"{path}: no column names the regions; add one called region or kernel")
    columns = {key: table.numbers(key) for key in _NUMBERS if key in table}
    for row, name in enumerate(names):
        if name is None:
            raise InputError(f"{table.where(row)}: the region has no name; fill it in")
        numbers = {key: float(c[row]) for key, c in columns.items() if not math.isnan(c[row])}
        variant = "" if variants is None or variants[row] is None else str(variants[row])
        yield Reading(str(name), variant, str(path), table.where(row), numbers)


def log_readings(path: Path) -> Iterator[Reading]:
    """Read a log's regions. The parameters in which their runs differ name their variants."""
    traces = read_traces(path)
    if traces.simulated:
        warn(f"{path} comes from the simulator: its time and energy are only the host's")
    runs: dict[str, list[Run]] = defaultdict(list)
    for run in traces.runs:
        runs[run.file].append(run)
    logged = [entry for file, own in runs.items() for entry in _logged(file, own)]
    values: dict[tuple[str, str], set[object]] = defaultdict(set)
    kinds = defaultdict(set)
    for reading, kind, workload in logged:
        kinds[reading.name].add(kind)
        for key, value in workload.items():
            values[reading.name, key].add(value)
    for reading, kind, workload in logged:
        words = [
            str(value) if key in _VARIANTS else f"{key}={value}"
            for key, value in workload.items()
            if key in _VARIANTS
            or (key not in reading.numbers and len(values[reading.name, key]) > 1)
        ]
        if kind != "kernel" and len(kinds[reading.name]) > 1:
            words.append(kind)
        yield replace(reading, variant=" ".join(words))


def _logged(file: str, runs: Sequence[Run]) -> Iterator[_Logged]:
    """Yield the spans between a file's runs, and then each closed run with its own."""
    spans = read_spans(file)

    def spans_of(turn: int, workload: Mapping[str, Value]) -> Iterator[_Logged]:
        for streak in repeated(spans.get(turn, ()), USUAL_RESOLUTION_MS):
            yield _Logged(_reading_of(streak, file, turn), streak[0].kind, workload)

    yield from spans_of(0, {})
    for turn, run in enumerate(runs, start=1):
        numbers = {
            key: float(value)
            for key, value in {**run.workload, **run.measurements}.items()
            if key in _NUMBERS and not isinstance(value, str) and not math.isnan(value)
        }
        reading = Reading(run.name, "", file, f"{file}:{run.line}", numbers)
        # Without a sensor, only spans are timed.
        if turn not in spans or reading.get(DURATIONS) is not None:
            yield _Logged(reading, "run", run.workload)
        yield from spans_of(turn, run.workload)


def _reading_of(streak: Sequence[Span], file: str, turn: int) -> Reading:
    """Make one reading of a streak of repetitions."""
    # The counter cannot tell repetitions from their gaps, so each gets its share by time.
    first, last = streak[0], streak[-1]
    busy_us = sum(span.duration_us for span in streak)
    whole_us = max(last.end_us - first.start_us, busy_us) if len(streak) > 1 else busy_us
    numbers = {"duration_us": busy_us, "repetitions": len(streak)}
    if last.energy_uJ is not None:
        energy_uJ = max(last.start_energy_uJ - first.start_energy_uJ + last.energy_uJ, 0)
        numbers["energy_uJ"] = energy_uJ * (busy_us / whole_us if whole_us else 1)
    if first.resolution_ms is not None:
        numbers["resolution_ms"] = first.resolution_ms
    return Reading(
        first.label,
        "",
        (file, turn, first.track),
        f"{file}:{first.line}",
        numbers,
        gaps_s=(whole_us - busy_us) / 1e6,
        temperatures_C=[span.temperature_C for span in streak if span.temperature_C is not None],
    )
