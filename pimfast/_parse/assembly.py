"""Turning the parser's raw columns into Traces."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, overload
from urllib.parse import unquote

import numpy as np
from numpy.typing import NDArray

from pimfast._api.description import Api
from pimfast._io.types import Value
from pimfast._io.units import LATENCY, LATENCY_UNITS, in_base_unit, plain_number
from pimfast._parse.lines import pairs_in
from pimfast._parse.traces import KERNEL_KEY, Column, Run, Site, Traces

if TYPE_CHECKING:
    from pimfast._parse._native import Log

_FIELDS_OF_RUN = 12
_ABSENT_BITS = 0x7FF8 << 48
_CACHED_MARKERS = 4096
_FloatColumns = dict[str, NDArray[np.float64]]


def assemble(api: Api, log: "Log", files: Sequence[str]) -> Traces:
    if log["dropped_calls"]:
        _drop_unused_events(log)
    # A log writes %20 for a space within a word, and likewise the characters that structure it.
    log["words"] = list(map(unquote, log["words"]))
    log["region_names"] = list(map(unquote, log["region_names"]))
    for name in api.arguments.widths:
        if (counts := log["arguments"].get(name)) is not None:
            counts[counts == 0] = np.nan
    columns = {name: _decode(cells, log["words"]) for name, cells in log["arguments"].items()}
    arguments = {name: column for name, column in columns.items() if _has_any(column.values)}
    sites, event_sites = _canonical_sites(api, log, arguments.pop(KERNEL_KEY, None))
    measurements = _with_latency_us(log["call_measurements"])
    return Traces(
        api=api,
        sites=sites,
        runs=_LazyRuns(log, files),
        event_sites=event_sites,
        arguments=arguments,
        call_events=log["call_events"],
        measurements={name: v for name, v in measurements.items() if _has_any(v)},
        simulated=tuple(log["simulated"]),
        files=tuple(files),
        awaited=tuple(log["awaited"]),
        remarks=tuple(map(pairs_in, dict.fromkeys(log["remarks"]))),
    )


def _has_any(values: NDArray[np.float64]) -> bool:
    return not (np.isnan(values[:64]).all() and np.isnan(values).all())


def _drop_unused_events(log: "Log") -> None:
    """Forget the events that only broken runs had."""
    used = np.zeros(len(log["event_sites"]), dtype=bool)
    used[log["call_events"]] = True
    log["call_events"] = (np.cumsum(used, dtype=np.int32) - 1)[log["call_events"]]
    log["event_sites"] = log["event_sites"][used]
    for name, cells in log["arguments"].items():
        log["arguments"][name] = cells[used]


def _value_of(cells: NDArray[np.float64], row: int, words: Sequence[str]) -> Value | None:
    """Decode a cell. A word is stored as a NaN whose low bits are one more than its number."""
    cell = cells.item(row)
    if not math.isnan(cell):
        return plain_number(cell)
    word = cells.view(np.uint64).item(row) & 0xFFFFFFFF
    return words[word - 1] if word else None


def _decode(cells: NDArray[np.float64], words: Sequence[str]) -> Column:
    bits = cells.view(np.uint64)
    if not words or bits.view(np.int64).max(initial=0) <= _ABSENT_BITS:
        return Column(cells)
    distinct, positions = np.unique(bits, return_inverse=True)
    values = [_value_of(distinct.view(np.float64), row, words) for row in range(len(distinct))]
    column = Column.of([math.nan if value is None else value for value in values])
    return Column(column.values[positions], column.words)


def _canonical_sites(
    api: Api, log: "Log", kernels: Column | None
) -> tuple[tuple[Site, ...], NDArray[np.int32]]:
    """Merge the spellings of a site, and split it by the kernel that `e_kernel` names."""
    written = log["event_sites"]
    spellings = [(text, "") for text in log["sites"]]
    if kernels is not None:
        numbers: dict[tuple[str, str], int] = {}
        keys = (
            (log["sites"][site], "" if kernel is None else str(kernel))
            for site, kernel in zip(written.tolist(), kernels.tolist(), strict=True)
        )
        written = np.fromiter((numbers.setdefault(key, len(numbers)) for key in keys), np.int32)
        spellings = list(numbers)
    sites: dict[Site, int] = {}
    used = np.zeros(len(spellings), dtype=bool)
    used[written] = True
    renumbered = np.zeros(len(spellings), dtype=np.int32)
    for index in np.flatnonzero(used):
        text, given_kernel = spellings[index]
        name, _, location = text.partition("@")
        call, kernel = api.canonical_call(name)
        site = Site(call, given_kernel or unquote(kernel), location.strip())
        renumbered[index] = sites.setdefault(site, len(sites))
    return tuple(sites), renumbered[written]


def _with_latency_us(measurements: _FloatColumns) -> _FloatColumns:
    """Join the latencies of all units. Where a line has several, the first of those counts."""
    converted = {name: v for name, v in measurements.items() if name not in LATENCY_UNITS}
    for name, unit_us in LATENCY_UNITS.items():
        if (times := measurements.get(name)) is None:
            continue
        if name != LATENCY:
            times = in_base_unit(times, unit_us)
        if LATENCY in converted:
            times = np.where(np.isnan(converted[LATENCY]), times, converted[LATENCY])
        converted[LATENCY] = times
    return converted


class _LazyRuns(Sequence[Run]):
    """Makes each Run when it is asked for: a million of them would outweigh their log."""

    def __init__(self, log: "Log", files: Sequence[str]) -> None:
        self._rows = log["runs"].reshape(-1, _FIELDS_OF_RUN)
        self._names, self._words = log["region_names"], log["words"]
        self._marker_names, self._parameters = log["marker_names"], log["parameters"]
        self._measurements = _with_latency_us(log["run_measurements"])
        self._repetition_starts = log["repetition_starts"]
        self._files = files
        self._cache: dict[int, dict[str, Value]] = {}

    def __len__(self) -> int:
        return len(self._rows)

    def __iter__(self) -> Iterator[Run]:
        return (self._run(row.tolist()) for row in self._rows)

    @overload
    def __getitem__(self, index: int) -> Run: ...
    @overload
    def __getitem__(self, index: slice) -> tuple[Run, ...]: ...
    def __getitem__(self, index: int | slice) -> Run | tuple[Run, ...]:
        rows = self._rows[index].tolist()
        return tuple(map(self._run, rows)) if isinstance(index, slice) else self._run(rows)

    def _run(self, row: list[int]) -> Run:
        opening, repetition, closing, measured, start, stop, gap_start, gap_stop = row[:8]
        repetitions_start, repetitions_stop, file, line = row[8:]
        workload = self._pairs(opening)
        later = (self._pairs(repetition) if repetition >= 0 else {}) | self._pairs(closing)
        if not later.keys() <= workload.keys():
            workload = workload | {key: later[key] for key in later if key not in workload}
        return Run(
            self._names[self._marker_names.item(opening)],
            workload,
            self._pairs(closing),
            self._measured(measured) if measured >= 0 else {},
            start,
            stop,
            tuple(self._repetition_starts[repetitions_start:repetitions_stop].tolist()),
            gap_start,
            gap_stop,
            self._files[file],
            line,
        )

    def _pairs(self, marker: int) -> dict[str, Value]:
        if (pairs := self._cache.get(marker)) is None:
            if len(self._cache) >= _CACHED_MARKERS:
                self._cache.clear()
            pairs = self._cache[marker] = {
                name: value
                for name, cells in self._parameters.items()
                if (value := _value_of(cells, marker, self._words)) is not None
            }
        return pairs

    def _measured(self, row: int) -> Mapping[str, float]:
        values = {name: cells.item(row) for name, cells in self._measurements.items()}
        return {name: value for name, value in values.items() if not math.isnan(value)}
