"""Timing a program that does an application's work on this machine's CPU."""

import os
import platform
import re
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pimfast._errors import PimfastError, counted, listed
from pimfast._formula.expression import names_in, operands_of
from pimfast._formula.formula import Formula
from pimfast._io.notes import Note, note
from pimfast._io.programs import Failure, run_measured
from pimfast._io.types import Floats
from pimfast._io.units import MICROSECONDS, format_size, parse_value
from pimfast._model.behaviour import BehaviourModel, select_region
from pimfast._model.evidence import TimeCheck
from pimfast._modelling.domain import Batch, Domain, n_rows
from pimfast._modelling.growing import RunChooser, Trial
from pimfast._modelling.studies import TimeStudy
from pimfast._parse.lines import pairs_field
from pimfast._times.cpu import fit_cpu_time, with_known_times
from pimfast._times.observed import with_regions
from pimfast._trace.commands import fill_in, mentioned
from pimfast._trace.grids import Point

_CACHE_MULTIPLE, _MOST_FIRST_RUNS = 4, 9
# The share of this machine's memory that a run may take.
_MEMORY_SHARE = 0.25
# The run that is repeated to watch the machine takes about so long, and at least so long.
_WATCHED_US, _LEAST_WATCHED_US = 100_000, 20_000
# The machine has changed its speed if repeats differ by this factor.
_CHANGE_OF_SPEED = 1.25
_REPORTED = re.compile(r"^\s*cpu_(us|ns|ms|s)\s*=\s*(\d+\.?\d*(?:[eE][-+]?\d+)?)\s*$", re.M)


class CpuRun(NamedTuple):
    wall_s: float
    # The time that the program printed, if it did.
    reported_us: float | None
    memory_B: int

    @property
    def time_us(self) -> float:
        """The time that it printed, or else that of its whole process."""
        return self.wall_s * 1e6 if self.reported_us is None else self.reported_us


def run_on_cpu(command: Sequence[str], folder: Path, timeout_s: float) -> CpuRun | Failure:
    failure, output, wall_s, memory_B = run_measured(command, folder, timeout_s)
    reported = [float(n) * MICROSECONDS[unit] for unit, n in _REPORTED.findall(output)]
    return failure or CpuRun(wall_s, sum(reported) if reported else None, memory_B)


class CpuStudy(TimeStudy):
    """The time of one CPU program, over the parameters that its command mentions."""

    tolerance, slack_us, is_noisy = 0.25, 500, True
    spreading_share, n_checks, is_of_device = 0.45, 3, False

    def __init__(self, name: str, command: Sequence[str], domain: Domain, folder: Path) -> None:
        self.name, self.place, self._command, self._folder = name, f"CPU {name}", command, folder
        self._used = mentioned(command)
        # A program without parameters still needs a workload to stand for its runs.
        axes = {key: axis for key, axis in domain.axes.items() if key in self._used}
        axes = axes or {key: replace(a, values=a.values[:1]) for key, a in domain.axes.items()}
        conditions = tuple(
            test for test in operands_of("and", domain.conditions) if names_in(test) <= self._used
        )
        own = Domain(axes, domain.machine, conditions)
        super().__init__(RunChooser(own, (), lambda batch: np.ones(n_rows(batch), dtype=bool)))
        # Whether this program, and the host, are timed as whole processes.
        self.is_whole = self.host_is_whole = False
        self._known: dict[str, tuple[Point, float]] = {}
        # The workload that is repeated to watch the machine, and each time that it took.
        self._watched: Point | None = None
        self._watched_us: list[float] = []

    def prints_its_time(self, deadline: float) -> bool:
        """Make the smallest run that succeeds, and tell whether the program times itself."""
        for _ in range(_MOST_FIRST_RUNS):
            if point := self.chooser.spread(0, None):
                timeout_s = max(deadline - time.monotonic(), 1)
                run = run_on_cpu(fill_in(self._command, point), self._folder, timeout_s)
                if not isinstance(run, Failure):
                    return run.reported_us is not None
                self.chooser.trials.append(Trial(point, timeout_s, run))
        raise self._never_ran(str(self.chooser.trials[0].failure))

    def measure(self, point: Point, timeout_s: float, deadline: float) -> Trial:
        timeout_s = max(
            min(timeout_s, deadline - time.monotonic()), 0.1 if self.chooser.done else 1
        )
        run = run_on_cpu(fill_in(self._command, point), self._folder, timeout_s)
        if isinstance(run, Failure):
            return Trial(point, timeout_s, run)
        self.is_whole |= run.reported_us is None
        return Trial(point, run.wall_s, None, run.time_us, run.memory_B / _usable_memory_B())

    def watch_machine(self, seconds: float) -> None:
        """Repeat one short run, and make all runs again if the machine has become faster.

        A neighbour on the same core can halve the speed for a minute, and so slow all runs alike.
        """
        deadline, trials = time.monotonic() + seconds, self.chooser.trials
        if not (first := self._watched_trial()) or seconds < 4 * first.seconds:
            return
        repeats = [self.measure(first.point, seconds, deadline) for _ in range(2)]
        if any(repeat.failure for repeat in repeats):
            return
        self._watched_us.append(now_us := min(repeat.time_us for repeat in repeats))
        speed_up, done = first.time_us / max(now_us, 1), self.chooser.done
        needed_s = sum(trial.seconds for trial in done) / speed_up
        if speed_up > _CHANGE_OF_SPEED and needed_s < deadline - time.monotonic():
            # The longest come first, since they decide large answers.
            for trial in sorted(done, key=lambda trial: -trial.seconds):
                better = trials[trials.index(trial)] = self._better_of_two(trial, deadline)
                if pairs_field(trial.point) in self._known:
                    self.remember(better)

    def _watched_trial(self) -> Trial | None:
        long_enough = [t for t in self.chooser.done if t.time_us >= _LEAST_WATCHED_US]
        if self._watched is None and long_enough:
            first = min(long_enough, key=lambda trial: abs(np.log(trial.time_us / _WATCHED_US)))
            self._watched, self._watched_us = first.point, [first.time_us]
        return next((trial for trial in self.chooser.done if trial.point == self._watched), None)

    def _other_speeds(self) -> tuple[float, float]:
        """Return the least and the greatest factor by which the machine changed a run's time."""
        trial = self._watched_trial()
        if not trial or max(self._watched_us) < _CHANGE_OF_SPEED * min(self._watched_us):
            return 1, 1
        factors = [time_us / trial.time_us for time_us in self._watched_us]
        return min(*factors, 1), max(*factors, 1)

    def remember(self, trial: Trial) -> None:
        """Let the model give this run's own time for its workload."""
        if self._used:
            self._known[pairs_field(trial.point)] = trial.point, trial.time_us

    def is_known(self, check: TimeCheck) -> bool:
        return pairs_field(check.workload) in self._known

    def fitted(
        self, app: BehaviourModel, trials: Sequence[Trial], *, assess: bool
    ) -> BehaviourModel:
        domain, times_us = self.chooser.domain, np.array([trial.time_us for trial in trials])
        batch = domain.batch_of([trial.point for trial in trials])
        formula = fit_cpu_time(batch, times_us, domain.machine, assess=assess)
        formula = with_known_times(formula, list(self._known.values()))
        source = f"{counted(len(trials), 'run')} on {_processor()}"
        residuals, (least, greatest) = np.array(formula.residuals), self._other_speeds()
        half = len(residuals) // 2
        residuals[:half] *= least
        residuals[len(residuals) - half :] *= greatest
        widened = tuple(float(f"{ratio:.4g}") for ratio in residuals)
        return self._with(app, replace(formula, source=source, residuals=widened))

    def predicted_us(self, app: BehaviourModel, trials: Sequence[Trial]) -> Floats:
        return self.amounts(app, self.chooser.domain.batch_of([trial.point for trial in trials]))

    def amounts(self, app: BehaviourModel, batch: Batch) -> Floats:
        times_us = self.chooser.domain.machine.evaluate(self._formula(app).expression, batch)
        return np.broadcast_to(times_us, n_rows(batch))

    def unbounded(self, app: BehaviourModel) -> BehaviourModel:
        return self._with(app, replace(self._formula(app), is_unbounded=True))

    def without_runs(self, app: BehaviourModel, cause: str) -> BehaviourModel:
        raise self._never_ran(cause)

    def doubts(self, app: BehaviourModel) -> Iterator[Note]:
        yield from super().doubts(app)
        done = self.chooser.done
        varied = {name for name in self._used if len({trial.point[name] for trial in done}) > 1}
        if unused := sorted(varied - self._formula(app).names):
            yield note("CPU ignores a parameter", self.place, names=listed(unused))
        most_B = max(trial.memory_share for trial in done) * _usable_memory_B()
        axes = self.chooser.domain.quantities
        goes_further = any(
            max(float(t.point[n]) for t in done) < axis.high / 2 for n, axis in axes.items()
        )
        if most_B < _CACHE_MULTIPLE * _largest_cache_B() and goes_further:
            cache = format_size(_largest_cache_B())
            yield note("CPU in cache", self.place, multiple=_CACHE_MULTIPLE, cache=cache)
        least, greatest = self._other_speeds()
        if least < greatest:
            yield note("unsteady machine", self.place, factor=greatest / max(least, 1e-9))
        if self.is_whole:
            yield whole_process_note(self.place, self.host_is_whole)

    def _never_ran(self, cause: str) -> PimfastError:
        return PimfastError(f"{self.place} ran for no workload; check its command\n{cause}")

    def _formula(self, app: BehaviourModel) -> Formula:
        return select_region(app, None).cpu_times[self.name]

    def _with(self, app: BehaviourModel, formula: Formula) -> BehaviourModel:
        region = select_region(app, None)
        return with_regions(
            app, [replace(region, cpu_times={**region.cpu_times, self.name: formula})]
        )


def whole_process_note(place: str, host_is_whole: bool) -> Note:
    return note("CPU timed whole" if host_is_whole else "CPU over another span", place)


def _usable_memory_B() -> float:
    return _MEMORY_SHARE * os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def _largest_cache_B() -> int:
    files = Path("/sys/devices/system/cpu/cpu0/cache").glob("index*/size")
    sizes = (parse_value(f"{file.read_text().strip()}i") for file in files)
    return max((size for size in sizes if isinstance(size, int)), default=32 * 2**20)


def _processor() -> str:
    found = re.search(r"^model name\s*: (.+)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return found[1] if found else platform.machine()
