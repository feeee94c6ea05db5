"""Checking a model on the workloads that its user will ask about."""

import time
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from itertools import combinations, count, product
from typing import Any

import numpy as np

from pimfast._api.hardware import Hardware
from pimfast._columns.workloads import coded_columns
from pimfast._errors import InputError, option, suggest
from pimfast._evaluate.runner import Runner
from pimfast._io.checks import checked_mapping
from pimfast._io.notes import Note, note
from pimfast._io.types import Floats
from pimfast._io.units import parse_value, plain_cells
from pimfast._lower.costs import Costs
from pimfast._lower.nest import Nest
from pimfast._lower.paths import total
from pimfast._model.behaviour import BehaviourModel
from pimfast._model.evidence import avoiding
from pimfast._model.loading import as_platform
from pimfast._modelling.domain import Batch, Domain, distinct, is_among, joined, n_rows, rows_of
from pimfast._modelling.growing import Trial
from pimfast._modelling.studies import TimeStudy
from pimfast._parse.lines import pairs_field
from pimfast._trace.grids import Point

_MOST_ROUNDS = 3
_MOST_CHOICES = 64
# The sizes that stand in for a workload which takes too long: each is this share of the last.
_SHRINKING, _N_SMALLER = 0.7, 45
_FEW_UNITS = 4
# The share of the remaining time that a run is planned to take.
_PLANNED_SHARE = 0.7


def as_asked(
    at: object, domain: Domain, chosen: Collection[str], fixed: Collection[str]
) -> list[Point]:
    """Check the workloads of `at`. They may leave out `chosen` parameters, but no `fixed` one."""
    workloads = [at] if isinstance(at, Mapping) else at
    if not isinstance(workloads, Sequence) or isinstance(workloads, str):
        raise InputError(f'at is {at!r:.60}; give workloads, as in [{{"n": 10**9}}]')
    return [_checked(each, domain, chosen, fixed) for each in workloads]


def _checked(given: Any, domain: Domain, chosen: Collection[str], fixed: Collection[str]) -> Point:
    flag, point = option("at"), {}
    for name, value in checked_mapping(flag, given, '{"n": 10**9}').items():
        if name not in domain.axes:
            raise InputError(
                f"{flag} names {name}, which is no parameter; {suggest(name, domain.axes)}"
            )
        axis = domain.axes[name]
        point[name] = str(value) if axis.words else parse_value(str(value))
        alone = Domain({name: axis}, domain.machine)
        if not alone.holds({name: point[name]}):
            raise InputError(
                f"{flag} has {name}={value}, which is not among its values; "
                f"widen {name} in {option('parameters', '-p')}"
            )
    widths = domain.machine.api.arguments.widths
    for name, axis in domain.axes.items():
        is_choice = name in widths or name in chosen or len(axis) <= _MOST_CHOICES
        if name not in point and len(axis) > 1 and (name in fixed or not is_choice):
            raise InputError(
                f"{flag} {pairs_field(point)} lacks {name}; add it, as in {name}=VALUE"
            )
    return point


def best_configuration(app: BehaviourModel, asked: Point, domain: Domain) -> Point | None:
    """Complete a workload as `place` would, or return None if nothing can run it."""
    machine, free = domain.machine, [axis for n, axis in domain.axes.items() if n not in asked]
    choices = {axis.name: axis.shown(axis.listed()).tolist() for axis in free}
    if (units := machine.api.arguments.units) in choices:
        whole = set(machine.units_in_groups(np.arange(machine.n_groups) + 1).tolist())
        choices[units] = [n for n in choices[units] if n in whole] or choices[units]
    batch = {
        name: np.array(column)
        for name, column in zip(choices, zip(*product(*choices.values()), strict=True), strict=True)
    }
    size = n_rows(batch) or 1
    batch |= {name: np.full(size, value) for name, value in asked.items()}
    assert app.evidence
    known = replace(
        domain,
        conditions=(*app.evidence.conditions, *map(avoiding, filter(None, app.evidence.failures))),
    )
    batch = rows_of(batch, known.allows(batch))
    if not n_rows(batch):
        return None
    return (
        domain.point(batch, int(np.argmin(_totals_us(app, batch, machine))))
        if size > 1
        else domain.point(batch, 0)
    )


def _totals_us(app: BehaviourModel, batch: Batch, machine: Hardware) -> Floats:
    """Return the time of one operation with its set-up, or infinity where it cannot run."""
    totals_us = np.zeros(n_rows(batch))
    columns = (
        machine.completed({n: batch[n] for n in machine.api.arguments.widths if n in batch}) | batch
    )
    for name in app.regions:
        nest = Nest(app, machine, name)
        if machine.api.default_platform:
            costs = Costs(nest, as_platform(None, machine.api))
            parts = [costs.region_total(), costs.total_of([*nest.setup, *nest.teardown])]
        else:
            kernels = [
                (p.context.path, nest.number(p.call.kernel_time, p.context))
                for p in nest.launches
                if p.call.kernel_time
            ]
            parts = [total(nest.graph, kernels)]
        runner = Runner([nest.graph.added(parts)])
        # A region with parameters of the program's own cannot be priced from outside.
        if set(runner.program.inputs) <= columns.keys():
            used = {key: columns[key] for key in runner.program.inputs}
            totals_us += runner.run(coded_columns(used, nest.categories)).ravel()
    return np.where(np.isnan(totals_us), np.inf, totals_us)


class AskedCheck:
    """Runs one asked workload, or what stands for it, until its best configuration stands.

    `calls` returns the model of the calls as it is now.
    """

    def __init__(
        self,
        asked: Point,
        domain: Domain,
        calls: Callable[[], BehaviourModel],
        studies: Sequence[TimeStudy],
    ) -> None:
        self._asked, self._domain, self._calls, self._studies = asked, domain, calls, studies

    def run(self, seconds: float) -> list[Note]:
        """Check each time, and return a note if no configuration could be run."""
        deadline, checked = time.monotonic() + seconds, list[Point]()
        failure = "the model rules out every one"
        studies = [study for study in self._studies if study.chooser.done]
        while best := best_configuration(app := self._with_times(), self._asked, self._domain):
            is_late = len(checked) >= _MOST_ROUNDS or time.monotonic() > deadline
            if best in checked or (checked and is_late):
                return []
            checked.append(best)
            for n_left, study in zip(count(len(studies), -1), studies, strict=False):
                # A CPU program has no twin, so it may take what the others can spare.
                share = 1 / (n_left + 1) if study.is_of_device else _PLANNED_SHARE
                trial = _check(study, app, best, share * max(deadline - time.monotonic(), 1))
                if (
                    study.is_of_device
                    and trial
                    and trial.failure
                    and trial.failure.kind == "failed"
                ):
                    failure = " ".join(str(trial.failure).split())
                    break
            # The CPU's time is the same for every configuration.
            studies = [study for study in studies if study.is_of_device]
        return [note("asked and not run", pairs_field(self._asked), failure=failure)]

    def _with_times(self) -> BehaviourModel:
        app = self._calls()
        for study in (study for study in self._studies if study.chooser.done):
            app = study.fitted(app, study.chooser.done, assess=False)
        return app


def _check(study: TimeStudy, app: BehaviourModel, best: Point, seconds: float) -> Trial | None:
    """Run a workload, or the affordable one whose time comes nearest to its own."""
    chooser, domain = study.chooser, study.chooser.domain
    own = {
        name: best[name] if len(axis) > 1 else plain_cells(axis.shown(axis.listed()))[0]
        for name, axis in domain.axes.items()
    }
    wanted, stand_ins = domain.batch_of([own]), _stand_ins(own, domain, has_twins=study.has_twins)
    batch = chooser.affordable(stand_ins, seconds * _PLANNED_SHARE)
    if not n_rows(batch):
        return None
    shares = (study.amounts(app, batch) + 1e-9) / (study.amounts(app, wanted)[0] + 1e-9)
    # Among equals, the workload itself comes first, unless a twin tells as much for less.
    costs = chooser.seconds(batch) if study.has_twins else ~is_among(batch, wanted, batch)
    gaps = np.abs(np.log(shares)) + (0 if study.has_twins else chooser.unreached(batch, wanted))
    row = int(np.lexsort((costs, gaps.round(2)))[0])
    n_checks, point = len(study.checks), domain.point(batch, row)
    trial = study.check(app, point, seconds + study.build_s, app)
    if len(study.checks) > n_checks:
        reach = round(min(float(shares[row]), 1), 3)
        study.checks[-1] = replace(study.checks[-1], asked=best, reach=reach)
    if point == own and not trial.failure:
        study.remember(trial)
    return trial


def _stand_ins(point: Point, domain: Domain, *, has_twins: bool) -> Batch:
    """Return the workload, smaller ones, and with `has_twins` the same shares on a few units."""
    widths = [name for name in domain.machine.api.arguments.widths if name in domain.quantities]
    sizes = [
        name
        for name in domain.quantities
        if name not in widths and domain.axes[name].high > _MOST_CHOICES
    ]
    scalings: list[tuple[dict[str, float], float]] = [({}, 1)]
    for name in widths if has_twins else ():
        few = domain.axes[name].listed()[:_FEW_UNITS].tolist()
        scalings += [({name: n}, n / float(point[name])) for n in few if n < float(point[name])]
    batches, factors = [domain.batch_of([point])], _SHRINKING ** np.arange(_N_SMALLER)
    for (units, scale), scaled in product(scalings, [(), *combinations(sizes, 1), tuple(sizes)]):
        batch = domain.batch_of([{**point, **units}] * len(factors))
        for name in scaled:
            batch[name] = domain.axes[name].at_least(batch[name] * scale * factors)
        batches.append(domain.mended(batch))
    return distinct(joined(batches))
