"""Building and running the application for chosen workloads, and keeping the log."""

import hashlib
import os
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import count, islice
from pathlib import Path

from pimfast._errors import PimfastError, counted, warn
from pimfast._modelling.domain import Domain
from pimfast._source.files import C_SUFFIXES, Project, files_below
from pimfast._trace.commands import fill_in, mentioned
from pimfast._trace.grids import Point, mentioned_in_builds
from pimfast._trace.log_file import LogFile
from pimfast._trace.runs import Application, Run

_MAX_WORKERS = 8
_MAX_WATCHED_FILES, _MAX_COMPARED_B = 5000, 2**26
# So many failures are tried again alone, in case runs get in each other's way.
_N_RETRIES = 2
_STOPPED = "was stopped after"


@dataclass(frozen=True)
class Outcome:
    point: Point
    # The run's own log, unless it failed.
    log: Path | None
    failure: str | None = None
    # None if the log of an earlier call does not tell.
    seconds: float | None = None

    @property
    def was_stopped(self) -> bool:
        return _STOPPED in (self.failure or "")

    @property
    def was_rejected(self) -> bool:
        return self.failure is not None and not self.was_stopped


class Runner:
    def __init__(
        self, application: Application, log: LogFile, scratch: Path, *, may_share: bool
    ) -> None:
        """`may_share` says whether the device can serve several runs at once."""
        self.project = Project(application.folder)
        self._application = application
        self._log, self._scratch, self._numbers = log, scratch, count()
        self.build_parameters = sorted(mentioned_in_builds(application.builds))
        self.build_seconds: list[float] = []
        self.built: Point | None = None
        self._build_failure: str | None = None
        self._is_safe: bool | None = None if may_share else False
        self._retries_left = _N_RETRIES

    @property
    def n_workers(self) -> int:
        return min(len(os.sched_getaffinity(0)), _MAX_WORKERS) if self._is_safe else 1

    def earlier(self, domain: Domain, deadline: float) -> list[Outcome]:
        """Return the log's runs that this very program made in the domain. Call this first."""
        if not self.build_parameters:
            self.build(dict.fromkeys(domain.axes, 0), deadline)
        self._application = replace(
            self._application, version=_version(self._application, self.project)
        )
        outcomes, n_others = [], 0
        for run in self._log.runs():
            point = domain.logged_point(run.workload)
            if point is not None and Run(self._application, point, quiet=True).id == run.id:
                outcomes.append(Outcome(point, self._kept(run.lines), seconds=run.seconds))
            else:
                n_others += point is not None
        if n_others and not outcomes:
            warn(
                f"the log has {counted(n_others, 'run')} of another version of the program or its "
                "commands; they stay there, and are not used"
            )
        return outcomes

    def run(self, points: Sequence[Point], timeout_s: float, deadline: float) -> Iterator[Outcome]:
        """Run the points, those for the present build first. The deadline ends the batch."""
        groups: dict[tuple[object, ...], list[Point]] = {}
        for point in [*filter(None, [self.built]), *points]:
            groups[self.build_of(point)] = [
                p for p in points if self.build_of(p) == self.build_of(point)
            ]
        for group in filter(None, groups.values()):
            if time.monotonic() >= deadline:
                return
            self.build(group[0], deadline)
            if self._is_safe is None and not self._build_failure:
                yield self._watched(group.pop(0), timeout_s, deadline)
            yield from self._together(group, timeout_s, deadline)

    def build_of(self, point: Point) -> tuple[object, ...]:
        return tuple(point[name] for name in self.build_parameters)

    def build(self, point: Point, deadline: float) -> None:
        if self.built is not None and self.build_of(point) == self.build_of(self.built):
            return
        start = time.monotonic()
        self._build_failure = self._prepared(point, float("inf"), deadline).build()
        self.built = point
        if self._application.builds:
            self.build_seconds.append(time.monotonic() - start)
        if self._build_failure and not self.build_parameters:
            remedy = "\nraise --budget, or build first" if _STOPPED in self._build_failure else ""
            raise PimfastError(self._build_failure + remedy)

    def _together(
        self, points: list[Point], timeout_s: float, deadline: float
    ) -> Iterator[Outcome]:
        def attempt(point: Point) -> Outcome | None:
            return self._one(point, timeout_s, deadline) if time.monotonic() < deadline else None

        pool = ThreadPoolExecutor(self.n_workers)
        try:
            outcomes = list(filter(None, pool.map(attempt, points)))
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
        """Runs of a program that writes files would overwrite each other's."""
        before = _changes(self._application.folder)
        outcome = self._one(point, timeout_s, deadline)
        after = _changes(self._application.folder)
        own = self._log.path.absolute()
        if any(before.get(file) != state for file, state in after.items() if file != own):
            self._is_safe = False
        elif outcome.log:
            self._is_safe = True
        return outcome

    def _one(self, point: Point, timeout_s: float, deadline: float) -> Outcome:
        run, start = self._prepared(point, timeout_s, deadline), time.monotonic()
        lines, failure = run.lines(self._build_failure)
        seconds = time.monotonic() - start
        self._log.add_run(lines, run.id, run.summary, failure, seconds)
        return Outcome(point, None if failure else self._kept(lines), failure, seconds)

    def _prepared(self, point: Point, timeout_s: float, deadline: float) -> Run:
        allowed_s = round(max(min(timeout_s, deadline - time.monotonic()), 0.1), 1)
        return Run(replace(self._application, timeout_s=allowed_s), point, quiet=True)

    def _kept(self, lines: Sequence[str]) -> Path:
        file = self._scratch / f"run-{next(self._numbers)}.log"
        file.write_bytes(os.fsencode("".join(f"{line}\n" for line in lines)))
        return file


def _changes(folder: Path) -> dict[Path, int]:
    """Return when each file was last written."""
    files = islice(files_below(folder), _MAX_WATCHED_FILES)
    return {file: file.lstat().st_mtime_ns for file in files if os.path.lexists(file)}


def _version(application: Application, project: Project) -> str:
    """Tell one state of the program from another: by its sources, and by the files that it runs."""
    suffixes = (*C_SUFFIXES, ".py")
    files = [file for file in project.files if file.suffix in suffixes or file.name == "Makefile"]
    files = files[:_MAX_WATCHED_FILES]
    if not mentioned_in_builds(application.builds):
        words = [word for word in application.command if not mentioned([word])]
        files += [application.folder / word for word in fill_in(words, {})]
    digest = hashlib.sha256()
    for file in filter(os.path.isfile, files):
        with suppress(OSError), file.open("rb") as content:
            digest.update(f"{file.stat().st_size} ".encode() + content.read(_MAX_COMPARED_B))
    return digest.hexdigest()
