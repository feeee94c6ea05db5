"""Checking formulas on values that they were not found on."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from pimfast._formula.expression import Expression, names_in
from pimfast._io.types import Mask
from pimfast._learn.exact import ExactFinder
from pimfast._learn.examples import row_keys
from pimfast._learn.fits import Fit
from pimfast._learn.parts import Part
from pimfast._learn.search import Budget, Finding, Wanted

_HELD_OUT_SHARE = 0.25
_LEAST_WORKLOADS = 3
# With fewer, one of a formula's many rivals would give the held-out values by chance.
_MANY_WORKLOADS = 12
# A formula up to this cost is a parameter or a multiple of one.
_PLAIN_COST = 3


def failed_checks(fits: Iterable[Fit], budget: Budget) -> dict[Expression, str]:
    """Search for each formula again without some workloads, and say which did not come back.

    Only formulas that have passed lend their parts, or one would vouch for itself.
    """
    finder = ExactFinder(budget)
    found = sorted(
        ((f.target, f.finding) for f in fits if f.finding), key=lambda pair: pair[1].cost
    )
    passed: dict[Expression, None] = {}
    failed: dict[Expression, str] = {}
    trusted: set[Part] = set()
    for target, finding in found:
        if finding.expression in passed:
            continue
        known = tuple(part for part in target.scope.known if part in trusted)
        unaided = replace(target, scope=replace(target.scope, known=known))
        if fault := _fault(unaided, finding, finder):
            failed[finding.expression] = fault
        else:
            passed[finding.expression] = None
            trusted.update(finding.parts)
    return {expression: fault for expression, fault in failed.items() if expression not in passed}


def found_without_some(target: Wanted, finder: ExactFinder) -> Expression | None:
    """Return a formula that also holds for the values which the search did not see."""
    values = np.unique(target.values, return_inverse=True)[1]
    if values.max() + 1 < _LEAST_WORKLOADS:
        return None
    finding = finder.find(target.select(~_held_out(values)), thorough=True)
    return finding.expression if finding and not len(target.misses(finding.expression)) else None


def _fault(target: Wanted, finding: Finding, finder: ExactFinder) -> str | None:
    scope, parameters = target.scope, target.scope.workloads.columns
    used = names_in(finding.expression)
    if used and all(map(scope.is_discrete, used)):
        return None  # It has seen each word that it can be asked about.
    # Workloads that differ only in what the formula ignores are one and the same to it.
    names = sorted(used & parameters.keys()) or list(parameters)
    workloads = np.unique(row_keys(scope, names), return_inverse=True)[1]
    if workloads.max() + 1 < _LEAST_WORKLOADS and not all(map(scope.is_discrete, names)):
        return "fewer than three distinct workloads show it"
    if finding.cost <= _PLAIN_COST or not used or not workloads.any():
        return None
    again = finder.find(target.select(~_held_out(workloads)), thorough=True)
    if again and not len(target.misses(again.expression)):
        return None
    if again is None and not finder.budget.is_ample:
        return "the search gave up before it was checked on held-out values"
    # Where a formula as short fits the other runs, the held-out ones chose between the two.
    rivals = again.rivals() if again and workloads.max() + 1 >= _MANY_WORKLOADS else ()
    if any(not len(target.misses(rival)) for rival in rivals):
        return None
    return "it is not found again when a quarter of the workloads are held out"


def _held_out(workloads: np.typing.NDArray[np.intp]) -> Mask:
    n_workloads = int(workloads.max()) + 1
    order = np.random.default_rng(0).permutation(n_workloads)
    return order[workloads] < max(1, int(_HELD_OUT_SHARE * n_workloads))
