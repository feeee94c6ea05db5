"""A model that has been learnt, and the runs that it still has to survive."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby, islice
from typing import Any

import numpy as np

from pimfast._formula.expression import Expression, apply, names_in
from pimfast._formula.rewriting import length
from pimfast._io.notes import Note, note
from pimfast._io.types import Floats, NamedArrays, Positions, Value
from pimfast._learn.fits import Fit
from pimfast._learn.hints import Hints
from pimfast._learn.learn import LearntRegion
from pimfast._learn.notes import close_rivals, dispute, long_guess, shown
from pimfast._learn.parts import Part
from pimfast._model.behaviour import BehaviourModel
from pimfast._model.regions import Region, calls_in, controls_in
from pimfast._model.walker import Arrivals
from pimfast._modelling.choosing import Demand
from pimfast._modelling.domain import Batch, Domain, is_among, joined, n_rows, rows_of
from pimfast._modelling.situations import (
    Situation,
    at_edges,
    of_formula,
    of_large_transfers,
    of_place,
    steps_in_formula,
)
from pimfast._modelling.survey import FormulaUse, formula_uses, loads_of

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
        self,
        learnt_regions: Sequence[LearntRegion],
        hints: Hints,
        domain: Domain,
        births: Births,
        n_runs: int,
        *,
        skips_kernels: bool,
    ) -> None:
        self._skips_kernels = skips_kernels
        self.learnt_regions, self.n_learnt_from, self._domain = learnt_regions, n_runs, domain
        self.app = BehaviourModel(
            {s.region.name: s.region for s in learnt_regions}, api=domain.machine.api
        )
        self._fits = {
            id(fit.formula): fit
            for learnt_region in learnt_regions
            for fit in learnt_region.learnt.fits
        }
        self._rivals: dict[int, list[Expression]] = {}
        self._births, self._outline = births, hints.outline
        tests = () if hints.outline and hints.outline.is_certain else hints.conditions
        self._tests = [test for test in tests if names_in(test) <= domain.axes.keys()]

    @cached_property
    def lacks_calls(self) -> bool:
        """Whether the host's code has calls that the model lacks, as no run has made them."""
        own = {c.site for region in self.app.regions.values() for c in calls_in(region.all_steps)}
        return bool(self._outline and {call.site for call in calls_in(self._outline.steps)} - own)

    @cached_property
    def is_derived(self) -> bool:
        """Whether every count, guard and size is the one that the host's code has."""
        names = self.app.api.arguments
        steps = tuple(step for region in self.app.regions.values() for step in region.all_steps)
        sizes = (
            f
            for c in calls_in(steps)
            for n, f in c.arguments.items()
            if n in (*names.sizes, *names.amounts)
        )
        formulas = (*sizes, *(step.formula for step in controls_in(steps)))
        is_whole = self._outline and self._outline.is_complete and not self.lacks_calls
        return bool(is_whole) and all(formula.origin == "derived" for formula in formulas)

    @property
    def has_nothing_learnt(self) -> bool:
        return not self._fits

    @property
    def n_faults(self) -> int:
        estimates = sum(fit.finding is None for fit in self._fits.values())
        return estimates + sum(
            len(s.learnt.unordered) + bool(s.faults) for s in self.learnt_regions
        )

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
        parts = (
            part for learnt_region in self.learnt_regions for part in learnt_region.learnt.parts
        )
        return [part for part in parts if length(part.expression) <= _MAX_PART_LENGTH]

    def edges(self, bases: Batch) -> Batch:
        """Return workloads at which a formula, a rival or a test in the source changes its step."""
        own, rivals = list(self._tests), list[Expression]()
        for region in self.app.regions.values():
            for use in formula_uses(region.all_steps, self.arrivals(region, bases)):
                if use.formula.origin != "derived":
                    own.append(region.in_parameters(use.formula.expression))
                    rivals += map(region.in_parameters, self._rivals_of(use))
        steps = dict.fromkeys(
            step for formula in (*own, *rivals) for step in steps_in_formula(formula)
        )
        return joined(
            [bases, *(at_edges(s, bases, self._domain) for s in islice(steps, _MAX_EDGES))]
        )

    def long_guesses(self) -> Iterator[Note]:
        """Name the formulas that no number of runs confirms."""
        return filter(None, map(long_guess, self._fits.values()))

    def loads(self, batch: NamedArrays) -> Floats:
        regions = self.app.regions.values()
        return np.asarray(sum(loads_of(r.all_steps, self.arrivals(r, batch)) for r in regions))

    def demands(self, candidates: Batch, seen: Sequence[Seen]) -> Iterator[Demand]:
        """Yield what the runs so far have not shown, with the candidates that would."""
        for name, region in self.app.regions.items():
            own = [each for each in seen if each.region == name]
            numbers, n_met = np.array([each.number for each in own]), len(own)
            batch = joined([_as_batch(region, own), self._columns(region, candidates)])
            start = Arrivals.at_start(batch, n_rows(batch), self._domain.machine, region)
            for situation, n_wanted in self._situations(region, start, numbers):
                missing = n_wanted - len(np.unique(numbers[situation.holds[:n_met]]))
                if missing > 0 and situation.holds[n_met:].any():
                    yield Demand(situation._replace(holds=situation.holds[n_met:]), missing)

    def _situations(
        self, region: Region, start: Arrivals, numbers: Positions
    ) -> Iterator[tuple[Situation, int]]:
        """Yield each situation with the number of runs that it needs.

        The planner counts failed attempts by a situation's key, so keys must stay the same from
        one round to the next.
        """
        found: dict[object, Situation] = {}
        tests = [test for test in self._tests if names_in(test) <= start.names]
        every_use = list(formula_uses(region.all_steps, start))
        for position, use in enumerate(every_use):
            if use.formula.origin == "derived" and use.role != "argument":
                values = np.minimum(use.rows.evaluate(use.formula.expression), 2)
                for kind in (0, 1, 2):
                    yield (
                        Situation((use.subject, position, kind), use.rows.reached(values == kind)),
                        1,
                    )
        uses = [use for use in every_use if use.formula.origin != "derived"]
        for use in uses:
            expression = region.in_parameters(use.formula.expression)
            yield from self._checks(region.name, use, expression, numbers)
            yield from ((situation, 1) for situation in self._disputes(region, use, expression))
            for situation in of_formula(expression, use.subject, use.rows, self._domain):
                other = found.get(situation.key, situation)
                found[situation.key] = situation._replace(holds=situation.holds | other.holds)
        for situation in of_large_transfers(
            region.all_steps, start, len(numbers), skips_kernels=self._skips_kernels
        ):
            found[situation.key] = situation
        # The outline also has the branches and loops in which no run has made a call.
        outline = self._outline
        if (
            outline
            and (self.lacks_calls or not outline.is_certain)
            and self._domain.axes.keys() <= region.parameters.keys()
        ):
            stated = replace(region, definitions=outline.definitions)
            rows = Arrivals.at_start(start.workloads, start.n_workloads, start.machine, stated)
            for position, use in enumerate(formula_uses(outline.steps, rows)):
                test = stated.in_parameters(use.formula.expression)
                test = apply(">", test, 0) if use.role == "count" else test
                for situation in of_formula(test, "the source", use.rows, self._domain):
                    if situation.doubt:
                        key = (situation.key, position)
                        found[key] = situation._replace(key=key)
        # The arguments of one call share their rows, and one of them stands for the place.
        for _, alike in groupby(uses, lambda use: id(use.rows)):
            *_, use = alike
            found |= {s.key: s for s in of_place(use.subject, use.rows, self._domain, tests)}
        for test in tests:
            found |= {s.key: s for s in of_formula(test, "the source", start, self._domain)}
        yield from ((situation, 1) for situation in found.values())

    def _checks(
        self, region: str, use: FormulaUse, expression: Expression, numbers: Positions
    ) -> Iterator[tuple[Situation, int]]:
        """Yield the runs that a formula must predict without having been learnt from them."""
        key, rows, batch = (region, use.subject, expression), use.rows, use.rows.workloads
        # A formula keeps its credit for as long as learning again does not change it.
        is_old = np.zeros(rows.n_workloads, dtype=bool)
        is_old[: len(numbers)] = numbers < self._births.setdefault(key, self.n_learnt_from)
        reached, used = rows.reached(), sorted(names_in(expression) & batch.keys())
        is_new = ~is_among(batch, rows_of(batch, is_old & reached), used) if used else ~is_old
        doubt = note("unchecked", use.subject, formula=shown(expression))
        fit = self._fits.get(id(use.formula))
        is_guessed = fit and fit.finding and not fit.finding.is_from_source
        n_checks = _N_CHECKS + (fit.cost // _COST_PER_CHECK if fit and is_guessed else 0)
        n_failures = sum(other[:2] == key[:2] for other in self._births) - 1
        if is_guessed and n_failures >= _MANY_FAILURES:
            n_checks += _N_CHECKS * n_failures
            doubt = note("often refuted", use.subject, count=n_failures)
        yield Situation((key, "again"), reached & ~is_old, doubt, is_check=True), n_checks
        if use.role == "guard" and is_guessed:
            for side in (False, True):
                on_side = rows.reached((rows.evaluate(expression) != 0) == side)
                yield Situation((key, side), on_side & ~is_old, doubt), n_checks // 2
        yield Situation((key, "anew"), reached & is_new, doubt), _N_CHECKS - 1
        if use.role == "count":
            counts = rows.evaluate(expression)
            for number, kind in enumerate((counts <= 0, counts == 1, counts == 2, counts > 3)):
                yield Situation((key, "count", number), rows.reached(kind)), 1

    def _disputes(
        self, region: Region, use: FormulaUse, expression: Expression
    ) -> Iterator[Situation]:
        """Yield where a formula differs from each rival that also fits all runs."""
        for rival in map(region.in_parameters, self._rivals_of(use)):
            if names_in(rival) <= use.rows.names:
                differs = dispute(use.role, *map(use.rows.evaluate, (expression, rival)))
                doubt = note("rivalled", use.subject, formula=shown(expression), rival=shown(rival))
                yield Situation((use.subject, expression, rival), use.rows.reached(differs), doubt)

    def _rivals_of(self, use: FormulaUse) -> list[Expression]:
        key = id(use.formula)
        if key not in self._rivals:
            fit = self._fits.get(key)
            self._rivals[key] = list(islice(_fitting_rivals(fit), _MAX_RIVALS)) if fit else []
        return self._rivals[key]

    def arrivals(self, region: Region, batch: NamedArrays) -> Arrivals:
        """Return the start of a walk through a region, for workloads of the domain."""
        columns = self._columns(region, batch)
        return Arrivals.at_start(columns, n_rows(batch), self._domain.machine, region)

    def _columns(self, region: Region, batch: NamedArrays) -> Batch:
        """Return a region's parameters. Training stands in for those that the program sets."""
        training = next(s.workloads for s in self.learnt_regions if s.region.name == region.name)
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
