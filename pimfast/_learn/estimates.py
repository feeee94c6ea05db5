"""Estimates of what depends on data. They aim at the mean, so that totals come out right."""

from collections.abc import Iterator, Sequence
from itertools import combinations_with_replacement

import numpy as np

from pimfast._formula.expression import Expression, Name, Number, apply, names_in, sum_of
from pimfast._formula.formula import Formula
from pimfast._formula.rewriting import tidy
from pimfast._formula.tree import CategorySplit, Leaf, ThresholdSplit, Tree
from pimfast._io.types import Floats
from pimfast._learn.examples import row_keys
from pimfast._learn.search import Wanted

_MAX_ROWS = 20_000
_MAX_QUANTITIES = 6
_MAX_TERMS = 3
_MAX_DEPTH = 3
_N_FOLDS = 5
# A further term or split must cut the held-out error to this share.
_REQUIRED_GAIN = 0.8
_ROUNDING = 1e-9
_CONSTANT = Number(1.0)


def estimate(target: Wanted, *, simply: bool = False) -> Formula:
    """Fit a tree, and give it its median relative error on workloads that were held out.

    For a condition, the tree gives a probability, and the error is the mean miss of that.
    To fit `simply` is to take one term.
    """
    if len(target.scope) > _MAX_ROWS:
        target = target.select(np.random.default_rng(0).permutation(len(target.scope))[:_MAX_ROWS])
    tree, held_out = _Regression(target).select_terms(1) if simply else _grow(target, _MAX_DEPTH)
    misses = np.abs(held_out - target.values)
    if target.is_condition:
        error = np.average(misses, weights=target.scope.weights)
    else:
        floor = np.abs(target.values).mean()
        error = np.median(misses / np.where(target.values == 0, floor or 1, np.abs(target.values)))
    return Formula(tree, "fitted", error=float(error))


def mean_of(target: Wanted) -> Formula:
    return Formula(Leaf(Number(float(target.values.mean()))), "fitted")


def _grow(target: Wanted, depth: int) -> tuple[Tree, Floats]:
    """Return a tree, and its prediction for each row when that row's workload is held out."""
    regression = _Regression(target)
    best = regression.select_terms(_MAX_TERMS)
    bar = _REQUIRED_GAIN * regression.loss(best[1])
    for name in target.scope.workloads.columns:
        column = target.scope.column(name)
        if not depth or not bar or not target.scope.is_discrete(name):
            continue
        values = np.unique(column).tolist()
        is_useless = len(values) < 2 or not target.scope.workloads.is_category(name)
        if is_useless or np.isnan(target.scope.codes(name)).any():
            continue
        children, held_out = [], np.zeros(len(column))
        for value in values:
            child, held_out[column == value] = _grow(target.select(column == value), depth - 1)
            children.append(child)
        if regression.loss(held_out) < bar:
            if isinstance(values[0], str):
                return CategorySplit(name, dict(zip(values, children, strict=True))), held_out
            return ThresholdSplit(name, 0, *children), held_out
    return best


class _Regression:
    """Non-negative least squares on a few terms, with errors relative to each workload's mean."""

    def __init__(self, target: Wanted) -> None:
        self._target = target
        scope = target.scope
        workloads = np.unique(row_keys(scope, scope.workloads.columns), return_inverse=True)[1]
        totals = np.bincount(workloads, scope.weights)
        means = np.bincount(workloads, scope.weights * np.abs(target.values)) / totals
        typical = np.maximum(means, np.median(means[means > 0]) * 1e-3 if means.any() else 1)
        if target.is_condition or (means == 0).any():
            typical = np.full(len(means), means.mean() or 1)
        # Each workload counts once, however many calls it has.
        self._weights = scope.weights / (totals * typical**2)[workloads]
        self._folds = (workloads if len(totals) > 1 else np.arange(len(scope))) % _N_FOLDS

    def loss(self, predicted: Floats) -> float:
        """Return the weighted squared error, with a floor so that rounding cannot earn a term."""
        values = self._target.values
        return float(self._weights @ ((predicted - values) ** 2 + (_ROUNDING * values) ** 2))

    def select_terms(self, max_terms: int) -> tuple[Tree, Floats]:
        scope = self._target.scope
        columns = {term: scope.values_of(term) for term in _terms(self._target)}
        usable = [term for term, column in columns.items() if np.isfinite(column).all()]
        chosen: list[Expression] = [_CONSTANT]
        held_out, base = self._held_out([columns[_CONSTANT]]), list[Expression]()
        for _ in range(max_terms):
            trials = [[*base, term] for term in usable if term not in base]
            results = [self._held_out([columns[term] for term in trial]) for trial in trials]
            losses = [self.loss(result) for result in results]
            if not trials:
                break
            base = trials[best := int(np.argmin(losses))]
            if losses[best] < _REQUIRED_GAIN * self.loss(held_out):
                chosen, held_out = base, results[best]
        factors = self._solve(np.stack([columns[term] for term in chosen], axis=1), self._weights)
        terms = (apply("*", float(f"{f:.6g}"), t) for f, t in zip(factors, chosen, strict=True))
        total = tidy(sum_of(list(terms)))
        if self._target.is_condition and names_in(total):
            total = apply("min", total, 1)
        return Leaf(total, len(scope)), held_out

    def _held_out(self, columns: Sequence[Floats]) -> Floats:
        matrix, predicted = np.stack(columns, axis=1), np.zeros(len(self._folds))
        for fold in range(_N_FOLDS):
            if (inside := self._folds == fold).any():
                weights = self._weights if inside.all() else self._weights * ~inside
                predicted[inside] = matrix[inside] @ self._solve(matrix, weights)
        return predicted

    def _solve(self, matrix: Floats, weights: Floats) -> Floats:
        """Return the factor of each column. Only a lone one may be negative, as a mean may."""
        roots = np.sqrt(weights)
        design, wanted = matrix * roots[:, None], self._target.values * roots
        if matrix.shape[1] == 1:
            return np.asarray(np.linalg.lstsq(design, wanted, rcond=None)[0])
        from scipy.optimize import nnls  # Slow to import, and most models need no estimate.

        norms = np.linalg.norm(design, axis=0) + 1e-300
        return np.asarray(nnls(design / norms, wanted, maxiter=100)[0] / norms)


def _terms(target: Wanted) -> Iterator[Expression]:
    scope, roles = target.scope, target.scope.workloads.api.arguments
    names = [
        name
        for name, levels in scope.workloads.levels.items()
        if len(levels) > 1 and not scope.is_discrete(name) and name not in roles.widths
    ]
    names = [*names[: _MAX_QUANTITIES - 1], *({roles.units} & set(scope.names))]
    quantities: list[Expression] = [Name(name) for name in names]
    yield _CONSTANT
    products = [apply("*", *pair) for pair in combinations_with_replacement(quantities, 2)]
    yield from (*quantities, *products)
    yield from (apply(curve, term) for curve in ("log2", "sqrt") for term in quantities)
    yield from (apply("/", a, b) for a in (_CONSTANT, *quantities) for b in quantities if a != b)
    if roles.units in names:
        whole = (product for product in products if roles.units not in names_in(product))
        yield from (apply("/", product, Name(roles.units)) for product in whole)
    yield from (Name(level.index) for level in scope.levels)
