"""Carrying a fit on beyond its largest samples, without trusting the curves that fit inside.

A leaf keeps its own course only where the samples bear it out. Otherwise it ends at the largest
sample, and a *tail* takes over: a line with no negative term, fitted to the last samples.

    if n <= 1024: 3 + 2 * n + 1e-09 * (n * n * n)
    if n > 1024: 2.004 * n
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import compress

import numpy as np

from pimfast._fit.leaves import LeafSearch
from pimfast._fit.regression import fit_robustly
from pimfast._fit.samples import Samples, are_twins, configuration_numbers
from pimfast._fit.trees import Grown
from pimfast._fit.vocabulary import LIKELY, Factor, Grammar, Product, written_product
from pimfast._formula.expression import Expression, Name, apply, names_in, substitute, sum_of
from pimfast._formula.tree import CategorySplit, Leaf, ThresholdSplit, Tree, tree_expression
from pimfast._io.types import Floats

# bench/accuracy_series.py guards these constants.
_MOST_CONFIGURATIONS = 2000
# A leaf and its tail are compared at this multiple of the largest size, and may differ so much.
_FAR, _AGREEMENT = 30, 0.05
# A residual that is no noise at all, and a miss that is not worth a tail.
_EXACT, _SMALL_MISS = 1e-4, 0.01
# By how many standard errors a leaf may miss its largest samples. A curve has a limit too.
_ERRORS_OF_A_LINE, _ERRORS_OF_A_CONSTANT, _ERRORS_OF_A_CURVE = 1, 1.5, 2
_MOST_MISS_OF_A_CURVE = 0.04
# A curve must foresee sizes this many times as large, and must matter at so many sizes.
_FORESIGHT, _FEWEST_SIZES = 8, 4
# A tail weighs a sample by this power of its size, or else by this factor for each larger size.
_NEARNESS_POWER, _NEARNESS_FACTOR = 1.5, 0.3
# A tail keeps this share of the slope of all samples, even if the last ones level off.
_LEAST_SLOPE = 0.1
# Growth above linear counts by half if it spans the first factor, and in full over the second.
_RECENT_SPAN, _WIDE_SPAN = 8, 32
_LEAST_POWER, _GREATEST_POWER = 1.03, 3
_NEGLIGIBLE_TERM = 0.003

# A tail begins at no less than this share of where its leaf, or the samples, end.
_LEAST_LEVEL = 0.8


def written_tree(grown: Grown, grammar: Grammar) -> Tree:
    """Write out a grown tree, with a tail on each leaf that needs one."""
    samples = grown.samples
    payloads = [name for name in grammar.payloads if name in samples.columns]
    # Sizes that imply each other cannot end one by one. Their known terms are cautious anyway.
    names = grammar.free_columns(samples.columns) + (payloads if len(payloads) == 1 else [])
    sizes = [name for name in names if grammar.relative and samples.columns[name].min() >= 0]
    return _written(grown, dict.fromkeys(sizes, samples), grammar.max_depth)


def _written(grown: Grown, along: Mapping[str, Samples], depth: int) -> Tree:
    """Write a subtree. `along` has the samples that lead up to it in each size that it ends."""
    if isinstance(grown, LeafSearch):
        return _with_tails(grown, along, depth)
    split, children = grown.split, {}
    for label, child in zip(split.labels(grown.samples), grown.children, strict=True):
        own = {
            name: samples if name == split.name else samples.take(split.side(label, samples))
            for name, samples in along.items()
            if name != split.name or label
        }
        children[label] = _written(child, own, depth - 1)
    if split.threshold is None:
        return CategorySplit(split.name, children)
    return ThresholdSplit(split.name, split.threshold, *children.values())


def _with_tails(leaf: LeafSearch, along: Mapping[str, Samples], depth: int) -> Tree:
    tree: Tree = Leaf(leaf.expression, leaf.samples.n_measurements)
    edges = (_Edge(leaf, name, samples, along.keys()) for name, samples in along.items())
    # Beyond several edges, the tail of the size that was measured most widely serves.
    for edge in sorted(
        edges, key=lambda edge: (len(edge.sizes), edge.sizes[-1] / (edge.sizes[0] + 1))
    ):
        if (tail := edge.tail()) is not None:
            tree, depth = ThresholdSplit(edge.name, edge.largest, tree, Leaf(tail, 0)), depth - 1
            if depth < 0:
                tree = Leaf(tree_expression(tree), leaf.samples.n_measurements)
    return tree


class _Edge:
    """The end of a leaf in one size, and the samples that lead up to it."""

    def __init__(self, leaf: LeafSearch, name: str, samples: Samples, names: Iterable[str]) -> None:
        self._leaf, self.name = leaf, name
        self.largest = float(samples.columns[name].max())
        self._samples = samples.at_most(_MOST_CONFIGURATIONS)
        # A column that only grows along with this one would count its growth twice.
        self._twins = {n for n in names if are_twins(samples.columns[name], samples.columns[n])}
        self._others = [n for n in names if n not in self._twins and n in names_in(leaf.expression)]
        self.sizes = np.unique(self._samples.columns[name])
        self._own = leaf.samples.columns[name]
        self._last = leaf.samples.take(self._own >= np.quantile(self._own, 0.9, method="higher"))
        self._products = [leaf.vocabulary.product(term) for term, _ in leaf.weighted_terms]
        self._factors = [
            f for term in self._products for f in term if name in names_in(f.expression)
        ]

    def tail(self) -> Expression | None:
        """Return what follows the largest sample, or None if the leaf may go on as it is."""
        if len(self.sizes) < 3 or not self._products or self._is_borne_out():
            return None
        tail = self._line()
        with np.errstate(all="ignore"):
            ratios = self._at(self._leaf.expression, _FAR) / self._at(tail, _FAR)
            return None if np.abs(np.log(ratios)).mean() < _AGREEMENT else tail

    def _at(self, expression: Expression, multiple: float) -> Floats:
        """Evaluate a formula beside the last samples, at a multiple of the largest size."""
        sizes = np.full(len(self._last), multiple * self.largest)
        return replace(self._last, columns={**self._last.columns, self.name: sizes}).predict(
            Leaf(expression)
        )

    def _is_borne_out(self) -> bool:
        """Tell whether the caller, or the samples, vouch for the leaf's course in this size."""
        if self._factors and all(factor.axis == LIKELY for factor in self._factors):
            return True
        before, here, far = (self._at(self._leaf.expression, m) for m in (1 / 4, 1, _FAR))
        if any(f.divides for f in self._factors) and ((far < here) & (here < 0.9 * before)).all():
            return True  # Work that is shared out goes on falling.
        return self._curves_rest_on_several_sizes() and self._foresees_the_largest()

    def _foresees_the_largest(self) -> bool:
        """Tell whether the leaf misses its largest samples by no more than their noise explains."""
        leaf, values = self._leaf, self._leaf.samples.values
        residuals = leaf.scale.residuals(values, leaf.predicted)
        noise, sizes = float(np.abs(residuals).mean()), np.unique(self._own)
        if noise < _EXACT and len(values) > len(self._products) + 1:
            return True
        if len(sizes) < _FEWEST_SIZES:
            return False
        n_smaller = int(np.searchsorted(sizes, sizes[-1] / _FORESIGHT, "right"))
        n_smaller = max(min(n_smaller, len(sizes) - 2), (len(sizes) + 1) // 2)
        is_largest = self._own >= sizes[-max(1, (len(sizes) - n_smaller) // 2)]
        standard_error = noise / np.sqrt(is_largest.sum())
        allowed = standard_error * (_ERRORS_OF_A_LINE if self._factors else _ERRORS_OF_A_CONSTANT)
        if any(map(self._is_curve, self._factors)) or min(c for _, c in leaf.weighted_terms) < 0:
            # A curve can bend towards any last sample, so it is fitted again without those.
            is_smaller = self._own <= sizes[n_smaller - 1]
            coefficients = fit_robustly(leaf.design, values, leaf.scale, is_smaller)[0]
            residuals = leaf.scale.residuals(values, coefficients @ leaf.design)
            allowed = min(_ERRORS_OF_A_CURVE * standard_error, _MOST_MISS_OF_A_CURVE)
        bias, spread = abs(residuals[is_largest].mean()), np.abs(residuals[is_largest]).mean()
        return bool(bias <= allowed + _SMALL_MISS and spread <= 2 * noise + _SMALL_MISS)

    def _is_curve(self, factor: Factor) -> bool:
        return factor in self._factors and (factor.divides or factor.expression != Name(self.name))

    def _curves_rest_on_several_sizes(self) -> bool:
        """Tell whether each term that matters far out also matters at four of the sizes."""
        coefficients = [coefficient for _, coefficient in self._leaf.weighted_terms]
        terms = map(written_product, self._products, coefficients)
        far = np.abs([self._at(term, _FAR) for term in terms])
        within = np.abs(self._leaf.design * np.array(coefficients)[:, None])
        leading = (far > 0.1 * far.sum(axis=0)).any(axis=1)
        leading &= [any(map(self._is_curve, term)) for term in self._products]
        least = min(_FEWEST_SIZES, len(np.unique(self._own)))
        matters = within[leading] > 0.2 * within.sum(axis=0)
        return all(len(np.unique(self._own[rows])) >= least for rows in matters)

    def _line(self) -> Expression:
        """Fit a fixed cost and a slope to the last samples. Both may follow the other columns."""
        samples, size = self._samples, Name(self.name)
        sizes = samples.columns[self.name]
        stems = self._stems()
        table = np.array([samples.predict(Leaf(written_product(stem, 1))) for stem in stems])
        usable = np.isfinite(table).all(axis=1) & (table >= 0).all(axis=1)
        stems, table = list(compress(stems, usable)), table[usable]
        design = np.vstack([table, table * (sizes / self.largest)])
        n_larger = len(self.sizes) - 1 - np.searchsorted(self.sizes, sizes)
        nearness = np.maximum((sizes / self.largest) ** _NEARNESS_POWER, _NEARNESS_FACTOR**n_larger)
        roots = np.sqrt(self._leaf.scale.plain_weights(samples.values))
        is_last = sizes == self.sizes[-1]
        last = samples.take(is_last)
        wanted = np.fmin(last.values, last.predict(Leaf(self._leaf.expression)))
        # Steep growth leaves the line far below the leaf, unless only the very last samples count.
        for sharpness in (1, 2, 4, 16, 256):
            found = _nonnegative(design, samples.values, roots * nearness**sharpness)
            if np.median(found @ design[:, is_last] - _LEAST_LEVEL * wanted) >= 0:
                break
        fixed, slopes = np.split(found, 2)
        usual = _LEAST_SLOPE * np.split(_nonnegative(design, samples.values, roots), 2)[1]
        if self._factors and (slopes @ table).sum() < (usual @ table).sum():
            slopes = usual
        power = self._power()
        growing = size if power == 1 else apply("**", size, power)
        terms = [
            *zip(stems, fixed, strict=True),
            *(
                ((*stem, Factor(growing, "", 0)), c / self.largest**power)
                for stem, c in zip(stems, slopes, strict=True)
            ),
        ]
        return sum_of([written_product(term, float(f"{c:.6g}")) for term, c in terms if c > 0])

    def _stems(self) -> list[Product]:
        """Return the shapes in the other columns. Curves among them end with their data too."""
        columns = self._samples.columns
        ends = {n: apply("min", Name(n), float(columns[n].max())) for n in self._others}

        def ended(factor: Factor) -> Factor:
            is_cautious = (
                factor.divides
                or factor.knee is not None
                or isinstance(factor.expression, Name)
                or factor.axis not in ends
            )
            return (
                factor
                if is_cautious
                else replace(factor, expression=substitute(factor.expression, ends))
            )

        plain = [Factor(Name(name), name, 0) for name in self._others]
        stems = [(), *((factor,) for factor in plain), tuple(plain)]
        stems += [
            tuple(ended(f) for f in term if self._twins.isdisjoint(names_in(f.expression)))
            for term in self._products
        ]
        for name in self._others:
            for knee in np.quantile(columns[name], (0.25, 0.5, 0.75), method="lower").tolist():
                beyond = apply("max", apply("-", Name(name), knee), 0)
                stems += [
                    (Factor(bend, name, 0),) for bend in (apply("min", Name(name), knee), beyond)
                ]
        return list({written_product(stem, 1): stem for stem in stems}.values())

    def _power(self) -> float:
        """Return 1, or the higher power of the size that the samples show over a wide range."""
        recent, lasting = (self._power_over(span) for span in (_RECENT_SPAN, _WIDE_SPAN))
        # Steep growth that has only begun may be the step from one cache to the next.
        power = min(max((1 + recent) / 2, min(recent, lasting)), _GREATEST_POWER)
        return round(power, 2) if recent > _LEAST_POWER else 1

    def _power_over(self, span: float) -> float:
        """Return the slope, on logarithmic axes, of the sizes within a factor of the largest."""
        samples = self._samples
        within = int(np.searchsorted(self.sizes, self.largest / span, "right"))
        first = min(within - 1, len(self.sizes) - 3)
        if first < 0 or not self.sizes[first]:
            return 1
        wide = samples.take(
            (samples.columns[self.name] >= self.sizes[first]) & (samples.values > 0)
        )
        alike = wide.columns.keys() - {self.name, *self._twins}
        others = {name: column for name, column in wide.columns.items() if name in alike}
        groups, logs = configuration_numbers(others, len(wide)), np.log(wide.columns[self.name])
        # Only samples that are alike in all else are compared.
        logs -= (np.bincount(groups, logs) / np.bincount(groups))[groups]
        return float(logs @ np.log(wide.values) / (logs @ logs)) if logs @ logs > 0.5 else 1


def _nonnegative(design: Floats, values: Floats, roots: Floats) -> Floats:
    """Return the weighted least-squares coefficients, of which none is negative."""
    from scipy.optimize import nnls  # Slow to import, and many fits need no tail.

    matrix = (design * roots).T
    norms = np.linalg.norm(matrix, axis=0) + 1e-300
    matrix, wanted = matrix / norms, values * roots
    found = nnls(matrix, wanted, maxiter=50 * len(design))[0]
    # Terms that explain next to nothing would only make the formula long.
    is_kept = found > _NEGLIGIBLE_TERM * np.linalg.norm(wanted)
    if is_kept.any():
        found[is_kept], found[~is_kept] = (
            nnls(matrix[:, is_kept], wanted, maxiter=50 * len(design))[0],
            0,
        )
    return np.asarray(found / norms)
