"""Fitting the cost of calls when only sums over several of them were measured."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from pimfast._calibrate.costs import best_fit, finished_cost
from pimfast._calibrate.leaves import LeafSearch
from pimfast._calibrate.measurements import MEMORY, MRAM
from pimfast._calibrate.regression import Scale
from pimfast._calibrate.samples import Samples, held_out_labels
from pimfast._calibrate.vocabulary import KIND, PHYSICAL_SIZES, Grammar, sum_of
from pimfast._errors import warn
from pimfast._model.expression import Number
from pimfast._model.formula import Formula
from pimfast._model.tree import CategorySplit, Leaf, Tree

_TERMS_PER_FURTHER_CALL = 3


@dataclass(frozen=True, order=True)
class Part:
    """Equal calls within a total. A size that the call does not have is 0."""

    call: str
    n_dpus: float
    n_ranks: float
    dpu_payload_B: float = 0
    total_payload_B: float = 0
    memory: str = MRAM
    count: float = 1


@dataclass(frozen=True)
class Total:
    parts: tuple[Part, ...]
    value: float


def fit_totals(totals: Sequence[Total], base: Mapping[str, Formula]) -> dict[str, Formula]:
    """Return the cost of each call that has a part in the totals."""
    costs = {}
    for calls in _entangled_calls(totals):
        samples = _samples([total for total in totals if total.parts[0].call in calls])
        known = (
            CategorySplit(KIND, {c: base[c].tree for c in calls}) if calls <= base.keys() else None
        )
        tree, held_out, is_scaled = best_fit(samples, _fit_afresh, known)
        assert isinstance(tree, CategorySplit)
        for call, own_tree in tree.children.items():
            if isinstance(own_tree, Leaf) and own_tree.expression == Number(0):
                warn(
                    f"{call} cannot be told apart within the totals, and is charged to other calls"
                )
            is_own = samples.columns[KIND] == call
            involved = np.bincount(samples.owners, is_own) > 0
            own = _parts_of(call, samples.take(involved))
            formula = finished_cost(
                own_tree, own, held_out[involved], base[call] if is_scaled else None
            )
            costs[call] = replace(formula, source=f"totals: {formula.source}")
    return dict(sorted(costs.items()))


def _entangled_calls(totals: Sequence[Total]) -> list[set[str]]:
    """Group the calls that share a total, directly or through others."""
    groups: list[set[str]] = []
    for total in totals:
        calls = {part.call for part in total.parts}
        joined = calls.union(*(group for group in groups if group & calls))
        groups = [*(group for group in groups if not group & calls), joined]
    return groups


def _samples(totals: Sequence[Total]) -> Samples:
    repeats: dict[tuple[Part, ...], list[float]] = {}
    for total in totals:
        repeats.setdefault(tuple(sorted(total.parts)), []).append(total.value)
    configurations = sorted(repeats)
    parts = [part for configuration in configurations for part in configuration]
    columns = {name: np.array([getattr(p, name) for p in parts], float) for name in PHYSICAL_SIZES}
    columns |= {
        KIND: np.array([p.call for p in parts]),
        MEMORY: np.array([p.memory for p in parts]),
    }
    widest = np.array([max(part.n_dpus for part in parts) for parts in configurations])
    return Samples(
        columns,
        np.repeat(np.arange(len(configurations)), [*map(len, configurations)]),
        np.array([part.count for part in parts], float),
        np.array([np.median(repeats[parts]) for parts in configurations]),
        tuple(np.array(repeats[parts]) for parts in configurations),
        held_out_labels({"n_dpus": widest}, len(widest)),
    )


def _parts_of(call: str, samples: Samples) -> Samples:
    """Keep the totals, but only one call's parts: its ranges come from those."""
    own = samples.columns[KIND] == call
    columns = {name: column[own] for name, column in samples.columns.items()}
    return replace(samples, columns=columns, owners=samples.owners[own], counts=samples.counts[own])


def _fit_afresh(samples: Samples) -> Tree:
    """Choose the terms of all calls together. A total allows no splits, but knees serve."""
    calls = np.unique(samples.columns[KIND]).tolist()
    max_terms = Grammar.max_terms + _TERMS_PER_FURTHER_CALL * (len(calls) - 1)
    grammar = Grammar(physical=True, max_terms=max_terms)
    search = LeafSearch(samples, grammar, Scale.of(samples.values, relative=True))
    weighted, vocabulary = search.weighted_terms(), search.vocabulary
    leaves = {
        call: sum_of(
            [vocabulary.expression(*pair) for pair in weighted if vocabulary.kind(pair[0]) == call]
        )
        for call in calls
    }
    return CategorySplit(
        KIND, {c: Leaf(leaf, samples.n_measurements) for c, leaf in leaves.items()}
    )
