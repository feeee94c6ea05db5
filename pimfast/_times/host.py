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
from pimfast._formula.expression import Apply, Expression, Name, Number, apply, names_in
from pimfast._formula.formula import Formula
from pimfast._formula.tree import Leaf
from pimfast._io.types import Floats, NamedArrays
from pimfast._model.behaviour import BehaviourModel
from pimfast._model.regions import CALLBACK, Call, with_calls
from pimfast._parse.gaps import host_times
from pimfast._parse.traces import Traces
from pimfast._times.cpu import fit_measured
from pimfast._times.factors import (
    LARGEST_SETTING,
    PLAUSIBLE,
    RARE,
    Stage,
    cache_factors,
    grammar_of,
    parameter_factors,
    plainest_grammar,
    steep_stage,
)
from pimfast._times.observed import ObservedSite, measured_totals, observed_regions, with_regions

# A gap gets a formula of its own if, in some run, it has this share of the host's time and is
# this long. The others get their mean, unless that is too short to tell from the tracer's work.
_LEAST_SHARE, _LEAST_TOTAL_US, _LEAST_MEAN_US = 0.03, 100, 2
# Differences below this share of a gap's longest time do not matter.
_FLOOR_SHARE = 1 / 300
# A formula of plain products that is off by less than this gets no other factors.
_GOOD_ENOUGH = 0.08
# Nor does a gap that in no run has this share of the host's time, and is this long.
_WEIGHTY_SHARE, _WEIGHTY_US = 0.2, 2000
# Gaps are noisy, and so even their plain factors have a price that keeps products short.
_PLAIN = 0.4
# The axis of the factors with which a gap grows faster than its data.
_STEEP = "steep"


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
                if (formula := _fit_gap(site, where, site.means(values), totals_us, assess))
            }
            for site in observed.sites
        }
        regions.append(with_calls(observed.region, partial(_with_gaps, fitted)))
    return with_regions(app, regions)


def _with_gaps(fitted: Mapping[str, Mapping[str, Formula]], call: Call) -> Call:
    return replace(call, host_times=fitted.get(call.where, {}))


def _fit_gap(
    site: ObservedSite, where: str, means_us: Floats, totals_us: Floats, assess: bool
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
    factors = list(_gap_factors(site, where, columns))
    grammar = grammar_of([f for f in factors if f.complexity < PLAUSIBLE], len(samples), floor_us)
    if (own_us > np.maximum(_WEIGHTY_SHARE * totals_us[reached], _WEIGHTY_US)).any():
        rarer = [f for f in factors if f.complexity >= PLAUSIBLE]
        bounded, steep = ([f for f in rarer if (f.axis == _STEEP) == x] for x in (False, True))
        stages = [Stage(bounded, _GOOD_ENOUGH), steep_stage(steep)]
        grammar = plainest_grammar(samples, grammar, stages)[0]
    return replace(fit_measured(samples, grammar, assess), source=source)


def _gap_factors(site: ObservedSite, where: str, columns: NamedArrays) -> Iterator[Factor]:
    """Yield what a gap may follow. Products of the plain factors are linear in the data."""
    machine, region = site.observed.machine, site.observed.region
    shares, units = site.shares(columns), site.units
    if np.ptp(machine.evaluate(units, columns)):
        # A callback runs for each group, beside those of the others.
        groups = Apply(machine.api.machine.groups_function, (units,))
        is_by_group = where == CALLBACK
        yield Factor(apply("/", units, groups) if is_by_group else units, "units", _PLAIN / 2)
        yield Factor(groups if is_by_group else units, _STEEP, _PLAIN + RARE)
    # Host code mostly works through what a transfer has brought, or is about to take.
    yield from (Factor(share, "data", _PLAIN) for share in shares)
    data: dict[Expression, Floats] = {
        apply("*", units, share): values * machine.evaluate(units, columns)
        for share, values in shares.items()
    }
    in_shares = {name for share in shares for name in names_in(share)}
    counting = region.parameters_behind({n for loop in site.plain_loops for n in loop.count.names})
    for name, column in numbers_of(columns).items():
        if name not in region.parameters or name in machine.api.arguments.widths:
            continue
        data[Name(name)], is_size = column, column.max() > LARGEST_SETTING
        # A size counts through the data, and a count of steps through the number of gaps.
        is_counted = (is_size and name in in_shares) or name in counting
        if is_size and not is_counted:
            yield Factor(Name(name), "data", _PLAIN)
        is_steep = is_size or is_counted
        for factor in parameter_factors(name, column, PLAUSIBLE if is_steep else _PLAIN):
            if factor.complexity <= PLAUSIBLE + RARE:
                yield replace(factor, axis=_STEEP) if is_steep else factor
    yield from cache_factors(data)
    # The first gap in a loop holds what is done before it, and the others the end of an iteration.
    for loop in site.plain_loops:
        if names_in(loop.iterations) <= columns.keys():
            first = apply("/", 1, apply("max", loop.count.expression, 1))
            shapes = first, apply("-", 1, first)
            yield from (Factor(shape, f"loop {loop.index}", _PLAIN) for shape in shapes)
