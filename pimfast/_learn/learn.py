"""Learning a behaviour model from traces."""

from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from operator import add

import numpy as np

from pimfast._errors import InputError
from pimfast._formula.formula import Formula
from pimfast._io.progress import progress_bar
from pimfast._learn.exact import ExactFinder
from pimfast._learn.learnt import Learnt
from pimfast._learn.notes import notes_on
from pimfast._learn.parts import Part
from pimfast._learn.phases import Phases, Stretches
from pimfast._learn.runs import Runs, tabulate, workloads_of
from pimfast._learn.search import Budget
from pimfast._learn.state import learn_next_state
from pimfast._learn.training import Trained, Trainer
from pimfast._learn.workloads import Integers, TrainingSet
from pimfast._model.behaviour import BehaviourModel
from pimfast._model.regions import Region, formulas_in
from pimfast._parse.traces import Traces

# Region names share the work, which takes some ten seconds if nothing at all can be learnt.
_TOTAL_WORK, _LEAST_WORK = 800_000_000, 60_000_000
_N_PHASES = 5


def learn_model(parsed: Traces, progress: bool) -> BehaviourModel:
    """Learn each region. docs/learner.md explains the method and its words."""
    if not parsed.runs:
        raise InputError(
            "the traces hold no complete region; put each run between `[>>] NAME | parameters` and "
            "`[<<] NAME | parameters`, as `pimfast trace` does"
        )
    runs = tabulate(parsed)
    phases = Phases(runs)
    workloads = {name: workloads_of(runs, name) for name in runs.names}
    work = max(_TOTAL_WORK // len(workloads), _LEAST_WORK)
    states = learn_next_state(runs, workloads, phases.continues_sequence, ExactFinder(Budget(work)))
    regions, notes = {}, _notes_on_strays(runs, phases.strays())
    with progress_bar("learning", _N_PHASES * len(workloads), "parts", enabled=progress) as advance:
        for name, own in workloads.items():
            trainer = Trainer(parsed, own, ExactFinder(Budget(work)))
            trained = _train_phases(trainer, phases, advance)
            regions[name] = _region(name, own, trained, states[name])
            learnt = reduce(add, (_named(phase, done.learnt) for phase, done in trained.items()))
            found = [*notes_on(learnt, own, trainer.finder), *_notes_on_replay(runs, own, trained)]
            notes += [f"{name}: {note}" if len(workloads) > 1 else note for note in found]
    return BehaviourModel(regions, tuple(notes), parsed.api)


def _train_phases(
    trainer: Trainer, phases: Phases, advance: Callable[[int], object]
) -> dict[str, Trained]:
    trained: dict[str, Trained] = {}
    known: list[Part] = []
    for phase, stretches in phases.of_region(trainer.workloads.runs).items():
        trained[phase] = trainer.train(stretches, known)
        if phase == "repeated" and not trained[phase].learnt.is_exact:
            earlier = phases.earlier_repetitions(trainer.workloads.runs)
            trained[phase] = _with_more_samples(trainer, trained[phase], stretches, earlier)
        known += trained[phase].learnt.parts
        advance(1)
    return trained


def _with_more_samples(
    trainer: Trainer, trained: Trained, last: Stretches, earlier: Stretches
) -> Trained:
    """Earlier repetitions improve estimates, unless they take another path, as a warm-up may."""
    if trainer.count_distinct(last + earlier) == trainer.count_distinct(last):
        return trained
    other = trainer.train(last + earlier, trained.learnt.parts)
    return other if _n_estimates(other.learnt) <= _n_estimates(trained.learnt) else trained


def _named(phase: str, learnt: Learnt) -> Learnt:
    """A site may serve inside regions too, so notes say when they mean its use outside."""
    where = {"setup": " in set-up", "teardown": " in teardown"}.get(phase, "")
    return replace(learnt, fits=tuple(replace(f, subject=f.subject + where) for f in learnt.fits))


def _n_estimates(learnt: Learnt) -> int:
    return len(learnt.unordered) + sum(fit.finding is None for fit in learnt.fits)


def _region(
    name: str, workloads: TrainingSet, trained: dict[str, Trained], next_state: dict[str, Formula]
) -> Region:
    steps = {phase: result.learnt.steps for phase, result in trained.items()}
    formulas = [*(f for block in steps.values() for f in formulas_in(block)), *next_state.values()]
    used = {workloads.api.arguments.units}.union(*(formula.names for formula in formulas))
    return Region(
        name,
        workloads.parameters,
        steps["before"],
        steps["repeated"],
        steps["after"],
        {key: value for key, value in workloads.definitions.items() if key in used},
        steps["setup"],
        steps["teardown"],
        next_state,
    )


def _notes_on_replay(runs: Runs, workloads: TrainingSet, trained: dict[str, Trained]) -> list[str]:
    failed = np.unique(np.concatenate([phase.failed for phase in trained.values()]))
    if not len(failed):
        return []
    expected = not all(phase.learnt.has_exact_sequence for phase in trained.values())
    remedy = (
        "that is expected of an approximate model" if expected else "`pimfast validate` shows where"
    )
    return [
        f"{len(failed)} of {len(workloads.runs)} training runs do not replay call for call, the "
        f"first at {runs.where(int(failed[0]))}; {remedy}"
    ]


def _notes_on_strays(runs: Runs, followers: Integers) -> list[str]:
    if not len(followers):
        return []
    return [
        f"{len(followers)} regions, the first at {runs.where(int(followers[0]))}, follow calls "
        "that are neither set-up nor teardown; the model leaves those out, so put them in a region"
    ]
