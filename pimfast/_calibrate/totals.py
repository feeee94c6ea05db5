"""Fitting the cost of calls when only sums over several of them were measured."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from pimfast._api.description import Api
from pimfast._api.hardware import Hardware
from pimfast._calibrate.costs import best_fit, finished_cost
from pimfast._calibrate.scaling import scaled_tree
from pimfast._calibrate.terms import KIND, physical_grammar
from pimfast._errors import warn
from pimfast._fit.fitting import predict_held_out
from pimfast._fit.leaves import LeafSearch
from pimfast._fit.regression import Scale
from pimfast._fit.samples import Samples, held_out_labels
from pimfast._fit.vocabulary import Grammar, written_product
from pimfast._formula.expression import Number, sum_of
from pimfast._formula.formula import Formula
from pimfast._formula.tree import CategorySplit, Leaf, Tree
from pimfast._io.types import Floats, Value
from pimfast._io.units import LATENCY

_TERMS_PER_FURTHER_CALL = 3
# A timer around a phase also holds some host code, and the waking of the SDK's threads.
_USUAL_SURPLUS_US = 100
_FEWEST_PROGRAMS = 3


@dataclass(frozen=True, order=True)
class EqualCalls:
    """Equal calls within a total. A size that the call does not have is 0."""

    call: str
    n_units: float
    n_groups: float
    unit_B: float
    total_B: float
    memory: str
    count: float = 1
    traits: tuple[tuple[str, float], ...] = ()

    @classmethod
    def of(
        cls, api: Api, call: str, arguments: Mapping[str, Value], count: float = 1
    ) -> "EqualCalls":
        names = api.arguments
        sizes = (names.units, names.groups, names.unit_bytes, names.total_bytes)
        n_units, n_groups, unit_B, total_B = (float(arguments.get(name, 0)) for name in sizes)
        memory = str(arguments.get(names.memory, api.default_memory))
        traits = tuple((name, float(arguments[name])) for name in api.traits if name in arguments)
        return cls(call, n_units, n_groups, unit_B, total_B, memory, count, traits)

    def arguments(self, api: Api) -> dict[str, Value]:
        names = api.arguments
        named: dict[str, Value] = {
            names.groups: self.n_groups,
            names.units: self.n_units,
            names.total_bytes: self.total_B,
            names.unit_bytes: self.unit_B,
            names.memory: self.memory,
        }
        return {**{n: value for n, value in named.items() if n}, **api.traits, **dict(self.traits)}


@dataclass(frozen=True)
class Total:
    parts: tuple[EqualCalls, ...]
    value: float
    # The totals of one program err alike, so they are held out together.
    program: str = ""


def fit_totals(
    totals: Sequence[Total], base: Mapping[str, Formula], machine: Hardware, metric: str = LATENCY
) -> dict[str, Formula]:
    """Return the cost of each call that has a part in the totals, and of those that follow."""
    timed = {part.call for total in totals for part in total.parts}
    if len({total.program for total in totals}) >= _FEWEST_PROGRAMS and timed <= base.keys():
        return _adapted_to_programs(totals, base, machine, _USUAL_SURPLUS_US * (metric == LATENCY))
    costs: dict[str, Formula] = {}
    api = machine.api
    for calls in _entangled_calls(totals):
        samples = _samples([total for total in totals if total.parts[0].call in calls], machine)
        known = _joined(base, calls) if calls <= base.keys() else None
        tree, held_out, is_scaled = best_fit(api, samples, partial(_fit_afresh, api), known)
        costs |= _finished(api, tree, samples, held_out, base if is_scaled else {})
    return dict(sorted(costs.items()))


def _adapted_to_programs(
    totals: Sequence[Total], base: Mapping[str, Formula], machine: Hardware, surplus: float
) -> dict[str, Formula]:
    """Scale all transfers together, as the next program may make one that none of these does."""
    payloads = machine.api.arguments.payloads
    transfers = {call for call, formula in base.items() if not formula.names.isdisjoint(payloads)}
    timed = {part.call for total in totals for part in total.parts}
    samples = _samples(totals, machine)
    method = partial(scaled_tree, machine.api, _joined(base, timed | transfers), surplus=surplus)
    return _finished(machine.api, method(samples), samples, predict_held_out(samples, method), base)


def _joined(base: Mapping[str, Formula], calls: set[str]) -> Tree:
    return CategorySplit(KIND, {call: base[call].tree for call in sorted(calls)})


def _finished(
    api: Api, tree: Tree, samples: Samples, held_out: Floats, base: Mapping[str, Formula]
) -> dict[str, Formula]:
    assert isinstance(tree, CategorySplit)
    costs = {}
    for call, own_tree in tree.children.items():
        if isinstance(own_tree, Leaf) and own_tree.expression == Number(0):
            warn(f"{call} cannot be told apart within the totals, and is charged to other calls")
        involved = np.bincount(samples.owners, samples.columns[KIND] == call) > 0
        if involved.any():
            own = _parts_of(call, samples.take(involved))
            formula = finished_cost(api, own_tree, own, held_out[involved], base.get(call))
            costs[call] = replace(formula, source=f"totals: {formula.source}")
        else:
            source = f"not timed, but scaled like the calls that were; shape: {base[call].source}"
            costs[call] = replace(base[call], tree=own_tree, source=source)
    return costs


def _entangled_calls(totals: Sequence[Total]) -> list[set[str]]:
    """Group the calls that share a total, directly or through others."""
    groups: list[set[str]] = []
    for total in totals:
        calls = {part.call for part in total.parts}
        joined = calls.union(*(group for group in groups if group & calls))
        groups = [*(group for group in groups if not group & calls), joined]
    return groups


def _samples(totals: Sequence[Total], machine: Hardware) -> Samples:
    repeats: dict[tuple[tuple[EqualCalls, ...], str], list[float]] = {}
    for total in totals:
        repeats.setdefault((tuple(sorted(total.parts)), total.program), []).append(total.value)
    configurations, programs = zip(*sorted(repeats), strict=True)
    measured = [np.array(repeats[key]) for key in sorted(repeats)]
    parts = [part for configuration in configurations for part in configuration]
    rows = [part.arguments(machine.api) | {KIND: part.call} for part in parts]
    columns = {name: np.array([row[name] for row in rows]) for name in rows[0]}
    widest = np.array([max(part.n_units for part in parts) for parts in configurations])
    names, labels = np.unique(programs, return_inverse=True)
    if len(names) < _FEWEST_PROGRAMS:
        labels = held_out_labels(["units"], {"units": widest}, len(widest))
    return Samples(
        columns,
        np.repeat(np.arange(len(configurations)), [*map(len, configurations)]),
        np.array([part.count for part in parts], float),
        np.array([np.median(values) for values in measured]),
        tuple(measured),
        labels,
        machine.evaluate,
    )


def _parts_of(call: str, samples: Samples) -> Samples:
    """Keep the totals, but only one call's parts: its ranges come from those."""
    own = samples.columns[KIND] == call
    columns = {name: column[own] for name, column in samples.columns.items()}
    return replace(samples, columns=columns, owners=samples.owners[own], counts=samples.counts[own])


def _fit_afresh(api: Api, samples: Samples) -> Tree:
    """Choose the terms of all calls together. A total allows no splits, but knees serve."""
    calls = np.unique(samples.columns[KIND]).tolist()
    max_terms = Grammar.max_terms + _TERMS_PER_FURTHER_CALL * (len(calls) - 1)
    grammar = replace(physical_grammar(api, api.traits), max_terms=max_terms)
    search = LeafSearch(samples, grammar, Scale.of(samples.values, relative=True))
    weighted, vocabulary = search.weighted_terms, search.vocabulary
    leaves = {
        call: sum_of(
            [
                written_product(vocabulary.product(t), c)
                for t, c in weighted
                if vocabulary.part(t) == call
            ]
        )
        for call in calls
    }
    return CategorySplit(
        KIND, {c: Leaf(leaf, samples.n_measurements) for c, leaf in leaves.items()}
    )
