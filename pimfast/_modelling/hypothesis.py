"""A model that has been learnt, and the runs that it still has to survive."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np

from pimfast._formula.expression import Expression, apply, names_in
from pimfast._formula.tidying import length
from pimfast._io.types import Floats, NamedArrays, Value
from pimfast._learn.fits import Fit
from pimfast._learn.learn import Lesson
from pimfast._learn.notes import close_rivals, dispute, shown
from pimfast._learn.parts import Part
from pimfast._model.behaviour import BehaviourModel
from pimfast._model.regions import Region
from pimfast._modelling.choosing import Demand
from pimfast._modelling.domain import Batch, Domain, is_among, joined, n_rows, rows_of
from pimfast._modelling.situations import (
    Situation,
    at_edges,
    of_formula,
    of_place,
    steps_in_formula,
)
from pimfast._modelling.survey import Survey, Visit
from pimfast._source.hints import Hints

# Each formula must predict so many runs that it was not learnt from, with values new to it.
_N_CHECKS = 3
# One that the source does not vouch for needs another run for so much of its length.
_COST_PER_CHECK = 3
# The lengths of `8 * ceil(n / k)`, and of the longest part that a later model may reuse.
_PLAIN_LENGTH, _MAX_PART_LENGTH = 5, 13
# Where this many formulas have failed in turn, the next is likely to be a coincidence too.
_MANY_FAILURES = 3
_MAX_RIVALS, _MAX_EDGES = 12, 120

# For each formula that has been learnt, the number of runs that had been made by then.
Births = dict[tuple[str, str, Expression], int]


@dataclass(frozen=True)
class Seen:
    """A region in one of the runs, which are numbered."""

    number: int
    region: str
    workload: Mapping[str, Value]


class Hypothesis:
    def __init__(
        self, lessons: Sequence[Lesson], hints: Hints, domain: Domain, births: Births, n_runs: int
    ) -> None:
        self.lessons, self.n_learnt_from, self._domain = lessons, n_runs, domain
        self.app = BehaviourModel(
            {s.region.name: s.region for s in lessons}, api=domain.machine.api
        )
        self._fits = {id(fit.formula): fit for lesson in lessons for fit in lesson.learnt.fits}
        self._rivals: dict[int, list[Expression]] = {}
        self._births, self._outline = births, hints.outline
        self._tests = [test for test in hints.conditions if names_in(test) <= domain.axes.keys()]

    @property
    def n_faults(self) -> int:
        estimates = sum(fit.finding is None for fit in self._fits.values())
        return estimates + sum(len(s.learnt.unordered) + bool(s.faults) for s in self.lessons)

    @property
    def has_stand_ins(self) -> bool:
        """Whether the program logs parameters of its own, which a candidate cannot choose."""
        known = {*self._domain.axes, *self.app.api.arguments.widths}
        return any(region.parameters.keys() - known for region in self.app.regions.values())

    @property
    def has_long_guesses(self) -> bool:
        """Whether the search found a long formula that the source does not vouch for."""
        findings = filter(None, (fit.finding for fit in self._fits.values()))
        return any(not f.is_from_source and length(f.expression) > _PLAIN_LENGTH for f in findings)

    @property
    def short_parts(self) -> list[Part]:
        """Long parts would let each refuted formula grow into a longer one."""
        parts = (part for lesson in self.lessons for part in lesson.learnt.parts)
        return [part for part in parts if length(part.expression) <= _MAX_PART_LENGTH]

    def edges(self, bases: Batch) -> Batch:
        """Return workloads at which a formula, a rival or a test in the source changes its step."""
        own, rivals = list(self._tests), list[Expression]()
        for lesson in self.lessons:
            written = Survey(
                lesson.region, self._columns(lesson.region, bases), self._domain.machine
            )
            for visit in (visit for visit in written.visits if not visit.formula.approximate):
                own.append(written.in_parameters(visit.formula.expression))
                rivals += map(written.in_parameters, self._rivals_of(visit))
        steps = dict.fromkeys(
            step for formula in (*own, *rivals) for step in steps_in_formula(formula)
        )
        return joined(
            [bases, *(at_edges(s, bases, self._domain) for s in islice(steps, _MAX_EDGES))]
        )

    def loads(self, batch: NamedArrays) -> Floats:
        surveys = (self._survey(region, batch) for region in self.app.regions.values())
        return np.asarray(sum(survey.loads for survey in surveys))

    def demands(self, candidates: Batch, seen: Sequence[Seen]) -> Iterator[Demand]:
        """Yield what the runs so far have not shown, with the candidates that would."""
        for name, region in self.app.regions.items():
            own = [each for each in seen if each.region == name]
            numbers = np.array([each.number for each in own])
            batch = joined([_as_batch(region, own), self._columns(region, candidates)])
            survey, met = Survey(region, batch, self._domain.machine), len(own)
            for situation, n_wanted in self._situations(name, survey, numbers):
                missing = n_wanted - len(np.unique(numbers[situation.holds[:met]]))
                if missing > 0 and situation.holds[met:].any():
                    yield Demand(situation._replace(holds=situation.holds[met:]), missing)

    def _situations(
        self, region: str, survey: Survey, numbers: np.typing.NDArray[np.intp]
    ) -> Iterator[tuple[Situation, int]]:
        found: dict[object, Situation] = {}
        tests = [test for test in self._tests if names_in(test) <= survey.start.values.keys()]
        for visit in (visit for visit in survey.visits if not visit.formula.approximate):
            expression = survey.in_parameters(visit.formula.expression)
            yield from self._checks(region, visit, expression, survey, numbers)
            yield from ((situation, 1) for situation in self._disputes(visit, expression, survey))
            for situation in of_formula(expression, visit.subject, visit.reach, self._domain):
                other = found.get(situation.key, situation)
                found[situation.key] = situation._replace(holds=situation.holds | other.holds)
        for visit in self._source_tests(region, survey):
            test = visit.formula.expression
            test = apply(">", test, 0) if visit.role == "count" else test
            situations = of_formula(test, "the source", visit.reach, self._domain)
            found |= {(s.key, visit.subject, id(visit)): s for s in situations if s.doubt}
        for subject, reach in {id(v.reach): (v.subject, v.reach) for v in survey.visits}.values():
            found |= {s.key: s for s in of_place(subject, reach, self._domain, tests)}
        for test in tests:
            found |= {s.key: s for s in of_formula(test, "the source", survey.start, self._domain)}
        yield from ((situation, 1) for situation in found.values())

    def _source_tests(self, region: str, survey: Survey) -> list[Visit]:
        """Return the outline's branches and loops, also those in which no run has made a call."""
        own = replace(self.app.regions[region], setup=(), before=(), after=(), teardown=())
        if not (self._outline and self._domain.axes.keys() <= own.parameters.keys()):
            return []
        walked = Survey(
            replace(own, repeated=self._outline), survey.start.values, self._domain.machine
        )
        return walked.visits

    def _checks(
        self,
        region: str,
        visit: Visit,
        expression: Expression,
        survey: Survey,
        numbers: np.typing.NDArray[np.intp],
    ) -> Iterator[tuple[Situation, int]]:
        """A formula keeps its credit for as long as learning again does not change it."""
        key, batch = (region, visit.subject, expression), survey.start.values
        is_old = np.zeros(n_rows(batch), dtype=bool)
        is_old[: len(numbers)] = numbers < self._births.setdefault(key, self.n_learnt_from)
        reached, used = visit.reach.workloads(), sorted(names_in(expression) & batch.keys())
        is_new = ~is_among(batch, rows_of(batch, is_old & reached), used) if used else ~is_old
        doubt = f"{visit.subject} is taken to be {shown(expression)}, but too few runs checked that"
        fit = self._fits.get(id(visit.formula))
        is_guessed = fit and fit.finding and not fit.finding.is_from_source
        n_checks = _N_CHECKS + (fit.cost // _COST_PER_CHECK if fit and is_guessed else 0)
        n_failures = sum(other[:2] == key[:2] for other in self._births) - 1
        if is_guessed and n_failures >= _MANY_FAILURES:
            n_checks += _N_CHECKS * n_failures
            doubt = (
                f"{visit.subject} may lie outside the grammar: {n_failures} formulas for it have "
                f"failed, and too few runs checked the present one"
            )
        yield Situation((key, "again"), reached & ~is_old, doubt, is_check=True), n_checks
        for side in (False, True) if visit.role == "guard" and is_guessed else ():
            rows = (visit.reach.evaluate(expression) != 0) == side
            yield (
                Situation((key, side), visit.reach.workloads(rows) & ~is_old, doubt),
                n_checks // 2,
            )
        yield Situation((key, "anew"), reached & is_new, doubt), _N_CHECKS - 1
        if visit.role == "count":
            counts = visit.reach.evaluate(expression)
            kinds = (counts <= 0, counts == 1, counts == 2, counts > 3)
            for number, rows in enumerate(kinds):
                yield Situation((key, "count", number), visit.reach.workloads(rows)), 1

    def _disputes(
        self, visit: Visit, expression: Expression, survey: Survey
    ) -> Iterator[Situation]:
        reach = visit.reach
        for rival in map(survey.in_parameters, self._rivals_of(visit)):
            if not names_in(rival) <= reach.values.keys():
                continue
            own, theirs = reach.evaluate(expression), reach.evaluate(rival)
            differs = dispute(visit.role, own, theirs)
            doubt = (
                f"{visit.subject} is taken to be {shown(expression)}, but {shown(rival)} fits too"
            )
            yield Situation((visit.subject, expression, rival), reach.workloads(differs), doubt)

    def _rivals_of(self, visit: Visit) -> list[Expression]:
        key = id(visit.formula)
        if key not in self._rivals:
            fit = self._fits.get(key)
            self._rivals[key] = list(islice(_fitting_rivals(fit), _MAX_RIVALS)) if fit else []
        return self._rivals[key]

    def _survey(self, region: Region, batch: NamedArrays) -> Survey:
        return Survey(region, self._columns(region, batch), self._domain.machine)

    def _columns(self, region: Region, batch: NamedArrays) -> Batch:
        """What a program logs itself cannot be chosen. Values from training stand in for it."""
        training = next(s.workloads for s in self.lessons if s.region is region)
        given = self._domain.with_widths(batch)
        return {
            name: given[name]
            if name in given and bool(parameter.categories) == (given[name].dtype.kind == "U")
            else np.resize(training.values(name, training.runs), n_rows(batch))
            for name, parameter in region.parameters.items()
        }


def _fitting_rivals(fit: Fit) -> Iterator[Expression]:
    for rival in dict.fromkeys(close_rivals(fit.finding) if fit.finding else ()):
        if rival != fit.expression and not len(fit.target.misses(rival)):
            yield rival


def _as_batch(region: Region, seen: Sequence[Seen]) -> Batch:
    def column(name: str, is_word: bool) -> np.typing.NDArray[Any]:
        cells = [each.workload.get(name, "") for each in seen]
        if is_word:
            return np.array(list(map(str, cells)), dtype=str)
        return np.array([np.nan if isinstance(cell, str) else cell for cell in cells], dtype=float)

    return {name: column(name, bool(p.categories)) for name, p in region.parameters.items()}
