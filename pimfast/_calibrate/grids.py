"""Fitting the time of kernels whose launches say how much work they start."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from pimfast._api.hardware import Hardware
from pimfast._calibrate.attaching import with_used_ranges
from pimfast._fit.fitting import assessed_fit, checked_samples
from pimfast._fit.samples import Indices
from pimfast._fit.trees import grow_tree
from pimfast._fit.vocabulary import Grammar
from pimfast._formula.expression import apply
from pimfast._formula.formula import Formula
from pimfast._formula.tree import map_leaves
from pimfast._io.types import Floats, Value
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
    samples = checked_samples(columns, kernel_us[positions] + overhead_us, machine)
    grammar = eval(os.environ.get("GR", "Grammar(smooth=True, max_depth=0)"))
    formula = assessed_fit(samples, partial(grow_tree, grammar=grammar))
    tree = map_leaves(
        formula.tree,
        lambda leaf: replace(leaf, expression=apply("max", apply("-", leaf.expression, overhead_us), 0)),
    )
    formula = with_used_ranges(replace(formula, tree=tree), samples)
    return replace(formula, source=f"{len(positions)} launches of {len(runs)} runs")
