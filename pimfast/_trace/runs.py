"""Tracing one run of an application, or a grid of runs."""

import hashlib
import itertools
import os
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pimfast._errors import InputError, warn
from pimfast._io.files import temporary_folder
from pimfast._io.programs import run_command
from pimfast._io.progress import progress_bar
from pimfast._io.results import Result
from pimfast._io.types import StrPath
from pimfast._trace.commands import fill_in, mentioned, recorder_variables
from pimfast._trace.grids import Point, as_pairs, mentioned_in_builds
from pimfast._trace.habits import Habits
from pimfast._trace.log_file import LogFile
from pimfast._trace.ordering import as_recorded
from pimfast._trace.regions import MISSING, Recording


@dataclass(frozen=True)
class Application:
    """How to build and run a program. The commands may mention parameters as `{name}`."""

    command: Sequence[str]
    environment: Mapping[str, str]
    builds: Sequence[Sequence[str]] = ()
    name: str | None = None
    folder: Path = field(default_factory=Path.cwd)
    timeout_s: float | None = None
    # What the program gets beside the environment, and its builds do not.
    run_variables: Mapping[str, str] = field(default_factory=dict)
    # The variables that tell the SDK of a workload.
    workload_variables: Callable[[Point], Mapping[str, str]] = lambda _: {}
    # Runs of different versions of a program do not stand for one another.
    version: str = ""
    habits: Habits = field(default_factory=Habits)


@dataclass(frozen=True)
class TraceReport(Result):
    """What tracing added to a log. It serves as that log's path, as in `learn(trace(...))`.

    Attributes:
        path: The log.
        n_traced: The runs that were added.
        n_skipped: The runs of a grid that the log held already.
        n_calls: The SDK calls of the added runs.
        failures: What went wrong, for each run that failed. The same call tries those again.
    """

    path: str
    n_traced: int
    n_skipped: int
    n_calls: int
    failures: tuple[str, ...]

    def __fspath__(self) -> str:
        return self.path

    def __str__(self) -> str:
        runs = "1 run" if self.n_traced == 1 else f"{self.n_traced:,} runs"
        parts = [f"added {runs} with {self.n_calls:,} calls to {self.path}"]
        if self.n_skipped:
            parts.append(f"{self.n_skipped:,} already there")
        if self.failures:
            parts.append(f"{len(self.failures):,} failed, which the same command tries again")
        return "; ".join(parts)


def trace_runs(
    application: Application,
    points: Sequence[Point],
    output: StrPath,
    *,
    replace: bool = False,
    quiet: bool = False,
    progress: bool = False,
) -> TraceReport:
    """Add one run for each point to a log. A run that fails is noted there, and the rest go on.

    Of several points, those that the log already holds are skipped. `quiet` hides the output of
    the commands.
    """
    log = LogFile(output, replace=replace)
    finished = log.finished_runs() if len(points) > 1 else set()
    runs = [Run(application, point, quiet) for point in points]
    waiting = [run for run in runs if run.id not in finished]
    failures, calls_per_run = [], []
    with progress_bar("tracing", len(waiting), "run", enabled=progress) as advance:
        for _, same_build in itertools.groupby(waiting, lambda run: run.builds):
            group = list(same_build)
            build_failure = group[0].build()
            for run in group:
                n_calls, failure = run.trace(log, build_failure)
                if failure:
                    failures.append(f"{run.summary}: {failure}" if run.summary else failure)
                    if len(points) > 1:
                        warn(failures[-1])
                else:
                    calls_per_run.append(n_calls)
                advance(1)
    n_skipped = len(runs) - len(waiting)
    return TraceReport(
        os.fspath(output), len(calls_per_run), n_skipped, sum(calls_per_run), tuple(failures)
    )


class Run:
    def __init__(self, application: Application, point: Point, quiet: bool) -> None:
        self._application = application
        self._point = point
        self._quiet = quiet
        self._command = fill_in(application.command, point)
        self._name = application.name or Path(self._command[0]).name
        self.builds = [fill_in(build, point) for build in application.builds]
        self.summary = as_pairs(point)
        backend = application.environment["PIMFAST_BACKEND"]
        identity = (sorted(point.items()), self._name, self._command, self.builds, backend)
        self.id = hashlib.sha256((ascii(identity) + application.version).encode()).hexdigest()[:12]

    def build(self) -> str | None:
        variables = {}
        if mentioned_in_builds(self._application.builds):
            # make does not see that a variable has changed, and would keep the previous program.
            inherited = self._application.environment.get("GNUMAKEFLAGS", "")
            variables["GNUMAKEFLAGS"] = f"{inherited} --always-make"
        failures = (self._execute(build, variables) for build in self.builds)
        return next((f"the build failed: {failure}" for failure in failures if failure), None)

    def trace(self, log: LogFile, failure: str | None) -> tuple[int, str | None]:
        """Run, unless the build has failed. Return the number of calls and any failure."""
        with temporary_folder() as folder:
            try:
                failure = self._record(folder / "recording", failure)
            except KeyboardInterrupt:
                self._add_to(log, folder / "recording", "interrupted")
                raise
            return self._add_to(log, folder / "recording", failure)

    def lines(self, failure: str | None) -> tuple[list[str], str | None]:
        """Like `trace`, but return the log's lines. A run that failed has none."""
        with temporary_folder() as folder:
            if failure := self._record(folder / "recording", failure):
                return [], failure
            _, lines, failure = self._read(folder / "recording", None)
            return list(lines), failure

    def _record(self, file: Path, failure: str | None) -> str | None:
        program = shutil.which(self._command[0]) if "/" not in self._command[0] else None
        untraced = self._application.habits.untraced_in(
            self._application.folder / (program or self._command[0])
        )
        file.write_text("".join(as_recorded(f"{MISSING}any calls of {name}") for name in untraced))
        variables = recorder_variables(self._application.environment, file)
        return failure or self._execute(
            self._command, {**variables, **self._application.run_variables}
        )

    def _add_to(self, log: LogFile, file: Path, failure: str | None) -> tuple[int, str | None]:
        n_calls, lines, failure = self._read(file, failure)
        log.add_run(lines, self.id, self.summary, failure)
        return n_calls, failure

    def _read(self, file: Path, failure: str | None) -> tuple[int, Iterator[str], str | None]:
        toolchain = Path(self._application.environment["PIMFAST_TOOLCHAIN"])
        habits = self._application.habits
        recording = Recording(file, self._application.folder.resolve(), toolchain, habits)
        for calls in recording.missing_calls:
            warn(f"the trace lacks {calls}, so predictions from it will be too low")
        if not failure and not recording.n_calls:
            failure = f"it made no SDK call; {habits.remedy}"
        elif failure and recording.n_calls and habits.failure_hint:
            failure += f"\n    {habits.failure_hint}"
        lines = recording.lines(self._name, self._point, closed=not failure)
        return recording.n_calls, lines, failure

    def _execute(self, command: Sequence[str], variables: Mapping[str, str]) -> str | None:
        try:
            return run_command(
                command,
                {
                    **self._application.environment,
                    **self._application.workload_variables(self._point),
                    **variables,
                },
                folder=self._application.folder,
                timeout_s=self._application.timeout_s,
                quiet=self._quiet,
            )
        except InputError as error:
            if mentioned(self._application.command[:1]) or self.builds:
                return str(error)  # The program may exist for other values.
            raise
