"""Fitting the time of kernels whose launches say how much work they start."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from pimfast._api.hardware import Hardware
from pimfast._calibrate.attaching import with_used_ranges
from pimfast._fit.fitting import checked_samples, fit_time, fit_tree
from pimfast._fit.samples import Indices, Samples, are_twins, numbers_of
from pimfast._fit.vocabulary import Factor, Grammar
from pimfast._formula.expression import Expression, Name, apply
from pimfast._formula.formula import Formula
from pimfast._formula.numeric import evaluate
from pimfast._formula.tree import map_leaves
from pimfast._io.types import Floats, NamedArrays, Value
from pimfast._model.regions import Region, counts_of_steps
from pimfast._parse.traces import Traces
from pimfast._times.factors import (
    LIKELY,
    PLAUSIBLE,
    RARE,
    Stage,
    cache_factors,
    grammar_of,
    misfit,
    parameter_factors,
    plainest_grammar,
)

# The quantiles of the grids' sizes at which a device may become full.
_KNEES = np.linspace(0.1, 0.9, 9)
# A program may give each launch several of its steps, up to such a number.
_STEPS_PER_LAUNCH = (2, 4, 8, 16, 32)
# Differences below this share of the longest launch do not matter.
_FLOOR_SHARE = 1 / 300
# A sum of plain factors that is off by less than this gets no steeper ones.
_PLAIN_MISFIT = 0.06
# A kernel that reuses its data slows down wherever those outgrow a cache. Of three such kernels on
# PoCL, two took four to five times their fit at ten times the work.
_SPREAD_WITH_REUSE = 0.65


class Launches(NamedTuple):
    """Those of one site in one run, as positions among the calls of the traces."""

    workload: Mapping[str, Value]
    positions: Indices


def fit_over_launches(
    region: Region,
    runs: Sequence[Launches],
    traces: Traces,
    kernel_us: Floats,
    overhead_us: float,
    machine: Hardware,
) -> Formula:
    positions = np.concatenate([run.positions for run in runs])
    counts = [len(run.positions) for run in runs]
    names = set(region.parameters).intersection(*(run.workload for run in runs))
    columns = {
        name: np.repeat([run.workload[name] for run in runs], counts) for name in sorted(names)
    }
    for name in traces.arguments.keys() & set(machine.api.arguments.launch_sizes):
        sizes = traces.arguments[name].values[traces.call_events[positions]]
        if np.isfinite(sizes).all():
            columns[f"call.{name}"] = sizes
    samples = checked_samples(columns, kernel_us[positions] + overhead_us)
    formula = fit_time(samples, _grammar(samples, overhead_us, counts_of_steps(region)))
    if _reuses_data(formula, samples.columns):
        formula = replace(formula, spread=_SPREAD_WITH_REUSE)
    tree = map_leaves(
        formula.tree,
        lambda leaf: replace(
            leaf, expression=apply("max", apply("-", leaf.expression, overhead_us), 0)
        ),
    )
    formula = with_used_ranges(machine.api, replace(formula, tree=tree), samples)
    return replace(formula, source=f"{len(positions)} launches of {len(runs)} runs")


def _reuses_data(formula: Formula, columns: NamedArrays) -> bool:
    """Tell whether each item loops over a size that the grid grows with too."""
    used = {name: column for name, column in numbers_of(columns).items() if name in formula.names}
    sizes = [column for name, column in used.items() if name.startswith("call.")]
    loops = [column for name, column in used.items() if not name.startswith("call.")]
    return any(are_twins(size, loop) for size in sizes for loop in loops)


def _grammar(samples: Samples, overhead_us: float, steps: Collection[str]) -> Grammar:
    """Return the sums that a kernel's time may be: its items, times the loops within each."""
    columns = {name: c for name, c in numbers_of(samples.columns).items() if np.ptp(c)}
    sizes: list[Expression] = [Name(name) for name in columns if name.startswith("call.")]
    plain, steep, data = list[Factor](), list[Factor](), dict[Expression, Floats]()
    started, knees = np.ones(len(samples)), list[Factor]()
    if sizes:
        work = reduce(partial(apply, "*"), sizes)
        data[work] = started = evaluate(work, columns)
        plain.append(Factor(work, "grid", LIKELY))
        # A large device runs many blocks at once, so a small grid takes no longer than one block.
        knees = [
            Factor(apply("max", apply("-", work, knee), 0), "grid", RARE)
            for knee in np.unique(np.quantile(started, _KNEES, method="lower")).tolist()
        ]
    for name in (name for name in columns if not name.startswith("call.")):
        # A parameter that sets the grid's size is a loop in the kernel only if the times insist.
        is_in_grid = are_twins(started, columns[name])
        for factor in parameter_factors(name, columns[name], PLAUSIBLE):
            is_linear = factor.expression == Name(name)
            if is_linear or factor.expression == apply("*", Name(name), Name(name)):
                (plain if is_linear and not is_in_grid else steep).append(factor)
        if name in steps and not is_in_grid:
            plain += [
                Factor(apply("min", Name(name), most), name, PLAUSIBLE)
                for most in _STEPS_PER_LAUNCH
                if columns[name].min() < most < columns[name].max()
            ]
        data[Name(name)] = columns[name]
    floor_us = max(overhead_us, _FLOOR_SHARE * samples.values.max())
    stages = [Stage(steep, _PLAIN_MISFIT, 0.5), Stage([*cache_factors(data)], _PLAIN_MISFIT)]
    # Several knees together could pass for a power, which they would not carry on.
    grammars = [grammar_of([*plain, knee], len(samples), floor_us) for knee in knees]
    grammar = min(
        grammars or [grammar_of(plain, len(samples), floor_us)],
        key=lambda each: misfit(samples, floor_us, fit_tree(samples, each)),
    )
    return plainest_grammar(samples, grammar, stages)[0]
