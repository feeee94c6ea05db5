"""Parsed traces, as columns.

A log repeats itself, so each distinct combination of site and arguments is stored once, as an
event, and a call is only the number of its event.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from pimfast._api.description import Api
from pimfast._io.types import Mask, Value
from pimfast._io.units import plain_number
from pimfast._model.regions import Call

KERNEL_KEY = "e_kernel"


@dataclass(frozen=True)
class Site:
    """A canonical call name, its kernel and its `FILE:LINE`; the last two may be empty."""

    call: str
    kernel: str
    location: str

    @classmethod
    def of(cls, call: Call) -> "Site":
        return cls(call.name, call.kernel, call.site)


@dataclass(frozen=True)
class Column:
    """Numbers, or codes into the sorted `words` if there are any. NaN means absent."""

    values: NDArray[np.float64]
    words: tuple[str, ...] = ()

    @classmethod
    def of(cls, cells: Sequence[Value]) -> "Column":
        """Store cells, with NaN for absent ones. Among words, numbers become words too."""
        if str not in set(map(type, cells)):
            return cls(np.array(cells, dtype=np.float64))
        spelling = {
            cell: cell if isinstance(cell, str) else str(plain_number(cell))
            for cell in set(cells)
            if isinstance(cell, str) or not math.isnan(cell)
        }
        words = sorted(set(spelling.values()))
        codes = {word: code for code, word in enumerate(words)}
        values = [codes[spelling[cell]] if cell in spelling else math.nan for cell in cells]
        return cls(np.array(values, dtype=np.float64), tuple(words))

    def tolist(self) -> list[Value | None]:
        """Return each cell as a word, an int, a float or None."""
        decode = (lambda code: self.words[int(code)]) if self.words else plain_number
        return [None if math.isnan(cell) else decode(cell) for cell in self.values.tolist()]

    def take(self, rows: NDArray[np.integer] | NDArray[np.bool_]) -> "Column":
        return Column(self.values[rows], self.words)


@dataclass(frozen=True)
class Run:
    """One closed region. Its calls are those from `start` up to `stop`."""

    name: str
    # The opening pairs, plus keys that only repetition marks or the closing mark give.
    workload: Mapping[str, Value]
    closing: Mapping[str, Value]
    # From the closing mark's last field, such as energy_uJ.
    measurements: Mapping[str, float]
    start: int
    stop: int
    # The first call after each `[--]`.
    repetition_starts: tuple[int, ...]
    # The calls outside regions that lie before this one are those from `gap_start` up to `start`.
    # Those from `stop` up to `gap_stop` lie after it. A gap never crosses files or broken runs.
    gap_start: int
    gap_stop: int
    file: str
    line: int


@dataclass(frozen=True, eq=False, repr=False)
class Traces:
    """The calls and regions of one or more logs. `pimfast.read_traces` makes them."""

    api: Api

    sites: tuple[Site, ...]
    runs: Sequence[Run]
    # For each event: its site, and its arguments. A set's size of 0 is absent.
    event_sites: NDArray[np.int32]
    arguments: Mapping[str, Column]
    # For each call: its event, and its measurements (NaN if absent), with time as latency_us.
    call_events: NDArray[np.int32]
    measurements: Mapping[str, NDArray[np.float64]]
    # The ranges of calls that a `[##] ... | backend=simulator` line covers.
    simulated: tuple[tuple[int, int], ...] = ()
    files: tuple[str, ...] = ()
    # Those that a line with `blocking=1` covers: their time includes the work that they queued.
    awaited: tuple[tuple[int, int], ...] = ()
    # The files that held trace lines, which nothing that is made from them may write over.
    inputs: tuple[Path, ...] = ()
    # The pairs of each distinct line that says what a run `lacks`, or which `device` it ran on.
    remarks: tuple[Mapping[str, str], ...] = ()

    def __repr__(self) -> str:
        return (
            f"<Traces: {len(self.runs)} runs, {len(self.call_events)} calls, "
            f"{len(self.sites)} sites>"
        )


def device_of(traces: Traces) -> tuple[str, int]:
    """Return the devices that the traces name, and the bytes of the largest one's memory or 0."""
    named = [remark for remark in traces.remarks if "device" in remark]
    sizes_B = (remark.get("memory_B", "") for remark in named)
    names = ", ".join(dict.fromkeys(remark["device"] for remark in named))
    return names, max((int(size) for size in sizes_B if size.isdecimal()), default=0)


def sites_of_calls(traces: Traces) -> NDArray[np.int32]:
    return traces.event_sites[traces.call_events]


def are_calls_to(traces: Traces, *names: str) -> Mask:
    """Tell for each event whether it is a call with one of these names."""
    is_named = np.array([site.call in names for site in traces.sites], dtype=np.bool_)
    return is_named[traces.event_sites]


def on_hardware(traces: Traces) -> NDArray[np.bool_]:
    """Return, for each call, whether no simulator is known to have made it."""
    return ~calls_within(traces, traces.simulated)


def calls_within(traces: Traces, ranges: Iterable[tuple[int, int]]) -> Mask:
    mask = np.zeros(len(traces.call_events), dtype=bool)
    for start, stop in ranges:
        mask[start:stop] = True
    return mask
