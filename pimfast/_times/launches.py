"""Giving a model's launches the times that their kernels took on hardware."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from pimfast._api.hardware import Hardware
from pimfast._calibrate.attaching import with_launch_times, with_used_ranges, workload_samples
from pimfast._calibrate.launches import timed_kernels
from pimfast._errors import InputError
from pimfast._fit.fitting import fit_time
from pimfast._fit.vocabulary import Grammar
from pimfast._formula.expression import Name, apply, substitute
from pimfast._formula.formula import Formula
from pimfast._formula.tree import map_leaves
from pimfast._io.notes import KERNEL_TIME
from pimfast._io.types import Floats, Value
from pimfast._model.behaviour import BehaviourModel, select_region, without_checks_of
from pimfast._model.platform import Platform
from pimfast._model.regions import Region, calls_in, counts_of_steps
from pimfast._model.sites import file_and_line, same_site
from pimfast._parse.profiles.reading import PROFILE_REGION
from pimfast._parse.spelling import spelt_as_in
from pimfast._parse.traces import Traces, sites_of_calls
from pimfast._times.grids import Launches, fit_over_launches

# A run's later launches must take so many times as long as its earlier ones to show a trend.
_LEAST_RISE, _FEWEST_FOR_A_TREND = 1.25, 4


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
    return is_long and bool(np.median(late) > _LEAST_RISE * np.median(early))


def _level_in_steps(region: Region, formula: Formula) -> Formula:
    """Let a launch grow with a count of steps no further than the runs: it makes more launches."""
    steps = counts_of_steps(region) & formula.names & formula.ranges.keys()
    ends = {name: apply("min", Name(name), formula.ranges[name][1]) for name in steps}
    tree = map_leaves(formula.tree, lambda x: replace(x, expression=substitute(x.expression, ends)))
    return replace(formula, tree=tree)


def _fit_over_workloads(
    region: Region, runs: Sequence[tuple[Mapping[str, Value], float]], machine: Hardware
) -> Formula:
    samples = workload_samples(region, runs, machine)
    formula = fit_time(samples, Grammar())
    return replace(
        with_used_ranges(machine.api, formula, samples), source=f"the launches of {len(runs)} runs"
    )
