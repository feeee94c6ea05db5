"""Growing a regression model tree: a split stays if its leaves beat one leaf on held-out data."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pimfast._fit.leaves import CONFIRMING_REPEATS, MOST_STEPS, LeafSearch, price_of_complexity
from pimfast._fit.pieces import Pieces, between, find_pieces
from pimfast._fit.regression import Scale, combine, fit_robustly
from pimfast._fit.samples import Samples, group_medians, is_words, numbers_of
from pimfast._fit.vocabulary import Grammar
from pimfast._io.types import Floats, Mask

_MOST_CONFIGURATIONS = 2000
_THRESHOLDS_AT_ONCE = 12
_FEWEST_VALUES_PER_SIDE = 3
_FEW_CATEGORIES = 8
_CATEGORY_COMPLEXITY = 1.0
_PIECE_PRICE = 5.0
_STEP_COMPLEXITY = 2.0
# A threshold is searched for and makes a jump, so it must earn more than a category.
_THRESHOLD_COMPLEXITY = 10.0
# A threshold gets leaves of its own only if a quick fit leaves at most this share of the loss.
_PROMISING_SHARE = 0.7
# As a share of a column's distinct values.
_WIDEST_RAMP = 0.15
# With so many configurations a tree of planes is searched for, and with so many it is trusted.
_SOME, _MANY = 40, 300
# The steps of all searches for leaves on one level of a tree over many configurations.
_STEPS_PER_LEVEL = 16
# Enough repeats confirm a step if a leaf misses it by so many times their noise.
_CONFIRMED_MISS = 6
_LEAST_STEP = 0.2


@dataclass(frozen=True)
class Split:
    name: str
    # None splits by category.
    threshold: float | None = None

    def labels(self, samples: Samples) -> list[Any]:
        """Return each side's word, or else whether it lies above the threshold."""
        if self.threshold is None:
            return list(np.unique(samples.columns[self.name]).tolist())
        return [False, True]

    def side(self, label: str | bool, samples: Samples) -> Mask:
        column = samples.columns[self.name]
        return np.asarray((column if self.threshold is None else column > self.threshold) == label)

    def sides(self, samples: Samples) -> list[Mask]:
        return [self.side(label, samples) for label in self.labels(samples)]


@dataclass(frozen=True)
class Branching:
    samples: Samples
    split: Split
    children: "Sequence[Grown]"


# A tree whose leaves still have their samples and terms.
Grown = LeafSearch | Branching


def grow_tree(samples: Samples, grammar: Grammar) -> Grown:
    """Return the tree that best predicts held-out configurations among the samples."""
    scale = Scale.of(samples.values, relative=grammar.relative)
    scale = replace(scale, unit=max(scale.unit, grammar.floor))
    grower = _Grower(grammar, scale, len(samples))
    pieces = None
    if len(samples) >= _SOME and not grammar.known and grammar.thresholds and grammar.max_depth:
        pieces = find_pieces(samples, scale, grammar.max_depth)
    if pieces is not None and len(samples) >= _MANY:
        return grower.along(pieces, samples, grammar.max_depth)
    trees = [grower.grow(LeafSearch(samples, grammar, scale), grammar.max_depth)]
    if pieces is not None and pieces.sides and grower.is_beaten(trees[0], pieces, samples):
        trees.append(grower.along(pieces, samples, grammar.max_depth))
    return min(trees, key=_score)


def _score(tree: Grown) -> float:
    if isinstance(tree, LeafSearch):
        return tree.best.score
    return sum(map(_score, tree.children)) + _PIECE_PRICE


def held_out_loss(tree: Grown) -> float:
    """Return the mean loss of a tree's leaves on configurations that they were not fitted to."""
    if isinstance(tree, LeafSearch):
        return tree.best.loss
    sizes = [len(child.samples) for child in tree.children]
    return float(np.average([*map(held_out_loss, tree.children)], weights=sizes))


def _predicted(tree: Grown) -> Floats:
    if isinstance(tree, LeafSearch):
        return tree.predicted
    predicted = np.empty(len(tree.samples))
    for side, child in zip(tree.split.sides(tree.samples), tree.children, strict=True):
        predicted[side] = _predicted(child)
    return predicted


@dataclass(frozen=True)
class _Grower:
    grammar: Grammar
    scale: Scale
    n_configurations: int

    def grow(self, leaf: LeafSearch, depth: int) -> Grown:
        """Split a leaf as long as each split pays by itself, at most `depth` times over."""
        found = self._best_split(leaf) if depth else None
        if found is None:
            return leaf
        split, leaves = found
        return Branching(leaf.samples, split, [self.grow(child, depth - 1) for child in leaves])

    def along(self, pieces: Pieces, samples: Samples, depth: int) -> Grown:
        """Follow a tree of planes, but stop wherever one leaf does as well as its pieces."""
        if not pieces.jumps:
            # No threshold helps a plane only if the values have no curve either.
            is_plane = not (pieces.sides or len(self._pieces(samples, 1)) > 1)
            share = len(samples) / self.n_configurations
            n_steps = max(round(_STEPS_PER_LEVEL * share), 3)
            if self.n_configurations < _MANY:
                n_steps = MOST_STEPS
            elif is_plane and not self.grammar.likely_terms:
                n_steps = 0
            leaf = LeafSearch(samples, self.grammar, self.scale, n_steps)
            if depth and (split := self._paying_category(leaf)):
                parts = [samples.take(side) for side in split.sides(samples)]
                children = [self.along(self._pieces(p, depth - 1), p, depth - 1) for p in parts]
                return Branching(samples, split, children)
            if not (pieces.sides and self.is_beaten(leaf, pieces, samples)):
                return leaf
        split = Split(pieces.name, pieces.threshold)
        sides = zip(pieces.sides, split.sides(samples), strict=True)
        return Branching(
            samples, split, [self.along(p, samples.take(s), depth - 1) for p, s in sides]
        )

    def is_beaten(self, tree: Grown, pieces: Pieces, samples: Samples) -> bool:
        """Tell whether the pieces fit better by more than their number explains."""
        both = (_predicted(tree), pieces.predict(numbers_of(samples.columns)))
        own, theirs = (self.scale.losses(samples.values, each).mean() + 1e-9 for each in both)
        n_parameters = (len(pieces) - 1) * (len(samples.columns) + 2)
        return bool(len(samples) * np.log(own / theirs) > n_parameters)

    def _pieces(self, samples: Samples, depth: int) -> Pieces:
        pieces = find_pieces(samples, self.scale, depth)
        assert pieces is not None  # Part of the samples has the columns that all of them have.
        return pieces

    def _paying_category(self, leaf: LeafSearch) -> Split | None:
        """Return the category with which the leaf's own terms fit better than by chance."""
        if not any(map(is_words, leaf.samples.columns.values())):
            return None
        samples = leaf.samples.at_most(_MOST_CONFIGURATIONS)
        terms = list(dict.fromkeys([*leaf.best.terms, *leaf.vocabulary.linear_terms]))
        design = leaf.vocabulary.values(terms, samples)
        unsplit = self._losses(np.ones((1, len(samples)), dtype=np.bool_), samples, design)[0]
        for loss, split in sorted(self._categories(samples, design), key=lambda pair: pair[0]):
            n_parameters = (len(split.sides(samples)) - 1) * len(terms)
            floor = leaf.negligible_loss * len(samples)
            if len(samples) * np.log((unsplit + floor) / (loss + floor)) > 2 * n_parameters + 4:
                return split
        return None

    def _best_split(self, leaf: LeafSearch) -> tuple[Split, list[LeafSearch]] | None:
        samples, best, best_score = leaf.samples, None, leaf.best.score
        steps = (
            [*self._steps_in(leaf), *self._confirmed_steps(leaf)] if self.grammar.thresholds else []
        )
        if leaf.best.loss < leaf.negligible_loss and not steps:
            return None
        for split in dict.fromkeys([*steps, *self._shortlist(leaf)]):
            leaves = [
                LeafSearch(samples.take(side), self.grammar, self.scale)
                for side in split.sides(samples)
            ]
            if split.name in self.grammar.payloads and not leaves[-1].rises:
                continue  # Larger transfers would come free.
            searched = split.threshold is not None and split.name not in self.grammar.split_only
            complexity = _THRESHOLD_COMPLEXITY if searched else _CATEGORY_COMPLEXITY
            complexity = _STEP_COMPLEXITY if split in steps else complexity
            score = sum(child.best.score for child in leaves)
            score += complexity * price_of_complexity(len(samples), self.grammar)
            if score < best_score:
                best, best_score = (split, leaves), score
        return best

    def _confirmed_steps(self, leaf: LeafSearch) -> list[Split]:
        """Suggest a split where the leaf's error jumps most, if repeats show that it is real."""
        samples = leaf.samples
        n_repeats = min(map(len, samples.repeats))
        if n_repeats < CONFIRMING_REPEATS or not self.scale.relative or samples.noise is None:
            return []
        residuals = self.scale.residuals(samples.values, leaf.predicted)
        jumps = []
        for name in self.grammar.free_columns(samples.columns):
            distinct, places = np.unique(samples.columns[name], return_inverse=True)
            changes = np.abs(np.diff(group_medians(places, residuals)))
            gap = int(np.argmax(changes))
            jumps.append((changes[gap], Split(name, between(*distinct[gap : gap + 2]))))
        least = max(_CONFIRMED_MISS * samples.noise, _LEAST_STEP)
        return [split for size, split in jumps if size > least]

    def _steps_in(self, leaf: LeafSearch) -> list[Split]:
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

    def _shortlist(self, leaf: LeafSearch) -> list[Split]:
        """Return the best category and the best threshold, judged with the leaf's own terms."""
        samples = leaf.samples.at_most(_MOST_CONFIGURATIONS)
        plain = [term for term in leaf.vocabulary.seeds if leaf.vocabulary.complexity(term) < 1.15]
        terms = list(dict.fromkeys([*leaf.best.terms, *plain[: self.grammar.max_terms]]))
        design = leaf.vocabulary.values(terms, samples)
        categories, thresholds = self._categories(samples, design), []
        if self.grammar.thresholds:
            for name, column in numbers_of(samples.columns).items():
                thresholds += self._best_threshold(name, np.unique(column), samples, design)
        unsplit = self._losses(np.ones((1, len(samples)), dtype=np.bool_), samples, design)[0]
        to_beat = min([_PROMISING_SHARE * unsplit, *(loss for loss, _ in categories)])
        thresholds = [(loss, split) for loss, split in thresholds if loss <= to_beat]
        return [
            min(found, key=lambda pair: pair[0])[1] for found in (categories, thresholds) if found
        ]

    def _categories(self, samples: Samples, design: Floats) -> list[tuple[float, Split]]:
        """Return the split on each category, with the loss that it leaves."""
        # A column that names nearly every row is a label, and predicts nothing.
        most = max(_FEW_CATEGORIES, samples.n_measurements / 2)
        return [
            (self._losses(np.array(Split(name).sides(samples)), samples, design).sum(), Split(name))
            for name, column in samples.columns.items()
            if is_words(column) and 1 < len(np.unique(column)) <= most
        ]

    def _best_threshold(
        self, name: str, distinct: Floats, samples: Samples, design: Floats
    ) -> list[tuple[float, Split]]:
        """Narrow down on the best gap between two values, if there is one to choose."""
        is_size = name in self.grammar.known_columns
        is_switch = name in self.grammar.split_only or (len(distinct) == 2 and not is_size)
        margin = 1 if is_switch else _FEWEST_VALUES_PER_SIDE
        first, last = margin - 1, len(distinct) - margin - 1
        while first <= last:
            gaps = np.unique(np.linspace(first, last, _THRESHOLDS_AT_ONCE).round().astype(int))
            below = samples.columns[name] <= distinct[gaps, None]
            losses = self._losses(below, samples, design) + self._losses(~below, samples, design)
            best = int(np.argmin(losses))
            if len(gaps) > last - first:
                threshold = between(*distinct[gaps[best] : gaps[best] + 2])
                return [(float(losses[best]), Split(name, threshold))]
            first, last = gaps[max(best - 1, 0)], gaps[min(best + 1, len(gaps) - 1)]
        return []

    def _losses(self, sides: Mask, samples: Samples, design: Floats) -> Floats:
        coefficients, _ = fit_robustly(design, samples.values, self.scale, sides)
        losses = self.scale.losses(samples.values, combine(coefficients, design))
        return np.asarray((losses * sides).sum(axis=1))
