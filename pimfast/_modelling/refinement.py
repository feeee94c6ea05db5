"""The loop of `pimfast model`: run, learn, try to refute, and learn again."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial, reduce
from itertools import compress

import numpy as np

from pimfast._errors import PimfastError, counted, option
from pimfast._formula.expression import Expression, apply
from pimfast._formula.syntax import format_expression
from pimfast._io.notes import Note, note
from pimfast._io.types import Mask
from pimfast._learn.hints import Outline
from pimfast._learn.host_state import with_usual_words
from pimfast._learn.learn import Guidance, in_region, largest_transfers, learn_regions
from pimfast._learn.notes import few
from pimfast._learn.runs import tabulate, workloads_of
from pimfast._model.behaviour import BehaviourModel
from pimfast._model.evidence import Evidence
from pimfast._model.regions import Parameter, Region
from pimfast._modelling.acceptance import acceptance, unexplained_failures
from pimfast._modelling.choosing import Allowance, Demand
from pimfast._modelling.deriving import HostCode
from pimfast._modelling.domain import Domain
from pimfast._modelling.hypothesis import Births, Hypothesis, Seen
from pimfast._modelling.limits import LimitSearch
from pimfast._modelling.planning import Planner
from pimfast._modelling.runner import (
    ApplicationRunner,
    BudgetTooShort,
    Outcome,
    budget_option,
    still_stopped,
)
from pimfast._modelling.survey import CALLS
from pimfast._parse.lines import pairs_field
from pimfast._parse.logs import as_traces
from pimfast._parse.omissions import omissions_in
from pimfast._parse.traces import Traces
from pimfast._report.validation.verdict import exact_parts_hold
from pimfast._trace.grids import Point

# Shares of the budget for one run: that is merely useful, and that settles a doubt.
_USEFUL_RUN, _NECESSARY_RUN = 1 / 60, 1 / 5
# The shares after which no more runs are made: for the first model, for the sake of their number,
# and for anything but a doubt.
_FIRST_RUNS, _EXTRA_RUNS, _USEFUL_RUNS = 0.2, 0.15, 0.55
_FIRST_BATCH, _MAX_BATCH = 6, 32
_N_SEEDS, _N_SEEDS_PER_PARAMETER = 10, 4
# The runs that a model should predict after it was last learnt: at least, and if runs are cheap.
_LEAST_CHECKS, _AMPLE_CHECKS = 6, 32
# And if the source has calls that no run has reached, or a long formula is a guess. What such a
# formula misses may show in few workloads, so it gets a larger share of the budget too.
_SEARCHING_CHECKS, _RUNS_ON_GUESSES = 150, 0.7
# A derived model is written after the first number of runs, and checked until the second. A run
# and a batch that only serve that may take these shares of the budget.
_DERIVED_SEEDS, _DERIVED_RUNS, _DERIVED_RUN, _DERIVED_BATCH = 2, 12, 1 / 600, 1 / 100
_MAX_FAILURES = 40
# Terms that the first learning may try. Each further one that has estimates to mend gets more.
_FIRST_WORK, _WORK_GROWTH, _MAX_WORK = 150_000_000, 2.5, 3_000_000_000
_MAX_FRUITLESS = 2
_N_REPEATS = 2
# A model that predicts so many times the calls of a run is wrong without a closer look.
_FAR_OFF = 20
# A run is stopped when it takes so many times as long as expected.
_PATIENCE = 3


class RefinementLoop:
    """Finds a model within a budget. `advance` hears of each run."""

    def __init__(
        self,
        domain: Domain,
        runner: ApplicationRunner,
        budget_s: float,
        advance: Callable[[int], object],
    ) -> None:
        self._domain, self._runner, self._code = domain, runner, HostCode(domain, runner)
        self._budget_s, self._deadline = budget_s, time.monotonic() + budget_s
        self._advance = advance
        self._planner = Planner(domain, runner)
        self.outcomes: list[Outcome] = []
        self._seen: list[Seen] = []
        self._births: Births = {}
        # The runs that the present model gets wrong, and how many it has got right.
        self._refuting: list[Point] = []
        self._n_checks = 0
        self._work, self._learning_s, self._n_fruitless = float(_FIRST_WORK), 0.0, 0
        self._n_runs_at_last_attempt = 0
        # What the settings must satisfy for a kernel to have room.
        self._limit: Expression | None = None

    def conclude(self) -> BehaviourModel:
        waiting, rejected = self._runner.earlier(self._domain, self._deadline)
        self._run_again(rejected, _NECESSARY_RUN * self._budget_s, _FIRST_RUNS * self._budget_s)
        while True:
            # An earlier call's runs are taken in turn, so that the later ones serve as checks.
            size = _FIRST_BATCH if self.hypothesis else self._n_seeds
            batch, waiting = waiting[:size], waiting[size:] if self._left_s > 0 else []
            for outcome in batch:
                self._record(outcome)
            if batch and not waiting:
                self._narrow(self.outcomes)
            if not self._step(has_runs=bool(batch)):
                return self._result()

    def _step(self, *, has_runs: bool = False) -> bool:
        """Make runs unless there are new ones, learn if that is due, and say whether to go on."""
        has_run = has_runs or self._run_a_batch()
        if self._should_learn(has_run):
            self._learn()
            return True
        return has_run or (not self._is_derived and self._retry_stopped_runs())

    def find_limits(self, seconds: float) -> None:
        """Bisect to the largest settings that build and run, and allow none beyond them."""
        deadline = time.monotonic() + seconds
        timeout_s = _USEFUL_RUN * self._budget_s + 4 * self._quickest_s

        def run(point: Point) -> bool:
            if time.monotonic() > deadline:
                return False
            outcome = self._runner.run_alone(point, timeout_s, deadline + timeout_s)
            if not outcome.was_stopped:
                self._record(outcome)
            return not outcome.was_stopped

        n_before = len(self.outcomes)
        search = LimitSearch(self._domain, self._runner.build_parameters, self.outcomes)
        former, self._limit = self._limit, search.search(run)
        self._narrow(self.outcomes[n_before:], anew=self._limit != former)

    def take_in(self, outcome: Outcome) -> None:
        """Check the model on a run that was made for another purpose."""
        self._record(outcome)
        self._narrow([outcome])

    def mended(self, seconds: float, *, until_confirmed: bool = False) -> BehaviourModel:
        """Return the result again. If a later run refuted it, go on for up to so long first."""
        is_open = bool(self._refuting) or (until_confirmed and not self._result().confirmed)
        if is_open and seconds > self._learning_s:
            self._deadline = time.monotonic() + seconds
            while self._step():
                pass
        return self._result()

    @property
    def hypothesis(self) -> Hypothesis | None:
        return self._planner.hypothesis

    @property
    def outline(self) -> Outline | None:
        """The calls as the host's code has them, if that could be followed."""
        return self._code.hints().outline

    @property
    def accepted_domain(self) -> Domain:
        """The domain without the workloads that the program is known to reject."""
        return self._domain.narrowed(self._planner.accepted_if)

    @property
    def _is_derived(self) -> bool:
        return bool(self.hypothesis and self.hypothesis.is_derived and not self._refuting)

    @property
    def _is_checked(self) -> bool:
        """Whether a model that is derived throughout has had all the runs that it gets."""
        is_whole = self._is_derived and self.hypothesis and self.hypothesis.has_nothing_learnt
        return bool(is_whole) and len(self._accepted) >= _DERIVED_RUNS

    @property
    def _n_seeds(self) -> int:
        return _N_SEEDS + _N_SEEDS_PER_PARAMETER * len(self._domain.quantities)

    @property
    def _accepted(self) -> list[Outcome]:
        return [outcome for outcome in self.outcomes if outcome.log]

    @property
    def _left_s(self) -> float:
        return self._deadline - time.monotonic()

    @property
    def _used_share(self) -> float:
        return 1 - self._left_s / self._budget_s

    @property
    def _quickest_s(self) -> float:
        return min((outcome.seconds for outcome in self._accepted if outcome.seconds), default=0)

    @property
    def _spare_s(self) -> float:
        """The time for runs. Whatever they refute must still be learnt."""
        return self._left_s - 1.5 * self._learning_s - 0.02 * self._budget_s

    def _retry_stopped_runs(self) -> bool:
        """Give some stopped runs far more time, since a slow path may make other calls."""
        timeout_s, stopped = self._spare_s / 2, still_stopped(self.outcomes)
        points = [each.point for each in stopped if 2 * (each.seconds or 0) < timeout_s]
        return self._run_again(points[: self._runner.n_workers], timeout_s, self._spare_s)

    def _run_again(self, points: Sequence[Point], timeout_s: float, batch_s: float) -> bool:
        outcomes = list(self._runner.run(points, timeout_s, time.monotonic() + batch_s))
        for outcome in outcomes:
            self._record(outcome)
        return bool(outcomes)

    def _run_a_batch(self) -> bool:
        spare_s = self._spare_s
        if spare_s <= self._quickest_s or (
            len(self.outcomes) >= _MAX_FAILURES and not self._accepted
        ):
            return False
        useful_s = _USEFUL_RUN * self._budget_s + 2 * self._quickest_s
        necessary_s = min(max(_NECESSARY_RUN * self._budget_s, useful_s), spare_s / 2)
        if self.hypothesis is None:
            n_any = max(self._n_seeds - len(self._accepted), 0)
            allowance = Allowance(
                useful_s / 2,
                useful_s,
                _FIRST_RUNS / 2 * self._budget_s,
                min(_FIRST_BATCH, 2 + len(self.outcomes)),
            )
        elif self._is_checked:
            return False
        elif self._is_derived:
            n_left = max(_DERIVED_RUNS - len(self._accepted), 0)
            n_any, run_s = n_left // 2, _DERIVED_RUN * self._budget_s + 2 * self._quickest_s
            batch_s = _DERIVED_BATCH * self._budget_s + 2 * max(
                self._runner.build_seconds, default=0
            )
            is_done = not n_left or self._used_share > _EXTRA_RUNS
            allowance = Allowance(
                0 if is_done else run_s, necessary_s, batch_s, max(n_left, _FIRST_BATCH)
            )
        else:
            is_guess = self.hypothesis.has_long_guesses
            is_early = self._used_share < (_RUNS_ON_GUESSES if is_guess else _EXTRA_RUNS)
            ample = _SEARCHING_CHECKS if is_guess or self.hypothesis.lacks_calls else _AMPLE_CHECKS
            n_any = max((ample if is_early else _LEAST_CHECKS) - self._n_checks, 0)
            is_late = self._used_share > _USEFUL_RUNS and not n_any
            allowance = Allowance(
                0 if is_late else min(useful_s, necessary_s), necessary_s, spare_s / 4, _MAX_BATCH
            )
        plan = self._planner.plan(self.outcomes, self._seen, n_any, allowance)
        served = {pairs_field(point): demands for point, demands in plan}
        n_stopped = sum(outcome.was_stopped for outcome in self.outcomes)
        expected_s = self._planner.longest_planned_s if self._accepted else useful_s * 2**n_stopped
        timeout_s = min(useful_s + _PATIENCE * expected_s, spare_s / 2)
        deadline, n_before = time.monotonic() + spare_s, len(self.outcomes)
        for outcome in self._runner.run([point for point, _ in plan], timeout_s, deadline):
            self._record(outcome)
            self._planner.note(outcome, served[pairs_field(outcome.point)])
        self._find_a_threshold(plan, timeout_s, deadline)
        self._narrow(self.outcomes[n_before:])
        return len(self.outcomes) > n_before

    def _record(self, outcome: Outcome) -> bool:
        """Add a run, and tell whether the present model predicts it."""
        self.outcomes.append(outcome)
        self._advance(1)
        if outcome.log is None:
            return False
        traces = self._traces([outcome])
        self._code.add(traces)
        self._seen += [Seen(len(self.outcomes) - 1, run.name, run.workload) for run in traces.runs]
        if self.hypothesis is None:
            return False
        # Listing the calls of a model that is far off could take hours.
        predicted = self.hypothesis.loads(self._domain.batch_of([outcome.point]))[0, CALLS]
        is_near = predicted <= _FAR_OFF * (len(traces.call_events) + _FAR_OFF**2)
        is_right = bool(is_near) and exact_parts_hold(
            self.hypothesis.app, traces, self._domain.machine
        )
        self._n_checks += is_right
        if not is_right:
            self._refuting.append(outcome.point)
        return is_right

    def _find_a_threshold(
        self, plan: Sequence[tuple[Point, Sequence[Demand]]], timeout_s: float, deadline: float
    ) -> None:
        """Bisect from a misplaced threshold to where the model is right again."""
        misplaced = (
            (point, demand.situation.away)
            for point, demands in plan
            for demand in demands
            if demand.situation.away and point in self._refuting
        )
        point, away = next(misplaced, ({}, None))
        if away is None:
            return
        (name, direction), start = away, self._domain.batch_of([point])
        wrong, right = 0, None
        while right is None or right - wrong > 1:
            steps = 4 * wrong + 1 if right is None else (wrong + right) // 2
            moved = start | {name: self._domain.axes[name].moved(start[name], direction * steps)}
            trial = self._domain.point(moved, 0)
            is_new = all(trial != outcome.point for outcome in self.outcomes)
            is_possible = is_new and self._domain.allows(moved).all()
            outcomes = list(self._runner.run([trial], timeout_s, deadline)) if is_possible else []
            if any(map(self._record, outcomes)):
                right = steps
            elif outcomes and outcomes[0].log:
                wrong = steps
            else:
                return

    def _narrow(self, latest: Sequence[Outcome], *, anew: bool = False) -> None:
        """Learn what the program accepts again, if the latest runs contradict that."""
        decided = [outcome for outcome in latest if not outcome.was_stopped]
        expected = self._allowed(decided, self._planner.accepted_if)
        if (
            anew
            or (expected == np.array([each.was_rejected for each in decided], dtype=bool)).any()
        ):
            hints = self._code.hints()
            accepted = self._domain.batch_of([outcome.point for outcome in self._accepted])
            known = _all_of([self._limit, *self._code.conditions(accepted)])
            within = list(compress(self.outcomes, self._allowed(self.outcomes, known)))
            self._planner.narrow(_all_of([known, acceptance(self._domain, within, hints)]))

    def _allowed(self, outcomes: Sequence[Outcome], condition: Expression | None) -> Mask:
        batch = self._domain.batch_of([outcome.point for outcome in outcomes])
        return self._domain.narrowed(condition).allows(batch)

    def _should_learn(self, has_run: bool) -> bool:
        if self.hypothesis is None:
            is_enough = len(self._accepted) >= self._n_seeds or self._used_share > _FIRST_RUNS
            if len(self._accepted) >= _DERIVED_SEEDS and self._code.can_be_read:
                outline = self._code.hints().outline
                is_enough |= bool(outline and outline.is_complete)
            return bool(self._accepted) and (is_enough or not has_run)
        if self._left_s < self._learning_s / 2:
            return False
        n_new = len(self._accepted) - self._n_runs_at_last_attempt
        if self._refuting:
            return n_new > 0
        if self._code.has_news and n_new > 0:
            return True
        has_hope = self._n_fruitless < _MAX_FRUITLESS and self._left_s > 3 * self._learning_s
        return (
            bool(self.hypothesis.n_faults) and has_hope and (n_new >= _LEAST_CHECKS or not has_run)
        )

    def _learn(self) -> None:
        former = self.hypothesis
        if former and former.n_faults:
            self._repeat_runs()
            self._work = min(self._work * _WORK_GROWTH, _MAX_WORK)
        start, hints = time.monotonic(), self._code.hints()
        seconds = max(self._left_s / 4, 0.02 * self._budget_s)
        known = former.short_parts if former else []
        guidance = Guidance(
            hints,
            self._planner.of_interest,
            self._domain.machine,
            tuple(known),
            may_cite_files=False,
            work=int(self._work),
            seconds=seconds,
        )
        learnt_regions = learn_regions(self._traces(self._accepted), guidance)
        learnt = Hypothesis(
            learnt_regions,
            hints,
            self._domain,
            self._births,
            len(self.outcomes),
            skips_kernels=bool(self._runner.application.conventions.skipped_launch),
        )
        # A refuted model gives way to one with more estimates, unless those are due to haste.
        is_due = bool(self._refuting) and (
            time.monotonic() - start < seconds or self._left_s > 4 * seconds / 3
        )
        is_better = former is None or is_due or learnt.n_faults <= former.n_faults
        self._n_fruitless += bool(former and 0 < former.n_faults <= learnt.n_faults)
        if is_better:
            self._planner.challenge(learnt, self.outcomes)
            self._refuting, self._n_checks = [], 0
        if former is None:
            self._narrow([], anew=True)
        self._learning_s = time.monotonic() - start
        self._n_runs_at_last_attempt = len(self._accepted)

    def _repeat_runs(self) -> None:
        """Repeat some runs, since only equal workloads can show that something follows data."""
        points = [outcome.point for outcome in self._accepted]
        built = self._runner.built
        if built and len(set(map(pairs_field, points))) == len(points):
            same = [p for p in points if self._runner.build_of(p) == self._runner.build_of(built)]
            self._run_again(same[-_N_REPEATS:], _NECESSARY_RUN * self._budget_s, self._left_s)

    def _traces(self, outcomes: Sequence[Outcome]) -> Traces:
        logs = [outcome.log for outcome in outcomes if outcome.log]
        return as_traces(logs, api=self._domain.machine.api, measurements=())

    def _result(self) -> BehaviourModel:
        if self.hypothesis is None:
            raise self._nothing_ran()
        learnt_regions = self.hypothesis.learnt_regions
        doubts = [note("refuted", pairs_field(point)) for point in self._refuting[:1]]
        doubts += [
            each
            for learnt_region in learnt_regions
            for each in in_region(learnt_region, learnt_regions, learnt_region.faults)
        ]
        is_settled = self._is_derived and self.hypothesis.has_nothing_learnt
        unmet = [] if is_settled else self._planner.doubts(self.outcomes, self._seen)
        # The state of the host's memory changes a call's cost, but not the calls.
        on_memory = [each for each in unmet if each.kind == "small transfers"]
        doubts += few([each for each in unmet if each not in on_memory])
        doubts += few([*self.hypothesis.long_guesses()])
        if (stopped := still_stopped(self.outcomes)) and not self._is_derived:
            first, n_runs = pairs_field(stopped[0].point), counted(len(stopped), "run")
            budget, where = budget_option(), option("where")
            doubts.append(note("stopped run", first, runs=n_runs, budget=budget, where=where))
        traces, narrowed = self._traces(self._accepted), self.accepted_domain
        # A run that made all the calls of the host's code has lost nothing by how it ended.
        lacks = (r for r in traces.remarks if not (self._is_derived and r.get("lacks") == "ending"))
        doubts[:0] = omissions_in(lacks)
        runs = tabulate(traces)
        regions = {
            name: replace(
                with_usual_words(region, traces),
                parameters=_widened(region, workloads_of(runs, name).parameters),
            )
            for name, region in self.hypothesis.app.regions.items()
        }
        rejected = [outcome for outcome in self.outcomes if outcome.was_rejected]
        evidence = Evidence(
            "chosen runs",
            confirmed=not doubts,
            n_runs=len(self._accepted),
            n_checks=len(self._accepted) if self._is_derived else self._n_checks,
            n_rejected=len(rejected),
            domain=self._domain.parameters,
            conditions=narrowed.conditions,
            largest_B=largest_transfers(traces),
            derived=self._is_derived and not doubts,
            obstacle="" if self._is_derived else self._code.obstacle,
            failures=unexplained_failures(narrowed, self.outcomes, self._runner.build_parameters),
        )
        notes = (*doubts, *few(on_memory), *self._code.notes, *self._on_rejections(rejected))
        return BehaviourModel(regions, notes, self._domain.machine.api, evidence)

    def _on_rejections(self, rejected: Sequence[Outcome]) -> list[Note]:
        if not rejected:
            return []
        condition, first = self._planner.accepted_if, rejected[0]
        rule = (
            f"the domain is narrowed to `{format_expression(condition)}`, which fits every run"
            if condition
            else f"no short condition tells them from the others; give one with {option('where')}"
        )
        workloads, failure = (
            counted(len(rejected), "workload"),
            " ".join(str(first.failure).split()),
        )
        place = pairs_field(first.point)
        return [note("rejections", place, workloads=workloads, rule=rule, failure=failure)]

    def _nothing_ran(self) -> PimfastError:
        if not self.outcomes:
            return BudgetTooShort(
                f"{self._budget_s:g} s are too few for a run; raise {budget_option()}"
            )
        error: type[PimfastError]
        if self.outcomes[0].was_stopped and (stopped := still_stopped(self.outcomes)):
            error, shown = BudgetTooShort, max(stopped, key=lambda outcome: outcome.seconds or 0)
            remedy = f"raise {budget_option()}, or let the ranges begin lower"
        else:
            error, shown = PimfastError, next(each for each in self.outcomes if each.was_rejected)
            remedy = f"check the command, and say with {option('where')} which workloads it accepts"
        return error(
            f"none of {counted(len(self.outcomes), 'run')} succeeded; {remedy}\n"
            f"{pairs_field(shown.point)}: {shown.failure}"
        )


def _all_of(tests: Sequence[Expression | None]) -> Expression | None:
    given = [test for test in tests if test]
    return reduce(partial(apply, "and"), given) if given else None


def _widened(region: Region, reached: Mapping[str, Parameter]) -> dict[str, Parameter]:
    """Return the ranges of all runs: those that checked a model reach beyond its training."""
    return {
        name: reached[name] if bool(own.categories) == bool(reached[name].categories) else own
        for name, own in region.parameters.items()
    }
