"""Analysing the kernels of a whole application, which runs under the simulator."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from pimfast._api.upmem.machine import MachineSource
from pimfast._errors import InputError, PimfastError, option
from pimfast._io.programs import Failure
from pimfast._kernel._native import DpuRun, Launches
from pimfast._kernel.analysis import Analysis
from pimfast._kernel.upmem.compiler import twin_variables
from pimfast._kernel.upmem.probe import run_on_dpus
from pimfast._kernel.upmem.roofs import analyse_runs
from pimfast._kernel.upmem.slots import Tally
from pimfast._kernel.upmem.target import DpuTarget
from pimfast._parse.lines import pairs_field
from pimfast._parse.logs import read_traces
from pimfast._parse.traces import Site, Traces, are_calls_to, sites_of_calls
from pimfast._trace.commands import fill_in
from pimfast._trace.grids import Point
from pimfast._trace.log_file import LogFile
from pimfast._trace.runs import ProgramRun, TracedProgram
from pimfast._trace.upmem.toolchain import sizing_variables, toolchain_environment


class RunStopped(InputError):
    """A run took longer than it was allowed to."""


@dataclass(frozen=True)
class TimedLaunch:
    call: int  # Its position in the trace.
    site: Site
    slowest: DpuRun
    time_us: float


@dataclass(frozen=True)
class ApplicationRun:
    traces: Traces
    launches: Sequence[TimedLaunch]
    total: Analysis


class ApplicationBuild:
    """Build and run commands, which may mention parameters as `{name}`."""

    def __init__(
        self,
        builds: Sequence[Sequence[str]],
        command: Sequence[str],
        target: DpuTarget,
        function: str | None,
        folder: Path,
        working_folder: Path | None = None,
        machine: MachineSource = None,
    ) -> None:
        """Prepare an analysis, with its own files in `folder`. Commands run in `working_folder`."""
        self._working_folder = working_folder or Path()
        self._builds, self._command, self._target, self._folder = builds, command, target, folder
        self._function = None if function == "main" else function
        self._environment = toolchain_environment(machine=machine)
        self._twins = twin_variables(target, self._function, folder)
        self._built: list[list[str]] = []

    def run(self, point: Point, timeout_s: float | None = None) -> ApplicationRun:
        log = self._folder / "calls.log"
        wanted = [fill_in(build, point, is_build=True) for build in self._builds]
        builds, self._built = self._builds if wanted != self._built else (), wanted

        def trace(variables: dict[str, str]) -> Failure | None:
            application = TracedProgram(
                self._command,
                self._environment,
                builds,
                folder=self._working_folder,
                timeout_s=timeout_s,
                workload_variables=sizing_variables,
                run_variables=self._twins | variables,
            )
            run = ProgramRun(application, point, quiet=True)
            return run.trace(LogFile(log, replace=True), run.build())[1]

        failure, scheduled = run_on_dpus(self._folder, trace, self._target)
        if failure:
            error = RunStopped if failure.kind == "stopped" else InputError
            raise error(f"{pairs_field(point)}: {failure}" if point else str(failure))
        traces = read_traces(log)
        launches = self._timed(traces, scheduled)
        by_site = defaultdict(list)
        for launch in launches:
            by_site[launch.site].append(launch)
        analyses = tuple(
            replace(self._analyse(own), site=site.location, kernel=site.kernel)
            for site, own in by_site.items()
        )
        return ApplicationRun(traces, launches, replace(self._analyse(launches), launches=analyses))

    def _timed(self, traces: Traces, scheduled: Launches) -> list[TimedLaunch]:
        sites = sites_of_calls(traces)
        is_launch = are_calls_to(traces, traces.api.calls.launch)
        calls = np.flatnonzero(is_launch[traces.call_events]).tolist()
        runs = [launch.slowest for _, launch in sorted(scheduled.by_serial.items())]
        if not calls:
            raise InputError(f"{self._command[0]} launched no kernel; check its arguments")
        if not scheduled.complete:
            raise PimfastError(
                "a kernel faulted, or its tasklets wait for one another in an order that holds "
                "only in the simulator; run it under `pimfast trace` to see any fault"
            )
        if len(runs) != len(calls):
            raise InputError(
                f"the trace has {len(calls)} launches, but {len(runs)} kernels ran; "
                "analyse a run in which no launch fails"
            )
        if self._function and not any(run.tallies[Tally.CALLS] for run in runs):
            raise InputError(
                f"no kernel called {self._function}; check the name in {option('function')}"
            )
        return [
            TimedLaunch(
                call, traces.sites[sites[call]], run, run.cycles / self._target.frequency_mhz
            )
            for call, run in zip(calls, runs, strict=True)
        ]

    def _analyse(self, launches: Iterable[TimedLaunch]) -> Analysis:
        runs = [launch.slowest for launch in launches]
        return analyse_runs(runs, self._function or "main", len(runs), self._target)
