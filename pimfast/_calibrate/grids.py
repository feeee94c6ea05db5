"""Fitting the time of kernels whose launches say how much work they start."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from pimfast._api.hardware import Hardware
from pimfast._calibrate.attaching import with_used_ranges
from pimfast._fit.fitting import assessed_fit, checked_samples
from pimfast._fit.samples import Indices, Samples
from pimfast._fit.trees import grow_tree
from pimfast._fit.vocabulary import Grammar
from pimfast._formula.expression import apply
from pimfast._formula.formula import Formula
from pimfast._formula.tree import Tree, map_leaves
from pimfast._io.types import Floats, Value
from pimfast._model.regions import Region
from pimfast._parse.traces import Traces

_MOST_TERMS = 4
# A further term must leave at most this share of the error on the longest launches.
_SHARE_LEFT = 0.7
_HELD_OUT_SHARE = 0.25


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
    formula = assessed_fit(samples, partial(_sum_of_terms, n_terms=_terms_that_carry(samples)))
    tree = map_leaves(
        formula.tree,
        lambda leaf: replace(
            leaf, expression=apply("max", apply("-", leaf.expression, overhead_us), 0)
        ),
    )
    formula = with_used_ranges(replace(formula, tree=tree), samples)
    return replace(formula, source=f"{len(positions)} launches of {len(runs)} runs")


def _sum_of_terms(samples: Samples, n_terms: int) -> Tree:
    return grow_tree(samples, Grammar(smooth=True, polynomial=True, max_terms=n_terms, max_depth=0))


def _terms_that_carry(samples: Samples) -> int:
    """Choose by how well the shorter launches predict the longest, as users ask beyond those."""
    is_longest = samples.values > np.quantile(samples.values, 1 - _HELD_OUT_SHARE)
    chosen, least_error = 2, np.inf
    if not is_longest.any():
        return chosen
    for n_terms in range(2, _MOST_TERMS + 1):
        longest = samples.take(is_longest)
        predicted = longest.predict(_sum_of_terms(samples.take(~is_longest), n_terms))
        error = float(np.abs(predicted / longest.values - 1).mean())
        if error < _SHARE_LEFT * least_error:
            chosen, least_error = n_terms, error
    return chosen
