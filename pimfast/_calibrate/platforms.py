"""Fitting a platform's costs to measurements of calls."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from pimfast._api.description import Api
from pimfast._api.hardware import Hardware, default_hardware
from pimfast._calibrate.costs import fit_cost
from pimfast._calibrate.launches import EMPTY_KERNEL, overhead_rows
from pimfast._calibrate.measurements import additive_metrics, charged, check_names, rows_by_call
from pimfast._errors import InputError, option, warn
from pimfast._formula.expression import Number
from pimfast._formula.formula import Formula
from pimfast._formula.tree import Leaf
from pimfast._io.progress import progress_bar
from pimfast._io.units import LATENCY
from pimfast._model.loading import as_platform
from pimfast._model.platform import Platform, cost_formula
from pimfast._parse.logs import Paths, as_traces
from pimfast._parse.traces import Traces

CostFormulas = dict[str, dict[str, Formula]]


def charged_elsewhere(api: Api) -> dict[str, Formula]:
    """Return the calls that cost nothing themselves."""
    reasons = {
        **dict.fromkeys(api.calls.wait, "waiting is charged to the calls waited for"),
        api.calls.callback: "a callback's own calls are charged",
    }
    return {c: Formula(Leaf(Number(0)), "given", source=why) for c, why in reasons.items() if c}


def timed_traces(
    *sources: Traces | Paths, api: Api | None, force: bool, progress: bool = False
) -> Traces:
    """Read traces, and refuse those whose times cannot have come from hardware."""
    traces = as_traces(*sources, api=api, progress=progress)
    latency_us = traces.measurements.get(LATENCY, np.empty(0))
    remedy = f"give measurements from hardware, or fit them with {option('force=True', '--force')}"
    if not force and any(stop > start for start, stop in traces.simulated):
        raise InputError(
            f"these timings come from a simulator and say nothing of hardware; {remedy}"
        )
    if not force and np.sum(latency_us < 1) > np.sum(latency_us >= 1) and np.any(latency_us == 0):
        raise InputError(f"most calls took no time, which none does on hardware; {remedy}")
    return traces


def fit_calls(
    traces: Traces,
    machine: Hardware,
    base: Platform | None,
    metrics: list[str],
    ignore: list[str],
    progress: bool,
) -> CostFormulas:
    roles = traces.api.calls
    check_names(ignore, [*traces.arguments, *traces.measurements], "column")
    metrics = metrics or [name for name in additive_metrics(traces) if name not in ignore]
    work = [
        (metric, call, rows)
        for metric in metrics
        for call, rows in rows_by_call(traces, metric, charged(traces, metric), machine)
    ]
    if not work:
        raise InputError("no call has a usable measurement; give positive times of blocking calls")
    costs: CostFormulas = {metric: {} for metric, _, _ in work}
    with progress_bar("fitting", len(work), "tree", enabled=progress) as advance:
        for metric, call, rows in work:
            usable = overhead_rows(traces, metric, rows) if call == roles.launch else rows
            if usable is None:
                costs[metric][call] = _borrowed_overhead(base or as_platform(None, traces.api))
            elif call != roles.callback:
                known = costs_of(base, metric).get(call)
                shape = known if known and known.tree != Leaf(Number(0)) else None
                costs[metric][call] = fit_cost(usable, shape, {*ignore, *metrics})
            advance(1)
    made = {site.call for site in traces.sites}
    for formulas in costs.values():
        for call, formula in sorted(charged_elsewhere(traces.api).items()):
            if call in made:
                formulas.setdefault(call, formula)
        if roles.acquire_groups:
            _share_allocation(formulas, roles.acquire)
        else:
            _price_alike(formulas, traces.api)
    return costs


def launch_platform(traces: Traces) -> Platform:
    """Return a platform that knows only what a launch takes without its kernel."""
    api, values = traces.api, charged(traces, LATENCY)
    launches = dict(rows_by_call(traces, LATENCY, values, default_hardware(api))).get(
        api.calls.launch
    )
    rows = launches and overhead_rows(traces, LATENCY, launches)
    if rows is None:
        raise InputError("no run timed a launch")
    return Platform("of launches", {LATENCY: {api.calls.launch: fit_cost(rows)}}, api=api)


def _share_allocation(formulas: dict[str, Formula], allocations: Sequence[str]) -> None:
    """Let one allocation's cost serve for the others, as the SDK takes whole groups either way."""
    if measured := [call for call in allocations if call in formulas]:
        for other in allocations:
            formulas.setdefault(other, borrowed(formulas[measured[0]], measured[0]))


def _price_alike(formulas: dict[str, Formula], api: Api) -> None:
    # Where only a variant of a call was measured, it stands for the plain one too.
    for call, like in api.priced_like.items():
        if call in formulas and call.startswith(like):
            formulas.setdefault(like, borrowed(formulas[call], call))
    for call, like in api.priced_like.items():
        if like in formulas:
            formulas.setdefault(call, borrowed(formulas[like], like))


def borrowed(formula: Formula, lender: str) -> Formula:
    return replace(formula, source=f"borrowed from {lender}: {formula.source}")


def _borrowed_overhead(lender: Platform) -> Formula:
    warn(
        f"{lender.api.calls.launch}: every launch ran a long kernel, "
        f"so the overhead is that of the platform {lender.name}; "
        f"time a kernel named {EMPTY_KERNEL} to measure it"
    )
    return borrowed(cost_formula(lender, lender.api.calls.launch), f"the platform {lender.name}")


def filled_in(costs: CostFormulas, base: Platform) -> CostFormulas:
    return {
        metric: {
            c: borrowed(f, f"the platform {base.name}") for c, f in costs_of(base, metric).items()
        }
        | costs.get(metric, {})
        for metric in {**base.costs, **costs}
    }


def costs_of(platform: Platform | None, metric: str) -> Mapping[str, Formula]:
    return platform.costs.get(metric, {}) if platform else {}
