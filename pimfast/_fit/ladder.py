"""Choosing how rich a formula may be, by how it predicts the largest samples from the others.

A rich grammar follows the steps and the noise of small runs, and users ask beyond those.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce

import numpy as np

from pimfast._fit.leaves import NEGLIGIBLE_LOSS
from pimfast._fit.regression import Scale
from pimfast._fit.samples import Samples
from pimfast._fit.tails import written_tree
from pimfast._fit.trees import Grown, grow_tree, held_out_loss
from pimfast._fit.vocabulary import Grammar
from pimfast._formula.expression import Expression, Name, apply

# More configurations than this leave chance too little room to need a ladder.
_MOST_CONFIGURATIONS = 200
_LARGEST_SHARE = 0.25
_FEW_TERMS = (2, 4)
_MOST_SIZES = 4
_FEWEST_FOR_CURVES, _FEWEST_FOR_KNEES = 5, 16
# A richer grammar must leave at most this share of the error, or half of that inside the data.
_SHARE_LEFT, _HALF = 0.7, 0.5
_NEARLY_EXACT = 0.02


def simplest_fit(samples: Samples, grammar: Grammar) -> tuple[Grammar, Grown]:
    """Return the narrowest part of a grammar that does about as well as any, with its tree."""
    grammar = replace(grammar, relative=grammar.relative and bool(samples.values.min() >= 0))
    is_large = samples.values > np.quantile(samples.values, 1 - _LARGEST_SHARE)
    are_many = len(samples) > _MOST_CONFIGURATIONS and not grammar.likely_terms
    # Known terms are cautious by themselves.
    if (
        grammar.known
        or grammar.factors is not None
        or not grammar.relative
        or not is_large.any()
        or are_many
    ):
        return grammar, grow_tree(samples, grammar)
    smaller, largest = samples.take(~is_large), samples.take(is_large)
    first, *richer = (_Rung(rung, samples, smaller, largest) for rung in _rungs(samples, grammar))
    chosen = reduce(lambda best, rung: rung if rung.beats(best) else best, richer, first)
    return chosen.grammar, chosen.grown


@dataclass
class _Rung:
    """One grammar, with its losses inside the samples and beyond the smaller ones."""

    grammar: Grammar
    samples: Samples
    smaller: Samples
    largest: Samples

    @cached_property
    def grown(self) -> Grown:
        return grow_tree(self.samples, self.grammar)

    @cached_property
    def inside(self) -> float:
        return held_out_loss(self.grown) + NEGLIGIBLE_LOSS

    @cached_property
    def loss(self) -> float:
        tree = written_tree(grow_tree(self.smaller, self.grammar), self.grammar)
        values = self.largest.values
        losses = Scale.of(values, relative=True).losses(values, self.largest.predict(tree))
        # A category that only the largest samples have cannot be foreseen by any grammar.
        return self.inside + float(np.nan_to_num(losses).mean())

    def beats(self, simpler: "_Rung") -> bool:
        if simpler.inside < 2 * NEGLIGIBLE_LOSS or self.inside >= simpler.inside:
            return False
        if not self.grammar.likely_terms and self.inside < _HALF * simpler.inside:
            return True
        # A caller who names likely terms will ask beyond the samples, so knees must earn more.
        share = _SHARE_LEFT
        if self.grammar.likely_terms and not self.grammar.polynomial:
            if len(self.samples) < _FEWEST_FOR_KNEES and self.inside > _NEARLY_EXACT:
                return False
            share = _HALF
        return self.inside < share * simpler.loss and self.loss < share * simpler.loss


def _rungs(samples: Samples, grammar: Grammar) -> Iterator[Grammar]:
    """Yield ever richer grammars: the likely terms, sums of products, and then everything."""
    plain = replace(grammar, only_adds=True, polynomial=True, thresholds=False)
    sizes: list[Expression] = [Name(name) for name in grammar.free_columns(samples.columns)]
    # Unless the caller knows better, work is the product of the sizes. Noise can hide one of them.
    work = [reduce(partial(apply, "*"), sizes)] if 1 < len(sizes) <= _MOST_SIZES else []
    if likely := grammar.likely_terms or work:
        only_likely = replace(plain, likely_terms=likely, split_only=set(samples.columns))
        yield replace(only_likely, max_terms=min(2, grammar.max_terms))
    # Some curve goes through any few points.
    most_terms = min(max(len(samples) // 2, 2), grammar.max_terms)
    only_adds = grammar.only_adds or len(samples) < _FEWEST_FOR_CURVES
    grammar = replace(grammar, max_terms=most_terms, only_adds=only_adds)
    for n_terms in _FEW_TERMS:
        yield replace(plain, max_terms=min(n_terms, grammar.max_terms))
    yield grammar
