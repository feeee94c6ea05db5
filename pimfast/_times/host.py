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
from pimfast._formula.expression import Number, apply, names_in
from pimfast._formula.formula import Formula
from pimfast._formula.tree import Leaf
from pimfast._io.types import Floats, NamedArrays
from pimfast._model.behaviour import BehaviourModel
from pimfast._model.regions import Call, with_calls
from pimfast._parse.gaps import host_times
from pimfast._parse.traces import Traces
from pimfast._times.cpu import fit_measured
from pimfast._times.factors import (
    LIKELY,
    PLAUSIBLE,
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
    names, region = site.observed.machine.api.arguments, site.observed.region
    numbers = {
        n: c for n, c in numbers_of(columns).items() if n in (*region.parameters, names.units)
    }
    if names.units in numbers:
        numbers.pop(names.groups, None)
    for name, column in numbers.items():
        yield from parameter_factors(name, column)
    yield from (Factor(share, "share", 3 * LIKELY) for share in site.shares(columns))
    yield from cache_factors(numbers)
    # Work that is done once, before a loop, lies in the first of that loop's gaps.
    for loop in site.loops:
        if names_in(loop.iterations) <= columns.keys():
            rounds = apply("max", loop.iterations, 1)
            yield Factor(rounds, f"loop {loop.index}", PLAUSIBLE - 2 * LIKELY, divides=True)
