"""Finding one time of a model: spread some runs, fit, and check the fit on a larger run."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from pimfast._errors import counted, listed, option
from pimfast._io.notes import Note, note
from pimfast._io.types import Floats, Mask
from pimfast._io.units import format_duration
from pimfast._model.behaviour import BehaviourModel
from pimfast._model.evidence import TimeCheck
from pimfast._modelling.domain import Batch
from pimfast._modelling.growing import RunChooser, Trial
from pimfast._modelling.runner import budget_option
from pimfast._parse.lines import pairs_field
from pimfast._trace.grids import Point

_LEAST_RUNS, _RUNS_PER_PARAMETER = 10, 8
# A run is stopped when it takes so many times as long as it may.
_PATIENCE = 3
# Builds may take this share of the time for spreading runs.
_BUILD_SHARE = 0.6
# The share of the remaining time that a check is planned to take: the last one, and any other.
_LAST_CHECK, _EARLIER_CHECK = 0.6, 0.25
# A timed check is repeated if it takes so many times as long as predicted. The last leaves room.
_SUSPICIOUS, _ROOM_TO_REPEAT, _LAST_NOISY_CHECK = 1.07, 0.9, 0.4
_MOST_FAILURES, _MOST_REJECTED_CHECKS, _MOST_REPEATS = 12, 4, 3
# A check that passes makes up for a failed one if its run had this share of that one's time.
_CLEARING_SHARE = 0.3
# A fit is poor if it misses more than this share of the longer half of its runs.
_MOST_MISSED = 0.25


class TimeStudy(ABC):
    """The runs and the checks of one time. Subclasses say how it is measured and fitted."""

    # What notes call this time.
    place: str
    # A prediction is right if it is off by at most this share, and so many microseconds more.
    tolerance: float
    slack_us, slack_per_call_us = 0.0, 0.0
    # The share of its time that goes into spreading runs, and the checks that follow.
    spreading_share, n_checks = 0.6, 2
    # Whether it depends on the device's configuration, and whether one unit's share decides it.
    is_of_device, has_twins = True, False
    # Whether it is taken by this machine's clock, so that other work disturbs it.
    is_noisy = False

    def __init__(self, chooser: RunChooser) -> None:
        self.chooser = chooser
        self.checks: list[TimeCheck] = []
        self._fitting_s = 0.0

    @abstractmethod
    def measure(self, point: Point, timeout_s: float, deadline: float) -> Trial:
        """Make one run, after a build if it needs one."""

    @abstractmethod
    def fitted(
        self, app: BehaviourModel, trials: Sequence[Trial], *, assess: bool
    ) -> BehaviourModel:
        """Return the model with this time. `assess` adds its errors, which takes longer."""

    @abstractmethod
    def predicted_us(self, app: BehaviourModel, trials: Sequence[Trial]) -> Floats:
        """Return what a model with this time gives for runs that were made."""

    @abstractmethod
    def amounts(self, app: BehaviourModel, batch: Batch) -> Floats:
        """Return roughly what it gives for any workloads."""

    @abstractmethod
    def unbounded(self, app: BehaviourModel) -> BehaviourModel:
        """Return the model with no bound on this time's interval."""

    @abstractmethod
    def without_runs(self, app: BehaviourModel, cause: str) -> BehaviourModel:
        """Return the model, or raise an error, for a time of which no run succeeded."""

    @property
    def build(self) -> Point | None:
        """The values that the program is built for at present."""
        return None

    @property
    def build_s(self) -> float:
        return 0

    @property
    def is_in_doubt(self) -> bool:
        return bool(self.chooser.trials) and (not self.checks or self._failed_check is not None)

    @property
    def concluding_s(self) -> float:
        """About how long the last fit takes, which finds the errors too."""
        return 4 * self._fitting_s

    def sizes(self, app: BehaviourModel, batch: Batch) -> Floats:
        """Return what a check should have the most of."""
        return self.amounts(app, batch)

    def refine(self, app: BehaviourModel, seconds: float) -> None:
        """Spend up to so long on more runs, and end with checks."""
        deadline = time.monotonic() + seconds
        # Once a fit has failed its check, large runs tell more than further small ones.
        self._spread(self.spreading_share * seconds / (2 if self.checks else 1), deadline)
        self.repeat_slow_runs(app, (deadline - time.monotonic()) / 3)
        n_left = self.n_checks
        for _ in range(self.n_checks + _MOST_REJECTED_CHECKS):
            if not (self.chooser.done and n_left):
                return
            fitted = self._quick_fit(app, self.chooser.done)
            left_s = deadline - time.monotonic()
            last_share = _LAST_NOISY_CHECK if self.is_noisy else _LAST_CHECK
            run_s = left_s * (last_share if n_left == 1 else _EARLIER_CHECK)
            earlier = [dict(check.workload) for check in self.checks]
            amounts = partial(self.sizes, fitted)
            point = self.chooser.largest(run_s, self.build, amounts, earlier)
            failure = (
                self.check(app, point, left_s, fitted).failure if point and left_s > 0 else None
            )
            # A workload that the program rejects has shown a limit, and checked nothing.
            n_left -= not failure or failure.kind == "stopped"

    def repeat_slow_runs(self, app: BehaviourModel, seconds: float) -> None:
        """While the fit is poor, make those runs again that other work may have slowed."""
        deadline, trials = time.monotonic() + seconds, self.chooser.trials
        for _ in range(_MOST_REPEATS if self.is_noisy and self.chooser.done else 0):
            done = self.chooser.done
            predicted_us = self.predicted_us(self._quick_fit(app, done), done)
            if not _is_poor(*self._longer_runs_missed(predicted_us)) or time.monotonic() > deadline:
                return
            # The quickest come first, so that one long run does not use up the time.
            for trial, own_us in sorted(zip(done, predicted_us, strict=True), key=lambda p: p[1]):
                if self._is_suspicious(trial, own_us):
                    trials[trials.index(trial)] = self._better_of_two(trial, deadline)

    def watch_machine(self, seconds: float) -> None:  # noqa: B027
        """Spend up to so long on finding whether this machine is as fast as it was for the runs."""

    def check(
        self,
        app: BehaviourModel,
        point: Point,
        seconds: float,
        fitted: BehaviourModel | None = None,
    ) -> Trial:
        """Run a workload, and hold against it a fit to the runs of all others."""
        others = [trial for trial in self.chooser.done if trial.point != point]
        if others and (fitted is None or len(others) < len(self.chooser.done)):
            fitted = self._quick_fit(app, others)
        deadline = time.monotonic() + seconds
        trial = self._try(point, seconds, deadline)
        if fitted and others and not trial.failure:
            predicted_us = float(np.nan_to_num(self.predicted_us(fitted, [trial])[0]))
            if self._is_suspicious(trial, predicted_us):
                trial = self.chooser.trials[-1] = self._better_of_two(trial, deadline)
            passed = not self._misses(np.array([predicted_us]), [trial]).item()
            self.checks.append(TimeCheck(self.place, point, predicted_us, trial.time_us, passed))
        return trial

    def concluded(self, app: BehaviourModel) -> BehaviourModel:
        """Return the model with this time, its last checks, and notes on what is in doubt."""
        if not self.chooser.done:
            failures = (trial.failure for trial in self.chooser.trials)
            return self.without_runs(app, str(next(failures, "the budget left no time for it")))
        app = self.fitted(app, self.chooser.done, assess=True)
        doubts = list(self.doubts(app))
        if any(doubt.size == math.inf for doubt in doubts):
            app = self.unbounded(app)
        assert app.evidence
        # Of the others, the largest that passed says how far the time is known to hold.
        unasked = (check for check in self.checks if not check.asked)
        largest = sorted(unasked, key=lambda check: (check.passed, check.measured_us))
        kept = [*largest[-1:], *{pairs_field(c.asked): c for c in self.checks if c.asked}.values()]
        evidence = replace(app.evidence, time_checks=(*app.evidence.time_checks, *kept))
        return replace(app, notes=(*app.notes, *doubts), evidence=evidence)

    def doubts(self, app: BehaviourModel) -> Iterator[Note]:
        """Yield what is wrong with the time, or unknown about it."""
        done, budget, domain = self.chooser.done, budget_option(), self.chooser.domain
        if last := self._failed_check:
            predicted, measured = map(format_duration, (last.predicted_us, last.measured_us))
            facts: dict[str, Any] = {
                "predicted": predicted,
                "measured": measured,
                "at": option("at"),
            }
            workload = pairs_field(last.workload)
            yield note("failed check", self.place, workload=workload, budget=budget, **facts)
        elif not self.checks and any(len(axis) > 1 for axis in domain.axes.values()):
            yield note("time not checked", self.place, budget=budget)
        n_missed, n_judged = self._longer_runs_missed(self.predicted_us(app, done))
        if _is_poor(n_missed, n_judged):
            facts = {"count": n_missed, "total": n_judged, "tolerance": self.tolerance}
            yield note("poor fit", self.place, budget=budget, **facts)
        if names := [
            name
            for name, axis in domain.axes.items()
            if len({t.point[name] for t in done}) < (len(axis) if axis.words else min(len(axis), 2))
        ]:
            yield note("time lacks a parameter", self.place, names=listed(names), budget=budget)
        yield from self._on_stopped_runs()

    def remember(self, trial: Trial) -> None:  # noqa: B027
        """Let the model give this run's own time for its workload, if this time can be pinned."""

    def is_known(self, check: TimeCheck) -> bool:
        """Tell whether the model gives the very time of a check's run, whatever the fit says."""
        return False

    @property
    def _failed_check(self) -> TimeCheck | None:
        """The last check that failed, unless one of about its size has passed since."""
        passed_us = 0.0
        for check in reversed(self.checks):
            if check.passed:
                passed_us = max(passed_us, check.measured_us)
            elif passed_us < _CLEARING_SHARE * check.measured_us and not self.is_known(check):
                return check
        return None

    def _on_stopped_runs(self) -> Iterator[Note]:
        """Name runs that were stopped although the others say that they should have been quick."""
        ended = [trial.point for trial in self.chooser.done]
        stopped = [t for t in self.chooser.trials if t.failure and t.failure.kind == "stopped"]
        stopped = [trial for trial in stopped if trial.point not in ended]
        expected_s = self.chooser.seconds(self.chooser.domain.batch_of([t.point for t in stopped]))
        if n_slow := sum(
            t.seconds > _PATIENCE * s for t, s in zip(stopped, expected_s, strict=True)
        ):
            runs = counted(n_slow, "run")
            yield note("stopped timing", self.place, runs=runs, budget=budget_option())

    def _spread(self, seconds: float, deadline: float) -> None:
        chooser, end = self.chooser, time.monotonic() + seconds
        n_runs = _LEAST_RUNS + _RUNS_PER_PARAMETER * len(chooser.domain.quantities)
        n_runs += sum(len(axis.words) for axis in chooser.domain.axes.values()) * _LEAST_RUNS // 2
        n_runs //= 4 if self.checks else 1
        has_builds = bool(chooser.build_parameters)
        run_s = 1.5 * seconds * (1 - _BUILD_SHARE * has_builds) / n_runs
        if chooser.domain.quantities.keys() <= set(chooser.build_parameters) and has_builds:
            run_s = max(run_s, self.build_s / 2)  # Every run needs a build anyway.
        n_on_build, built_at = 0, time.monotonic()
        for _ in range(n_runs):
            n_builds = max(_BUILD_SHARE * seconds / (self.build_s + 0.01), 2) if has_builds else 1
            has_had_its_turn = n_on_build >= n_runs / n_builds or (
                n_on_build > 1 and time.monotonic() - built_at > seconds / n_builds
            )
            stays = not (has_had_its_turn and chooser.done)
            point = chooser.spread(run_s, self.build) if stays else None
            if point is None and has_builds and chooser.done:
                point, n_on_build, built_at = chooser.next_build(run_s), 0, time.monotonic()
            has_failed = not chooser.done and len(chooser.trials) >= _MOST_FAILURES
            if (
                point is None
                or has_failed
                or time.monotonic() > (end if chooser.done else deadline)
            ):
                return
            # Nothing says how long the very smallest run takes.
            quickest_s = min((trial.seconds for trial in chooser.done), default=seconds)
            trial = self._try(point, _PATIENCE * max(run_s, 2 * quickest_s), deadline)
            n_on_build = n_runs if trial.failure and trial.failure.in_build else n_on_build + 1

    def _try(self, point: Point, timeout_s: float, deadline: float) -> Trial:
        self.chooser.trials.append(trial := self.measure(point, timeout_s, deadline))
        return trial

    def _is_suspicious(self, trial: Trial, predicted_us: float) -> bool:
        return self.is_noisy and trial.time_us > _SUSPICIOUS * predicted_us + self.slack_us

    def _better_of_two(self, trial: Trial, deadline: float) -> Trial:
        """Repeat a run if there is time. Other work on the machine can only have slowed it."""
        if (left_s := deadline - time.monotonic()) > _ROOM_TO_REPEAT * trial.seconds:
            again = self.measure(trial.point, left_s, deadline)
            if not again.failure and again.time_us < trial.time_us:
                return again
        return trial

    def _longer_runs_missed(self, predicted_us: Floats) -> tuple[int, int]:
        """Return how many of the longer half of the runs a fit misses, and how many those are."""
        times_us = np.array([trial.time_us for trial in self.chooser.done])
        is_judged = times_us >= np.median(times_us)
        is_missed = self._misses(predicted_us, self.chooser.done) & is_judged
        return int(is_missed.sum()), int(is_judged.sum())

    def _quick_fit(self, app: BehaviourModel, trials: Sequence[Trial]) -> BehaviourModel:
        start = time.monotonic()
        app = self.fitted(app, trials, assess=False)
        self._fitting_s = time.monotonic() - start
        return app

    def _misses(self, predicted_us: Floats, trials: Sequence[Trial]) -> Mask:
        measured_us, n_calls = np.array([(trial.time_us, trial.n_calls) for trial in trials]).T
        allowed_us = self.tolerance * measured_us + self.slack_us + self.slack_per_call_us * n_calls
        return np.asarray(~(np.abs(predicted_us - measured_us) <= allowed_us))


def _is_poor(n_missed: int, n_judged: int) -> bool:
    return n_missed > max(_MOST_MISSED * n_judged, 1)
