"""From traces to the rows that each call's tree is fitted on."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pimfast._calibrate.samples import Columns, Floats, Indices, Mask
from pimfast._calibrate.vocabulary import PHYSICAL_SIZES
from pimfast._errors import InputError, suggest, warn
from pimfast._model.calls import LATENCY, SIZES, implied_arguments
from pimfast._model.numeric import evaluate
from pimfast._parse.traces import Column, Traces

SYNC = "dpu_sync"
CALLBACK = "dpu_callback"
ASYNCHRONOUS = "b_async"
MEMORY = "memory"
MRAM = "MRAM"

_NOT_ADDITIVE = re.compile(r"throughput|bandwidth|power|temperature|latency", re.IGNORECASE)
_MOST_ROWS = 200_000


@dataclass(frozen=True)
class Rows:
    """The measurements of one call. `positions` are their places among the calls of the traces."""

    columns: Columns
    values: Floats
    positions: Indices

    def take(self, chosen: Mask) -> "Rows":
        columns = {name: column[chosen] for name, column in self.columns.items()}
        return Rows(columns, self.values[chosen], self.positions[chosen])


def additive_metrics(traces: Traces) -> list[str]:
    """Return latency and whatever else adds up over calls, which rates and readings do not."""
    found = [
        name for name in traces.measurements if name == LATENCY or not _NOT_ADDITIVE.search(name)
    ]
    if not found:
        raise InputError(
            "found no timed call; give a log with lines like `[::] dpu_load | n_dpus=64 | "
            "latency_us=310`, or a CSV file with the columns call and latency_us"
        )
    return found


def site_numbers(traces: Traces) -> NDArray[np.int32]:
    return traces.event_sites[traces.call_events]


def measured(traces: Traces, metric: str) -> Floats:
    """Return a metric for each call. In a CSV file, any column of numbers may serve as one."""
    if metric in traces.measurements:
        return traces.measurements[metric]
    if metric in traces.arguments and not traces.arguments[metric].words:
        return traces.arguments[metric].values[traces.call_events]
    raise InputError(
        f"no call has the measurement {metric!r}; {suggest(metric, traces.measurements)}"
    )


def charged(traces: Traces, metric: str) -> Floats:
    """Return what each call is charged, or NaN where its measurement says nothing of its cost.

    An asynchronous call returns at once, and the next blocking call waits for it. Where that is a
    dpu_sync after calls of one kind, they share the whole time by their payloads.
    """
    values = measured(traces, metric).copy()
    queued = np.nan_to_num(_numbers(traces, ASYNCHRONOUS)) != 0
    if not queued.any():
        return values
    sites = site_numbers(traces)
    payloads = np.fmax(_numbers(traces, "total_payload_B"), 1)
    n_lost = 0
    for start, stop in np.flatnonzero(np.diff(queued, prepend=0, append=0)).reshape(-1, 2):
        calls = np.array([traces.sites[site].call for site in sites[start:stop]])
        waiter = traces.sites[sites[stop]] if stop < len(sites) else None
        is_work = calls != CALLBACK
        if waiter and waiter.call == SYNC and len(set(calls[is_work])) == 1:
            shares = np.where(is_work, payloads[start:stop], np.nan)
            values[start:stop] = values[start : stop + 1].sum() * shares / np.nansum(shares)
            values[stop] = np.nan
        else:
            # Rows of a CSV file without sites need not be in the order of the calls.
            stop += bool(waiter and (waiter.call == SYNC or waiter.location))
            values[start:stop] = np.nan
            n_lost += stop - start
    if n_lost:
        warn(
            f"left out the {metric} of {n_lost} calls that were asynchronous or waited for such "
            f"calls; follow each kind with {SYNC}, or drop {ASYNCHRONOUS} if times hold the wait"
        )
    return values


def rows_by_call(traces: Traces, metric: str, values: Floats) -> Iterator[tuple[str, Rows]]:
    sites = site_numbers(traces)
    for call in sorted({site.call for site in traces.sites}):
        is_call = np.array([site.call == call for site in traces.sites])
        positions = np.flatnonzero(is_call[sites] & ~np.isnan(values))
        found = values[positions]
        # An energy counter may well not move during a call, but a clock does.
        usable = np.isfinite(found) & (found > 0 if metric == LATENCY else found >= 0)
        if not usable.all():
            warn(f"{call}: left out {np.sum(~usable)} of {len(usable)} for impossible {metric}")
        positions = positions[usable]
        if len(positions) > _MOST_ROWS:
            positions = np.sort(
                np.random.default_rng(0).choice(positions, _MOST_ROWS, replace=False)
            )
        if len(positions):
            yield call, rows_at(traces, call, positions, values)


def rows_at(traces: Traces, call: str, positions: Indices, values: Floats) -> Rows:
    """Gather the arguments of some calls, with all the sizes that they imply."""
    events = traces.call_events[positions]
    logged = {name: column.take(events) for name, column in traces.arguments.items()}
    logged = {name: column for name, column in logged.items() if not np.isnan(column.values).all()}
    sizes = _completed_sizes(call, logged, len(positions))
    others = {name: _filled(name, column) for name, column in logged.items() if name not in SIZES}
    kept = {name: column for name, column in others.items() if column is not None}
    complete = np.ones(len(positions), dtype=np.bool_)
    for name, column in sizes.items():
        if (lacking := complete & ~(np.isfinite(column) & (column >= 0))).any():
            if lacking.sum() == complete.sum():
                raise InputError(f"{call}: no call has a usable {name}; give sizes of 0 or more")
            warn(
                f"{call}: left out {lacking.sum()} of {len(lacking)} calls without a usable {name}"
            )
            complete &= ~lacking
    return Rows({**sizes, **kept}, values[positions], positions).take(complete)


def check_names(names: Sequence[str], known: Collection[str], what: str) -> None:
    for name in names:
        if name not in known:
            raise InputError(f"there is no {what} {name!r}; {suggest(name, known)}")


def _numbers(traces: Traces, name: str) -> Floats:
    if name not in traces.arguments:
        return np.full(len(traces.call_events), np.nan)
    if words := traces.arguments[name].words:
        raise InputError(f"{name} must be a number, but takes values like {words[-1]!r}; mend them")
    return traces.arguments[name].values[traces.call_events]


def _completed_sizes(call: str, logged: dict[str, Column], n_rows: int) -> dict[str, Floats]:
    for name in logged.keys() & set(SIZES):
        if words := logged[name].words:
            raise InputError(f"{call}: {name} takes values like {words[-1]!r}; give numbers")
    sizes = {
        name: logged[name].values if name in logged else np.full(n_rows, np.nan) for name in SIZES
    }
    patterns = sum(~np.isnan(sizes[name]) << bit for bit, name in enumerate(SIZES))
    for pattern in np.unique(patterns):
        rows = patterns == pattern
        known = {name: sizes[name][rows] for bit, name in enumerate(SIZES) if pattern >> bit & 1}
        for name, expression in implied_arguments(known).items():
            sizes[name][rows] = known[name] = evaluate(expression, known)
    return {name: sizes[name] for name in PHYSICAL_SIZES if not np.isnan(sizes[name]).all()}


def _filled(name: str, column: Column) -> NDArray[Any] | None:
    """Fill the gaps of an argument that only some calls give, or return None if nothing fits."""
    absent = ~np.isfinite(column.values)
    if column.words:
        words = np.array([*column.words, MRAM if name == MEMORY else "unstated"])
        return np.asarray(words[np.where(absent, -1, column.values).astype(np.intp)])
    if name == ASYNCHRONOUS:
        return np.where(absent, 0.0, column.values)
    return None if absent.any() else column.values
