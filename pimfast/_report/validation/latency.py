"""Predicted latency against that of runs on hardware."""

import contextlib
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from pimfast._api.hardware import Hardware
from pimfast._columns.workloads import as_columns
from pimfast._errors import InputError
from pimfast._evaluate.runner import Runner
from pimfast._graph.graph import Node
from pimfast._io.units import LATENCY
from pimfast._lower.costs import Costs
from pimfast._lower.nest import Nest, PlacedCall
from pimfast._model.behaviour import BehaviourModel
from pimfast._model.platform import Platform
from pimfast._model.regions import Call, calls_in
from pimfast._parse.traces import Run, Traces, calls_within, on_hardware
from pimfast._report.validation.results import LatencyAccuracy, SiteLatency
from pimfast._report.validation.sequences import is_at, one_repetition, workload_for

# No call that blocks is this quick on hardware, so such a log comes from a stand-in.
_LEAST_HARDWARE_US = 2.0

_Latencies = NDArray[np.float64]


def timed_runs(traces: Traces) -> list[Run]:
    """Return the runs whose calls were all timed on hardware."""
    if (times_us := traces.measurements.get(LATENCY)) is None:
        return []
    is_timed = on_hardware(traces) & np.isfinite(times_us)
    by_file = defaultdict(list)
    for run in traces.runs:
        if run.start < run.stop and is_timed[run.start : run.stop].all():
            by_file[run.file].append(run)
    return [
        run
        for runs in by_file.values()
        if traces.api.has_streams
        or np.nanmedian(times_us[runs[0].start : runs[-1].stop]) >= _LEAST_HARDWARE_US
        for run in runs
    ]


def latency_error(
    app: BehaviourModel, traces: Traces, runs: Sequence[Run], platform: Platform, machine: Hardware
) -> LatencyAccuracy:
    """Compare predicted with traced times. Launches count only if the model has their kernels."""
    calls = [call for region in app.regions.values() for call in calls_in(region.body)]
    with_launches = all(call.kernel_time for call in calls if call.name == app.api.calls.launch)
    # Where streams overlap, a call's time holds other calls' work, and only totals compare.
    is_awaited = calls_within(traces, traces.awaited)
    overlaps = app.api.has_streams and not all(is_awaited[run.start] for run in runs)
    overlaps |= not app.api.has_streams and _has_queued_calls(traces, runs)
    if overlaps and not with_launches:
        raise InputError("the runs overlap their kernels, whose times the model lacks")
    totals, by_site = [], defaultdict(list)
    for name in app.regions:
        own = list(_predictable(app, name, runs))
        if not own:
            continue
        costs = Costs(Nest(app, machine, name), platform)
        sites, predicted = _predicted(costs, own, with_launches)
        traced = _traced(traces, own, sites, with_launches)
        if overlaps:
            sites, predicted = [], _evaluated(costs, [costs.total_of(costs.nest.body)], own)
        totals.append([predicted.sum(axis=0), traced.sum(axis=0)])
        for row, call in enumerate(sites):
            by_site[call.label, call.site].append([predicted[row], traced[row]])
    errors = _errors(*np.hstack(totals)) if totals else np.empty(0)
    if not errors.size:
        raise InputError("the model predicts none of the timed runs")
    site_latencies = (
        SiteLatency(*site, float(times[0].sum()), float(times[1].sum()), _median(_errors(*times)))
        for site, times in ((site, np.hstack(parts)) for site, parts in by_site.items())
        if times.any()
    )
    return LatencyAccuracy(
        platform.name,
        errors.size,
        _median(errors),
        float(errors.max()),
        with_launches,
        tuple(site_latencies),
    )


def _has_queued_calls(traces: Traces, runs: Sequence[Run]) -> bool:
    """Tell whether a call went to a known queue and returned before its work was done."""
    names = traces.api.arguments
    if not {names.asynchronous, names.queue} <= traces.arguments.keys():
        return False
    is_queued = (traces.arguments[names.asynchronous].values > 0)[traces.call_events]
    return any(is_queued[run.start : run.stop].any() for run in runs)


def _predictable(app: BehaviourModel, region: str, runs: Sequence[Run]) -> Iterator[Run]:
    """Yield the runs of a region that it can predict. The others count as divergences."""
    for run in runs:
        with contextlib.suppress(InputError):
            if run.name == region:
                workload_for(app.regions[region], run)
                yield run


def _predicted(
    costs: Costs, runs: Sequence[Run], with_launches: bool
) -> tuple[list[Call], _Latencies]:
    """Return a call for each site, and microseconds by site and run."""
    groups: dict[tuple[str, str], list[PlacedCall]] = defaultdict(list)
    for placed in costs.nest.body:
        if with_launches or placed.call.name != costs.nest.api.calls.launch:
            groups[placed.call.label, placed.call.site].append(placed)
    if not groups:
        return [], np.zeros((0, len(runs)))
    times = [costs.work_of(group) for group in groups.values()]
    return [group[0].call for group in groups.values()], _evaluated(costs, times, runs)


def _evaluated(costs: Costs, times: Sequence[Node], runs: Sequence[Run]) -> _Latencies:
    region = costs.nest.region_of({})
    workloads = [workload_for(region, run) for run in runs]
    columns = {name: [workload[name] for workload in workloads] for name in workloads[0]}
    runner = Runner(times)
    # A call that logged no size acts on the workload's set, which no formula need mention.
    for name in set(runner.program.inputs) - columns.keys():
        columns[name] = [run.workload.get(name, np.nan) for run in runs]
    times_us = runner.run(as_columns(columns, costs.nest.categories)).reshape(len(times), -1)
    return np.broadcast_to(times_us, (len(times), len(runs)))


def _traced(
    traces: Traces, runs: Sequence[Run], calls: list[Call], with_launches: bool
) -> _Latencies:
    """Return microseconds by site and run. A last row holds the sites that the model lacks."""
    rows = np.array(
        [
            next((row for row, call in enumerate(calls) if is_at(call, site)), len(calls))
            for site in traces.sites
        ]
    )
    is_counted = np.array(
        [with_launches or site.call != traces.api.calls.launch for site in traces.sites]
    )
    times_us = np.zeros((len(calls) + 1, len(runs)))
    for column, run in enumerate(runs):
        positions = one_repetition(run)
        sites = traces.event_sites[traces.call_events[positions]]
        counted_us = traces.measurements[LATENCY][positions] * is_counted[sites]
        times_us[:, column] = np.bincount(rows[sites], counted_us, len(times_us))
    return times_us


def _errors(predicted_us: _Latencies, traced_us: _Latencies) -> _Latencies:
    measured = traced_us > 0
    return np.nan_to_num(np.abs(predicted_us[measured] / traced_us[measured] - 1), nan=np.inf)


def _median(errors: _Latencies) -> float:
    return float(np.median(errors)) if errors.size else np.nan
