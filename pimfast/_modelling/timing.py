"""Sharing out the budget of `pimfast model` among a model's times, and putting them together."""

import math
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import count

import numpy as np

from pimfast._errors import InputError, listed, option
from pimfast._model.behaviour import BehaviourModel
from pimfast._model.regions import calls_in
from pimfast._modelling.application_times import ApplicationStudy, HostStudy, KernelStudy
from pimfast._modelling.asked import AskedCheck
from pimfast._modelling.cpu_times import CpuStudy
from pimfast._modelling.domain import Domain
from pimfast._modelling.refinement import RefinementLoop
from pimfast._modelling.runner import ApplicationRunner
from pimfast._modelling.studies import TimeStudy
from pimfast._trace.grids import Point

# The weights by which the parts share what is left of the budget when each begins.
CALLS_WEIGHT = 1.0
_KERNEL_WEIGHT, _HOST_WEIGHT, _CPU_WEIGHT, _ASKED_WEIGHT, _DOUBT_WEIGHT = 1.1, 0.4, 1.1, 1.0, 0.15
# Finding the limits of the settings, and mending calls that a large run refuted, may each take
# this share of the budget.
_REPAIR_SHARE = 0.2
# Making the runs again because the machine has become faster may take this share of what is left.
_WATCHING_SHARE = 0.35
# A further round for a time that is in doubt is not begun with less than this share.
_LEAST_ROUND, _MOST_ROUNDS = 0.03, 4


@dataclass(frozen=True)
class WantedTimes:
    """What a model is to have beside its calls."""

    # Makes the study of the kernels, once the calls are known.
    kernels: Callable[[Domain, ApplicationRunner, RefinementLoop], ApplicationStudy] | None
    has_host: bool
    cpus: Mapping[str, Sequence[str]]
    asked: Sequence[Point]

    @property
    def weight(self) -> float:
        parts = (
            (_KERNEL_WEIGHT, self.kernels),
            (_HOST_WEIGHT, self.has_host),
            (_CPU_WEIGHT, self.cpus),
        )
        return sum(
            weight for weight, is_wanted in (*parts, (_ASKED_WEIGHT, self.asked)) if is_wanted
        )


def with_times(
    wanted: WantedTimes,
    domain: Domain,
    runner: ApplicationRunner,
    loop: RefinementLoop,
    budget_s: float,
    deadline: float,
) -> BehaviourModel:
    """Return the loop's model with the wanted times, each checked as far as the budget allows."""

    def left_s() -> float:
        return max(deadline - time.monotonic() - sum(study.concluding_s for study in weights), 0)

    def calls() -> BehaviourModel:
        return loop.mended(min(_REPAIR_SHARE * budget_s, left_s() / 2))

    weights: dict[TimeStudy, float] = {}
    loop.find_limits(_REPAIR_SHARE * budget_s)
    app = (
        loop.mended(min(_REPAIR_SHARE * budget_s, left_s() / 3), until_confirmed=True)
        if wanted.weight
        else calls()
    )
    assert app.evidence
    domain = replace(domain, conditions=app.evidence.conditions)
    weights = _studies(wanted, app, domain, runner, loop, deadline)
    later = _DOUBT_WEIGHT + _ASKED_WEIGHT * bool(wanted.asked)
    for study, remaining in zip(weights, np.cumsum([*weights.values()][::-1])[::-1], strict=True):
        _refine(study, weights, calls(), left_s() * weights[study] / (remaining + later))
        for other in weights:
            other.watch_machine(_WATCHING_SHARE * left_s())
    notes = []
    for n_left, asked in zip(count(len(wanted.asked), -1), wanted.asked, strict=False):
        notes += AskedCheck(asked, domain, calls, list(weights)).run(0.85 * left_s() / n_left)
    for _ in range(_MOST_ROUNDS):
        doubted = [study for study in weights if study.is_in_doubt and study.chooser.done]
        for n_left, study in zip(count(len(doubted), -1), doubted, strict=False):
            if left_s() > _LEAST_ROUND * budget_s:
                _refine(study, weights, calls(), 0.8 * left_s() / n_left)
    for study in weights:
        study.watch_machine(left_s())
        study.repeat_slow_runs(calls(), left_s())
    app = calls()
    for study in weights:
        app = study.concluded(app)
    return replace(app, notes=(*app.notes, *notes))


def _refine(
    study: TimeStudy, all_studies: Iterable[TimeStudy], app: BehaviourModel, seconds: float
) -> None:
    if isinstance(study, HostStudy):
        for other in all_studies:
            if isinstance(other, KernelStudy):
                study.adopt(other)
    study.refine(app, seconds)


def _studies(
    wanted: WantedTimes,
    app: BehaviourModel,
    domain: Domain,
    runner: ApplicationRunner,
    loop: RefinementLoop,
    deadline: float,
) -> dict[TimeStudy, float]:
    """Return each time's study with its weight, in the order in which they run."""
    if wanted.cpus and len(app.regions) > 1:
        raise InputError(
            f"{option('cpu')} times a whole program, but this one marks the regions "
            f"{listed(app.regions)}; give their times to `place` instead"
        )
    if wanted.cpus and not runner.is_built:
        runner.build(next(outcome.point for outcome in loop.outcomes if outcome.log), math.inf)
    cpus = [CpuStudy(name, words, domain, runner.folder) for name, words in wanted.cpus.items()]
    # The host is timed over the same span as the CPU: that of the work, if any program knows it.
    is_whole = bool(cpus) and not any(cpu.prints_its_time(deadline) for cpu in cpus)
    weights: dict[TimeStudy, float] = {}
    for cpu in cpus:
        cpu.host_is_whole, weights[cpu] = is_whole, _CPU_WEIGHT / len(cpus)
    calls = (call for region in app.regions.values() for call in calls_in(region.body))
    if wanted.kernels and any(call.name == app.api.calls.launch for call in calls):
        weights[wanted.kernels(domain, runner, loop)] = _KERNEL_WEIGHT
    if wanted.has_host:
        weights[HostStudy(domain, runner, loop, is_whole=is_whole)] = _HOST_WEIGHT
    return weights
