"""Choosing among the readings of a cycle of call sites: the cheapest description wins."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

import numpy as np

from pimfast._formula.expression import Name, apply, names_in
from pimfast._formula.rewriting import factors, tidy
from pimfast._io.types import Mask
from pimfast._learn import readings
from pimfast._learn.calls import Calls
from pimfast._learn.exact import GOOD_COST
from pimfast._learn.fits import Fit, found, in_step_with
from pimfast._learn.learner import Learner
from pimfast._learn.learnt import Learnt
from pimfast._learn.roles import by_roles
from pimfast._learn.scope import Scope
from pimfast._learn.search import Finding, Wanted
from pimfast._learn.splits import category_tests
from pimfast._learn.workloads import Integers
from pimfast._limits import MAX_LOOP_DEPTH
from pimfast._model.regions import Branch, Loop

# Costs are lengths of description. A parameter costs 2, and the formula `8 * ceil(n / k)`
# 7; docs/architecture.md has the scale. These were tuned on random programs.
_LOOP_COST = 3
# For each further copy of a site, and for a loop that the order of the calls does not show.
_COPY_COST = _GROUPING_COST = 4
# For a loop whose iterations begin elsewhere than the source suggests.
_ROTATION_COST = 8
# For giving up the order of the calls: more than one estimate, so that it is the last resort.
_DISORDER_COST = 110
# A reading stays in the candidates if it costs at most this much more than a doubtful leader.
_MARGIN = 85
# What a doubtful unusual reading must win by: among many, some look good by luck.
_LUCK = 30
# If no formula of a reading costs more, the unusual readings are not tried.
_NATURAL_COST = 12
# A count such as `n` or `n - 1`.
_PLAIN_COUNT_COST = 6
# A body with more sites than this, and a plain count, is no coincidence.
_FEW_SITES = 4
# The work that one cycle may spend on unusual readings, in terms tried.
_EXPLORING_WORK = 60_000_000
# The fallback below this depth adds one more loop.
_MAX_DEPTH = MAX_LOOP_DEPTH - 1
_MAX_GROUPINGS = 5
# So many of the readings that look best at a glance get a thorough search.
_N_FINALISTS = 3
# So many readings of an inner loop are glanced at to judge an outer one.
_N_GLANCES = 4

# Builds a reading within a limit on its cost.
LoopStrategy = Callable[[Learner, float], Learnt | None]


def learn_cycle(learner: Learner, calls: Calls, scope: Scope, limit: float) -> Learnt | None:
    if learner.fitter.thorough and not scope.levels:
        scope = scope.knowing(learner.arguments.first_parts(calls, scope, learner.fitter))
    cycle = _Cycle(calls, scope)
    if len(scope.levels) >= _MAX_DEPTH or learner.fitter.finder.budget.is_overdrawn:
        return cycle.by_site(learner, limit)
    candidates = _LoopCandidates(cycle, learner.at_effort(thorough=False))
    if not learner.fitter.thorough:
        return candidates.glance(limit)
    if len(calls.sites) == 1 and learner.may_copy and (plain := candidates.glance(limit)):
        return by_roles(learner, calls, scope, plain) or candidates.decide(learner, limit)
    return candidates.decide(learner, limit)


class _LoopCandidates:
    """Compare ways to read a loop with a quick search, and learn the best with a full one."""

    def __init__(self, cycle: "_Cycle", glancer: Learner) -> None:
        self._cycle, self._glancer, self._budget = cycle, glancer, glancer.fitter.finder.budget
        self._cuts = dict(cycle.cuts(glancer))
        self._usual = [*self._cuts, *cycle.unrolled(glancer, self._cuts.values(), spread=0)]
        self._glanced: dict[LoopStrategy, Learnt] = {}

    def glance(self, limit: float) -> Learnt | None:
        """Return a good reading quickly. It only serves to judge the loops around it."""
        for reading in self._usual[:_N_GLANCES]:
            if learnt := reading(self._glancer, limit):
                self._glanced[reading], limit = learnt, learnt.cost
            if self._budget.is_spent or (learnt and not self._is_doubtful(learnt)):
                break
        return self._leader

    def decide(self, learner: Learner, limit: float) -> Learnt | None:
        self._compare(self._usual[:1])
        if not self._is_evident(self._leader):
            self._compare(self._usual[1:])
        if self._is_doubtful(self._leader) and self._budget.is_ample:
            unusual = self._cycle.unusual(self._glancer, list(self._cuts.values()))
            self._compare(unusual, stop_at=self._budget.spent + _EXPLORING_WORK)
        if self._is_doubtful(self._leader) and len(self._cycle.calls.sites) > 1:
            self._compare([self._cycle.by_site])
        best = None
        for reading in sorted(self._glanced, key=self._promise)[:_N_FINALISTS]:
            if learnt := reading(learner, limit):
                best, limit = learnt, learnt.cost
            if best and not (self._budget.is_ample and self._is_doubtful(best)):
                break
        return best

    @property
    def _leader(self) -> Learnt | None:
        return min(self._glanced.values(), key=lambda learnt: learnt.cost, default=None)

    def _promise(self, reading: LoopStrategy) -> int:
        """Return the key by which finalists are chosen: the least is learnt in full first."""
        learnt = self._glanced[reading]
        is_lucky = reading not in self._usual and self._is_doubtful(learnt)
        return learnt.cost + _LUCK if is_lucky else learnt.cost

    def _compare(self, candidates: Iterable[LoopStrategy], stop_at: float = math.inf) -> None:
        """Keep the readings that beat the leader, or come close to a doubtful one."""
        for reading in candidates:
            limit = math.inf
            if leader := self._leader:
                limit = leader.cost + (_MARGIN if self._is_doubtful(leader) else 0)
            if learnt := reading(self._glancer, limit):
                self._glanced[reading] = learnt
            if self._budget.is_spent or self._budget.spent > stop_at:
                break

    def _is_evident(self, learnt: Learnt | None) -> bool:
        """Tell whether one loop with a plain count and a large body leaves no room for a rival."""
        is_large = len(self._cycle.calls.sites) > _FEW_SITES
        return bool(
            learnt
            and is_large
            and learnt.fits[0].cost <= _PLAIN_COUNT_COST
            and not self._is_doubtful(learnt)
        )

    def _is_doubtful(self, learnt: Learnt | None) -> bool:
        """Tell whether it has a long formula that another reading might shorten.

        One inside the loop that ignores its index is an inner loop's concern.
        """
        index, finder = self._cycle.scope.next_index(), self._glancer.fitter.finder

        def is_suspect(fit: Fit) -> bool:
            if fit.cost <= _NATURAL_COST or fit.is_noise or fit.is_steady:
                return False
            if index not in fit.target.scope.counters:
                return True
            used = fit.expression
            names = names_in(used) if used else finder.examples(fit.target).relevant
            return fit.cost > GOOD_COST and index in names

        return learnt is None or bool(learnt.unordered) or any(map(is_suspect, learnt.fits))


@dataclass(frozen=True)
class _Cycle:
    calls: Calls
    scope: Scope

    def cuts(self, learner: Learner) -> Iterator[tuple[LoopStrategy, Mask]]:
        cuts = list(readings.cuts(self.calls))
        if len(cuts) > 1 and self._count_cost(learner, cuts[0][0]) > _PLAIN_COUNT_COST:
            cuts.sort(key=lambda cut: (not cut[1], self._count_cost(learner, cut[0])))
        for starts, follows_source in cuts:
            yield partial(self.as_loop, starts, 0 if follows_source else _ROTATION_COST), starts

    def _count_cost(self, learner: Learner, starts: Mask) -> float:
        counts = readings.iteration_counts(self.calls, starts)
        entered = Wanted(self.scope, counts.astype(np.float64)).select(counts > 0)
        return learner.fitter.finder.least_cost(entered)

    def unrolled(
        self, learner: Learner, cuts: Iterable[Mask], spread: int
    ) -> Iterator[LoopStrategy]:
        for starts in cuts:
            if straight := readings.unrolled(self.calls, starts, spread):
                yield partial(self._as_copies, straight, learner.may_copy)

    def unusual(self, learner: Learner, cuts: list[Mask]) -> Iterator[LoopStrategy]:
        groupings = {
            np.packbits(starts).tobytes(): starts for starts in self._groupings(learner, cuts)
        }
        for starts in sorted(groupings.values(), key=partial(self._count_cost, learner))[
            :_MAX_GROUPINGS
        ]:
            yield partial(self.as_loop, starts, _GROUPING_COST)
        yield from self.unrolled(learner, cuts[:2], spread=1)
        if learner.may_copy and len(self.calls.sites) > 1:
            for copy in readings.inlined(self.calls):
                yield partial(self._as_copies, copy, False)
            yield from self._by_category()

    def _groupings(self, learner: Learner, cuts: list[Mask]) -> Iterator[Mask]:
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

    def _by_category(self) -> Iterator[LoopStrategy]:
        """Read each category's calls apart, since operations that share sites seem a cycle."""
        for name in filter(self.scope.is_discrete, self.scope.workloads.columns):
            reached = self.scope.select(self.calls.present)
            if (
                not np.isnan(self.scope.codes(name)).any()
                and len(tests := category_tests(reached, name)) > 1
            ):
                yield partial(self._as_branch, Finding(tests[0], 3))
                break

    def _as_branch(self, test: Finding, learner: Learner, limit: float) -> Learnt | None:
        target = Wanted(self.scope, self.scope.values_of(test.expression), is_condition=True)
        guard = found("guard", f"the guard of {learner.subject(self.calls)}", target, test)
        return learner.branch(guard, [self.calls], [self.calls], limit)

    def _as_copies(
        self, calls: Calls, may_copy: bool, learner: Learner, limit: float
    ) -> Learnt | None:
        overhead = _COPY_COST * (len(calls.sites) - len(self.calls.sites))
        learnt = learner.copying(allowed=may_copy).learn(calls, self.scope, limit - overhead)
        return learnt and learnt.wrapped(learnt.steps, [], overhead)

    def by_site(self, learner: Learner, limit: float) -> Learnt | None:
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

    def as_loop(self, starts: Mask, penalty: int, learner: Learner, limit: float) -> Learnt | None:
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
        fits[-1] = count = in_step_with(count, body.parts)
        loop = Loop(scope.next_index(), count.formula, body.steps)
        return body.wrapped(
            (Branch(guards[0].formula, (loop,)) if guards else loop,), fits, overhead
        )

    def _count(self, learner: Learner, counts: Integers) -> list[Fit]:
        """Return the loop's count, after its guard if it needs one."""
        subject = f"the count of the loop around {learner.subject(self.calls)}"
        target = Wanted(self.scope, counts.astype(np.float64))
        units = self.scope.workloads.api.arguments.units
        may_count_units = units in self.scope.names and counts.max() > 1
        if may_count_units and not len(target.misses(Name(units))):
            return [found("count", subject, target, Finding(Name(units), 1))]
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
        if not (entered.finding or learner.fitter.thorough):
            return [entered]
        guard = learner.guard(
            counts > 0, self.scope.knowing(entered.parts), learner.subject(self.calls)
        )
        if guard.finding and entered.finding and guard.cost <= GOOD_COST:
            # A product of the two would fit too, and tends to hold for small values only.
            return [guard, entered]
        whole = learner.fitter.fit("count", subject, target)
        if whole.finding:
            is_contrived = whole.cost > _NATURAL_COST and entered.cost <= _PLAIN_COUNT_COST
            is_dearer = guard.cost + entered.cost < whole.cost
            return [guard, entered] if is_dearer or (is_contrived and guard.finding) else [whole]
        is_partly_exact = guard.finding or (entered.finding and counts.max() > 1)
        return [guard, entered] if is_partly_exact else [whole]
