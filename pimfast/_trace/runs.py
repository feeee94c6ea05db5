"""Tracing one run of an application, or a grid of runs."""

import hashlib
import os
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from pimfast._errors import InputError, option, warn
from pimfast._io.files import input_files, temporary_folder
from pimfast._io.programs import Failure, run_command
from pimfast._io.progress import progress_bar
from pimfast._io.results import Result
from pimfast._io.types import StrPath
from pimfast._io.units import format_size
from pimfast._parse.lines import pairs_field
from pimfast._parse.omissions import omissions_in
from pimfast._trace.builds import HostProcess, processes_in
from pimfast._trace.commands import fill_in, mentioned, recorder_variables
from pimfast._trace.conventions import SdkConventions
from pimfast._trace.grids import Point, mentioned_in_builds
from pimfast._trace.kept_runs import digest_of, first_change, kept_runs, source_files
from pimfast._trace.log_file import LogFile
from pimfast._trace.regions import ENDINGS, Recording

# The logged runs that a grid makes again: usually, and if a source file has changed.
_N_RERUNS, _N_RERUNS_AFTER_EDIT = 3, 16
# The line that the recorder writes for a call which met a kernel's fault.
_FAULT = re.compile(rb" failed: .*\bfault\b")


@dataclass(frozen=True)
class TracedProgram:
    """How to build and run a program. The commands may mention parameters as `{name}`."""

    command: Sequence[str]
    environment: Mapping[str, str]
    builds: Sequence[Sequence[str]] = ()
    name: str | None = None
    folder: Path = field(default_factory=Path.cwd)
    timeout_s: float | None = None
    # The variables that tell the SDK of a workload.
    workload_variables: Callable[[Point], Mapping[str, str]] = lambda _: {}
    # The arguments that may differ between equal runs of one program.
    unsteady_arguments: Collection[str] = ()
    conventions: SdkConventions = field(default_factory=SdkConventions)

    @property
    def toolchain(self) -> Path:
        return Path(self.environment["PIMFAST_TOOLCHAIN"])

    def named_files(self) -> list[Path]:
        """Return the files that the commands name, such as the program and its data."""
        words = (word for command in (self.command, *self.builds) for word in command)
        parts = (part for word in words for part in (word, word.partition("=")[2]) if part)
        return list(input_files(*(self.folder / part for part in parts)))

    @property
    def inputs(self) -> list[Path]:
        return [*self.named_files(), *source_files(self.folder)]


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
    application: TracedProgram,
    points: Sequence[Point],
    output: StrPath,
    *,
    replace: bool = False,
    quiet: bool = False,
    progress: bool = False,
) -> TraceReport:
    """Add one run for each point to a log. A run that fails is noted there, and the rest go on.

    Of several points, those that the log already holds are skipped, if the program still makes
    such runs. `quiet` hides the output of the commands.
    """
    runs = [ProgramRun(application, point, quiet) for point in points]
    log = LogFile(output, replace=replace, inputs=application.inputs)
    build, version = Builder(), digest_of(source_files(application.folder))
    finished = _ids_to_skip(application, points, log, build, version) if points else set()
    waiting = [run for run in runs if run.id not in finished]
    failures, calls_per_run = [], []
    with progress_bar("tracing", len(waiting), "run", enabled=progress) as advance:
        for run in waiting:
            n_calls, failure = run.trace(log, build(run), version)
            if failure:
                failures.append(f"{run.summary}: {failure}" if run.summary else str(failure))
                if len(points) > 1:
                    warn(failures[-1])
            else:
                calls_per_run.append(n_calls)
            advance(1)
    for omission in omissions_in(lack for run in waiting for lack in run.lacks):
        warn(f"{omission}; predictions from this log may be far off")
    n_skipped = len(runs) - len(waiting)
    return TraceReport(
        os.fspath(output), len(calls_per_run), n_skipped, sum(calls_per_run), tuple(failures)
    )


def _ids_to_skip(
    application: TracedProgram,
    points: Sequence[Point],
    log: LogFile,
    build: "Builder",
    version: str,
) -> set[str]:
    """Return the finished runs of a grid. Refuse a log that another version of the program made."""
    passed = mentioned(application.command) | mentioned_in_builds(application.builds)
    # A value that no command mentions may stand for a build by hand, which cannot be made again.
    others = {name: {point[name] for point in points} for name in points[0].keys() - passed}

    def id_of(point: Point) -> str | None:
        if point.keys() == points[0].keys() and all(point[n] in others[n] for n in others):
            with suppress(InputError):
                return ProgramRun(application, point, quiet=True).id
        return None

    def rerun(point: Point) -> list[str] | Failure:
        run = ProgramRun(application, point, quiet=True)
        return build(run) or run.lines()

    kept = [run for run in kept_runs(log, id_of) if run.logged.end == "finished"]
    is_edited = any(run.logged.version not in ("", version) for run in kept)
    if len(points) == 1:
        if is_edited:
            warn(f"{log.path} has runs from before a source file changed; they stay there")
        return set()
    n_runs = _N_RERUNS_AFTER_EDIT if is_edited else _N_RERUNS
    if change := first_change(kept, n_runs, rerun, application.unsteady_arguments):
        raise InputError(
            f"{log.path}: its runs are those of another version of the program; name another log, "
            f"or start this one afresh with {option('replace=True', '--replace')}\n{change}"
        )
    return {run.logged.id for run in kept}


class Builder:
    """Builds the program for a run, unless the last build was the same."""

    def __init__(self) -> None:
        self._last: tuple[list[list[str]], Failure | None] = [], None

    def __call__(self, run: "ProgramRun") -> Failure | None:
        if run.builds != self._last[0]:
            self._last = run.builds, run.build()
        return self._last[1]


class ProgramRun:
    def __init__(self, application: TracedProgram, point: Point, quiet: bool) -> None:
        self._application = application
        self._point = point
        self._quiet = quiet
        self._command = fill_in(application.command, point)
        self._name = application.name or Path(self._command[0]).name
        self.builds = [fill_in(build, point, is_build=True) for build in application.builds]
        self.summary = pairs_field(point)
        # Those that made SDK calls, once `lines` has run the program.
        self.processes: list[HostProcess] = []
        # What its trace lacks, once it has run and counts.
        self.lacks: list[dict[str, str]] = []
        backend = application.environment["PIMFAST_BACKEND"]
        identity = (sorted(point.items()), self._name, self._command, self.builds, backend)
        self.id = hashlib.sha256(ascii(identity).encode()).hexdigest()[:12]

    def build(self) -> Failure | None:
        variables = {}
        if mentioned_in_builds(self._application.builds):
            # make does not see that a variable has changed, and would keep the previous program.
            inherited = self._application.environment.get("GNUMAKEFLAGS", "")
            variables["GNUMAKEFLAGS"] = f"{inherited} --always-make"
        failures = (self._execute(build, variables) for build in self.builds)
        return next((replace(failure, in_build=True) for failure in failures if failure), None)

    def trace(
        self, log: LogFile, failure: Failure | None, version: str = ""
    ) -> tuple[int, Failure | None]:
        """Run, unless the build has failed. Return the number of calls and any failure."""

        def add_to_log(failure: Failure | None) -> tuple[int, Failure | None]:
            n_calls, lines, failure = self._read(folder / "recording", failure)
            log.add_run(lines, self.id, self.summary, failure, version=version)
            return n_calls, failure

        with temporary_folder() as folder:
            try:
                failure = self._record(folder / "recording", failure)
            except KeyboardInterrupt:
                add_to_log(Failure("failed", "interrupted"))
                raise
            return add_to_log(failure)

    def lines(self, variables: Mapping[str, str] | None = None) -> list[str] | Failure:
        """Run with some more `variables`, and return the lines for a log, or how it failed."""
        with temporary_folder() as folder:
            (processes := folder / "processes").mkdir()
            variables = {"PIMFAST_PROCESSES": str(processes), **(variables or {})}
            failure = self._record(folder / "recording", None, variables)
            may_count = self._application.conventions.skipped_launch
            if failure and (failure.kind == "stopped" or not may_count):
                recorded = (folder / "recording").read_bytes()
                return replace(failure, in_kernel=bool(_FAULT.search(recorded)))
            self.processes = list(processes_in(processes, self._application.toolchain))
            _, lines, failure = self._read(folder / "recording", failure)
            return failure or list(lines)

    def _record(
        self, file: Path, failure: Failure | None, more: Mapping[str, str] | None = None
    ) -> Failure | None:
        file.touch()
        variables = recorder_variables(self._application.environment, file)
        variables["PIMFAST_ENDINGS"] = str(file.with_suffix(ENDINGS))
        return failure or self._execute(self._command, {**variables, **(more or {})})

    def _read(
        self, file: Path, failure: Failure | None
    ) -> tuple[int, Iterator[str], Failure | None]:
        toolchain, conventions = self._application.toolchain, self._application.conventions
        recording = Recording(file, self._application.folder.resolve(), toolchain, conventions)
        failure = _judged(recording, failure, conventions)
        self.lacks = [] if failure else recording.lacks
        lines = recording.lines(self._name, self._point, closed=not failure)
        return recording.n_calls, lines, failure

    def _execute(self, command: Sequence[str], variables: Mapping[str, str]) -> Failure | None:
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
                return Failure("failed", str(error))  # The program may exist for other values.
            raise


def _judged(
    recording: Recording, failure: Failure | None, conventions: SdkConventions
) -> Failure | None:
    """Return why a run does not count, given how its command ended."""
    places = {lack["lacks"]: lack.get("place", "") for lack in recording.lacks}
    if "room" in places:
        size = format_size(int(places["room"]))
        return Failure("failed", f"an allocation of {size} does not fit the device's memory")
    if not failure:
        return (
            None
            if recording.n_calls
            else Failure("failed", f"it made no SDK call; {conventions.remedy}")
        )
    # A check of results must fail where kernels are skipped. The log says that the run ended so.
    has_failed_check = (
        recording.has_skipped_kernel and "ending" in places and "failed" not in places
    )
    if has_failed_check and failure.kind == "failed":
        return None
    hidden = omissions_in(lack for lack in recording.lacks if lack["lacks"] != "ending")
    return replace(failure, text="\n    ".join([failure.text, *hidden]))
