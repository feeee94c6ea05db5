"""Choosing a leaf's terms: add, exchange or drop one at a time while the held-out error falls."""

from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import numpy as np

from pimfast._fit.regression import (
    Scale,
    combine,
    fit_robustly,
    polish,
    predict_held_out,
    robust_weights,
)
from pimfast._fit.samples import Samples
from pimfast._fit.vocabulary import MOST_KNEES, Grammar, Term, Vocabulary, written_product
from pimfast._formula.expression import Expression, apply, sum_of
from pimfast._io.types import Floats

Terms = tuple[Term, ...]

_MOST_CONFIGURATIONS = 500
MOST_STEPS = 40
# A search with fewer steps than this leaves its knees where it found them.
_STEPS_TO_REFINE = 6
_LOOKAHEAD = 2
_FOLDS = 12
_SHORTLIST = 3
# Efron's .632 estimate. Held-out error alone would discard a lone large transfer as an outlier.
_HELD_OUT_SHARE = 0.632
# Failing to foresee what so many repeats confirm costs at most this loss. Otherwise terms that fit
# the edge of the data would lose to terms that ignore it.
CONFIRMING_REPEATS, _UNFORESEEN_LOSS = 3, 0.35
_ASSUMED_NOISE = 0.05
# A loss that is not worth another term, among values that differ by the usual spread or more.
NEGLIGIBLE_LOSS = 0.005
_USUAL_SPREAD = 0.2
# Among so many candidates, some curve or knee beats a straight line by this score through chance.
_CHANCE_GAIN = 2.0
_NEGATIVE_COMPLEXITY = 4.0
# Among a caller's many factors, some product fits any one or two samples. A term is supported by
# those in which it has at least this share of the most that it has in any. Amid noise, a term
# that never has that share of a sample is more likely to be chance, and may explode further out.
_LEAST_SUPPORT, _SUPPORTING_SHARE, _UNSUPPORTED_COMPLEXITY = 3, 0.3, 5.0


@dataclass(frozen=True)
class Choice:
    terms: Terms
    loss: float
    # Loss and complexity in one figure, which adds up over the leaves of a tree. Lower is better.
    score: float
    predicted: Floats


_NO_CHOICE = Choice((), np.inf, np.inf, np.empty(0))


def price_of_complexity(n_configurations: int, grammar: Grammar) -> float:
    """Return what a term must gain: more than chance does, and 2 % of the error at least."""
    # Free terms may be cheaper than known ones, since the ladder watches over them.
    return max(1.0 if grammar.known else 0.8, 0.02 * n_configurations)


class LeafSearch:
    """The best sum of terms for some samples, found on construction.

    `n_steps` limits the search. With none, the leaf is a plane.
    """

    def __init__(
        self, samples: Samples, grammar: Grammar, scale: Scale, n_steps: int = MOST_STEPS
    ) -> None:
        self.samples, self._grammar, self.scale = samples, grammar, scale
        is_brief = n_steps < MOST_STEPS
        self._subset = samples.at_most(
            _MOST_CONFIGURATIONS // 2 if is_brief else _MOST_CONFIGURATIONS
        )
        self.vocabulary = Vocabulary(self._subset, grammar)
        self._seed_values = self.vocabulary.values(self.vocabulary.seeds)
        self._seed_complexities = np.array(
            [*map(self.vocabulary.complexity, self.vocabulary.seeds)]
        )
        self._folds = self._subset.folds(_FOLDS)
        n_repeats = np.array([*map(len, self._subset.repeats)])
        # Physical terms cannot swing wildly, and need no such limit.
        is_confirmed = (n_repeats >= CONFIRMING_REPEATS) & (grammar.known is None)
        self._worst_held_out = np.where(is_confirmed, _UNFORESEEN_LOSS, np.inf)
        values = self._subset.values
        spread = scale.losses(values, np.full_like(values, np.median(values))).mean()
        # Where values hardly differ, what tells them apart is small too.
        self._fineness = float(np.clip(spread / _USUAL_SPREAD, 1e-6, 1)) * grammar.noisiness
        self.negligible_loss = NEGLIGIBLE_LOSS * self._fineness
        self._tried: set[Terms] = set()
        self.best = self._search([(self.vocabulary.seeds[0],)], max(n_steps, 1))
        for reach in (1 / MOST_KNEES, 1 / (5 * MOST_KNEES)):
            if n_steps >= _STEPS_TO_REFINE and self.vocabulary.add_knees_near(
                self.best.terms, reach
            ):
                self._tried.clear()
                self.best = self._search([self.best.terms], max(n_steps // 4, 2))
        is_free = not grammar.known and grammar.factors is None
        if is_free and (line := self._best_line()).score < self.best.score + _CHANCE_GAIN:
            self.best = line

    @property
    def rises(self) -> bool:
        """Whether the cost grows without bound with the payload."""
        factors = (self.vocabulary.factors[index] for term in self.best.terms for index in term)
        return any(factor.tail == "rising" for factor in factors)

    @cached_property
    def weighted_terms(self) -> list[tuple[Term, float]]:
        """The chosen terms, with coefficients fitted to all samples."""
        terms = list(self.best.terms)
        while terms:
            design = self.vocabulary.values(terms, self.samples)
            coefficients = polish(design, self.samples.values, self.scale)
            if not self._grammar.only_adds or coefficients.min() >= 0:
                return [(t, float(f"{c:.10g}")) for t, c in zip(terms, coefficients, strict=True)]
            del terms[int(np.argmin(coefficients * np.abs(design).mean(axis=1)))]
        return []

    @cached_property
    def design(self) -> Floats:
        """The value of each of the `weighted_terms` in each configuration."""
        return self.vocabulary.values([term for term, _ in self.weighted_terms], self.samples)

    @cached_property
    def predicted(self) -> Floats:
        return np.asarray([coefficient for _, coefficient in self.weighted_terms] @ self.design)

    @cached_property
    def expression(self) -> Expression:
        weighted = [(self.vocabulary.product(term), c) for term, c in self.weighted_terms]
        total = sum_of([written_product(*pair) for pair in weighted if pair[1] > 0])
        for term, coefficient in weighted:
            if coefficient < 0:
                total = apply("-", total, written_product(term, -coefficient))
        is_signed = (self.design < 0).any() or any(c < 0 for _, c in weighted)
        has_zero = self.predicted.min() <= 0 < self.samples.values.min()
        if not (self.scale.relative and (is_signed or has_zero)):
            return total
        # What was always positive never becomes free.
        return apply("max", total, float(f"{self.samples.values.min() / 2:.4g}"))

    def _best_line(self) -> Choice:
        """Start from all columns as they are, and drop one at a time."""
        terms, best = tuple(self.vocabulary.linear_terms), _NO_CHOICE
        most = min(self._grammar.max_terms, len(self._subset) - 2)
        proposals = [terms] if len(terms) <= min(2 * most, len(self._subset) - 2) else []
        while proposals:
            choice = min(self._judge(proposals), key=lambda choice: choice.score)
            if len(terms := choice.terms) <= most and choice.score < best.score:
                best = choice
            proposals = [terms[:i] + terms[i + 1 :] for i in range(len(terms)) if len(terms) > 1]
        return best

    def _search(self, proposals: list[Terms], n_steps: int) -> Choice:
        """Keep the best set of each size, and step from each: a good set may lie past a worse."""
        by_size: dict[int, Choice] = {}
        explored: set[Terms] = set()
        for step in range(n_steps):
            for choice in self._judge([terms for terms in proposals if terms not in self._tried]):
                if choice.score < by_size.get(len(choice.terms), _NO_CHOICE).score:
                    by_size[len(choice.terms)] = choice
            best, *others = sorted(by_size.values(), key=lambda choice: choice.score)
            reach = len(best.terms) + (_LOOKAHEAD if best.loss > self.negligible_loss else 0)
            pending = [
                choice
                for choice in (best, *others)
                if choice.terms not in explored and len(choice.terms) <= reach
            ]
            if not pending or step == n_steps - 1:
                break
            explored.add(pending[0].terms)
            proposals = self._proposals(pending[0])
        return best

    def _proposals(self, current: Choice) -> list[Terms]:
        """Return the most promising sets of terms that lie one step from the current one."""
        terms, vocabulary = current.terms, self.vocabulary
        varied = [
            new for term in dict.fromkeys(((), *terms)) for new in vocabulary.variations(term)
        ]
        candidates = [*vocabulary.seeds, *varied]
        values = self._subset.values
        residuals = self.scale.residuals(values, current.predicted)
        roots = np.sqrt(self.scale.plain_weights(values) * robust_weights(residuals, 0.2))
        pool = np.concatenate([self._seed_values, vocabulary.values(varied)]) * roots
        pool /= np.maximum(np.linalg.norm(pool, axis=1, keepdims=True), 1e-300)
        complexities = np.append(self._seed_complexities, [*map(vocabulary.complexity, varied)])

        fewer = [terms[:index] + terms[index + 1 :] for index in range(len(terms))]
        has_room = len(terms) < min(self._grammar.max_terms, len(values))
        proposals = [stem for stem in fewer if stem and vocabulary.keeps_rising(stem)]
        for stem in [terms, *fewer] if has_room else fewer:
            left = self._errors_left(vocabulary.values(stem) * roots, pool, values * roots)
            # The simple candidates get places of their own, or look-alike knees would take all.
            for merit in (left * (1 + 1e-6 * complexities), left * complexities):
                order = np.argsort(merit, kind="stable")[: np.isfinite(left).sum()]
                joined = (tuple(sorted((*stem, candidates[index]))) for index in order)
                proposals += islice(filter(vocabulary.keeps_rising, joined), _SHORTLIST)
        return list(dict.fromkeys(proposals))

    def _errors_left(self, stem: Floats, pool: Floats, target: Floats) -> Floats:
        """Return the squared error that remains once each row of `pool` joins the `stem`."""
        basis, triangle = np.linalg.qr(stem.T)
        overlaps = pool @ basis
        rest = target - basis @ (basis.T @ target)
        novelty = np.einsum("cn,cn->c", pool, pool) - np.einsum("ct,ct->c", overlaps, overlaps)
        allowed = novelty > 1e-9
        coefficients = pool @ rest / np.where(allowed, novelty, 1)
        if self._grammar.only_adds:
            shifted = basis.T @ target - coefficients[:, None] * overlaps
            others = shifted @ np.linalg.pinv(triangle, rcond=0).T
            allowed &= (coefficients > 0) & (others > 0).all(axis=1)
        left = np.maximum(rest @ rest - coefficients**2 * novelty, 1e-12 * (target @ target))
        return np.where(allowed, left, np.inf)

    def _judge(self, proposals: list[Terms]) -> list[Choice]:
        if not proposals:
            return []
        self._tried.update(proposals)
        values, scale = self._subset.values, self.scale
        designs = np.zeros((len(proposals), max(map(len, proposals)), len(values)))
        for design, terms in zip(designs, proposals, strict=True):
            design[: len(terms)] = self.vocabulary.values(terms)
        coefficients, weights = fit_robustly(designs, values, scale)
        predicted = combine(coefficients, designs)
        losses = scale.losses(values, predicted)
        if len(values) > 2:
            held_out = scale.losses(values, predict_held_out(designs, values, weights, self._folds))
            held_out = np.minimum(held_out, np.maximum(losses, self._worst_held_out))
            losses += _HELD_OUT_SHARE * (held_out - losses)
        # One imagined sample of typical noise keeps a tiny leaf from looking perfect by luck.
        noise = self._subset.noise if scale.relative else None
        imagined = _ASSUMED_NOISE * self._fineness if noise is None else noise
        loss = (losses.sum(axis=1) + imagined) / (len(values) + 1)

        complexity = np.array([sum(map(self.vocabulary.complexity, terms)) for terms in proposals])
        if scale.relative:
            negative_price = np.inf if self._grammar.only_adds else _NEGATIVE_COMPLEXITY
            complexity += np.where(coefficients < 0, negative_price, 0).sum(axis=1)
        if self._grammar.factors is not None:
            shares = np.abs(designs) / (values + scale.unit)
            support = (shares >= _SUPPORTING_SHARE * shares.max(axis=2, keepdims=True)).sum(axis=2)
            most = np.abs(coefficients) * shares.max(axis=2)
            is_faint = (most > 0) & (most < _SUPPORTING_SHARE * self._grammar.noisiness**2)
            complexity += _UNSUPPORTED_COMPLEXITY * (is_faint | (support < _LEAST_SUPPORT)).sum(
                axis=1
            )
        size = len(self.samples)
        scores = (
            size * np.log(loss + self.negligible_loss)
            + price_of_complexity(size, self._grammar) * complexity
        )
        return list(map(Choice, proposals, loss, scores, predicted))
