"""Tracing one run of an application, or a grid of runs."""

import hashlib
import itertools
import math
import re
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pimfast._errors import InputError, warn
from pimfast._files import StrPath
from pimfast._progress import progress_bar
from pimfast._trace.commands import fill_in, mentioned, run_command
from pimfast._trace.log_file import LogFile
from pimfast._trace.regions import Recording
from pimfast._trace.sites import as_word
from pimfast._trace.toolchain import backend_of, put_first

MAX_RUNS = 100_000

Point = Mapping[str, object]
Grid = Mapping[str, Sequence[object]]


@dataclass(frozen=True)
class Application:
    """How to build and run a program. The commands may mention parameters as `{name}`."""

    command: Sequence[str]
    environment: Mapping[str, str]
    builds: Sequence[Sequence[str]] = ()
    name: str | None = None
    folder: Path = field(default_factory=Path.cwd)
    timeout_s: float | None = None


@dataclass
class Tally:
    n_traced: int = 0
    n_skipped: int = 0
    n_calls: int = 0
    failures: list[str] = field(default_factory=list)


def grid_points(grid: Grid, builds: Sequence[Sequence[str]] = ()) -> list[Point]:
    """List every combination, with the parameters of the builds changing least often."""
    for key in grid:
        if not re.fullmatch(r"[A-Za-z_]\w*", key, re.ASCII):
            raise InputError(f"{key!r} cannot name a parameter; use letters, digits and _")
    if (n_runs := math.prod(map(len, grid.values()))) > MAX_RUNS:
        raise InputError(f"the grid has {n_runs:,} runs; give at most {MAX_RUNS:,}")
    in_builds = _in_builds(builds)
    keys = sorted(grid, key=lambda key: key not in in_builds)
    combinations = itertools.product(*(dict.fromkeys(grid[key]) for key in keys))
    return [{key: values[keys.index(key)] for key in grid} for values in combinations]


def _in_builds(builds: Sequence[Sequence[str]]) -> set[str]:
    return mentioned([word for build in builds for word in build])


def trace_runs(
    application: Application,
    points: Sequence[Point],
    output: StrPath,
    *,
    replace: bool = False,
    quiet: bool = False,
    progress: bool = False,
) -> Tally:
    """Add one run for each point to a log. A run that fails is noted there, and the rest go on.

    Of several points, those that the log already holds are skipped. `quiet` hides the output of
    the commands.
    """
    log = LogFile(output, replace=replace)
    finished = log.finished_runs() if len(points) > 1 else set()
    runs = [_Run(application, point, quiet) for point in points]
    waiting = [run for run in runs if run.id not in finished]
    tally = Tally(n_skipped=len(runs) - len(waiting))
    with progress_bar("tracing", len(waiting), "run", enabled=progress) as advance:
        for _, same_build in itertools.groupby(waiting, lambda run: run.builds):
            group = list(same_build)
            build_failure = group[0].build()
            for run in group:
                n_calls, failure = run.trace(log, build_failure)
                if failure:
                    tally.failures.append(f"{run.summary}: {failure}" if run.summary else failure)
                    if len(points) > 1:
                        warn(tally.failures[-1])
                else:
                    tally.n_traced += 1
                    tally.n_calls += n_calls
                advance(1)
    return tally


class _Run:
    def __init__(self, application: Application, point: Point, quiet: bool) -> None:
        self._application = application
        self._point = point
        self._quiet = quiet
        self._command = fill_in(application.command, point)
        self._name = application.name or Path(self._command[0]).name
        self.builds = [fill_in(build, point) for build in application.builds]
        self.summary = " ".join(f"{key}={as_word(value)}" for key, value in point.items())
        backend = backend_of(application.environment)
        identity = (sorted(point.items()), self._name, self._command, self.builds, backend)
        self.id = hashlib.sha256(ascii(identity).encode()).hexdigest()[:12]

    def build(self) -> str | None:
        variables = {}
        if _in_builds(self._application.builds):
            # make does not see that a variable has changed, and would keep the previous program.
            inherited = self._application.environment.get("GNUMAKEFLAGS", "")
            variables["GNUMAKEFLAGS"] = f"{inherited} --always-make"
        failures = (self._execute(build, variables) for build in self.builds)
        return next((f"the build failed: {failure}" for failure in failures if failure), None)

    def trace(self, log: LogFile, failure: str | None) -> tuple[int, str | None]:
        """Run, unless the build has failed. Return the number of calls and any failure."""
        with tempfile.TemporaryDirectory(prefix="pimfast-") as folder:
            file = Path(folder, "recording").absolute()
            file.touch()
            try:
                failure = failure or self._execute(self._command, self._recorder_variables(file))
            except KeyboardInterrupt:
                self._add_to(log, file, "interrupted")
                raise
            return self._add_to(log, file, failure)

    def _add_to(self, log: LogFile, file: Path, failure: str | None) -> tuple[int, str | None]:
        recording = Recording(file, self._application.folder.resolve())
        if not failure and not recording.n_calls:
            failure = "it made no SDK call; build it under `pimfast exec` and check its arguments"
        lines = recording.lines(self._name, self._point, closed=not failure)
        log.add_run(lines, self.id, self.summary, failure)
        return recording.n_calls, failure

    def _recorder_variables(self, file: Path) -> dict[str, str]:
        inherited = self._application.environment
        # A woven program gets the library too: it catches calls through function pointers.
        library = Path(inherited["PIMFAST_TOOLCHAIN"], "libexec/libpimfast-preload.so")
        return {
            "PIMFAST_TRACE": str(file),
            "PIMFAST_ORIGINS": "1",
            "LD_PRELOAD": put_first([library], inherited.get("LD_PRELOAD")),
            "ASAN_OPTIONS": f"verify_asan_link_order=0:{inherited.get('ASAN_OPTIONS', '')}",
        }

    def _execute(self, command: Sequence[str], variables: Mapping[str, str]) -> str | None:
        try:
            return run_command(
                command,
                {**self._application.environment, **variables},
                folder=self._application.folder,
                timeout_s=self._application.timeout_s,
                quiet=self._quiet,
            )
        except InputError as error:
            if mentioned(self._application.command[:1]) or self.builds:
                return str(error)  # The program may exist for other values.
            raise
