"""Learning a behaviour model from traces."""

import math
from collections.abc import Callable, Iterable, Sized
from dataclasses import dataclass, field, replace
from functools import reduce
from operator import add

import numpy as np

from pimfast._errors import InputError
from pimfast._formula.formula import Formula
from pimfast._io.progress import progress_bar
from pimfast._io.types import NamedArrays
from pimfast._learn.exact import ExactFinder
from pimfast._learn.host_state import with_usual_words
from pimfast._learn.learnt import Learnt
from pimfast._learn.notes import doubts_on, faults_in
from pimfast._learn.parts import Part
from pimfast._learn.phases import Phases, Stretches
from pimfast._learn.runs import tabulate, workloads_of
from pimfast._learn.search import Budget
from pimfast._learn.state import learn_next_state
from pimfast._learn.training import Trained, Trainer
from pimfast._learn.workloads import Integers, TrainingSet
from pimfast._model.behaviour import BehaviourModel, without_kernels
from pimfast._model.evidence import Evidence
from pimfast._model.regions import Region, formulas_in
from pimfast._parse.traces import Traces
from pimfast._source.hints import Hints

# Region names share the work, which takes some ten seconds if nothing at all can be learnt.
_TOTAL_WORK, _LEAST_WORK = 800_000_000, 60_000_000
_CHECKING_WORK = 400_000_000
_N_PHASES = 5


@dataclass(frozen=True)
class Guidance:
    """What `pimfast model` knows beyond the traces, and how long it can wait."""

    hints: Hints = field(default_factory=Hints)
    of_interest: NamedArrays = field(default_factory=dict)
    # The parts of an earlier model's formulas.
    known: tuple[Part, ...] = ()
    # Whether the traces' files are the user's own, so that notes may point into them.
    may_cite_files: bool = True
    work: int = _TOTAL_WORK
    seconds: float = math.inf


@dataclass(frozen=True)
class Lesson:
    """A region as it was learnt, before any check on other runs."""

    region: Region
    learnt: Learnt
    workloads: TrainingSet
    # What is known not to be exact, the worst first.
    faults: tuple[str, ...]


def learn_model(parsed: Traces, progress: bool) -> BehaviourModel:
    """Learn each region, and check it on held-out values. docs/learner.md explains the method."""
    lessons = learn_regions(parsed, Guidance(), progress)
    notes: list[str] = []
    for lesson in lessons:
        budget = Budget(max(_CHECKING_WORK // len(lessons), _LEAST_WORK))
        doubts = doubts_on(lesson.learnt, lesson.workloads, budget)
        notes += in_region(lesson, lessons, (*lesson.faults, *doubts))
    regions = {lesson.region.name: lesson.region for lesson in lessons}
    evidence = Evidence("held-out values", not notes, len(parsed.runs))
    app = BehaviourModel(regions, tuple(notes), parsed.api, evidence)
    has_null_device = "null_device" in parsed.api.document.get("tracing", {})
    return without_kernels(app) if has_null_device and parsed.simulated else app


def learn_regions(parsed: Traces, guidance: Guidance, progress: bool = False) -> list[Lesson]:
    if not parsed.runs:
        raise InputError(
            "the traces hold no complete region; put each run between `[>>] NAME | parameters` and "
            "`[<<] NAME | parameters`, as `pimfast trace` does"
        )
    runs = tabulate(parsed)
    phases = Phases(runs)
    workloads = {
        name: replace(workloads_of(runs, name), of_interest=guidance.of_interest)
        for name in runs.names
    }
    work = max(guidance.work // len(workloads), _LEAST_WORK)
    states = learn_next_state(runs, workloads, phases.continues_sequence, ExactFinder(Budget(work)))
    lessons = []
    with progress_bar("learning", _N_PHASES * len(workloads), "parts", enabled=progress) as advance:
        for name, own in workloads.items():
            budget = Budget(work, seconds=guidance.seconds / len(workloads))
            trainer = Trainer(
                parsed, own, ExactFinder(budget, guidance.hints), guidance.hints.outline
            )
            trained = _train_phases(trainer, phases, list(guidance.known), advance)
            learnt = reduce(add, (_named(phase, done.learnt) for phase, done in trained.items()))
            where = runs.where if guidance.may_cite_files else runs.workload_text
            faults = (
                *_notes_on_strays(where, np.intersect1d(phases.strays(), own.runs)),
                *faults_in(learnt, trainer.finder),
                *_notes_on_replay(where, own, trained),
            )
            region = with_usual_words(_region(name, own, trained, states[name]), parsed)
            lessons.append(Lesson(region, learnt, own, faults))
    return lessons


def in_region(lesson: Lesson, lessons: Sized, notes: Iterable[str]) -> list[str]:
    """Say which region some notes are about, if there are several."""
    return [f"{lesson.region.name}: {note}" if len(lessons) > 1 else note for note in notes]


def _train_phases(
    trainer: Trainer, phases: Phases, known: list[Part], advance: Callable[[int], object]
) -> dict[str, Trained]:
    trained: dict[str, Trained] = {}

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


def _notes_on_replay(
    where: Callable[[int], str], workloads: TrainingSet, trained: dict[str, Trained]
) -> list[str]:
    failed = np.unique(np.concatenate([phase.failed for phase in trained.values()]))
    if not len(failed):
        return []
    expected = not all(phase.learnt.has_exact_sequence for phase in trained.values())
    remedy = (
        "that is expected of an approximate model" if expected else "`pimfast validate` shows where"
    )
    return [
        f"{len(failed)} of {len(workloads.runs)} training runs do not replay call for call, the "
        f"first at {where(int(failed[0]))}; {remedy}"
    ]


def _notes_on_strays(where: Callable[[int], str], followers: Integers) -> list[str]:
    if not len(followers):
        return []
    return [
        f"{len(followers)} regions, the first at {where(int(followers[0]))}, follow calls "
        "that are neither set-up nor teardown; the model leaves those out, so put them in a region"
    ]
