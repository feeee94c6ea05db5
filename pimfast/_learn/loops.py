"""Choosing among the readings of a cycle of call sites: the cheapest description wins."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np

from pimfast._learn import readings
from pimfast._learn.calls import Calls
from pimfast._learn.fits import Fit, found
from pimfast._learn.learnt import Learnt
from pimfast._learn.operations import factors, tidy
from pimfast._learn.scope import Scope
from pimfast._learn.search import Finding, Target
from pimfast._learn.splits import category_tests
from pimfast._learn.workloads import Integers, Mask
from pimfast._model.behaviour import Branch, Loop
from pimfast._model.expression import Name, apply

if TYPE_CHECKING:
    from pimfast._learn.structure import BlockLearner

_LOOP_COST = 3
_COPY_COST = 4
_ROTATION_COST = 8
_FIRST_LIMIT, _MARGIN = 78, 85
_DISORDER_COST = 110
# If no formula of a reading costs more, the unusual readings are not tried.
_NATURAL_COST = 12
_MAX_DEPTH = 8
_MAX_GROUPINGS = 5
# So many of the readings that look best at a glance get a thorough search.
_N_FINALISTS = 3

# Builds a reading within a limit on its cost.
Reading = Callable[["BlockLearner", float], Learnt | None]


def learn_cycle(learner: "BlockLearner", calls: Calls, scope: Scope, limit: float) -> Learnt | None:
    if learner.fitter.thorough and not scope.levels:
        scope = scope.knowing(learner.arguments.first_parts(calls, scope, learner.fitter))
    cycle = _Cycle(calls, scope)
    budget = learner.fitter.finder.budget
    if len(scope.levels) >= _MAX_DEPTH or budget.is_overdrawn:
        return cycle.by_site(learner, limit)
    if not learner.fitter.thorough:
        ranked = cycle.rank(learner, limit, margin=0)
        return ranked[0][0] if ranked else None
    best = None
    # A glance misses long formulas, so a reading may be better than it looks.
    ranked = cycle.rank(learner.at_effort(thorough=False), math.inf, margin=_MARGIN)
    for _, reading in ranked[:_N_FINALISTS]:
        if learnt := reading(learner, limit):
            best, limit = learnt, learnt.cost
        if best and (best.is_plain or not budget.is_ample):
            break
    return best


@dataclass(frozen=True)
class _Cycle:
    calls: Calls
    scope: Scope

    def rank(
        self, learner: "BlockLearner", limit: float, margin: int
    ) -> list[tuple[Learnt, Reading]]:
        """Try the readings. Unless one is plain, keep those within `margin` of the cheapest."""
        ranked: list[tuple[Learnt, Reading]] = []
        budget = learner.fitter.finder.budget

        def compare(candidates: Iterable[Reading], limit: float) -> None:
            for reading in candidates:
                if ranked:
                    leader = ranked[0][0]
                    limit = min(limit, leader.cost + (0 if leader.is_plain else margin))
                if any(reading is tried for _, tried in ranked):
                    continue
                if learnt := reading(learner, limit):
                    ranked.append((learnt, reading))
                    ranked.sort(key=lambda entry: entry[0].cost)
                if budget.is_spent and (ranked or limit < math.inf):
                    break

        cuts = dict(self._cuts(learner))
        usual = [*cuts, *self._unrolled(learner, cuts.values(), spread=0)]
        # A low limit at first stops each wrong reading at its first long formula.
        if len(usual) > 1 and limit > _FIRST_LIMIT:
            compare(usual, _FIRST_LIMIT)
        if not ranked or not ranked[0][0].is_plain:
            compare(usual, limit)
        if not budget.is_spent and not (ranked and ranked[0][0].is_within(_NATURAL_COST)):
            compare(self._unusual(learner, list(cuts.values())), limit)
        if len(self.calls.sites) > 1:
            compare([self.by_site], limit)
        return ranked

    def _cuts(self, learner: "BlockLearner") -> Iterator[tuple[Reading, Mask]]:
        cuts = list(readings.cuts(self.calls))
        if len(cuts) > 1 and not learner.fitter.finder.budget.is_spent:
            cuts.sort(key=lambda cut: (not cut[1], self._count_cost(learner, cut[0])))
        for starts, follows_source in cuts:
            yield partial(self.as_loop, starts, 0 if follows_source else _ROTATION_COST), starts

    def _count_cost(self, learner: "BlockLearner", starts: Mask) -> int:
        counts = readings.iteration_counts(self.calls, starts)
        return sum(fit.cost for fit in self._count(learner, counts))

    def _unrolled(
        self, learner: "BlockLearner", cuts: Iterable[Mask], spread: int
    ) -> Iterator[Reading]:
        for starts in cuts:
            if straight := readings.unrolled(self.calls, starts, spread):
                yield partial(self._as_copies, straight, learner.may_copy)

    def _unusual(self, learner: "BlockLearner", cuts: list[Mask]) -> Iterator[Reading]:
        groupings = {
            np.packbits(starts).tobytes(): starts for starts in self._groupings(learner, cuts)
        }
        for starts in sorted(groupings.values(), key=partial(self._count_cost, learner))[
            :_MAX_GROUPINGS
        ]:
            yield partial(self.as_loop, starts, 0)
        yield from self._unrolled(learner, cuts[:2], spread=1)
        if learner.may_copy and len(self.calls.sites) > 1:
            for copy in readings.inlined(self.calls):
                yield partial(self._as_copies, copy, False)
            yield from self._by_category()

    def _groupings(self, learner: "BlockLearner", cuts: list[Mask]) -> Iterator[Mask]:
        """Yield outer loops that the order of the calls does not show."""
        n_entries = np.count_nonzero(self.calls.present)
        for starts in cuts[:2]:
            counts = readings.iteration_counts(self.calls, starts)
            count = self._count(learner, counts)[-1].expression
            sizes = [self.scope.values_of(factor) for factor in factors(count)] if count else []
            sizes += [self.scope.codes(name) for name in self.scope.names]
            sizes.append(np.full(len(counts), float(np.gcd.reduce(counts))))
            quantities = learner.arguments.quantities()
            for groups in (
                readings.grouped_evenly(self.calls, starts, sizes),
                readings.grouped_by_values(self.calls, starts, quantities),
            ):
                proper = (g for g in groups if n_entries < np.count_nonzero(g) < counts.sum())
                yield from islice(proper, 2 * _MAX_GROUPINGS)

    def _by_category(self) -> Iterator[Reading]:
        """Operations that use the same sites in different ways look like one cycle."""
        for name in filter(self.scope.is_discrete, self.scope.workloads.columns):
            reached = self.scope.select(self.calls.present)
            if (
                not np.isnan(self.scope.codes(name)).any()
                and len(tests := category_tests(reached, name)) > 1
            ):
                yield partial(self._as_branch, Finding(tests[0], 3))
                break

    def _as_branch(self, test: Finding, learner: "BlockLearner", limit: float) -> Learnt | None:
        target = Target(self.scope, self.scope.values_of(test.expression), is_condition=True)
        guard = found("guard", f"the guard of {learner.subject(self.calls)}", target, test)
        return learner.branch(guard, [self.calls], [self.calls], limit)

    def _as_copies(
        self, calls: Calls, may_copy: bool, learner: "BlockLearner", limit: float
    ) -> Learnt | None:
        overhead = _COPY_COST * (len(calls.sites) - len(self.calls.sites))
        learnt = replace(learner, may_copy=may_copy).learn(calls, self.scope, limit - overhead)
        return learnt and learnt.wrapped(learnt.steps, [], overhead)

    def by_site(self, learner: "BlockLearner", limit: float) -> Learnt | None:
        """Count the calls of each site, and give up their order. Threads leave nothing better."""
        sites = self.calls.sites
        learnt = Learnt()
        if len(sites) > 1:
            subject = f"the {len(sites)} call sites around {learner.subject(self.calls)}"
            learnt = Learnt(overhead=_DISORDER_COST, unordered=(subject,))
        for label in sites:
            own = self.calls.select(self.calls.labels == label)
            loop = _Cycle(own, self.scope).as_loop(
                np.ones(len(own), dtype=bool), 0, learner, limit - learnt.cost
            )
            if loop is None:
                return None
            learnt += loop
        return learnt

    def as_loop(
        self, starts: Mask, penalty: int, learner: "BlockLearner", limit: float
    ) -> Learnt | None:
        overhead = _LOOP_COST + penalty
        if limit <= overhead:
            return None
        counts = readings.iteration_counts(self.calls, starts)
        *guards, count = fits = self._count(learner, counts)
        scope = self.scope
        if guards:
            scope, counts = scope.select(counts > 0, guards[0].expression), counts[counts > 0]
        limit -= overhead + sum(fit.cost for fit in fits)
        if limit <= 0:
            return None
        inner = scope.knowing(count.parts).enter(counts, count.formula, count.expression)
        body = learner.learn(self.calls.iterations(starts), inner, limit)
        if body is None:
            return None
        loop = Loop(scope.next_index(), count.formula, body.steps)
        return body.wrapped(
            (Branch(guards[0].formula, (loop,)) if guards else loop,), fits, overhead
        )

    def _count(self, learner: "BlockLearner", counts: Integers) -> list[Fit]:
        """Return the loop's count, after its guard if it needs one."""
        subject = f"the count of the loop around {learner.subject(self.calls)}"
        target = Target(self.scope, counts.astype(np.float64))
        may_count_dpus = "n_dpus" in self.scope.names and counts.max() > 1
        if may_count_dpus and not len(target.misses(Name("n_dpus"))):
            return [found("count", subject, target, Finding(Name("n_dpus"), 1))]
        if counts.all():
            return [learner.fitter.fit("count", subject, target)]
        entered = learner.fitter.fit("count", subject, target.select(counts > 0))
        if (
            entered.finding
            and (self.scope.values_of(entered.finding.expression)[counts == 0] <= 0).all()
        ):
            expression = entered.finding.expression
            if (self.scope.values_of(expression) < 0).any():
                expression = tidy(apply("max", expression, 0))
            return [
                found("count", subject, target, replace(entered.finding, expression=expression))
            ]
        guard = learner.guard(
            counts > 0, self.scope.knowing(entered.parts), learner.subject(self.calls)
        )
        whole = learner.fitter.fit("count", subject, target)
        if guard.finding and (not whole.finding or guard.cost + entered.cost < whole.cost):
            return [guard, entered]
        return (
            [guard, entered]
            if entered.finding and not whole.finding and counts.max() > 1
            else [whole]
        )
