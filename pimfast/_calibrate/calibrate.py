"""Fitting a platform to measurements of calls, or of totals over calls."""

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from pimfast._calibrate.costs import fit_cost
from pimfast._calibrate.launches import EMPTY_KERNEL, overhead_rows, with_kernel_times
from pimfast._calibrate.measurements import (
    CALLBACK,
    SYNC,
    additive_metrics,
    charged,
    check_names,
    rows_by_call,
)
from pimfast._calibrate.phases import read_totals
from pimfast._calibrate.totals import fit_totals
from pimfast._errors import InputError, warn
from pimfast._files import StrPath
from pimfast._model.behaviour import BehaviourModel, select_region
from pimfast._model.calls import ALLOCATIONS, LATENCY, LAUNCH
from pimfast._model.expression import Number
from pimfast._model.formula import Formula
from pimfast._model.loading import as_behaviour, as_platform
from pimfast._model.machine import Machine, as_machine
from pimfast._model.platform import Platform, cost_formula
from pimfast._model.tree import Leaf
from pimfast._parse.logs import as_traces
from pimfast._parse.traces import Traces
from pimfast._progress import progress_bar

Source = Traces | StrPath | Iterable[StrPath]
Costs = dict[str, dict[str, Formula]]

CHARGED_ELSEWHERE = {
    SYNC: Formula(Leaf(Number(0)), "given", source="waiting is charged to the calls waited for"),
    CALLBACK: Formula(Leaf(Number(0)), "given", source="a callback's own calls are charged"),
}


def calibrate(
    *sources: Source,
    name: str = "calibrated",
    base: Platform | StrPath | None = None,
    metrics: Sequence[str] = (),
    ignore: Collection[str] = (),
    force: bool = False,
    app: BehaviourModel | StrPath | None = None,
    totals: Mapping[str, str | Sequence[str]] | None = None,
    rename: Mapping[str, str] | None = None,
    region: str | None = None,
    machine: Machine | StrPath | None = None,
    progress: bool = False,
) -> Platform:
    """Fit a tree for each SDK call and metric, from logs or CSV files of calls.

    `base` adapts a platform: measured calls are scaled from it unless a tree of their own does
    better, and the others are kept. `metrics` defaults to every additive measurement. `ignore`
    names columns that are no arguments. `force` accepts timings from a simulator.

    With `totals`, the sources are CSV files with one workload of `app` in each row. It maps each
    column of totals to the calls or sites within it; `rename` maps columns to parameters.
    """
    known = None if base is None else as_platform(base)
    if (app is None) != (totals is None) or (rename and not totals):
        raise InputError("totals need the model of their application; give both app and totals")
    if app is None or totals is None:
        traces = timed_traces(*sources, force=force, progress=progress)
        caveat = "Fitted to a simulator: it says nothing of hardware." if traces.simulated else ""
        costs = _from_calls(traces, known, _names(metrics), _names(ignore), progress)
    else:
        chosen, caveat = select_region(as_behaviour(app), region), ""
        found = read_totals(_paths(sources), chosen, totals, rename or {}, as_machine(machine))
        costs = {metric: fit_totals(found[metric], _costs_of(known, metric)) for metric in found}
    if known is None:
        return Platform(name, costs, caveat)
    description = f"Adapted from the platform {known.name}. {caveat}".strip()
    return Platform(name, _filled_in(costs, known), description)


def calibrate_kernels(
    app: BehaviourModel | StrPath,
    *sources: Source,
    platform: Platform | StrPath | None = None,
    machine: Machine | StrPath | None = None,
    force: bool = False,
) -> BehaviourModel:
    """Return the model with kernel times: its logged launches, less the platform's overhead."""
    traces = timed_traces(*sources, force=force)
    return with_kernel_times(as_behaviour(app), traces, as_platform(platform), as_machine(machine))


def timed_traces(*sources: Source, force: bool, progress: bool = False) -> Traces:
    """Read traces, and refuse those whose times cannot have come from hardware."""
    traces = as_traces(*sources, progress=progress)
    latency_us = traces.measurements.get(LATENCY, np.empty(0))
    remedy = "give measurements from hardware, or force the fit (--force)"
    if not force and any(stop > start for start, stop in traces.simulated):
        raise InputError(
            f"these timings come from a simulator and say nothing of hardware; {remedy}"
        )
    if not force and np.sum(latency_us < 1) > np.sum(latency_us >= 1) and np.any(latency_us == 0):
        raise InputError(f"most calls took no time, which none does on hardware; {remedy}")
    return traces


def _from_calls(
    traces: Traces, base: Platform | None, metrics: list[str], ignore: list[str], progress: bool
) -> Costs:
    check_names(ignore, [*traces.arguments, *traces.measurements], "column")
    metrics = metrics or [name for name in additive_metrics(traces) if name not in ignore]
    work = [
        (metric, call, rows)
        for metric in metrics
        for call, rows in rows_by_call(traces, metric, charged(traces, metric))
    ]
    if not work:
        raise InputError("no call has a usable measurement; give positive times of blocking calls")
    costs: Costs = {metric: {} for metric, _, _ in work}
    with progress_bar("fitting", len(work), "tree", enabled=progress) as advance:
        for metric, call, rows in work:
            usable = overhead_rows(traces, metric, rows) if call == LAUNCH else rows
            if usable is None:
                costs[metric][call] = _borrowed_overhead(base or as_platform(None))
            elif call != CALLBACK:
                known = _costs_of(base, metric).get(call)
                shape = known if known and known.tree != Leaf(Number(0)) else None
                costs[metric][call] = fit_cost(usable, shape, {*ignore, *metrics})
            advance(1)
    made = {site.call for site in traces.sites}
    for formulas in costs.values():
        formulas |= {
            c: CHARGED_ELSEWHERE[c]
            for c in sorted(made & CHARGED_ELSEWHERE.keys() - formulas.keys())
        }
        _share_allocation(formulas)
    return costs


def _share_allocation(formulas: dict[str, Formula]) -> None:
    """The SDK allocates whole ranks either way, so one allocation's cost serves for the other."""
    for measured, other in (ALLOCATIONS, ALLOCATIONS[::-1]):
        if measured in formulas and other not in formulas:
            formulas[other] = borrowed(formulas[measured], measured)


def borrowed(formula: Formula, lender: str) -> Formula:
    return replace(formula, source=f"borrowed from {lender}: {formula.source}")


def _borrowed_overhead(lender: Platform) -> Formula:
    warn(
        f"{LAUNCH}: every launch ran a long kernel, so the overhead is that of the platform "
        f"{lender.name}; time a kernel named {EMPTY_KERNEL} to measure it"
    )
    return borrowed(cost_formula(lender, LAUNCH), f"the platform {lender.name}")


def _filled_in(costs: Costs, base: Platform) -> Costs:
    return {
        metric: {
            c: borrowed(f, f"the platform {base.name}") for c, f in _costs_of(base, metric).items()
        }
        | costs.get(metric, {})
        for metric in {**base.costs, **costs}
    }


def _costs_of(platform: Platform | None, metric: str) -> Mapping[str, Formula]:
    return platform.costs.get(metric, {}) if platform else {}


def _names(names: Collection[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _paths(sources: Iterable[Source]) -> list[StrPath]:
    paths: list[StrPath] = []
    for source in sources:
        if not isinstance(source, str | os.PathLike | list | tuple):
            raise InputError(
                f"totals are read from CSV files; give paths, not {type(source).__name__}"
            )
        paths += [source] if isinstance(source, str | os.PathLike) else source
    return paths
