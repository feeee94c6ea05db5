"""Fitting the time of kernels whose launches say how much work they start."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from pimfast._api.hardware import Hardware
from pimfast._calibrate.attaching import with_used_ranges
from pimfast._fit.fitting import checked_samples, fit_time
from pimfast._fit.samples import Indices, are_twins, is_words
from pimfast._fit.vocabulary import Grammar
from pimfast._formula.expression import Expression, Name, apply
from pimfast._formula.formula import Formula
from pimfast._formula.numeric import evaluate
from pimfast._formula.tree import map_leaves
from pimfast._io.types import Floats, NamedArrays, Value
from pimfast._model.regions import Region
from pimfast._parse.traces import Traces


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
    formula = fit_time(samples, Grammar(likely_terms=_likely_terms(samples.columns)))
    tree = map_leaves(
        formula.tree,
        lambda leaf: replace(
            leaf, expression=apply("max", apply("-", leaf.expression, overhead_us), 0)
        ),
    )
    formula = with_used_ranges(machine.api, replace(formula, tree=tree), samples)
    return replace(formula, source=f"{len(positions)} launches of {len(runs)} runs")


def _likely_terms(columns: NamedArrays) -> list[Expression]:
    """Return the work that a launch starts, each parameter, and their products."""
    varied = [name for name, column in columns.items() if not is_words(column) and np.ptp(column)]
    sizes = [name for name in varied if name.startswith("call.")]
    parameters = [name for name in varied if name not in sizes]
    if not sizes:
        return [*map(Name, parameters)]
    work = reduce(partial(apply, "*"), list[Expression](map(Name, sizes)))
    started = evaluate(work, columns)
    # A parameter that only sets the size of the grid is no loop within the kernel.
    loops = [name for name in parameters if not are_twins(started, columns[name])]
    return [work, *map(Name, loops), *(apply("*", work, Name(name)) for name in loops)]
