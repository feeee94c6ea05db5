"""Growing a regression model tree: a split stays if its leaves beat one leaf on held-out data."""

import math
from dataclasses import dataclass

import numpy as np

from pimfast._fit.leaves import LeafSearch, price_of_complexity
from pimfast._fit.regression import Scale, combine, fit_robustly
from pimfast._fit.samples import Samples, is_words
from pimfast._fit.vocabulary import Grammar
from pimfast._formula.tree import CategorySplit, Leaf, ThresholdSplit, Tree
from pimfast._io.types import Floats, Mask

_MOST_CONFIGURATIONS = 2000
_THRESHOLDS_AT_ONCE = 12
_FEWEST_VALUES_PER_SIDE = 3
_FEW_CATEGORIES = 8
_CATEGORY_COMPLEXITY = 1.0
# A threshold is searched for and makes a jump, so it must earn more than a category.
_THRESHOLD_COMPLEXITY = 10.0
# A threshold gets leaves of its own only if a quick fit leaves at most this share of the loss.
_PROMISING_SHARE = 0.7
# As a share of a column's distinct values.
_WIDEST_RAMP = 0.15


@dataclass(frozen=True)
class _Split:
    name: str
    # None splits by category.
    threshold: float | None = None

    def sides(self, samples: Samples) -> list[Mask]:
        column = samples.columns[self.name]
        if self.threshold is None:
            return [column == word for word in np.unique(column)]
        return [column <= self.threshold, column > self.threshold]


def grow_tree(samples: Samples, grammar: Grammar) -> Tree:
    scale = Scale.of(samples.values, relative=grammar.relative)
    return _Grower(grammar, scale).grow(LeafSearch(samples, grammar, scale), depth=0)


@dataclass(frozen=True)
class _Grower:
    grammar: Grammar
    scale: Scale

    def grow(self, leaf: LeafSearch, depth: int) -> Tree:
        samples = leaf.samples
        found = self._best_split(leaf) if depth < self.grammar.max_depth else None
        if found is None:
            return Leaf(leaf.expression(), samples.n_measurements)
        split, leaves = found
        children = [self.grow(child, depth + 1) for child in leaves]
        if split.threshold is not None:
            return ThresholdSplit(split.name, split.threshold, *children)
        words = np.unique(samples.columns[split.name]).tolist()
        return CategorySplit(split.name, dict(zip(words, children, strict=True)))

    def _best_split(self, leaf: LeafSearch) -> tuple[_Split, list[LeafSearch]] | None:
        samples, best, best_score = leaf.samples, None, leaf.best.score
        steps = self._steps_in(leaf)
        if leaf.best.loss < leaf.negligible_loss and not steps:
            return None
        for split in dict.fromkeys([*steps, *self._shortlist(leaf)]):
            leaves = [
                LeafSearch(samples.take(side), self.grammar, self.scale)
                for side in split.sides(samples)
            ]
            is_payload = split.name in samples.machine.api.arguments.payloads
            if self.grammar.physical and is_payload and not leaves[-1].rises:
                continue  # Larger transfers would come free.
            searched = split.threshold is not None and split.name not in self.grammar.split_only
            complexity = (
                _THRESHOLD_COMPLEXITY if searched and split not in steps else _CATEGORY_COMPLEXITY
            )
            score = sum(child.best.score for child in leaves)
            score += complexity * price_of_complexity(len(samples))
            if score < best_score:
                best, best_score = (split, leaves), score
        return best

    def _steps_in(self, leaf: LeafSearch) -> list[_Split]:
        """Suggest a split where two close knees draw a ramp, which a step explains more simply."""
        samples, vocabulary = leaf.samples.at_most(10 * _MOST_CONFIGURATIONS), leaf.vocabulary
        factors = [vocabulary.factors[index] for term in leaf.best.terms for index in term]
        steps = []
        for name in sorted({factor.axis for factor in factors if factor.knee is not None}):
            distinct = np.unique(samples.columns[name])
            knees = sorted({f.knee for f in factors if f.axis == name and f.knee is not None})
            if (np.diff(np.searchsorted(distinct, knees)) <= _WIDEST_RAMP * len(distinct)).any():
                terms = [vocabulary.without_knees(term, name) for term in leaf.best.terms]
                terms = list(dict.fromkeys([*terms, *vocabulary.linear_terms]))
                design = vocabulary.values(terms, samples)
                steps += [s for _, s in self._best_threshold(name, distinct, samples, design)]
        return steps

    def _shortlist(self, leaf: LeafSearch) -> list[_Split]:
        """Return the best category and the best threshold, judged with the leaf's own terms."""
        samples = leaf.samples.at_most(_MOST_CONFIGURATIONS)
        plain = [term for term in leaf.vocabulary.seeds if leaf.vocabulary.complexity(term) < 1.15]
        terms = list(dict.fromkeys([*leaf.best.terms, *plain[: self.grammar.max_terms]]))
        design = leaf.vocabulary.values(terms, samples)
        categories, thresholds = [], []
        for name, column in samples.columns.items():
            distinct = np.unique(column)
            if not is_words(column):
                thresholds += self._best_threshold(name, distinct, samples, design)
            # A column that names nearly every row is a label, and predicts nothing.
            elif 1 < len(distinct) <= max(_FEW_CATEGORIES, samples.n_measurements / 2):
                sides = np.array(_Split(name).sides(samples))
                categories.append((self._losses(sides, samples, design).sum(), _Split(name)))
        unsplit = self._losses(np.ones((1, len(samples)), dtype=np.bool_), samples, design)[0]
        to_beat = min([_PROMISING_SHARE * unsplit, *(loss for loss, _ in categories)])
        thresholds = [(loss, split) for loss, split in thresholds if loss <= to_beat]
        return [
            min(found, key=lambda pair: pair[0])[1] for found in (categories, thresholds) if found
        ]

    def _best_threshold(
        self, name: str, distinct: Floats, samples: Samples, design: Floats
    ) -> list[tuple[float, _Split]]:
        """Narrow down on the best gap between two values, if there is one to choose."""
        is_size = self.grammar.physical and name in samples.machine.api.arguments.physical_sizes
        is_switch = name in self.grammar.split_only or (len(distinct) == 2 and not is_size)
        margin = 1 if is_switch else _FEWEST_VALUES_PER_SIDE
        first, last = margin - 1, len(distinct) - margin - 1
        while first <= last:
            gaps = np.unique(np.linspace(first, last, _THRESHOLDS_AT_ONCE).round().astype(int))
            below = samples.columns[name] <= distinct[gaps, None]
            losses = self._losses(below, samples, design) + self._losses(~below, samples, design)
            best = int(np.argmin(losses))
            if len(gaps) > last - first:
                threshold = _between(*distinct[gaps[best] : gaps[best] + 2])
                return [(float(losses[best]), _Split(name, threshold))]
            first, last = gaps[max(best - 1, 0)], gaps[min(best + 1, len(gaps) - 1)]
        return []

    def _losses(self, sides: Mask, samples: Samples, design: Floats) -> Floats:
        coefficients, _ = fit_robustly(design, samples.values, self.scale, sides)
        losses = self.scale.losses(samples.values, combine(coefficients, design))
        return np.asarray((losses * sides).sum(axis=1))


def _between(low: float, high: float) -> float:
    """Return a threshold that parts two values. Sizes are measured in geometric steps."""
    middle = math.sqrt(low) * math.sqrt(high) if low > 0 else low / 2 + high / 2
    for threshold in (math.floor(middle) if low % 1 == 0 else float(f"{middle:.4g}"), middle):
        if low <= threshold < high:
            return float(threshold)
    return float(low)
