"""Single readings, from the rows of a table or the lines of a log."""

import math
import re
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from pimfast._errors import InputError, warn
from pimfast._io.streams import as_utf8, lines_of, read_chunks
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
WORK = {"flops": 1.0, "operations": 1.0}
_NAMES = ("region", "kernel", "name", "call")
_VARIANTS = ("variant", "precision", "dtype")
_NUMBERS = (
    *(*DURATIONS, *ENERGIES, *WORK),
    *("bytes", "repetitions", "temperature_C", "power_W", "resolution_ms"),
)
_SPAN = re.compile(
    r"\[==\] (?P<label>\S+) \| e_span=(?P<kind>kernel|region) depth=(?P<depth>\d+)"
    r" \|(?P<numbers>( \w+=\d+\.?\d*)+)\s*"
)


@dataclass(frozen=True)
class Reading:
    """One row, one closed region, or one span."""

    name: str
    variant: str
    # The readings of one track ran one after the other.
    track: Hashable
    where: str
    numbers: Mapping[str, float]

    def get(self, factors: Mapping[str, float] | str) -> float | None:
        """Return the first of the named quantities that it has, in the base unit."""
        for key, factor in ({factors: 1.0} if isinstance(factors, str) else factors).items():
            if key in self.numbers:
                return self.numbers[key] * factor
        return None


class _Logged(NamedTuple):
    name: str
    # "run", or a span's "kernel" or "region".
    kind: str
    track: Hashable
    file: str
    line: int
    workload: Mapping[str, Value]
    pairs: Mapping[str, Value]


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
    """A variant is made of the parameters in which the runs of a region differ."""
    traces = read_traces(path)
    if traces.simulated:
        warn(f"{path} comes from the simulator: its time and energy are only the host's")
    runs: dict[str, dict[int, Run]] = defaultdict(dict)
    for run in traces.runs:
        runs[run.file][run.line] = run
    logged = [entry for file, own in runs.items() for entry in _logged(file, own)]
    values: dict[tuple[str, str], set[object]] = defaultdict(set)
    kinds = defaultdict(set)
    for entry in logged:
        kinds[entry.name].add(entry.kind)
        for key, value in entry.workload.items():
            values[entry.name, key].add(value)
    for entry in logged:
        numbers = {
            key: float(value)
            for key, value in entry.pairs.items()
            if key in _NUMBERS and not isinstance(value, str) and not math.isnan(value)
        }
        words = [
            str(value) if key in _VARIANTS else f"{key}={value}"
            for key, value in entry.workload.items()
            if key in _VARIANTS or (key not in numbers and len(values[entry.name, key]) > 1)
        ]
        if entry.kind != "kernel" and len(kinds[entry.name]) > 1:
            words.append(entry.kind)
        where = f"{entry.file}:{entry.line}"
        yield Reading(entry.name, " ".join(words), entry.track, where, numbers)


def _logged(file: str, runs: Mapping[int, Run]) -> Iterator[_Logged]:
    """Yield a file's closed runs, which `runs` has by line, each followed by its spans."""
    spans = defaultdict(list)
    for opening, line, span in _spans(file):
        spans[opening].append((line, span))
    for opening, run in runs.items():
        pairs = {**run.workload, **run.measurements}
        yield _Logged(run.name, "run", file, file, opening, run.workload, pairs)
        for line, span in spans[opening]:
            # All kernels follow one another. Regions do so only at one depth.
            track = (file, opening, span["kind"] == "region" and span["depth"])
            pairs = {k: float(text) for k, text in re.findall(r"(\w+)=(\S+)", span["numbers"])}
            label = unquote(span["label"])
            yield _Logged(label, span["kind"], track, file, line, run.workload, pairs)


def _spans(file: str) -> Iterator[tuple[int, int, re.Match[str]]]:
    """Yield each span with the line on which its run opens, and its own."""
    opening = 0
    for line, text in enumerate(lines_of(as_utf8(read_chunks(file))), start=1):
        if text.startswith(b"[>>]"):
            opening = line
        elif text.startswith(b"[==]") and b"e_span=" in text:
            if not (span := _SPAN.fullmatch(text.decode(errors="replace"))):
                raise InputError(
                    f"{file}:{line}: expected `[==] LABEL | e_span=KIND depth=N | readings`; "
                    "mend or remove the line"
                )
            yield opening, line, span
