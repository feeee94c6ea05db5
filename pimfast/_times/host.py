"""The time of the host's own code, as a formula for each gap between its calls."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from pimfast._api.hardware import Hardware
from pimfast._errors import counted
from pimfast._fit.fitting import checked_samples
from pimfast._fit.samples import numbers_of
from pimfast._fit.vocabulary import Factor
from pimfast._formula.expression import Expression, Name, Number, apply, names_in
from pimfast._formula.formula import Formula
from pimfast._formula.tree import Leaf
from pimfast._io.types import Floats, NamedArrays
from pimfast._model.behaviour import BehaviourModel
from pimfast._model.regions import Call, with_calls
from pimfast._parse.gaps import host_times
from pimfast._parse.traces import Traces
from pimfast._times.cpu import fit_measured
from pimfast._times.factors import (
    PLAUSIBLE,
    RARE,
    cache_factors,
    grammar_of,
    parameter_factors,
    plainest_grammar,
)
from pimfast._times.observed import ObservedSite, measured_totals, observed_regions, with_regions

# A gap gets a formula of its own if, in some run, it has this share of the host's time and is
# this long. The others get their mean, unless that is too short to tell from the tracer's work.
_LEAST_SHARE, _LEAST_TOTAL_US, _LEAST_MEAN_US = 0.03, 100, 2
# Differences below this share of a gap's longest time do not matter.
_FLOOR_SHARE = 1 / 300
# A formula of plain products that is off by less than this gets no other factors.
_GOOD_ENOUGH = 0.08
# Gaps are noisy, and so even their plain factors have a price that keeps products short.
_PLAIN = 0.45


def with_host_times(
    app: BehaviourModel, traces: Traces, span: str, machine: Hardware, *, assess: bool = True
) -> BehaviourModel:
    """Give each call the time of the host's code around it. `assess` adds errors."""
    regions, times = [], host_times(traces, span)
    for observed in observed_regions(app, traces, machine):
        totals_us = measured_totals(observed, np.sum([*times.values()], axis=0))
        fitted = {
            site.call.where: {
                where: formula
                for where, values in times.items()
                if (formula := _fit_gap(site, site.means(values), totals_us, assess))
            }
            for site in observed.sites
        }
        regions.append(with_calls(observed.region, partial(_with_gaps, fitted)))
    return with_regions(app, regions)


def _with_gaps(fitted: Mapping[str, Mapping[str, Formula]], call: Call) -> Call:
    return replace(call, host_times=fitted.get(call.where, {}))


def _fit_gap(
    site: ObservedSite, means_us: Floats, totals_us: Floats, assess: bool
) -> Formula | None:
    reached = site.n_calls > 0
    means_us, own_us = means_us[reached], (means_us * site.n_calls)[reached]
    source = counted(len(means_us), "run")
    if not (own_us > np.maximum(_LEAST_SHARE * totals_us[reached], _LEAST_TOTAL_US)).any():
        mean_us = float(f"{np.median(means_us):.3g}")
        return (
            Formula(Leaf(Number(mean_us)), "measured", source=source)
            if mean_us >= _LEAST_MEAN_US
            else None
        )
    columns = {name: column[reached] for name, column in site.observed.workloads.items()}
    samples = checked_samples(columns, means_us, (), site.observed.machine.evaluate)
    # A run with many calls here needs their mean more exactly.
    floor_us = max(_FLOOR_SHARE * own_us.max(), _LEAST_TOTAL_US) / np.median(site.n_calls[reached])
    factors = list(_gap_factors(site, columns))
    grammar = grammar_of([f for f in factors if f.complexity < PLAUSIBLE], len(samples), floor_us)
    stages = [[f for f in factors if f.complexity >= PLAUSIBLE]]
    grammar = plainest_grammar(samples, grammar, stages, _GOOD_ENOUGH)[0]
    return replace(fit_measured(samples, grammar, assess), source=source)


def _gap_factors(site: ObservedSite, columns: NamedArrays) -> Iterator[Factor]:
    machine, region = site.observed.machine, site.observed.region
    names = machine.api.arguments
    wanted = {*region.parameters, names.units} - (
        {names.groups} if names.units in columns else set()
    )
    numbers = {name: column for name, column in numbers_of(columns).items() if name in wanted}
    for name, column in numbers.items():
        yield from (
            f for f in parameter_factors(name, column, _PLAIN) if f.complexity <= _PLAIN + RARE
        )
    # Host code mostly works through what a transfer has brought, or is about to take.
    data: dict[Expression, Floats] = {Name(name): column for name, column in numbers.items()}
    for share, values in site.shares(columns).items():
        total = apply("*", site.units, share)
        data[total] = values * machine.evaluate(site.units, columns)
        yield from (Factor(size, "data", _PLAIN) for size in (total, share))
    yield from cache_factors(data)
    # The first gap in a loop holds what is done before it, and the others the end of an iteration.
    for loop in site.loops:
        if names_in(loop.iterations) <= columns.keys():
            first = apply("/", 1, apply("max", loop.count.expression, 1))
            shapes = first, apply("-", 1, first)
            yield from (Factor(shape, f"loop {loop.index}", _PLAIN) for shape in shapes)
