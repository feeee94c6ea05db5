"""Fitting modelled times to workloads, and attaching them to a behaviour model."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from statistics import fmean
from typing import Any

import numpy as np

from pimfast._calibrate.fitting import assessed_fit, checked_samples
from pimfast._calibrate.samples import Samples, is_words
from pimfast._calibrate.trees import grow_tree
from pimfast._calibrate.vocabulary import Grammar
from pimfast._errors import InputError, suggest, warn
from pimfast._model.behaviour import (
    BehaviourModel,
    Block,
    Branch,
    Loop,
    Region,
    Step,
    calls_in,
)
from pimfast._model.calls import ALLOCATIONS, LAUNCH
from pimfast._model.expression import Expression, names_in
from pimfast._model.formula import Formula
from pimfast._model.machine import DEFAULT_MACHINE
from pimfast._model.tree import CategorySplit, Tree
from pimfast._model.unroll import defined
from pimfast._parse.traces import Site
from pimfast._roofline.dpu.application import ApplicationRun
from pimfast._roofline.targets import CpuTarget, Target

Workload = Mapping[str, Any]
Sample = tuple[Workload, float]

_MIN_WORKLOADS = 3
# Median relative errors on held-out runs.
_EXACT, _GOOD_ENOUGH = 0.001, 0.1
_SET_SIZES = {"n_dpus", "n_ranks"}
_RESIDUAL_LEVELS = np.linspace(0, 1, 21)


@dataclass(frozen=True)
class Fitted:
    region: str
    what: str
    formula: Formula


def attach_cpu_time(
    app: BehaviourModel, region: Region, target: Target, samples: Sequence[Sample]
) -> tuple[BehaviourModel, list[Fitted]]:
    what = f"CPU {target.name}"
    formula = _fit(region, what, samples, target, sizes=())
    changed = replace(region, cpu_times={**region.cpu_times, target.name: formula})
    app = replace(app, regions={**app.regions, region.name: changed})
    return app, [Fitted(region.name, what, formula)]


def attach_kernel_times(
    app: BehaviourModel, target: Target, runs: Iterable[ApplicationRun]
) -> tuple[BehaviourModel, list[Fitted]]:
    """Give each launch the mean time of its site, as a function of the region's workload."""
    samples: dict[tuple[str, str, str], list[Sample]] = defaultdict(list)
    for run in runs:
        for name, site, sample in _mean_times(run):
            # `pimfast trace --name` may have renamed a program's only region.
            is_renamed = len(app.regions) == len(run.traces.runs) == 1
            name = next(iter(app.regions)) if is_renamed else name
            samples[name, site.location, site.kernel].append(sample)
    fitted, regions = [], {}
    for name, region in app.regions.items():
        launches = {(c.site, c.kernel): c for c in calls_in(region.body) if c.name == LAUNCH}
        times = {}
        for key, call in launches.items():
            what = f"{call.label} @ {call.site}"
            if own := samples.get((name, *key)):
                times[key] = _fit(region, what, own, target, _sizes_in(region))
                fitted.append(Fitted(name, what, times[key]))
            else:
                warn(f"no run reached {what} in {name}, so it gets no kernel time")
        regions[name] = _with_times(region, times)
    if not fitted:
        raise InputError(
            "none of the launches that ran is in the model; learn it from this application, "
            "traced from the same folder"
        )
    return replace(app, regions=regions), fitted


def _with_times(region: Region, times: Mapping[tuple[str, str], Formula]) -> Region:
    def timed(step: Step) -> Step:
        if isinstance(step, Loop):
            return replace(step, body=block(step.body))
        if isinstance(step, Branch):
            return replace(step, then=block(step.then), otherwise=block(step.otherwise))
        time = times.get((step.site, step.kernel)) if step.name == LAUNCH else None
        return replace(step, kernel_time=time or step.kernel_time)

    def block(steps: Block) -> Block:
        return tuple(map(timed, steps))

    before, repeated, after = map(block, (region.before, region.repeated, region.after))
    return replace(region, before=before, repeated=repeated, after=after)


def _mean_times(run: ApplicationRun) -> Iterator[tuple[str, Site, Sample]]:
    """Yield the mean time of each site in each traced region."""
    shares = _overlap_shares(run)
    positions = np.array([launch.call for launch in run.launches])
    for region in run.traces.runs:
        times_us = defaultdict(list)
        for n in range(*np.searchsorted(positions, [region.start, region.stop])):
            times_us[run.launches[n].site].append(run.launches[n].time_us * shares[n])
        for site, own in times_us.items():
            yield region.name, site, (region.workload, fmean(own))


def _overlap_shares(run: ApplicationRun) -> list[float]:
    """Asynchronous launches on parts of a set overlap, so each counts by its share of the DPUs."""
    traces = run.traces
    events = traces.call_events[[launch.call for launch in run.launches]]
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
    region: Region,
    what: str,
    samples: Sequence[Sample],
    target: Target,
    sizes: Sequence[Expression],
) -> Formula:
    _check_workloads(region, what, [workload for workload, _ in samples], target)
    scopes = [defined(region, workload, DEFAULT_MACHINE) for workload, _ in samples]
    names = {*region.parameters, *region.definitions}.intersection(*scopes)
    names -= {"n_ranks"} if "n_dpus" in names else set()  # Work is divided among DPUs.
    columns = {name: np.array([scope[name] for scope in scopes]) for name in sorted(names)}
    usable = [size for size in sizes if names_in(size) and names_in(size) <= names]
    formula = _simplest_fit(checked_samples(columns, [time_us for _, time_us in samples]), usable)
    # The fit errs against the analysis, and the analysis against hardware.
    ratios = np.geomspace(*target.measured_ratio, len(_RESIDUAL_LEVELS))
    residuals = ratios * [formula.residual_factor(level) for level in _RESIDUAL_LEVELS]
    return replace(
        formula,
        origin="modelled",
        ranges={name: span for name, span in formula.ranges.items() if name in formula.names},
        residuals=tuple(residuals.round(4).tolist()),
        source=f"{len(samples)} runs scheduled on {target.name}",
    )


def _simplest_fit(samples: Samples, sizes: Sequence[Expression]) -> Formula:
    """Small runs have steps, as tasklets fill up. Formulas that follow them extrapolate badly."""
    grammars = (
        Grammar(extra_terms=sizes, max_terms=2, max_depth=0, split_only=set(samples.columns)),
        Grammar(extra_terms=sizes, max_terms=3, max_depth=0),
        Grammar(extra_terms=sizes),
    )
    fits = []
    for grammar in grammars if sizes else grammars[1:]:
        fits.append(assessed_fit(samples, partial(_fit_each_category, grammar=grammar)))
        if (fits[-1].error or 0) <= _EXACT:
            return fits[-1]
    return min(fits, key=lambda fit: max(fit.error or 0, _GOOD_ENOUGH))


def _fit_each_category(samples: Samples, grammar: Grammar) -> Tree:
    for name, column in samples.columns.items():
        if is_words(column) and len(words := np.unique(column).tolist()) > 1:
            parts = {word: samples.take(column == word) for word in words}
            return CategorySplit(
                name, {w: _fit_each_category(p, grammar) for w, p in parts.items()}
            )
    return grow_tree(samples, grammar)


def _check_workloads(
    region: Region, what: str, workloads: Sequence[Workload], target: Target
) -> None:
    varied = {key for key in workloads[0] if len({w.get(key) for w in workloads}) > 1}
    if unknown := sorted(varied - set(region.parameters)):
        raise InputError(
            f"the runs differ in {unknown[0]}, which {region.name} does not have; "
            + suggest(unknown[0], region.parameters)
        )
    if len({tuple(workload.items()) for workload in workloads}) < _MIN_WORKLOADS:
        warn(f"{what} rests on under {_MIN_WORKLOADS} workloads; give more, as in -p n=1k,2k,4k")
    if varied & _SET_SIZES or isinstance(target, CpuTarget):
        varied |= _SET_SIZES
    sizes = {key for key, parameter in region.parameters.items() if parameter.low < parameter.high}
    if fixed := ", ".join(sorted(sizes - varied)):
        warn(f"{what} is taken not to depend on {fixed}, which the runs do not vary")
