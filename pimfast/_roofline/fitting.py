"""Fitting modelled times to workloads, and attaching them to a behaviour model."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

import numpy as np

from pimfast._calibrate.fitting import fit_formula
from pimfast._errors import InputError, suggest, warn
from pimfast._model.behaviour import BehaviourModel, Block, Branch, Call, Loop, Region, calls_in
from pimfast._model.calls import ALLOCATIONS, LAUNCH
from pimfast._model.expression import Expression, names_in
from pimfast._model.formula import Formula
from pimfast._model.machine import DEFAULT_MACHINE, Machine
from pimfast._model.numeric import evaluate
from pimfast._roofline.application import ApplicationRun, TimedLaunch

Workload = Mapping[str, object]
Sample = tuple[Workload, float]

_MIN_WORKLOADS = 3


@dataclass(frozen=True)
class Fitted:
    region: str
    what: str
    formula: Formula


def attach_cpu_time(
    app: BehaviourModel, region: Region, target: str, samples: Sequence[Sample]
) -> tuple[BehaviourModel, list[Fitted]]:
    formula = _fit(region, f"the time on {target}", samples, target, terms=())
    changed = replace(region, cpu_times={**region.cpu_times, target: formula})
    app = replace(app, regions={**app.regions, region.name: changed})
    return app, [Fitted(region.name, f"CPU {target}", formula)]


def attach_kernel_times(
    app: BehaviourModel, runs: Iterable[ApplicationRun]
) -> tuple[BehaviourModel, list[Fitted]]:
    """Give each launch the mean time of its site, as a function of the region's workload."""
    samples: dict[tuple[str, str, str], list[Sample]] = defaultdict(list)
    for run in runs:
        target = run.total.target
        for name, launch, workload, time_us in _mean_times(run):
            name = next(iter(app.regions)) if len(app.regions) == 1 else name
            samples[name, launch.site.location, launch.site.kernel].append((workload, time_us))
    fitted, regions = [], {}
    for name, region in app.regions.items():
        times = {}
        for call in calls_in(region.body):
            key, what = (call.site, call.kernel), f"{call.label} @ {call.site}"
            if call.name != LAUNCH or key in times:
                continue
            if own := samples.get((name, *key)):
                times[key] = _fit(region, what, own, target, _sizes_in(region))
                fitted.append(Fitted(name, what, times[key]))
            else:
                warn(f"no run reached {what} in {name}, so it gets no kernel time")
        regions[name] = replace(
            region,
            before=_with_times(region.before, times),
            repeated=_with_times(region.repeated, times),
            after=_with_times(region.after, times),
        )
    if not fitted:
        raise InputError(
            "none of the launches that ran is in the model; learn it from this application, "
            "traced from the same folder"
        )
    return replace(app, regions=regions), fitted


def _mean_times(run: ApplicationRun) -> Iterator[tuple[str, TimedLaunch, Workload, float]]:
    """Yield, for each traced region and site, one of its launches and their mean time."""
    shares = _overlap_shares(run)
    positions = [launch.call for launch in run.launches]
    for region in run.traces.runs:
        by_site = defaultdict(list)
        for n in range(*np.searchsorted(positions, [region.start, region.stop])):
            by_site[run.launches[n].site].append(n)
        for own in by_site.values():
            time_us = fmean(run.launches[n].time_us * shares[n] for n in own)
            yield region.name, run.launches[own[0]], region.workload, time_us


def _overlap_shares(run: ApplicationRun) -> list[float]:
    """Asynchronous launches on parts of a set overlap, so each counts by its share of the DPUs."""
    traces = run.traces
    events = traces.call_events[[launch.call for launch in run.launches]]
    if "b_async" not in traces.arguments:
        return [1.0] * len(events)
    n_dpus = traces.arguments["n_dpus"].values
    allocating = [traces.sites[site].call in ALLOCATIONS for site in traces.event_sites]
    shares = n_dpus[events] / np.nanmax([*n_dpus[allocating], *n_dpus[events]])
    shares = np.where(traces.arguments["b_async"].values[events] == 1, shares, 1.0)
    if shares.min() < 1:
        warn("asynchronous launches on parts of a set are taken to run at the same time")
    return list(shares)


def _sizes_in(region: Region) -> list[Expression]:
    """A kernel's time mostly follows the bytes that each DPU gets, rounding included."""
    sizes = (call.arguments.get("dpu_payload_B") for call in calls_in(region.body))
    return list(dict.fromkeys(size.expression for size in sizes if size and not size.approximate))


def _fit(
    region: Region, what: str, samples: Sequence[Sample], target: str, terms: Sequence[Expression]
) -> Formula:
    columns = _columns(region, what, [workload for workload, _ in samples])
    usable = [term for term in terms if names_in(term) and names_in(term) <= set(columns)]
    formula = fit_formula(columns, [time_us for _, time_us in samples], terms=usable)
    return replace(formula, origin="modelled", source=f"pimfast roofline, target {target}")


def _columns(region: Region, what: str, workloads: Sequence[Workload]) -> dict[str, Any]:
    shared = [key for key in workloads[0] if all(key in workload for workload in workloads)]
    columns: dict[str, Any] = {key: [workload[key] for workload in workloads] for key in shared}
    for key in shared:
        if key not in region.parameters and len(set(columns[key])) > 1:
            raise InputError(
                f"the runs differ in {key}, which {region.name} does not have; "
                + suggest(key, region.parameters)
            )
    columns = {key: column for key, column in columns.items() if key in region.parameters}
    if len(set(zip(*columns.values(), strict=True))) < _MIN_WORKLOADS:
        warn(f"{what} rests on under {_MIN_WORKLOADS} workloads; give more, as in -p n=1k,2k,4k")
    for key, column in columns.items():
        if region.parameters[key].categories:
            columns[key] = list(map(str, column))
    return with_definitions(region, columns)


def with_definitions(
    region: Region, columns: Mapping[str, Any], machine: Machine = DEFAULT_MACHINE
) -> dict[str, Any]:
    """Add the values of the region's definitions that these columns determine."""
    completed = dict(columns)
    for name, definition in region.definitions.items():
        if names_in(definition) and names_in(definition) <= set(completed):
            completed[name] = evaluate(definition, completed, machine)
    return completed


def _with_times(block: Block, times: Mapping[tuple[str, str], Formula]) -> Block:
    steps = []
    for step in block:
        match step:
            case Call(name=name) if name == LAUNCH and (step.site, step.kernel) in times:
                step = replace(step, kernel_time=times[step.site, step.kernel])
            case Branch(then=then, otherwise=otherwise):
                then, otherwise = _with_times(then, times), _with_times(otherwise, times)
                step = replace(step, then=then, otherwise=otherwise)
            case Loop(body=body):
                step = replace(step, body=_with_times(body, times))
        steps.append(step)
    return tuple(steps)
