"""Fitting the cost of one call, afresh or by scaling another platform's."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial, reduce

import numpy as np

from pimfast._api.description import Api
from pimfast._calibrate.arguments import (
    argument_columns,
    call_grammar,
    relevant_columns,
    unknown_to,
)
from pimfast._calibrate.measurements import UNSTATED, Rows
from pimfast._calibrate.scaling import scaled_tree
from pimfast._errors import InputError
from pimfast._fit.fitting import Method, assessed, fit_tree, growth_of, predict_held_out, ranges_of
from pimfast._fit.regression import Scale
from pimfast._fit.samples import Samples, group_rows, is_words
from pimfast._fit.vocabulary import Grammar
from pimfast._formula.expression import Expression, Name, Word, apply, names_in
from pimfast._formula.formula import Formula
from pimfast._formula.tree import (
    CategorySplit,
    ThresholdSplit,
    Tree,
    map_leaves,
    tree_expression,
    tree_names,
)
from pimfast._io.types import Floats, NamedArrays

# With fewer configurations, held-out errors say too little to replace a known shape or spread.
_ENOUGH_CONFIGURATIONS = 12
# From this size on, a copy's time is that of the link.
_LARGE_COPY_B = 2**20


def fit_cost(
    rows: Rows,
    base: Formula | None = None,
    ignore: Collection[str] = (),
    max_terms: int = Grammar.max_terms,
) -> Formula:
    api, offered = rows.machine.api, argument_columns(rows, ignore)
    columns = relevant_columns(api, offered, rows.values)
    if base is not None:
        columns = _with_what_it_needs(base, columns, rows)
    samples = group_rows(columns, rows.values, api.arguments.widths, rows.machine.evaluate)
    grammar = replace(call_grammar(api, columns), max_terms=max_terms)
    kinds = [name for name in api.arguments.kinds if name in columns]
    afresh = partial(_by_kinds, api, kinds, partial(fit_tree, grammar=grammar))
    tree, held_out, is_scaled = best_fit(api, samples, afresh, base.tree if base else None)
    memory = api.arguments.memory
    if not is_scaled and memory in columns and is_words(columns[memory]):
        tree = _by_memory(api, tree, np.unique(columns[memory]).tolist())
    formula = finished_cost(api, tree, samples, held_out, base if is_scaled else None)
    if is_scaled:
        return formula
    # A column that the tree lacks was measured only so far, too.
    ranges = {**formula.ranges, **ranges_of(unknown_to(api, offered))}
    growth = dict.fromkeys(
        (name for name, (low, high) in ranges.items() if name not in columns and low < high), 0.0
    )
    growth |= growth_of(tree, samples, grammar)
    growth = {name: growth[name] for name in ranges if name in growth}
    local = dict(_of_large_copies(api, kinds, tree, samples, held_out))
    return replace(formula, ranges=ranges, growth=growth, local_residuals=local)


def _of_large_copies(
    api: Api, kinds: Sequence[str], tree: Tree, samples: Samples, held_out: Floats
) -> Iterator[tuple[Expression, tuple[float, ...]]]:
    """Yield the residuals of each kind's large copies, which vary far less than small ones do."""
    size = api.arguments.unit_bytes
    if not (api.has_streams and kinds and size in samples.columns):
        return
    for words in sorted(set(zip(*(samples.columns[name].tolist() for name in kinds), strict=True))):
        if not all(isinstance(word, str) for word in words):
            return
        stated = {name: word for name, word in zip(kinds, words, strict=True) if word != UNSTATED}
        tests = [apply("==", Name(name), Word(word)) for name, word in stated.items()]
        test = reduce(partial(apply, "and"), [*tests, apply(">=", Name(size), _LARGE_COPY_B)])
        is_own = samples.evaluate(test, samples.columns) != 0
        # Where the state of the host decides, programs differ more than a benchmark's repeats do.
        is_steady = all(w not in api.interchangeable.get(name, ()) for name, w in stated.items())
        if is_steady and is_own.sum() >= _ENOUGH_CONFIGURATIONS:
            yield test, assessed(tree, samples.take(is_own), held_out[is_own]).residuals


def _by_kinds(api: Api, names: Sequence[str], method: Method, samples: Samples) -> Tree:
    """Give each kind of call a tree of its own, so that none is priced as another."""
    if not names:
        return method(samples)
    name, column = names[0], samples.columns[names[0]]
    if not is_words(column) or (column == UNSTATED).all():
        return _by_kinds(api, names[1:], method, samples)
    children = {
        word: _by_kinds(api, names[1:], method, samples.take(column == word))
        for word in np.unique(column).tolist()
    }
    for alike in api.interchangeable.get(name, ()):
        # No log need have all of these, so one that was measured stands in for the others.
        if measured := [w for w in api.interchangeable[name] if w in children]:
            children.setdefault(alike, _without_weight(children[measured[0]]))
    return CategorySplit(name, children)


def _without_weight(tree: Tree) -> Tree:
    return map_leaves(tree, lambda leaf: replace(leaf, n_samples=0))


def _with_what_it_needs(base: Formula, columns: NamedArrays, rows: Rows) -> NamedArrays:
    """Add the traits that a base uses. Those that were not measured take their typical value."""
    api = rows.machine.api
    traits = {
        name: rows.columns.get(name, np.full(len(rows.values), typical))
        for name, typical in api.traits.items()
        if name in base.names
    }
    available = {**traits, **columns}
    if missing := names_in(tree_expression(base.tree, available)) - available.keys():
        raise InputError(
            f"{rows.where} has no column {', '.join(sorted(missing))}, which the base platform "
            f"needs; it has {', '.join(rows.columns) or 'none'}. Rename the column that holds it"
        )
    return available


def best_fit(
    api: Api, samples: Samples, afresh: Method, base: Tree | None
) -> tuple[Tree, Floats, bool]:
    """Return a tree, its held-out predictions, and whether it is the base scaled."""
    methods: dict[bool, Method] = {} if base is None else {True: partial(scaled_tree, api, base)}
    if base is None or _covers(api, samples, base):
        methods[False] = afresh
    held_out = {scaled: predict_held_out(samples, method) for scaled, method in methods.items()}
    scale = Scale.of(samples.values, relative=True)

    def loss(scaled: bool) -> float:
        return float(scale.losses(samples.values, np.nan_to_num(held_out[scaled])).mean())

    is_scaled = min(methods, key=loss)
    return methods[is_scaled](samples), held_out[is_scaled], is_scaled


def finished_cost(
    api: Api, tree: Tree, samples: Samples, held_out: Floats, base: Formula | None
) -> Formula:
    """Assess a call's tree, and say where it comes from. `base` is what it was scaled from."""
    formula = assessed(tree, samples, held_out)
    names = api.arguments
    # Groups and total bytes follow from the other sizes, and would only repeat their warnings.
    width = names.units if names.units in formula.ranges else names.groups
    shown = {width, names.unit_bytes} | (
        tree_names(tree) - {names.groups, names.total_bytes, *api.traits}
    )
    ranges = {name: span for name, span in formula.ranges.items() if name in shown and span[1]}
    if {names.units, names.unit_bytes} <= ranges.keys():
        least_B, most_B = np.multiply(ranges[names.units], ranges[names.unit_bytes]).tolist()
        # The largest payloads may never have gone to the most units.
        if (seen_B := formula.ranges.get(names.total_bytes, (0, most_B))[1]) < most_B / 2:
            ranges[names.total_bytes] = (min(least_B, seen_B), seen_B)
    source = f"{samples.n_measurements} measurements of {len(samples)} configurations"
    if base is None:
        return replace(formula, ranges=ranges, source=source)
    if len(samples) < _ENOUGH_CONFIGURATIONS:
        residuals = max(formula, base, key=_interval_width).residuals
        formula = replace(formula, residuals=residuals)
    return replace(formula, ranges=ranges, source=f"scaled to {source}; shape: {base.source}")


def _by_memory(api: Api, tree: Tree, memories: list[str]) -> Tree:
    """Let an unstated memory mean the default one. They differ too much for a mean to fit."""
    if len(memories) == 1:
        return CategorySplit(api.arguments.memory, {memories[0]: tree})
    match tree:
        case CategorySplit(name, children) if (
            name == api.arguments.memory and api.default_memory in children
        ):
            weighed = {
                w: child if w == api.default_memory else _without_weight(child)
                for w, child in children.items()
            }
            return CategorySplit(name, weighed)
        case CategorySplit(name, children):
            return CategorySplit(
                name, {w: _by_memory(api, c, memories) for w, c in children.items()}
            )
        case ThresholdSplit(name, threshold, at_most, above):
            return ThresholdSplit(
                name, threshold, *(_by_memory(api, c, memories) for c in (at_most, above))
            )
    return tree


def _covers(api: Api, samples: Samples, base: Tree) -> bool:
    """Tell whether the samples vary in everything that the base depends on."""
    names = tree_names(base) & samples.columns.keys() - {api.arguments.memory, *api.traits}
    numbers = (samples.columns[name] for name in names if not is_words(samples.columns[name]))
    varied = all(len(np.unique(column)) > 2 for column in numbers)
    return varied and len(samples) >= _ENOUGH_CONFIGURATIONS


def _interval_width(formula: Formula) -> float:
    return formula.residual_factor(0.95) - formula.residual_factor(0.05)
