"""Estimates of what depends on data. They aim at the mean, so that totals come out right."""

from dataclasses import replace
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pimfast._fit.fitting import fit_tree
from pimfast._fit.samples import Samples, configuration_numbers, group_rows
from pimfast._fit.vocabulary import Factor, Grammar, Product
from pimfast._formula.expression import (
    Expression,
    Name,
    Number,
    apply,
    names_in,
    operands_of,
    sum_of,
    with_coefficient,
)
from pimfast._formula.formula import Formula
from pimfast._formula.rewriting import tidy
from pimfast._formula.tree import CategorySplit, Leaf, ThresholdSplit, Tree, tree_expression
from pimfast._io.types import Floats
from pimfast._learn.examples import row_keys
from pimfast._learn.search import Wanted
from pimfast._learn.workloads import Integers

_MAX_ROWS = 20_000
_MAX_QUANTITIES = 6
_MAX_TERMS = 3
_MAX_DEPTH = 3
_N_FOLDS = 5
# A workload's rows are averaged in so many stretches of its loops, to tell a trend from noise.
_N_STRETCHES = 4
# What a term must gain. Data is noisy, and an estimate is asked about far larger workloads.
_PLAIN_PRICE, _CURVE_PRICE = 2.0, 3.5
# An estimate that hits all workloads but one, or but this share, is not bent by the odd ones.
_HIT, _ODD_SHARE, _FEWEST_WITH_AN_ODD_ONE = 1e-3, 0.05, 8


def estimate(target: Wanted, *, simply: bool = False) -> Formula:
    """Fit a tree, and give it its median relative error on workloads that were held out.

    For a condition, the tree gives a probability, and the error is the mean miss of that.
    To fit `simply` is to take one term.
    """
    if len(target.scope) > _MAX_ROWS:
        target = target.select(np.random.default_rng(0).permutation(len(target.scope))[:_MAX_ROWS])
    scope, terms = target.scope, _terms(target)
    grammar = Grammar(
        known=lambda _: terms,
        known_columns=scope.names,
        only_adds=bool(target.values.min() >= 0),
        thresholds=False,
        relative=not target.is_condition,
        max_terms=1 if simply else _MAX_TERMS,
        max_depth=0 if simply else _MAX_DEPTH,
    )
    workloads = np.unique(row_keys(scope, scope.workloads.columns), return_inverse=True)[1]
    tree, held_out = _fitted(target, workloads, grammar), np.empty(len(scope))
    folds = (workloads if workloads.max() else np.arange(len(scope))) % _N_FOLDS
    for inside in (folds == fold for fold in np.unique(folds)):
        rest = (
            tree if inside.all() else _fitted(target.select(~inside), workloads[~inside], grammar)
        )
        held_out[inside] = scope.select(inside).values_of(tree_expression(rest))
    # A word that only the held-out workloads have leaves nothing to judge them by.
    misses = np.abs(np.where(np.isnan(held_out), 0, held_out) - target.values)
    if target.is_condition:
        error = np.average(misses, weights=scope.weights)
    else:
        floor = np.abs(target.values).mean()
        error = np.median(misses / np.where(target.values == 0, floor or 1, np.abs(target.values)))
    return Formula(tree, "fitted", error=float(error))


def mean_of(target: Wanted) -> Formula:
    return Formula(Leaf(Number(float(target.values.mean()))), "fitted")


def _fitted(target: Wanted, workloads: Integers, grammar: Grammar) -> Tree:
    samples = _means(target, workloads)
    return _aimed_at_the_mean(target, fit_tree(samples, grammar), samples)


def _aimed_at_the_mean(target: Wanted, tree: Tree, samples: Samples) -> Tree:
    """Scale each leaf of a robust fit, which follows the usual workload, to the average one."""
    if isinstance(tree, CategorySplit):
        column = samples.columns[tree.name]
        children = {
            word: _aimed_at_the_mean(target, child, samples.take(column == word))
            for word, child in tree.children.items()
        }
        if isinstance(target.scope.column(tree.name).item(0), str):
            return CategorySplit(tree.name, children)
        return ThresholdSplit(tree.name, 0, *children.values())  # The fit took a flag for a word.
    assert isinstance(tree, Leaf)
    values, predicted = samples.values, samples.predict(tree)
    n_missed = np.sum(~np.isclose(values, predicted, rtol=_HIT))
    n_odd = max(_ODD_SHARE * len(values), 1 if len(values) >= _FEWEST_WITH_AN_ODD_ONE else 0)
    if n_missed <= n_odd and not target.is_condition:
        factor = 1.0
    elif predicted.min() >= 0 and predicted.mean() > _HIT * np.abs(values).mean():
        weights = 1 / (predicted + predicted.mean())
        factor = float(weights @ values / (weights @ predicted))
    else:
        return replace(tree, expression=Number(float(f"{values.mean():.6g}")))
    terms = operands_of("+", [tree.expression])
    total = tidy(sum_of([with_coefficient(t, lambda c: float(f"{factor * c:.6g}")) for t in terms]))
    is_capped = target.is_condition and names_in(total)
    return replace(tree, expression=apply("min", total, 1) if is_capped else total)


def _means(target: Wanted, workloads: Integers) -> Samples:
    """Average each workload's rows, so that it counts alike however many calls it has."""
    scope = target.scope
    keys: dict[str, NDArray[Any]] = {"": workloads}
    if scope.levels:
        order = np.argsort(workloads, kind="stable")
        ordered = workloads[order]
        first, end = (np.searchsorted(ordered, ordered, side) for side in ("left", "right"))
        n_stretches = min(_N_STRETCHES, (end - first).min() // _N_STRETCHES or 1)
        keys["stretch"] = np.empty_like(workloads)
        keys["stretch"][order] = (np.arange(len(order)) - first) * n_stretches // (end - first)
    groups = configuration_numbers(keys, len(scope))
    firsts, totals = np.unique(groups, return_index=True)[1], np.bincount(groups, scope.weights)

    def mean(values: NDArray[Any]) -> Floats:
        return np.asarray(np.bincount(groups, scope.weights * values) / totals)

    columns = {name: mean(scope.column(name)) for name in _quantities(target)}
    columns |= {level.index: mean(scope.values_of(Name(level.index))) for level in scope.levels}
    columns |= {name: scope.column(name)[firsts].astype(str) for name in _categories(target)}
    return group_rows(columns, mean(target.values))


def _categories(target: Wanted) -> list[str]:
    scope = target.scope
    names = filter(scope.workloads.is_category, filter(scope.is_discrete, scope.workloads.columns))
    return [name for name in names if not np.isnan(scope.codes(name)).any()]


def _quantities(target: Wanted) -> list[str]:
    scope, roles = target.scope, target.scope.workloads.api.arguments
    names = [
        name
        for name, levels in scope.workloads.levels.items()
        if len(levels) > 1 and not scope.is_discrete(name) and name not in roles.widths
    ]
    names = [*names[: _MAX_QUANTITIES - 1], *({roles.units} & set(scope.names))]
    return [name for name in names if np.isfinite(scope.column(name)).all()]


def _terms(target: Wanted) -> list[Product]:
    units = Name(target.scope.workloads.api.arguments.units)
    quantities: list[Expression] = [Name(name) for name in _quantities(target)]
    plain = [*quantities, *(Name(level.index) for level in target.scope.levels)]
    products = [apply("*", *pair) for pair in combinations_with_replacement(quantities, 2)]
    curves = [*products, *(apply(curve, x) for curve in ("log2", "sqrt") for x in quantities)]
    curves += [
        apply("/", a, b) for a in (1, *quantities) for b in quantities if a != b and b != units
    ]
    if units in quantities:
        plain += [apply("/", x, units) for x in (1, *quantities) if x != units]
        curves += [apply("/", x, units) for x in products if units.name not in names_in(x)]
    priced = ((plain, _PLAIN_PRICE), (curves, _CURVE_PRICE))
    return [(Factor(term, "", price),) for terms, price in priced for term in terms]
