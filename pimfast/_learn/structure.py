"""Learning the loop nest: sequences and branches here, loops in `loops`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from pimfast._formula.expression import negation
from pimfast._io.types import Mask
from pimfast._learn.arguments import ArgumentLearner, describe
from pimfast._learn.calls import Calls, components
from pimfast._learn.fits import Fit, Fitter
from pimfast._learn.learnt import Learnt
from pimfast._learn.loops import learn_cycle
from pimfast._learn.scope import Scope
from pimfast._learn.search import Wanted
from pimfast._model.regions import Branch

_BRANCH_COST = 3
_MAX_BRANCH_DEPTH = 24
_WORK_PER_STEP, _WORK_PER_CALL = 40_000, 3


@dataclass(frozen=True)
class BlockLearner:
    arguments: ArgumentLearner
    fitter: Fitter
    # Sites are copied at most once on the way down, which ends the recursion.
    may_copy: bool = True
    branch_depth: int = 0

    def at_effort(self, *, thorough: bool) -> "BlockLearner":
        """Return a learner that searches in full, or one that only glances."""
        return replace(self, fitter=replace(self.fitter, thorough=thorough))

    def copying(self, *, allowed: bool) -> "BlockLearner":
        return replace(self, may_copy=allowed)

    def learn(self, calls: Calls, scope: Scope, limit: float = math.inf) -> Learnt | None:
        """Return the steps that make these calls, or None if they would cost `limit` or more."""
        return self.sequence(components(calls), scope, limit)

    def subject(self, calls: Calls) -> str:
        """Name the first of some calls, for notes."""
        return describe(self.arguments.site_of(calls.events))

    def guard(self, taken: Mask, scope: Scope, subject: str) -> Fit:
        """Find the condition that holds in the `taken` rows of a scope."""
        target = Wanted(scope, taken.astype(np.float64), is_condition=True)
        return self.fitter.fit("guard", f"the guard of {subject}", target)

    def branch(
        self, guard: Fit, then: Sequence[Calls], otherwise: Sequence[Calls], limit: float
    ) -> Learnt | None:
        """Learn both sides of a guard, or return None if they would cost `limit` or more."""
        scope, taken = guard.target.scope.knowing(guard.parts), guard.target.values != 0
        tests = (guard.expression, negation(guard.expression)) if guard.expression else (None, None)
        inner = replace(self, branch_depth=self.branch_depth + 1)
        limit -= guard.cost + _BRANCH_COST
        sides = []
        for parts, rows, test in zip((then, otherwise), (taken, ~taken), tests, strict=True):
            pieces = [piece for part in parts for piece in components(part.within(rows))]
            side = inner.sequence(pieces, scope.select(rows, test), limit)
            if side is None:
                return None
            sides.append(side)
            limit -= side.cost
        step = Branch(guard.formula, sides[0].steps, sides[1].steps)
        return (sides[0] + sides[1]).wrapped((step,), [guard], _BRANCH_COST)

    def sequence(self, parts: Sequence[Calls], scope: Scope, limit: float) -> Learnt | None:
        learnt, spent, place = Learnt(), 0, 0
        while place < len(parts) and spent < limit:
            self.fitter.finder.budget.spent += _WORK_PER_STEP + _WORK_PER_CALL * len(parts[place])
            then, otherwise = self._guarded_by_one_test(parts, place)
            if then:
                taken = np.logical_or.reduce([part.present for part in then])
                guard = self.guard(taken, scope, self.subject(then[0]))
                step = self.branch(guard, then, otherwise, limit - spent)
            elif parts[place].is_loop:
                step = learn_cycle(self, parts[place], scope, limit - spent)
            else:
                call, fits = self.arguments.learn(parts[place].events, scope, self.fitter)
                step = Learnt((call,), tuple(fits))
            if step is None:
                return None
            learnt, spent = learnt + step, spent + step.cost
            scope = scope.knowing(step.parts)
            place += max(1, len(then) + len(otherwise))
        return learnt if spent < limit else None

    def _guarded_by_one_test(
        self, parts: Sequence[Calls], start: int
    ) -> tuple[Sequence[Calls], Sequence[Calls]]:
        """Return the two sides of the branch that begins with a part, if one does."""
        taken = parts[start].present
        if taken.all():
            return (), ()
        may_nest = self.branch_depth < _MAX_BRANCH_DEPTH
        stop = start + 1
        while stop < len(parts) and may_nest and not (parts[stop].present & ~taken).any():
            stop += 1
        then = parts[start:stop]
        # A loop may simply run zero times.
        if not any(not part.is_loop and (part.present == taken).all() for part in then):
            return (), ()
        # Calls that exclude each other in training need not always, unless one of them must happen.
        covered, end = taken, stop
        while end < len(parts) and may_nest and not (parts[end].present & taken).any():
            covered, end = covered | parts[end].present, end + 1
        return then, parts[stop:end] if covered.all() else ()
