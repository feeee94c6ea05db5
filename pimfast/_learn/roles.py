"""Telling apart the callers of a helper function, whose one site makes several kinds of call.

If one kind's size depends on the data, a single estimate would otherwise stand for them all.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from pimfast._io.types import Floats
from pimfast._learn.calls import Calls
from pimfast._learn.learner import Learner
from pimfast._learn.learnt import Learnt
from pimfast._learn.scope import Scope, positions
from pimfast._learn.workloads import Integers

_MAX_ROLES = 8


def by_roles(learner: Learner, calls: Calls, scope: Scope, plain: Learnt) -> Learnt | None:
    """Copy the site for each role, if that makes some roles' arguments exact, but not all.

    `plain` is a glance at the site as one. The usual readings serve if nothing depends on data.
    """
    n_estimates, learner = _n_estimates(plain), learner.copying(allowed=False)
    if not n_estimates:
        return None
    for roles in _role_numbers(calls, learner.arguments.quantities()):
        copies = calls.copied(roles)
        glance = learner.at_effort(thorough=False).learn(copies, scope)
        if glance and 0 < _n_estimates(glance) < n_estimates * len(copies.sites):
            learnt = learner.learn(copies, scope)
            if not (learnt and learnt.has_exact_sequence):
                return None
            # The loops around it are judged as if it were still one site.
            return replace(learnt, overhead=learnt.overhead + plain.cost - learnt.cost)
    return None


def _n_estimates(learnt: Learnt) -> int:
    return sum(fit.role == "argument" and fit.finding is None for fit in learnt.fits)


def _role_numbers(calls: Calls, quantities: Iterable[Floats]) -> Iterator[Integers]:
    """Yield ways to give calls periodic roles. Idle units, at the end, may get a constant one."""
    place = positions(calls.counts)
    changing = [v for by_event in quantities if np.ptp(v := by_event[calls.events]) > 0]
    for period in range(2, _MAX_ROLES + 1):
        roles = place % period
        if not (calls.counts % period).any():
            yield roles
            continue
        rounds = np.cumsum(roles == 0) - 1
        for values in changing:
            distinct, counts = np.unique(values, return_counts=True)
            is_other = values != distinct[counts.argmax()]
            constant_roles = np.flatnonzero(np.bincount(roles, is_other, period) == 0)
            if len(constant_roles) == 1:
                is_idle = np.bincount(rounds, is_other)[rounds] == 0
                yield np.where(is_idle, constant_roles[0], roles)
