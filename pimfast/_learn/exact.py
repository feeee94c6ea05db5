"""Finding exact formulas: at once if they are short, or else in pieces."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from pimfast._formula.expression import Expression, Number, apply, names_in
from pimfast._formula.rewriting import choose_condition, tidy
from pimfast._io.types import Mask
from pimfast._learn._native import constant_cost
from pimfast._learn.categories import by_category
from pimfast._learn.examples import Examples, distil, distinct_rows, information, looks_random
from pimfast._learn.hints import Hints
from pimfast._learn.matching import HintMatcher, better
from pimfast._learn.parts import Part
from pimfast._learn.search import (
    DEEP,
    FAIR,
    QUICK,
    SLIGHT,
    Budget,
    Effort,
    Finding,
    Wanted,
    search,
    search_factor,
)
from pimfast._learn.splits import (
    end_tests,
    index_bounds,
    is_steady,
    is_table,
    likely_pieces,
    natural_tests,
)
from pimfast._limits import MAX_EXACT_INTEGER

# More effort will hardly improve on a formula up to the first cost, or other means on the second.
_SETTLED_COST, GOOD_COST = 10, 16
_SURE_COST = 4
_CHOICE_COST, _BOUND_COST, _PRODUCT_COST = 3, 4, 2
_MAX_NESTING = 2
_LEAST_PIECE_SHARE = 0.1
# A number's formula that costs more than this for each bit of data is taken for a coincidence.
_MAX_COST_PER_BIT = 0.85


class ExactFinder:
    def __init__(self, budget: Budget, hints: Hints | None = None) -> None:
        self.budget = budget
        self._hints = HintMatcher(hints or Hints(), budget)
        self._examples: dict[bytes, Examples] = {}
        self._settled: dict[bytes, Finding] = {}
        self._searched_deeply: set[bytes] = set()
        self._tried: dict[tuple[object, ...], Finding | None] = {}

    def find(self, target: Wanted, *, thorough: bool) -> Finding | None:
        finding = self._directly(target, QUICK)
        if thorough or not (finding and finding.cost <= _SURE_COST):
            finding = better(target, self._hints.find(target, self.examples), finding)
        if not _is_settled(finding):
            finding = _cheapest(finding, *self._at_one_index(target, QUICK))
        if not thorough or _is_settled(finding):
            return finding
        key = (target.fingerprint, target.scope.known)
        if key not in self._tried:
            self._tried[key] = _cheapest(finding, self._thoroughly(target, nesting=0))
        return self._tried[key]

    def has_searched_fully(self, target: Wanted) -> bool:
        """Tell whether every means was tried on a target for which nothing was found."""
        return target.fingerprint in self._searched_deeply

    def least_cost(self, target: Wanted) -> float:
        """Return the cost of a very short formula for the target, or infinity."""
        finding = self._directly(target, SLIGHT)
        return finding.cost if finding else math.inf

    def parts_in(self, target: Wanted) -> tuple[Part, ...]:
        """Return the parts of a formula for the target, if one is easily found."""
        finding = self.find(target, thorough=False) or self._directly(target, FAIR)
        return finding.parts if finding else ()

    def examples(self, target: Wanted) -> Examples:
        key = target.fingerprint
        if key not in self._examples:
            self.budget.spent += 5 * min(len(target.scope), 100_000)
            self._examples[key] = distil(target.scope, target.values)
        # The rows are the same, but what is known may have grown.
        examples = self._examples[key]
        return replace(examples, scope=replace(examples.scope, known=target.scope.known))

    def _directly(
        self, target: Wanted, effort: Effort, *, all_names: bool = False
    ) -> Finding | None:
        low, high = float(target.values.min()), float(target.values.max())
        if low == high:
            return Finding(Number(low), 1 + constant_cost(low) // 2)
        if not max(-low, high) < MAX_EXACT_INTEGER:
            return None
        fingerprint = target.fingerprint
        if fingerprint in self._settled:
            return self._settled[fingerprint]
        examples = self.examples(target)
        names = examples.usable if all_names else examples.relevant
        key = (fingerprint, target.scope.known, effort, names)
        if key not in self._tried:
            if examples.conflicting or self.budget.is_overdrawn:
                return None
            finding = search(target, examples, names, effort, self.budget)
            self._tried[key] = self._credible(target, finding)
        finding = self._tried[key]
        if finding and finding.cost <= (_SURE_COST if effort is SLIGHT else _SETTLED_COST):
            self._settled[fingerprint] = finding
        return finding

    def _credible(self, target: Wanted, finding: Finding | None) -> Finding | None:
        """Refuse a formula that is longer than the table of values that it stands for."""
        if finding is None or finding.cost <= _SETTLED_COST:
            return finding
        examples = self.examples(target)
        names = names_in(finding.expression)
        if target.is_condition or any(map(target.scope.is_discrete, names)):
            names = set(examples.usable)
        bits = information(examples.values[distinct_rows(examples.scope, sorted(names))])
        return finding if finding.cost <= _MAX_COST_PER_BIT * bits else None

    def _thoroughly(self, target: Wanted, nesting: int) -> Finding | None:
        best = self._hints.find(target, self.examples) if nesting else None
        best = best or self._directly(target, FAIR)
        if not _is_settled(best):
            best = _cheapest(best, *self._at_one_index(target, FAIR))
        if best and best.cost <= GOOD_COST:
            return best
        examples = self.examples(target)
        if examples.conflicting or looks_random(examples) or self.budget.is_spent:
            return best
        for finding in self._by_other_means(target, nesting, is_found=best is not None):
            best = _cheapest(best, self._credible(target, finding))
            if self.budget.is_spent or (best and best.cost <= GOOD_COST):
                break
        is_last_resort = best is None and nesting == 0 and self.budget.is_ample
        if is_last_resort and target.fingerprint not in self._searched_deeply:
            self._searched_deeply.add(target.fingerprint)
            best = self._directly(target, DEEP)
            if best:
                self._settled[target.fingerprint] = best
        return best

    def _by_other_means(
        self, target: Wanted, nesting: int, is_found: bool
    ) -> Iterator[Finding | None]:
        if nesting == _MAX_NESTING:
            return
        yield by_category(target, self.examples(target), partial(self._thoroughly, nesting=nesting))
        if variables := self._hints.parts_for(self.examples(target)):
            yield self._directly(replace(target, scope=target.scope.knowing(variables)), FAIR)
        if not target.is_condition:
            yield self._factored(target, nesting)
        yield self._directly(target, FAIR, all_names=True)
        names = self.examples(target).relevant
        for test in natural_tests(target.scope, names):
            yield from self._split(target, test, nesting)
        if not target.is_condition and not is_found:
            for rows in likely_pieces(target, names):
                yield from self._grow(target, rows)

    def _at_one_index(self, target: Wanted, effort: Effort) -> Iterator[Finding | None]:
        """Yield formulas for values that change at one iteration of a loop and nowhere else."""
        examples = self.examples(target)
        if examples.conflicting:
            return
        if target.is_condition:
            for bound, compare in index_bounds(target):
                if finding := self._directly(bound, effort):
                    yield _checked(target, finding.within(compare, _BOUND_COST))
            return
        for index, test in end_tests(target.scope, examples.relevant):
            holds = target.scope.values_of(test) != 0
            if holds.any() and is_steady(rest := target.select(~holds), index):
                then = self._directly(target.select(holds), effort)
                if otherwise := then and self._directly(rest.knowing(then), effort):
                    yield self._credible(target, _choice(target, test, then, otherwise))

    def _factored(self, target: Wanted, nesting: int) -> Finding | None:
        factor = search_factor(target, self.examples(target), self.budget)
        if factor is None:
            return None
        divisors = target.scope.values_of(factor.expression)
        quotient = target.knowing(factor).select(divisors > 0)
        quotient = replace(quotient, values=quotient.values / divisors[divisors > 0])
        if (quotient.values % 1).any() or not (rest := self._thoroughly(quotient, nesting + 1)):
            return None
        product = partial(apply, "*", factor.expression)
        return _checked(target, rest.within(product, factor.cost + _PRODUCT_COST))

    def _split(self, target: Wanted, test: Expression, nesting: int) -> Iterator[Finding | None]:
        """Learn each side of a test. One side, like the first iteration, may show the parts."""
        holds = target.scope.values_of(test) != 0
        if holds.all() or not holds.any():
            return
        is_choice = all(is_table(target.scope, name) for name in names_in(test))
        inside = target.select(holds)
        then = self._thoroughly(inside, nesting + 1) if is_choice else self._directly(inside, FAIR)
        if then is None:
            return
        target = target.knowing(then)
        yield self._with_parts_of(target, then)
        # A choice among many categories is a chain, and no deeper for that.
        if otherwise := self._thoroughly(target.select(~holds), nesting + (not is_choice)):
            yield _choice(target, test, then, otherwise)

    def _grow(self, target: Wanted, rows: Mask) -> Iterator[Finding | None]:
        """Learn some rows, then those that their formula misses, then what tells the two apart."""
        first = self._directly(target.select(rows), FAIR)
        if first is None:
            return
        fits = target.scope.values_of(first.expression) == target.values
        if fits.all():
            yield first
        if fits.all() or fits.mean() < _LEAST_PIECE_SHARE:
            return
        target = target.knowing(first)
        yield self._with_parts_of(target, first)
        second = self._directly(target.select(~fits), FAIR)
        if second is None:
            return
        pieces, cost = (
            (first.expression, second.expression),
            first.cost + second.cost + _CHOICE_COST,
        )
        for extreme in ("min", "max"):
            yield _checked(target, Finding(apply(extreme, *pieces), cost))
        decisive = target.scope.values_of(second.expression) != target.values
        choice = Wanted(target.knowing(second).scope, fits.astype(np.float64), is_condition=True)
        if test := self._directly(choice.select(decisive | ~fits), FAIR):
            yield Finding(tidy(apply("if", test.expression, *pieces)), cost + test.cost)

    def _with_parts_of(self, target: Wanted, piece: Finding) -> Finding | None:
        return self._directly(target, FAIR) if piece.parts else None


def _choice(target: Wanted, test: Expression, then: Finding, otherwise: Finding) -> Finding:
    join = choose_condition if target.is_condition else partial(apply, "if")
    joined = tidy(join(test, then.expression, otherwise.expression))

    def rivals() -> Iterator[Expression]:
        yield from (tidy(join(test, rival, otherwise.expression)) for rival in then.rivals())
        yield from (tidy(join(test, then.expression, rival)) for rival in otherwise.rivals())

    return Finding(joined, then.cost + otherwise.cost + 2 * _CHOICE_COST, rivals)


def _is_settled(finding: Finding | None) -> bool:
    return finding is not None and finding.cost <= _SETTLED_COST


def _checked(target: Wanted, finding: Finding) -> Finding | None:
    return None if len(target.misses(finding.expression)) else finding


def _cheapest(*findings: Finding | None) -> Finding | None:
    return min(filter(None, findings), key=lambda finding: finding.cost, default=None)
