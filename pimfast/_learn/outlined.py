"""Learning with the loops and branches that the source has, if they make the traced calls.

Runs alone cannot tell `if a: for ...: if b:` from the many nests that agree with it on them.
"""

from collections.abc import Mapping

import numpy as np

from pimfast._formula.expression import Expression, negation
from pimfast._learn.calls import Calls
from pimfast._learn.fits import Fit, found
from pimfast._learn.learnt import Learnt
from pimfast._learn.scope import Scope
from pimfast._learn.search import Finding, Wanted
from pimfast._learn.structure import BlockLearner
from pimfast._model.regions import (
    Block,
    Branch,
    Call,
    Loop,
    calls_in,
    controls_in,
    formulas_in,
    only_calls,
)
from pimfast._model.walker import Walker

_MAX_ITERATIONS = 3_000_000
_SOURCE_COST = 5


def learn_outlined(
    outline: Block, learner: BlockLearner, calls: Calls, scope: Scope
) -> Learnt | None:
    """Return the outline with its arguments learnt. A replay must still check the calls' order."""
    own = [calls.select(calls.labels == label) for label in calls.sites]
    by_site = {learner.arguments.site_of(each.events).location: each for each in own}
    outline = only_calls(outline, lambda call: call.site in by_site)
    if len(by_site) < len(own) or not _makes_calls(outline, by_site, scope):
        return None
    return _with_arguments(outline, learner, by_site, scope)


def _makes_calls(outline: Block, by_site: Mapping[str, Calls], scope: Scope) -> bool:
    """Tell whether each run makes as many calls at each site as the outline says."""
    made = {site: np.zeros(len(scope)) for site in by_site}
    walker = Walker("multiply", np.full(len(scope), _MAX_ITERATIONS))
    n_iterations = 0.0
    indices = {name for step in controls_in(outline) for name in step.variables}
    known = indices.union(scope.names)
    if not indices.isdisjoint(scope.names) or any(f.names - known for f in formulas_in(outline)):
        return False
    for step, rows in walker.visits(outline, scope.workloads.arrivals(scope.runs)):
        if isinstance(step, Call):
            made[step.site] += np.bincount(rows.owners, rows.weights, len(scope))
        elif step.role == "count":
            counts = np.maximum(rows.evaluate(step.formula.expression), 0)
            n_iterations += counts @ rows.weights
            if not n_iterations <= _MAX_ITERATIONS * len(by_site) or (counts % 1).any():
                return False
    traced = {site: np.bincount(own.rows, None, len(scope)) for site, own in by_site.items()}
    has_each_once = len(calls_in(outline)) == len(by_site)
    return has_each_once and all(np.array_equal(made[site], traced[site]) for site in by_site)


def _with_arguments(
    outline: Block, learner: BlockLearner, by_site: Mapping[str, Calls], scope: Scope
) -> Learnt:
    def block(steps: Block, scope: Scope) -> Learnt:
        learnt = Learnt()
        for step in steps:
            if isinstance(step, Call):
                events = by_site[step.site].events
                call, fits = learner.arguments.learn(events, scope, learner.fitter)
                learnt += Learnt((call,), tuple(fits))
            else:
                learnt += branch(step, scope) if isinstance(step, Branch) else loop(step, scope)
            scope = scope.knowing(learnt.parts)
        return learnt

    def branch(step: Branch, scope: Scope) -> Learnt:
        test, sides = step.guard.expression, step.blocks
        if not step.then:
            test, sides = negation(test), sides[::-1]
        guard = _fit(step, test, scope)
        taken = guard.target.values != 0
        then = block(sides[0], scope.select(taken, test))
        otherwise = block(sides[1], scope.select(~taken, negation(test)))
        filled = Branch(guard.formula, then.steps, otherwise.steps)
        return (then + otherwise).wrapped((filled,), [guard], 0)

    def loop(step: Loop, scope: Scope) -> Learnt:
        count = _fit(step, step.count.expression, scope)
        counts = np.maximum(count.target.values, 0).astype(np.int64)
        inner = scope.knowing(count.parts).enter(
            counts, count.formula, count.expression, step.index
        )
        body = block(step.body, inner)
        return body.wrapped((Loop(step.index, count.formula, body.steps),), [count], 0)

    return block(outline, scope)


def _fit(step: Branch | Loop, expression: Expression, scope: Scope) -> Fit:
    target = Wanted(scope, scope.values_of(expression).astype(np.float64), step.role == "guard")
    subject = f"the {step.role} around {calls_in((step,))[0].site}"
    return found(step.role, subject, target, Finding(expression, _SOURCE_COST, is_from_source=True))
