"""Building and running the application for chosen workloads, and keeping the log."""

import math
import os
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass, replace
from itertools import count, islice
from pathlib import Path

import numpy as np

from pimfast._derive.hosts import ObservedRun
from pimfast._errors import InputError, PimfastError, counted, option, warn
from pimfast._io.programs import Failure, StartedPrograms
from pimfast._modelling.domain import Domain
from pimfast._parse.lines import pairs_field
from pimfast._trace.grids import Point, mentioned_in_builds
from pimfast._trace.kept_runs import digest_of, files_below, first_change, kept_runs, source_files
from pimfast._trace.log_file import LogFile, LoggedRun, write_lines
from pimfast._trace.runs import ProgramRun, TracedProgram

_MAX_WORKERS = 8
_MAX_WATCHED_FILES = 5000
# So many failures are tried again alone, in case runs get in each other's way.
_N_RETRIES = 2
# The logged runs that are made again before a log counts.
_N_RERUNS = 4

# Makes a run, and returns its log.
Execute = Callable[[ProgramRun], list[str] | Failure]


class BudgetTooShort(InputError):
    """The time was up before the build or any run had ended."""


@dataclass(frozen=True)
class Outcome:
    point: Point
    # The run's own log, unless it failed.
    log: Path | None
    failure: Failure | None = None
    # None if the log of an earlier call does not tell.
    seconds: float | None = None

    @property
    def was_stopped(self) -> bool:
        return self.failure is not None and self.failure.kind == "stopped"

    @property
    def was_rejected(self) -> bool:
        return self.failure is not None and not self.was_stopped


class ApplicationRunner:
    """Makes the runs of `model`. `may_share` says whether the device serves several at once."""

    def __init__(
        self,
        application: TracedProgram,
        log: LogFile,
        scratch: Path,
        programs: StartedPrograms,
        *,
        may_share: bool,
    ) -> None:
        self.folder = application.folder
        # The runs of this call that succeeded, with how their host was built and started.
        self.observed: list[ObservedRun] = []
        self._sources = ""
        self.application, self._programs = application, programs
        self._log, self._scratch, self._numbers = log, scratch, count()
        self.build_parameters = sorted(mentioned_in_builds(application.builds))
        self.build_seconds: list[float] = []
        self.built: Point | None = None
        self._build_failure: Failure | None = None
        self._is_safe: bool | None = None if may_share else False
        self._retries_left = _N_RETRIES
        # A digest of the program's files, and how often it has changed without those.
        self._version = ""

    @property
    def n_workers(self) -> int:
        return min(len(os.sched_getaffinity(0)), _MAX_WORKERS) if self._is_safe else 1

    def earlier(self, domain: Domain, deadline: float) -> tuple[list[Outcome], list[Point]]:
        """Return the log's runs of this very program, and the workloads that it then rejected.

        Call this first. A rejection may have had a passing cause, so it is only tried again.
        """

        def id_of(point: Point) -> str | None:
            return (
                ProgramRun(self.application, point, quiet=True).id if domain.holds(point) else None
            )

        def rerun(point: Point) -> list[str] | Failure:
            self.build(point, deadline)
            return self._executed(
                self._prepared(point, math.inf, deadline), point, ProgramRun.lines
            )

        files = source_files(self.application.folder)
        if not self.build_parameters:
            self.build(domain.point(domain.draw(1000, np.random.default_rng(0)), 0), deadline)
            files += self.application.named_files()
        digest, logged = digest_of(files), kept_runs(self._log, id_of)
        versions = [run.logged.version for run in logged if run.logged.version.startswith(digest)]
        self._version = versions[-1] if versions else digest
        kept = [run for run in logged if run.logged.version == self._version]
        change = first_change(kept, _N_RERUNS, rerun, self.application.unsteady_arguments)
        if change:
            self._version, kept = f"{digest}.{len(versions)}", []
        if logged and not kept:
            warn(
                f"the log has {counted(len(logged), 'run')} of another version of the program; "
                f"they stay there, and are not used{f' ({change})' if change else ''}"
            )
        outcomes = [self._as_outcome(*run) for run in kept if run.logged.end != "failed"]
        last_ends = {pairs_field(run.point): run for run in kept}.values()
        return outcomes, [run.point for run in last_ends if run.logged.end == "failed"]

    def run(self, points: Sequence[Point], timeout_s: float, deadline: float) -> Iterator[Outcome]:
        """Run the points, those for the present build first. The deadline ends the batch."""
        groups: dict[tuple[object, ...], list[Point]] = defaultdict(list)
        if self.built:
            groups[self.build_of(self.built)] = []
        for point in points:
            groups[self.build_of(point)].append(point)
        for group in filter(None, groups.values()):
            if not _has_time(timeout_s, deadline):
                return
            self.build(group[0], deadline)
            if self._build_failure and self._build_failure.kind == "stopped":
                self.built = (
                    None  # Only the deadline stops a build, which says nothing of its runs.
                )
                return
            if self._is_safe is None and not self._build_failure:
                yield self._watched(group.pop(0), timeout_s, deadline)
            yield from self._together(group, timeout_s, deadline)

    def run_alone(
        self, point: Point, timeout_s: float, deadline: float, execute: Execute = ProgramRun.lines
    ) -> Outcome:
        """Make one run with nothing beside it. If it is stopped, the log does not keep it."""
        self.build(point, max(deadline, time.monotonic() + 2 * max(self.build_seconds, default=1)))
        if self._build_failure and self._build_failure.kind == "stopped":
            self.built = None
            return Outcome(point, None, self._build_failure, 0)
        return self._one(point, timeout_s, deadline, execute, keeps_stopped=False)

    def run_aside(
        self, point: Point, variables: Mapping[str, str], timeout_s: float
    ) -> Path | None:
        """Make a run with some more variables, and return its lines. The log does not get it."""
        self.build(point, math.inf)
        lines = self._build_failure or self._prepared(point, timeout_s, math.inf).lines(variables)
        return None if isinstance(lines, Failure) else self._kept(lines)

    @property
    def is_built(self) -> bool:
        return self.built is not None and self._build_failure is None

    def build_of(self, point: Point) -> tuple[object, ...]:
        return tuple(point[name] for name in self.build_parameters)

    def build(self, point: Point, deadline: float) -> None:
        if self.built is not None and self.build_of(point) == self.build_of(self.built):
            return
        start = time.monotonic()
        self._build_failure = failure = self._prepared(point, math.inf, deadline).build()
        self.built = point
        if self.build_parameters:
            self._sources = digest_of(source_files(self.folder))
        if self.application.builds:
            self.build_seconds.append(time.monotonic() - start)
        if failure and not self.build_parameters:
            if failure.kind == "stopped":
                raise BudgetTooShort(f"{failure}\nraise {budget_option()}, or build first")
            raise PimfastError(str(failure))

    def _together(
        self, points: list[Point], timeout_s: float, deadline: float
    ) -> Iterator[Outcome]:
        def attempt(point: Point) -> Outcome | None:
            return self._one(point, timeout_s, deadline) if _has_time(timeout_s, deadline) else None

        pool = ThreadPoolExecutor(self.n_workers)
        try:
            futures = [pool.submit(copy_context().run, attempt, point) for point in points]
            outcomes = [outcome for future in futures if (outcome := future.result())]
        except BaseException:
            self._programs.end()  # A signal reaches only this thread, and the workers would wait.
            raise
        finally:
            pool.shutdown(cancel_futures=True)
        was_shared = self.n_workers > 1 and len(points) > 1 and not self._build_failure
        for outcome in outcomes:
            if outcome.was_rejected and was_shared and (self._retries_left or not self._is_safe):
                self._retries_left = max(self._retries_left - 1, 0)
                alone = attempt(outcome.point) or outcome
                self._is_safe = self._is_safe and alone.failure is not None
                yield alone
            else:
                yield outcome

    def _watched(self, point: Point, timeout_s: float, deadline: float) -> Outcome:
        """Make a run alone, and see whether it writes files, which other runs would overwrite."""
        before = _changes(self.application.folder)
        outcome = self._one(point, timeout_s, deadline)
        after = _changes(self.application.folder)
        own = self._log.path.absolute()
        if any(before.get(file) != state for file, state in after.items() if file != own):
            self._is_safe = False
        elif outcome.log:
            self._is_safe = True
        return outcome

    def _one(
        self,
        point: Point,
        timeout_s: float,
        deadline: float,
        execute: Execute = ProgramRun.lines,
        *,
        keeps_stopped: bool = True,
    ) -> Outcome:
        run, start = self._prepared(point, timeout_s, deadline), time.monotonic()
        result = self._executed(run, point, execute)
        seconds = time.monotonic() - start
        if isinstance(result, Failure):
            if keeps_stopped or result.kind != "stopped":
                self._log.add_run([], run.id, run.summary, result, seconds, self._version)
            return Outcome(point, None, result, seconds)
        self._log.add_run(result, run.id, run.summary, None, seconds, self._version)
        return Outcome(point, self._kept(result), None, seconds)

    def _executed(self, run: ProgramRun, point: Point, execute: Execute) -> list[str] | Failure:
        result = self._build_failure or execute(run)
        if not isinstance(result, Failure):
            self.observed.append(ObservedRun(point, run.processes, self._sources))
        return result

    def _as_outcome(self, point: Point, logged: LoggedRun) -> Outcome:
        if logged.end == "stopped":
            return Outcome(point, None, Failure("stopped", "it was stopped"), logged.seconds)
        return Outcome(point, self._kept(logged.lines), seconds=logged.seconds)

    def _prepared(self, point: Point, timeout_s: float, deadline: float) -> ProgramRun:
        allowed_s = round(max(min(timeout_s, deadline - time.monotonic()), 0.1), 1)
        return ProgramRun(replace(self.application, timeout_s=allowed_s), point, quiet=True)

    def _kept(self, lines: Sequence[str]) -> Path:
        return write_lines(self._scratch / f"run-{next(self._numbers)}.log", lines)


def budget_option() -> str:
    return option("budget_s", "--budget")


def still_stopped(outcomes: Sequence[Outcome]) -> list[Outcome]:
    """Return the last attempt at each workload that was stopped whenever it was run."""
    ended = {pairs_field(outcome.point) for outcome in outcomes if not outcome.was_stopped}
    last = {pairs_field(outcome.point): outcome for outcome in outcomes}
    return [outcome for workload, outcome in last.items() if workload not in ended]


def _has_time(timeout_s: float, deadline: float) -> bool:
    """Tell whether a run may start. One that the deadline cuts short would leave a doubt."""
    return time.monotonic() + timeout_s / 2 < deadline


def _changes(folder: Path) -> dict[Path, int]:
    """Return when each file was last written."""
    files = islice(files_below(folder), _MAX_WATCHED_FILES)
    return {file: file.lstat().st_mtime_ns for file in files if os.path.lexists(file)}
