"""From traces to the rows that each call's tree is fitted on."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pimfast._api.description import Api
from pimfast._api.hardware import Hardware, default_hardware
from pimfast._errors import InputError, listed, option, suggest, warn
from pimfast._fit.samples import Indices
from pimfast._formula.expression import names_in
from pimfast._io.types import Floats, Mask, NamedArrays
from pimfast._io.units import LATENCY, is_additive, is_applications_own, is_result
from pimfast._parse.traces import Column, Traces, are_calls_to, calls_within, sites_of_calls

_MOST_ROWS = 200_000
UNSTATED = "unstated"


@dataclass(frozen=True)
class Rows:
    """The measurements of one call. `positions` are their places among the calls of the traces."""

    columns: NamedArrays
    values: Floats
    positions: Indices
    machine: Hardware
    # The call and its files, for messages.
    where: str = ""

    def take(self, chosen: Mask) -> "Rows":
        columns = {name: column[chosen] for name, column in self.columns.items()}
        return replace(
            self, columns=columns, values=self.values[chosen], positions=self.positions[chosen]
        )


def additive_metrics(traces: Traces) -> list[str]:
    """Return latency and whatever else adds up over calls, which rates and readings do not."""
    found = [n for n in traces.measurements if is_additive(n) and not is_applications_own(n)]
    if not found:
        results = [name for name in (*traces.measurements, *traces.arguments) if is_result(name)]
        if results:
            raise InputError(
                f"{_files_of(traces)}: no call has latency_us, but some have {listed(results)}; "
                "rename the one that holds a call's time, or choose it with "
                f"{option('metrics', '--metric')}"
            )
        raise InputError(
            f"{_files_of(traces)}: found no timed call; give a log with lines like "
            f"`[::] {traces.api.calls.example} | ... | latency_us=310`, "
            "or a CSV file with the columns call and latency_us"
        )
    return found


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
    mere wait after calls of one kind, they share the whole time by their payloads.
    """
    roles, names = traces.api.calls, traces.api.arguments
    values = measured(traces, metric).copy()
    queued = _are_queued(traces) & ~calls_within(traces, traces.awaited)
    if not queued.any():
        return values
    if traces.api.has_streams:
        return _without_overlap(traces, metric, values, queued)
    sites = sites_of_calls(traces)
    payloads = np.fmax(_numbers(traces, names.total_bytes or names.unit_bytes), 1)
    n_lost = 0
    for start, stop in np.flatnonzero(np.diff(queued, prepend=0, append=0)).reshape(-1, 2):
        calls = np.array([traces.sites[site].call for site in sites[start:stop]])
        waiter = traces.sites[sites[stop]] if stop < len(sites) else None
        is_work = calls != roles.callback
        if waiter and waiter.call in roles.wait and len(set(calls[is_work])) == 1:
            shares = np.where(is_work, payloads[start:stop], np.nan)
            in_turn = _longest_turn(traces, shares, slice(start, stop), calls[is_work][0])
            values[start:stop] = values[start : stop + 1].sum() * shares / in_turn
            values[stop] = np.nan
        else:
            # Rows of a CSV file without sites need not be in the order of the calls.
            stop += bool(waiter and (waiter.call in roles.wait or waiter.location))
            values[start:stop] = np.nan
            n_lost += stop - start
    if n_lost:
        warn(
            f"left out the {metric} of {n_lost} calls that were asynchronous or waited for such "
            f"calls; follow each kind with {listed(roles.wait[:1]) or 'a wait'}, "
            f"or drop {names.asynchronous} if times hold the wait"
        )
    return values


def _without_overlap(traces: Traces, metric: str, values: Floats, queued: Mask) -> Floats:
    """Drop the times of runs whose streams overlap, where any call may wait for any other."""
    overlapping = calls_within(
        traces, [(run.start, run.stop) for run in traces.runs if queued[run.start : run.stop].any()]
    )
    values[overlapping | queued] = np.nan
    warn(
        f"left out the {metric} of {np.sum(overlapping | queued)} calls of runs that did not wait "
        f"for their work; trace them without {option('wait=False', '--no-wait')}"
    )
    return values


def flagged(traces: Traces, name: str) -> Mask:
    """Tell for each call whether it has an argument, and that is not 0."""
    return np.asarray(np.nan_to_num(_numbers(traces, name)) != 0)


def _are_queued(traces: Traces) -> Mask:
    api = traces.api
    queued = flagged(traces, api.arguments.asynchronous)
    for call, queue_rule in api.queue_rules.items():
        positions = np.flatnonzero(are_calls_to(traces, call)[traces.call_events])
        if queue_rule.queued is not None and len(positions):
            scope: dict[str, Any] = {
                n: "" if n in api.arguments.kinds else 0 for n in names_in(queue_rule.queued)
            }
            scope |= queue_rule.assumes
            for name in scope.keys() & traces.arguments.keys():
                column = _filled(
                    api, name, traces.arguments[name].take(traces.call_events[positions])
                )
                scope[name] = scope[name] if column is None else column
            queued[positions] = default_hardware(api).evaluate(queue_rule.queued, scope) != 0
    return queued


def _longest_turn(traces: Traces, shares: Floats, calls: slice, call: str) -> float:
    """Add up the shares that follow one another. The timeline overlaps the others again."""
    api, events = traces.api, traces.call_events[calls]
    firsts, counts = (traces.arguments.get(n) for n in (api.arguments.queue, api.arguments.groups))
    if firsts is None or counts is None:
        return float(np.nansum(shares))
    first, count = firsts.values[events], counts.values[events]
    if np.isnan(first + count).any():
        return float(np.nansum(shares))
    memories = traces.arguments.get(api.arguments.memory)
    is_linked = call != api.calls.launch and (
        memories is None or memories.take(events).tolist()[0] in (None, api.default_memory)
    )
    width = api.machine.groups_per_link if is_linked else 1
    first, last = first // width, (first + count - 1) // width
    return max(float(np.nansum(shares[(first <= n) & (n <= last)])) for n in np.unique(first))


def rows_by_call(
    traces: Traces, metric: str, values: Floats, machine: Hardware
) -> Iterator[tuple[str, Rows]]:
    # What a graph replays says nothing of the cost of a call.
    sites = sites_of_calls(traces)
    values = np.where(flagged(traces, traces.api.arguments.replayed), np.nan, values)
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
            yield call, rows_at(traces, call, positions, values, machine)


def rows_at(
    traces: Traces, call: str, positions: Indices, values: Floats, machine: Hardware
) -> Rows:
    """Gather the arguments of some calls, with all the sizes that they imply."""
    events = traces.call_events[positions]
    logged = {name: column.take(events) for name, column in traces.arguments.items()}
    logged = {name: column for name, column in logged.items() if not np.isnan(column.values).all()}
    sizes = _completed_sizes(call, logged, len(positions), machine)
    others = {
        name: _filled(traces.api, name, column)
        for name, column in logged.items()
        if name not in traces.api.arguments.sizes
    }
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
    where = f"{_files_of(traces)}: {call}"
    return Rows({**sizes, **kept}, values[positions], positions, machine, where).take(complete)


def check_names(names: Sequence[str], known: Collection[str], what: str) -> None:
    for name in names:
        if name not in known:
            raise InputError(f"there is no {what} {name!r}; {suggest(name, known)}")


def _files_of(traces: Traces) -> str:
    first, *others = traces.files or ("the traces",)
    return f"{first} and {len(others)} more" if others else first


def _numbers(traces: Traces, name: str) -> Floats:
    if name not in traces.arguments:
        return np.full(len(traces.call_events), np.nan)
    if words := traces.arguments[name].words:
        raise InputError(f"{name} must be a number, but takes values like {words[-1]!r}; mend them")
    return traces.arguments[name].values[traces.call_events]


def _completed_sizes(
    call: str, logged: dict[str, Column], n_rows: int, machine: Hardware
) -> dict[str, Floats]:
    names = machine.api.arguments
    for name in logged.keys() & set(names.sizes):
        if words := logged[name].words:
            raise InputError(f"{call}: {name} takes values like {words[-1]!r}; give numbers")
    given = {name: logged[name].values for name in names.sizes if name in logged}
    unknown = {name: np.isnan(column) for name, column in given.items()}
    sizes = {name: np.full(n_rows, np.nan) for name in names.physical_sizes}
    for rows, known in machine.completed_by_row(given, unknown, n_rows):
        for name in sizes.keys() & known.keys():
            sizes[name][rows] = known[name]
    return {name: column for name, column in sizes.items() if not np.isnan(column).all()}


def _filled(api: Api, name: str, column: Column) -> NDArray[Any] | None:
    """Fill the gaps of an argument that only some calls give, or return None if nothing fits."""
    absent = ~np.isfinite(column.values)
    if column.words:
        words = np.array(
            [*column.words, api.default_memory if name == api.arguments.memory else UNSTATED]
        )
        return np.asarray(words[np.where(absent, -1, column.values).astype(np.intp)])
    if name == api.arguments.asynchronous or name in api.traits:
        return np.where(absent, api.traits.get(name, 0.0), column.values)
    return None if absent.any() else column.values
