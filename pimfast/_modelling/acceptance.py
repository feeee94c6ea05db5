"""Learning which workloads a program accepts, from those that it rejected."""

from collections.abc import Sequence

import numpy as np

from pimfast._formula.expression import Expression
from pimfast._formula.rewriting import length
from pimfast._learn.exact import GOOD_COST, ExactFinder
from pimfast._learn.hints import Hints
from pimfast._learn.scope import Scope
from pimfast._learn.search import Budget, Wanted
from pimfast._learn.workloads import TrainingSet
from pimfast._modelling.domain import Domain
from pimfast._modelling.runner import Outcome
from pimfast._parse.lines import pairs_field
from pimfast._parse.traces import Column
from pimfast._trace.grids import Point

_WORK, _SECONDS = 20_000_000, 1
# Fewer runs on either side are told apart by too many conditions.
_LEAST_RUNS = 3
_MAX_LENGTH = 20
# A parameter with more values is taken for a problem size, unless it sizes the set or a build.
_MAX_SETTINGS = 64


def acceptance(domain: Domain, outcomes: Sequence[Outcome], hints: Hints) -> Expression | None:
    """Return a short condition that holds for each accepted run and for no rejected one."""
    decided = [outcome for outcome in outcomes if not outcome.was_stopped]
    accepted = np.array([outcome.failure is None for outcome in decided], dtype=np.float64)
    if min(accepted.sum(), (1 - accepted).sum()) < _LEAST_RUNS:
        return None
    batch = domain.batch_of([outcome.point for outcome in decided])
    columns = {name: Column.of(values.tolist()) for name, values in batch.items()}
    runs = np.arange(len(decided))
    workloads = TrainingSet(domain.machine, columns, runs, domain.parameters, {})
    target = Wanted(Scope(workloads, runs, probes=workloads.probes), accepted, is_condition=True)
    finding = ExactFinder(Budget(_WORK, seconds=_SECONDS), hints).find(target, thorough=True)
    is_short = finding and finding.cost <= GOOD_COST and length(finding.expression) <= _MAX_LENGTH
    return finding.expression if finding and is_short else None


def unexplained_failures(
    domain: Domain, outcomes: Sequence[Outcome], build_parameters: Sequence[str]
) -> tuple[Point, ...]:
    """Return the values to avoid for each rejected run that the domain's conditions allow.

    Those are the settings of that run with which no other has succeeded. If its whole
    configuration has, the workload itself is all that is known to fail.
    """
    accepted = [outcome.point for outcome in outcomes if outcome.log]
    always = {*domain.machine.api.arguments.widths, *build_parameters}
    settings = [n for n, axis in domain.axes.items() if n in always or len(axis) <= _MAX_SETTINGS]
    failures = {}
    for outcome in outcomes:
        point, failure = outcome.point, outcome.failure
        if not (failure and outcome.was_rejected and domain.holds(point)):
            continue
        names = build_parameters if failure.in_build else settings
        sizes = (name for name in domain.quantities if name not in settings)
        if not failure.in_build and any(
            all(float(a[n]) < float(point[n]) for a in accepted) for n in sizes
        ):
            names = list(point)  # It is the largest run, and its size is the likelier cause.
        unproven = [n for n in names if all(other[n] != point[n] for other in accepted)]
        unproven = list(point) if names == list(point) else unproven
        for suspects in (unproven, names, list(point)):
            values = {name: point[name] for name in suspects}
            if not any(values.items() <= other.items() for other in accepted):
                failures[pairs_field(values)] = values
                break
    return tuple(failures.values())
