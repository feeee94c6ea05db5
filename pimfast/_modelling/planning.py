"""Deciding which workloads to run next."""

from collections import Counter
from collections.abc import Sequence
from statistics import median

import numpy as np

from pimfast._errors import counted
from pimfast._formula.expression import Expression
from pimfast._io.notes import Note, note, with_remedy
from pimfast._io.types import Floats
from pimfast._modelling.choosing import Allowance, Demand, Prices, choose
from pimfast._modelling.domain import (
    Batch,
    Domain,
    distinct,
    is_among,
    joined,
    n_rows,
    row_tuples,
    rows_of,
)
from pimfast._modelling.hypothesis import Hypothesis, Seen
from pimfast._modelling.pricing import run_seconds
from pimfast._modelling.runner import ApplicationRunner, Outcome
from pimfast._modelling.situations import Situation, of_domain
from pimfast._modelling.survey import LARGEST_SHARE_B
from pimfast._parse.lines import pairs_field
from pimfast._trace.grids import Point

_N_CANDIDATES, _N_BASES, _N_BUILDS = 3000, 12, 14
_SHARE_ON_FEW_BUILDS = 0.8
_LEAST_VALUES = 4
# A situation whose runs are rejected this often lies outside what the program accepts. So does one
# that they miss this often, because the program sets a parameter itself.
_MAX_REJECTIONS = 3
# A formula's checks are never excused, and are tried for longer.
_MAX_REJECTED_CHECKS = 30
_MAX_STOPS = 2
# Runs on the wrong side of each condition of acceptance, in case it is too narrow.
_N_TRESPASSES, _MAX_TRESPASSES = 2, 10


class Planner:
    """Keeps candidates from all over the domain, and picks among them."""

    def __init__(self, domain: Domain, runner: ApplicationRunner) -> None:
        self._domain, self._runner = domain, runner
        self._random = np.random.default_rng(0)
        self._usual = self._drawn(domain)
        self._special = domain.batch_of([])
        self.hypothesis: Hypothesis | None = None
        self.accepted_if: Expression | None = None
        self._rejections, self._stops = Counter[object](), Counter[object]()
        self._n_trespasses = 0
        self.longest_planned_s = 0.0

    @property
    def of_interest(self) -> Batch:
        return rows_of(self._usual, self._domain.narrowed(self.accepted_if).allows(self._usual))

    def challenge(self, hypothesis: Hypothesis, outcomes: Sequence[Outcome]) -> None:
        """Add candidates at a model's edges, near runs that were made and near others."""
        done = self._domain.batch_of([outcome.point for outcome in outcomes if outcome.log])
        bases = [
            rows_of(batch, self._random.permutation(n_rows(batch))[:_N_BASES])
            for batch in (done, self.of_interest)
        ]
        edges = distinct(hypothesis.edges(joined(bases)))
        edges = rows_of(edges, self._random.permutation(n_rows(edges))[:_N_CANDIDATES])
        self.hypothesis, self._special = hypothesis, rows_of(edges, self._domain.allows(edges))

    def narrow(self, accepted_if: Expression | None) -> None:
        if accepted_if and accepted_if != self.accepted_if:
            drawn = self._drawn(self._domain.narrowed(accepted_if))
            self._usual = joined([drawn, rows_of(self._usual, slice(_N_CANDIDATES))])
        self.accepted_if = accepted_if

    def note(self, outcome: Outcome, served: Sequence[Demand]) -> None:
        """Count the runs that may not have met their demands, so that none is tried for ever."""
        keys = [demand.situation.key for demand in served]
        if outcome.was_stopped:
            self._stops.update(keys)
        elif outcome.was_rejected or (self.hypothesis and self.hypothesis.has_stand_ins):
            self._rejections.update(keys)

    def plan(
        self, outcomes: Sequence[Outcome], seen: Sequence[Seen], n_any: int, allowance: Allowance
    ) -> list[tuple[Point, list[Demand]]]:
        """Return runs with the demands that each serves. `n_any` more are wanted in any case."""
        candidates, loads = self._candidates(outcomes)
        if not n_rows(candidates):
            return []
        is_accepted = self._domain.narrowed(self.accepted_if).allows(candidates)
        prices = self._prices(candidates, outcomes, loads)
        demands = [
            Demand(situation._replace(holds=situation.holds & is_accepted), missing)
            for situation, missing in self._demands(candidates, outcomes, seen)
            if self._stops[situation.key] < _MAX_STOPS and not self._is_rejected(situation)
        ]
        # Each of these has few candidates, or the cheapest corner would get all of them.
        affordable = np.flatnonzero(is_accepted & (prices.seconds <= allowance.useful_run))
        n_choices = _N_BUILDS if self._runner.build_parameters else 1
        for _ in range(n_any if len(affordable) else 0):
            some = np.isin(
                np.arange(n_rows(candidates)), self._random.choice(affordable, n_choices)
            )
            demands.append(Demand(Situation(None, some)))
        trespass = Situation(("trespass", self.accepted_if), ~is_accepted)
        if self._n_trespasses < _MAX_TRESPASSES:
            demands.append(Demand(trespass, _N_TRESPASSES - self._rejections[trespass.key]))
        chosen = choose(demands, prices, allowance)
        self.longest_planned_s = float(prices.seconds[list(chosen)].max(initial=0))
        self._n_trespasses += int(np.count_nonzero(~is_accepted[list(chosen)]))
        return [(self._domain.point(candidates, row), served) for row, served in chosen.items()]

    def doubts(self, outcomes: Sequence[Outcome], seen: Sequence[Seen]) -> list[Note]:
        """Say what is still open, each with the cheapest run that would settle it."""
        candidates, loads = self._candidates(outcomes)
        if not n_rows(candidates):
            return []
        is_accepted = self._domain.narrowed(self.accepted_if).allows(candidates)
        seconds = np.minimum(self._prices(candidates, outcomes, loads).seconds, 1e30)
        found: dict[Note, str] = {}
        for situation, _ in self._demands(candidates, outcomes, seen):
            is_moot = self._is_rejected(situation) and not situation.is_check
            if situation.doubt and not is_moot and (holds := situation.holds & is_accepted).any():
                point = self._domain.point(
                    candidates, int(np.where(holds, seconds, np.inf).argmin())
                )
                found.setdefault(situation.doubt, pairs_field(point))
        return [
            with_remedy(doubt, f"the budget had no room for a run such as {run}")
            for doubt, run in found.items()
        ]

    def _is_rejected(self, situation: Situation) -> bool:
        return self._rejections[situation.key] >= (
            _MAX_REJECTED_CHECKS if situation.is_check else _MAX_REJECTIONS
        )

    def _drawn(self, domain: Domain) -> Batch:
        """Draw candidates, most of which share a few builds so that one build serves many runs."""
        drawn = domain.draw(_N_CANDIDATES, self._random)
        if not self._runner.build_parameters or not n_rows(drawn):
            return drawn
        rows = np.arange(n_rows(drawn))
        models = np.where(
            self._random.random(len(rows)) < _SHARE_ON_FEW_BUILDS, rows % _N_BUILDS, rows
        )
        drawn = domain.mended(drawn | {n: drawn[n][models] for n in self._runner.build_parameters})
        return rows_of(drawn, domain.allows(drawn))

    def _candidates(self, outcomes: Sequence[Outcome]) -> tuple[Batch, Floats | None]:
        """Leave out what has been run, and what the model says that a unit cannot hold."""
        batch = distinct(joined([self._usual, self._special, self._on_present_build()]))
        tried = self._domain.batch_of([outcome.point for outcome in outcomes])
        batch = rows_of(batch, ~is_among(batch, tried, batch))
        if unbuilt := self._on_useless_builds(outcomes):
            names = self._runner.build_parameters
            batch = rows_of(batch, ~is_among(batch, self._domain.batch_of(unbuilt), names))
        if self.hypothesis is None:
            return batch, None
        loads, capacities = self.hypothesis.loads(batch), self._domain.machine.api.capacities_B
        fits = loads[:, LARGEST_SHARE_B] <= max(capacities.values(), default=np.inf)
        return rows_of(batch, fits), loads[fits]

    def _on_useless_builds(self, outcomes: Sequence[Outcome]) -> list[Point]:
        """Return workloads whose build failed, or whose kernel did in every run on that build.

        More runs there would fail too, and only seem cheap because the build is at hand.
        """
        working = {self._runner.build_of(each.point) for each in outcomes if each.log}
        return [
            each.point
            for each in outcomes
            if each.was_rejected and each.failure and self._runner.build_parameters
            if each.failure.in_build or each.failure.in_kernel
            if self._runner.build_of(each.point) not in working
        ]

    def _on_present_build(self) -> Batch:
        built, batch = self._runner.built, rows_of(self._usual, slice(_N_CANDIDATES // _N_BUILDS))
        if built and self._runner.build_parameters:
            present = self._domain.batch_of([built] * n_rows(batch))
            batch |= {name: present[name] for name in self._runner.build_parameters}
        return rows_of(batch, self._domain.allows(batch))

    def _demands(
        self, candidates: Batch, outcomes: Sequence[Outcome], seen: Sequence[Seen]
    ) -> list[Demand]:
        done = self._domain.batch_of([outcome.point for outcome in outcomes if outcome.log])
        met = {s.key for s in of_domain(self._domain, done) if s.holds.any()}
        demands = [Demand(s) for s in of_domain(self._domain, candidates) if s.key not in met]
        for name in self._domain.quantities:
            n_values = len(np.unique(done[name]))
            if n_values < _LEAST_VALUES:
                doubt = note("few values", name, values=counted(n_values, "distinct value"))
                is_new = ~np.isin(candidates[name], done[name])
                demands.append(
                    Demand(Situation((name, n_values), is_new, doubt), _LEAST_VALUES - n_values)
                )
        if self.hypothesis:
            demands += self.hypothesis.demands(candidates, seen)
        return demands

    def _prices(
        self, candidates: Batch, outcomes: Sequence[Outcome], loads: Floats | None
    ) -> Prices:
        runner, tried = self._runner, self._domain.batch_of([o.point for o in outcomes])
        both = (
            (loads, self.hypothesis.loads(tried)) if self.hypothesis and loads is not None else None
        )
        seconds = run_seconds(self._domain, candidates, outcomes, both)
        present = self._domain.batch_of([runner.built] if runner.built else [])
        numbers = dict.fromkeys(row_tuples(present, runner.build_parameters), 0)
        keys = row_tuples(candidates, runner.build_parameters)
        builds = np.array([numbers.setdefault(key, len(numbers) + 1) for key in keys])
        build_seconds = median(runner.build_seconds or [1]) if runner.build_parameters else 0
        return Prices(seconds, builds, build_seconds, runner.n_workers)
