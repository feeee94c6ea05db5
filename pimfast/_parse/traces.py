"""Parsed traces, as columns.

A log repeats itself, so each distinct combination of site and arguments is stored once, as an
event, and a call is only the number of its event.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Value = int | float | str


@dataclass(frozen=True)
class Site:
    """A canonical call name, its kernel and its `FILE:LINE`; the last two may be empty."""

    call: str
    kernel: str
    location: str


@dataclass(frozen=True)
class Column:
    """Numbers, or codes into the sorted `words` if there are any. NaN means absent."""

    values: NDArray[np.float64]
    words: tuple[str, ...] = ()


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

    sites: tuple[Site, ...]
    runs: tuple[Run, ...]
    # For each event: its site, and its arguments. n_dpus=0 and n_ranks=0 are absent.
    event_sites: NDArray[np.int32]
    arguments: Mapping[str, Column]
    # For each call: its event, and its measurements (NaN if absent), with time as latency_us.
    call_events: NDArray[np.int32]
    measurements: Mapping[str, NDArray[np.float64]]
    # The ranges of calls that a `[##] ... | backend=simulator` line covers.
    simulated: tuple[tuple[int, int], ...] = ()
