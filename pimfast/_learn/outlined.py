"""Learning with the loops and branches that the source has, if they make the traced calls.

Runs alone cannot tell `if a: for ...: if b:` from the many nests that agree with it on them.
"""

import numpy as np

from pimfast._formula.expression import Expression, names_in, negation
from pimfast._learn.calls import Calls
from pimfast._learn.fits import Fit, Role, found
from pimfast._learn.learnt import Learnt
from pimfast._learn.scope import Scope
from pimfast._learn.search import Finding, Target
from pimfast._learn.structure import BlockLearner
from pimfast._learn.workloads import Integers
from pimfast._model.regions import Block, Branch, Call, Loop, Step, calls_in

_MAX_ROWS = 3_000_000
_SOURCE_COST = 5


class _Mismatch(Exception):
    """The outline does not make the calls."""


def learn_outlined(
    outline: Block, learner: BlockLearner, calls: Calls, scope: Scope
) -> Learnt | None:
    """Return the outline with its arguments learnt. A replay must still check the calls' order."""
    own = [calls.select(calls.labels == label) for label in calls.sites]
    by_site = {learner.arguments.site_of(each.events).location: each for each in own}
    if len(by_site) < len(own) or not by_site.keys() <= {call.site for call in calls_in(outline)}:
        return None
    runs = {site: scope.runs[each.rows] for site, each in by_site.items()}
    try:
        # Counting comes first, as it is quick.
        _Filler(None, by_site, runs).block(outline, scope)
    except _Mismatch:
        return None
    return _Filler(learner, by_site, runs).block(outline, scope)


class _Filler:
    def __init__(
        self, learner: BlockLearner | None, calls: dict[str, Calls], runs: dict[str, Integers]
    ) -> None:
        self._learner, self._calls, self._runs = learner, calls, runs

    def block(self, block: Block, scope: Scope) -> Learnt:
        learnt = Learnt()
        for step in block:
            if not any(call.site in self._calls for call in calls_in((step,))):
                continue
            if isinstance(step, Call):
                learnt += self._call(step, scope)
            else:
                learnt += (
                    self._branch(step, scope)
                    if isinstance(step, Branch)
                    else self._loop(step, scope)
                )
            scope = scope.knowing(learnt.parts)
        return learnt

    def _call(self, call: Call, scope: Scope) -> Learnt:
        if not np.array_equal(scope.runs, self._runs[call.site]):
            raise _Mismatch
        if self._learner is None:
            return Learnt()
        events = self._calls[call.site].events
        learnt, fits = self._learner.arguments.learn(events, scope, self._learner.fitter)
        return Learnt((learnt,), tuple(fits))

    def _branch(self, branch: Branch, scope: Scope) -> Learnt:
        test = branch.guard.expression
        guard = self._fit("guard", branch, test, scope)
        taken = guard.target.values != 0
        then = self.block(branch.then, scope.select(taken, test))
        otherwise = self.block(branch.otherwise, scope.select(~taken, negation(test)))
        step = Branch(guard.formula, then.steps, otherwise.steps)
        if not then.steps:
            guard = self._fit("guard", branch, negation(test), scope)
            step = Branch(guard.formula, otherwise.steps)
        return (then + otherwise).wrapped((step,), [guard], 0)

    def _loop(self, loop: Loop, scope: Scope) -> Learnt:
        count = self._fit("count", loop, loop.count.expression, scope)
        counts = np.maximum(count.target.values, 0)
        if not counts.sum() <= _MAX_ROWS or (counts % 1).any() or loop.index != scope.next_index():
            raise _Mismatch
        inner = scope.knowing(count.parts).enter(
            counts.astype(np.int64), count.formula, count.expression
        )
        body = self.block(loop.body, inner)
        return body.wrapped((Loop(loop.index, count.formula, body.steps),), [count], 0)

    def _fit(self, role: Role, step: Step, expression: Expression, scope: Scope) -> Fit:
        if not names_in(expression) <= set(scope.names):
            raise _Mismatch
        target = Target(scope, scope.values_of(expression).astype(np.float64), role == "guard")
        subject = f"the {role} around {calls_in((step,))[0].site}"
        return found(role, subject, target, Finding(expression, _SOURCE_COST, is_from_source=True))
