"""Learning a behaviour model from traces."""

import math
from collections.abc import Callable, Iterable, Sized
from dataclasses import dataclass, field, replace
from functools import reduce
from operator import add

import numpy as np

from pimfast._api.hardware import Hardware
from pimfast._errors import InputError
from pimfast._formula.expression import names_in
from pimfast._formula.formula import Formula
from pimfast._io.notes import Note, note
from pimfast._io.progress import progress_bar
from pimfast._io.types import NamedArrays
from pimfast._learn.exact import ExactFinder
from pimfast._learn.hints import Hints
from pimfast._learn.host_state import with_usual_words
from pimfast._learn.learnt import Learnt
from pimfast._learn.notes import doubts_on, faults_in
from pimfast._learn.parts import Part
from pimfast._learn.phases import CallRanges, Phases
from pimfast._learn.runs import tabulate, workloads_of
from pimfast._learn.search import Budget
from pimfast._learn.state import learn_next_state
from pimfast._learn.training import Trained, Trainer
from pimfast._learn.workloads import Integers, TrainingSet
from pimfast._model.behaviour import BehaviourModel, without_kernels
from pimfast._model.evidence import Evidence
from pimfast._model.regions import Region, formulas_in
from pimfast._parse.omissions import omissions_in
from pimfast._parse.traces import Traces

# Region names share the work, which takes some ten seconds if nothing at all can be learnt.
_TOTAL_WORK, _LEAST_WORK = 800_000_000, 60_000_000
_CHECKING_WORK = 400_000_000
_N_PHASES = 5


@dataclass(frozen=True)
class Guidance:
    """What `pimfast model` knows beyond the traces, and how long it can wait."""

    hints: Hints = field(default_factory=Hints)
    of_interest: NamedArrays = field(default_factory=dict)
    machine: Hardware | None = None
    # The parts of an earlier model's formulas.
    known: tuple[Part, ...] = ()
    # Whether the traces' files are the user's own, so that notes may point into them.
    may_cite_files: bool = True
    work: int = _TOTAL_WORK
    seconds: float = math.inf


@dataclass(frozen=True)
class LearntRegion:
    """A region as it was learnt, before any check on other runs."""

    region: Region
    learnt: Learnt
    workloads: TrainingSet
    # What is known not to be exact, the worst first.
    faults: tuple[Note, ...]


def learn_model(parsed: Traces, progress: bool) -> BehaviourModel:
    """Learn each region, and check it on held-out values."""
    learnt_regions = learn_regions(parsed, Guidance(), progress)
    notes = omissions_in(parsed.remarks)
    for learnt_region in learnt_regions:
        budget = Budget(max(_CHECKING_WORK // len(learnt_regions), _LEAST_WORK))
        doubts = doubts_on(learnt_region.learnt, learnt_region.workloads, budget)
        notes += in_region(learnt_region, learnt_regions, (*learnt_region.faults, *doubts))
    regions = {learnt_region.region.name: learnt_region.region for learnt_region in learnt_regions}
    evidence = Evidence(
        "held-out values", not notes, len(parsed.runs), largest_B=largest_transfers(parsed)
    )
    app = BehaviourModel(regions, tuple(notes), parsed.api, evidence, parsed.inputs)
    has_null_device = "null_device" in parsed.api.document.get("tracing", {})
    return without_kernels(app) if has_null_device and parsed.simulated else app


def largest_transfers(parsed: Traces) -> dict[str, float]:
    names = parsed.api.arguments
    sizes = (name for name in (*names.payloads, names.single_bytes) if name in parsed.arguments)
    return {
        name: float(np.nan_to_num(parsed.arguments[name].values).max(initial=0)) for name in sizes
    }


def learn_regions(parsed: Traces, guidance: Guidance, progress: bool = False) -> list[LearntRegion]:
    if not parsed.runs:
        raise InputError(
            "the traces hold no complete region; put each run between `[>>] NAME | parameters` and "
            "`[<<] NAME | parameters`, as `pimfast trace` does"
        )
    runs = tabulate(parsed)
    phases = Phases(runs)
    named = guidance.hints.outline.definitions if guidance.hints.outline else {}
    workloads = {
        name: replace(
            workloads_of(runs, name, guidance.machine),
            of_interest=guidance.of_interest,
            named=named,
        )
        for name in runs.names
    }
    work = max(guidance.work // len(workloads), _LEAST_WORK)
    states = learn_next_state(runs, workloads, phases.continues_sequence, ExactFinder(Budget(work)))
    learnt_regions = []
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
            learnt_regions.append(LearntRegion(region, learnt, own, faults))
    return learnt_regions


def in_region(
    learnt_region: LearntRegion, learnt_regions: Sized, notes: Iterable[Note]
) -> list[Note]:
    """Say which region some notes are about, if there are several."""
    return [
        each.about(learnt_region.region.name) if len(learnt_regions) > 1 else each for each in notes
    ]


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
    trainer: Trainer, trained: Trained, last: CallRanges, earlier: CallRanges
) -> Trained:
    """Improve estimates with earlier repetitions, unless those differ, as a warm-up may."""
    if trainer.count_distinct(last + earlier) == trainer.count_distinct(last):
        return trained
    other = trainer.train(last + earlier, trained.learnt.parts)
    return other if _n_estimates(other.learnt) <= _n_estimates(trained.learnt) else trained


def _named(phase: str, learnt: Learnt) -> Learnt:
    """Name set-up and teardown in the subjects of notes, as a site may serve in regions too."""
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
    for key, definition in reversed(list(workloads.named.items())):
        used |= names_in(definition) if key in used else set()
    definitions = {**workloads.definitions, **workloads.named}
    return Region(
        name,
        workloads.parameters,
        steps["before"],
        steps["repeated"],
        steps["after"],
        {key: value for key, value in definitions.items() if key in used},
        steps["setup"],
        steps["teardown"],
        next_state,
    )


def _notes_on_replay(
    where: Callable[[int], str], workloads: TrainingSet, trained: dict[str, Trained]
) -> list[Note]:
    failed = np.unique(np.concatenate([phase.failed for phase in trained.values()]))
    if not len(failed):
        return []
    expected = not all(phase.learnt.has_exact_sequence for phase in trained.values())
    remedy = (
        "that is expected of an approximate model" if expected else "`pimfast validate` shows where"
    )
    first, total = where(int(failed[0])), len(workloads.runs)
    return [note("failed replay", first, count=len(failed), total=total, remedy=remedy)]


def _notes_on_strays(where: Callable[[int], str], followers: Integers) -> list[Note]:
    if not len(followers):
        return []
    return [note("stray calls", where(int(followers[0])), count=len(followers))]
