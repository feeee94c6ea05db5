"""Learning which workloads a program accepts, from those that it rejected."""

from collections.abc import Sequence

import numpy as np

from pimfast._formula.expression import Expression
from pimfast._formula.tidying import length
from pimfast._learn.exact import GOOD_COST, ExactFinder
from pimfast._learn.scope import Scope
from pimfast._learn.search import Budget, Target
from pimfast._learn.workloads import TrainingSet
from pimfast._modelling.domain import Domain
from pimfast._modelling.runner import Outcome
from pimfast._parse.traces import Column
from pimfast._source.hints import Hints

_WORK, _SECONDS = 20_000_000, 1
# Fewer runs on either side are told apart by too many conditions.
_LEAST_RUNS = 3
_MAX_LENGTH = 20


def acceptance(domain: Domain, outcomes: Sequence[Outcome], hints: Hints) -> Expression | None:
    """Return a short condition that holds for each accepted run and for no rejected one."""
    decided = [outcome for outcome in outcomes if not outcome.was_stopped]
    accepted = np.array([outcome.failure is None for outcome in decided], dtype=np.float64)
    if min(accepted.sum(), (1 - accepted).sum()) < _LEAST_RUNS:
        return None
    batch = domain.batch_of([outcome.point for outcome in decided])
    columns = {name: Column.of(values.tolist()) for name, values in batch.items()}
    runs = np.arange(len(decided))
    workloads = TrainingSet(domain.machine.api, columns, runs, domain.parameters, {})
    target = Target(Scope(workloads, runs, probes=workloads.probes), accepted, is_condition=True)
    finding = ExactFinder(Budget(_WORK, seconds=_SECONDS), hints).find(target, thorough=True)
    is_short = finding and finding.cost <= GOOD_COST and length(finding.expression) <= _MAX_LENGTH
    return finding.expression if finding and is_short else None
