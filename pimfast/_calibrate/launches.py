"""Parting a launch's time into overhead, for the platform, and kernel time, for the application."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from pimfast._calibrate.fitting import fit_formula
from pimfast._calibrate.measurements import Rows, charged, rows_at, site_numbers
from pimfast._calibrate.samples import Floats, Mask, configuration_numbers, group_medians
from pimfast._calibrate.vocabulary import WIDTHS
from pimfast._errors import InputError, warn
from pimfast._model.behaviour import (
    BehaviourModel,
    Call,
    Region,
    calls_in,
    with_calls,
)
from pimfast._model.calls import LATENCY, LAUNCH
from pimfast._model.expression import Expression
from pimfast._model.formula import Formula
from pimfast._model.loading import as_platform
from pimfast._model.machine import Machine
from pimfast._model.platform import Platform
from pimfast._model.unroll import defined
from pimfast._parse.traces import Traces, Value

EMPTY_KERNEL = "empty"

# Launches this close to the fastest are its equals.
_AS_FAST = 1.25
# Beyond this multiple of the default platform's overhead, a launch is mostly kernel.
_MOSTLY_KERNEL = 10


def overhead_rows(traces: Traces, metric: str, launches: Rows) -> Rows | None:
    """Choose the launches that show the overhead, or return None if none does."""
    kernels = np.array([site.kernel for site in traces.sites])[
        site_numbers(traces)[launches.positions]
    ]
    in_region = _in_regions(traces)[launches.positions]
    is_empty = (kernels == EMPTY_KERNEL) | ((kernels == "") & ~in_region)
    if is_empty.any():
        return launches.take(is_empty)
    sizes = {name: launches.columns[name] for name in WIDTHS if name in launches.columns}
    sets = configuration_numbers(sizes, len(kernels))
    configurations = configuration_numbers({**launches.columns, "": kernels}, len(kernels))
    typical = group_medians(configurations, launches.values)[configurations]
    fastest = np.full(sets.max() + 1, np.inf)
    np.minimum.at(fastest, sets, typical)
    chosen = typical <= _AS_FAST * fastest[sets]
    if metric == LATENCY:
        usual = as_platform(None).latency_us(LAUNCH, sizes or {"n_dpus": 1})
        chosen &= typical <= _MOSTLY_KERNEL * usual
    if not chosen.any():
        return None
    warn(
        f"{LAUNCH}: every launch ran a kernel, so the fastest ones stand for the overhead in "
        f"{metric}; time a kernel named {EMPTY_KERNEL} to measure it alone"
    )
    return Rows(sizes, launches.values, launches.positions).take(chosen)


def with_kernel_times(
    app: BehaviourModel, traces: Traces, platform: Platform, machine: Machine
) -> BehaviourModel:
    """Give each launch the time that it took in the traces, less the platform's overhead."""
    kernel_us = _kernel_times(traces, platform)
    sites = site_numbers(traces)
    # For each region and site: the workload and the mean kernel time of each run.
    found: dict[str, dict[int, list[tuple[Mapping[str, Value], float]]]] = {}
    for run in traces.runs:
        times, places = kernel_us[run.start : run.stop], sites[run.start : run.stop]
        for site in np.unique(places[~np.isnan(times)]) if run.name in app.regions else ():
            mean_us = float(np.nanmean(times[places == site]))
            found.setdefault(run.name, {}).setdefault(site, []).append((run.workload, mean_us))
    regions = dict(app.regions)
    for name, by_site in found.items():
        launches = {(call.site, call.kernel) for call in calls_in(regions[name].body)}
        formulas = {
            key: fit_over_workloads(regions[name], runs, machine)
            for site, runs in by_site.items()
            if (key := (traces.sites[site].location, traces.sites[site].kernel)) in launches
        }
        regions[name] = with_launch_times(regions[name], formulas)
    if regions == app.regions:
        raise InputError(
            f"the logs time no launch of {', '.join(app.regions)}; give logs of this application "
            "from hardware, with its regions marked"
        )
    return replace(app, regions=regions)


def _in_regions(traces: Traces) -> Mask:
    inside = np.zeros(len(traces.call_events), dtype=np.bool_)
    for run in traces.runs:
        inside[run.start : run.stop] = True
    return inside


def _kernel_times(traces: Traces, platform: Platform) -> Floats:
    latency_us = charged(traces, LATENCY)
    is_launch = np.array([site.call == LAUNCH for site in traces.sites])[site_numbers(traces)]
    rows = rows_at(traces, LAUNCH, np.flatnonzero(is_launch & np.isfinite(latency_us)), latency_us)
    kernel_us = np.full(len(latency_us), np.nan)
    if len(rows.values):
        overhead_us = platform.latency_us(LAUNCH, rows.columns)
        kernel_us[rows.positions] = np.maximum(rows.values - overhead_us, 0)
    return kernel_us


def fit_over_workloads(
    region: Region,
    runs: Sequence[tuple[Mapping[str, Value], float]],
    machine: Machine,
    *,
    terms: Sequence[Expression] = (),
) -> Formula:
    """Fit a value of each run over the region's parameters and definitions."""
    scopes = [defined(region, workload, machine) for workload, _ in runs]
    names = {*region.parameters, *region.definitions}.intersection(*scopes)
    # The work is divided among DPUs, not among ranks.
    names -= {"n_ranks"} if "n_dpus" in names else set()
    columns = {name: np.array([scope[name] for scope in scopes]) for name in sorted(names)}
    formula = fit_formula(columns, [mean_us for _, mean_us in runs], terms=terms)
    ranges = {name: span for name, span in formula.ranges.items() if name in formula.names}
    return replace(formula, ranges=ranges, source=f"the launches of {len(runs)} runs")


def with_launch_times(region: Region, formulas: Mapping[tuple[str, str], Formula]) -> Region:
    """Set the kernel time of launches, which `formulas` names by site and kernel."""

    def timed(call: Call) -> Call:
        time = formulas.get((call.site, call.kernel))
        return replace(call, kernel_time=time) if time and call.name == LAUNCH else call

    return with_calls(region, timed)
