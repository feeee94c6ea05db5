"""Parting a launch's time into overhead, for the platform, and kernel time, for the application."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from pimfast._api.hardware import Hardware
from pimfast._calibrate.attaching import with_launch_times, with_used_ranges, workload_samples
from pimfast._calibrate.grids import Launches, fit_over_launches
from pimfast._calibrate.measurements import Rows, charged, flagged, rows_at
from pimfast._errors import InputError, warn
from pimfast._fit.fitting import fit_time
from pimfast._fit.samples import configuration_numbers, group_medians
from pimfast._fit.vocabulary import Grammar
from pimfast._formula.expression import Name, apply, substitute
from pimfast._formula.formula import Formula
from pimfast._formula.tree import map_leaves
from pimfast._io.notes import KERNEL_TIME
from pimfast._io.types import Floats, Mask, Value
from pimfast._io.units import KERNEL_US, LATENCY
from pimfast._model.behaviour import BehaviourModel, select_region, without_checks_of
from pimfast._model.loading import as_platform
from pimfast._model.platform import Platform
from pimfast._model.regions import Region, calls_in, counts_of_steps
from pimfast._model.sites import file_and_line, same_site
from pimfast._parse.profiles.reading import PROFILE_REGION
from pimfast._parse.spelling import spelt_as_in
from pimfast._parse.traces import Traces, are_calls_to, sites_of_calls

EMPTY_KERNEL = "empty"

# Launches this close to the fastest are its equals.
_AS_FAST = 1.25
# Beyond this multiple of the default platform's overhead, a launch is mostly kernel.
_MOSTLY_KERNEL = 10
_FEWEST_FOR_A_TREND = 4


def overhead_rows(traces: Traces, metric: str, launches: Rows) -> Rows | None:
    """Choose the launches that show the overhead, or return None if none does."""
    if traces.api.has_streams and metric == LATENCY and KERNEL_US in traces.measurements:
        # A profile times each kernel by itself.
        overhead_us = launches.values - traces.measurements[KERNEL_US][launches.positions]
        if (is_known := overhead_us > 0).any():
            return replace(launches, columns={}, values=overhead_us).take(is_known)
    kernels = np.array([site.kernel for site in traces.sites])[
        sites_of_calls(traces)[launches.positions]
    ]
    in_region = _in_regions(traces)[launches.positions]
    is_empty = (kernels == EMPTY_KERNEL) | ((kernels == "") & ~in_region)
    if is_empty.any() and not traces.api.arguments.launch_sizes:
        return launches.take(is_empty)
    if is_empty.any():
        # What even an empty kernel takes on a large grid belongs to each kernel's own time.
        launches, kernels = launches.take(is_empty), kernels[is_empty]
    sizes = {
        name: launches.columns[name]
        for name in traces.api.arguments.widths
        if name in launches.columns
    }
    sets = configuration_numbers(sizes, len(kernels))
    configurations = configuration_numbers({**launches.columns, "": kernels}, len(kernels))
    typical = group_medians(configurations, launches.values)[configurations]
    fastest = np.full(sets.max() + 1, np.inf)
    np.minimum.at(fastest, sets, typical)
    chosen = typical <= _AS_FAST * fastest[sets]
    launch = traces.api.calls.launch
    if metric == LATENCY and (units := traces.api.arguments.units) and traces.api.default_platform:
        usual = as_platform(None, traces.api).latency_us(launch, sizes or {units: 1})
        chosen &= typical <= _MOSTLY_KERNEL * usual
    if not chosen.any():
        return None
    if not is_empty.any():
        warn(
            f"{launch}: every launch ran a kernel, so the fastest ones stand for the overhead in "
            f"{metric}; time a kernel named {EMPTY_KERNEL} to measure it alone"
        )
    return replace(launches, columns=sizes).take(chosen)


def with_kernel_times(
    app: BehaviourModel, traces: Traces, platform: Platform, machine: Hardware
) -> BehaviourModel:
    """Give each launch the time that it took in the traces, less the platform's overhead."""
    traces = spelt_as_in(app, traces)
    kernel_us, overhead_us = timed_kernels(traces, platform, machine)
    sites = sites_of_calls(traces)
    # For each region and site: the workload of each run, and the positions of its launches.
    found: dict[str, dict[int, list[Launches]]] = {}
    for run in traces.runs:
        name = select_region(app, None).name if run.name == PROFILE_REGION else run.name
        if name not in app.regions:
            continue
        timed = run.start + np.flatnonzero(~np.isnan(kernel_us[run.start : run.stop]))
        for site in np.unique(sites[timed]):
            launches = Launches(run.workload, timed[sites[timed] == site])
            found.setdefault(name, {}).setdefault(site, []).append(launches)

    def fit(region: Region, runs: list[Launches]) -> Formula:
        if traces.api.has_streams:
            formula = fit_over_launches(region, runs, traces, kernel_us, overhead_us, machine)
        else:
            means = [(run.workload, float(kernel_us[run.positions].mean())) for run in runs]
            formula = _fit_over_workloads(region, means, machine)
        longest = max((run.positions for run in runs), key=len)
        return formula if _rises(kernel_us[longest]) else _level_in_steps(region, formula)

    regions = dict(app.regions)
    for name, by_site in found.items():
        calls = [call for call in calls_in(regions[name].body) if call.name == app.api.calls.launch]
        formulas, by_kernel = {}, defaultdict[str, list[Launches]](list)
        for site, runs in ((traces.sites[number], runs) for number, runs in by_site.items()):
            if any(same_site(site.location, call.site) for call in calls):
                formulas[site.location, site.kernel] = fit(regions[name], runs)
            elif site.kernel and not file_and_line(site.location)[1]:
                by_kernel[site.kernel] += runs
        # A profile has no lines, and knows a launch by its kernel alone.
        for kernel, runs in by_kernel.items():
            if own := [call.site for call in calls if call.kernel == kernel]:
                formulas = (
                    dict.fromkeys(product(own, [kernel]), fit(regions[name], runs)) | formulas
                )
        regions[name] = with_launch_times(app.api, regions[name], formulas)
    if regions == app.regions:
        raise InputError(
            f"the logs time no launch of {', '.join(app.regions)}; give logs of this application "
            "from hardware, with its regions marked"
        )
    return without_checks_of(replace(app, regions=regions), KERNEL_TIME)


def _rises(times_us: Floats) -> bool:
    """Tell whether a run's launches take longer from one iteration to the next."""
    early, late = times_us[: len(times_us) // 2], times_us[-(len(times_us) // 2) :]
    is_long = len(times_us) >= _FEWEST_FOR_A_TREND
    return is_long and bool(np.median(late) > _AS_FAST * np.median(early))


def _level_in_steps(region: Region, formula: Formula) -> Formula:
    """Let a launch grow with a count of steps no further than the runs: it makes more launches."""
    steps = counts_of_steps(region) & formula.names & formula.ranges.keys()
    ends = {name: apply("min", Name(name), formula.ranges[name][1]) for name in steps}
    tree = map_leaves(formula.tree, lambda x: replace(x, expression=substitute(x.expression, ends)))
    return replace(formula, tree=tree)


def _in_regions(traces: Traces) -> Mask:
    inside = np.zeros(len(traces.call_events), dtype=np.bool_)
    for run in traces.runs:
        inside[run.start : run.stop] = True
    return inside


def timed_kernels(traces: Traces, platform: Platform, machine: Hardware) -> tuple[Floats, float]:
    """Return each call's kernel time or NaN, and the least overhead of a launch."""
    launch, latency_us = traces.api.calls.launch, charged(traces, LATENCY)
    is_timed = (
        are_calls_to(traces, launch)[traces.call_events]
        & np.isfinite(latency_us)
        & (latency_us > 0)
    )
    rows = rows_at(traces, launch, np.flatnonzero(is_timed), latency_us, machine)
    kernel_us = np.full(len(latency_us), np.nan)
    if not len(rows.values):
        return kernel_us, 0
    overhead_us = platform.latency_us(launch, rows.columns)
    is_replayed = flagged(traces, traces.api.arguments.replayed)[rows.positions]
    own_us = np.where(is_replayed, traces.api.machine.replay_us, overhead_us)
    kernel_us[rows.positions] = np.maximum(rows.values - own_us, 0)
    if traces.api.has_streams and (stated := traces.measurements.get(KERNEL_US)) is not None:
        kernel_us = np.where(np.isnan(stated), kernel_us, stated)
    return kernel_us, float(overhead_us.min())


def _fit_over_workloads(
    region: Region, runs: Sequence[tuple[Mapping[str, Value], float]], machine: Hardware
) -> Formula:
    samples = workload_samples(region, runs, machine)
    formula = fit_time(samples, Grammar())
    return replace(
        with_used_ranges(machine.api, formula, samples), source=f"the launches of {len(runs)} runs"
    )
