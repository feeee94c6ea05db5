"""Analysing the kernels of a whole application, which runs under the simulator."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pimfast._errors import InputError, PimfastError
from pimfast._model.calls import LAUNCH
from pimfast._parse.logs import read_traces
from pimfast._parse.traces import Site, Traces
from pimfast._roofline._native import DpuRun, Launches
from pimfast._roofline.analysis import Analysis
from pimfast._roofline.dpu.compiler import KernelCompiler
from pimfast._roofline.dpu.probe import run_on_dpus
from pimfast._roofline.dpu.roofs import analyse_runs
from pimfast._roofline.dpu.slots import Tally
from pimfast._roofline.targets import DpuTarget
from pimfast._trace.commands import fill_in
from pimfast._trace.runs import Application, Point, trace_runs
from pimfast._trace.toolchain import toolchain_environment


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
    by_site: dict[Site, Analysis]


class ApplicationBuild:
    """Build and run commands, which may mention parameters as `{name}`."""

    def __init__(
        self,
        builds: Sequence[Sequence[str]],
        command: Sequence[str],
        target: DpuTarget,
        function: str | None,
        folder: Path,
    ) -> None:
        self._builds, self._command, self._target, self._folder = builds, command, target, folder
        self._compiler = KernelCompiler(target, function, folder)
        self._environment = toolchain_environment() | {
            "PIMFAST_KERNEL_CC": str(self._compiler.path)
        }
        self._built: list[list[str]] = []

    def run(self, point: Point) -> ApplicationRun:
        log = self._folder / "calls.log"
        wanted = [fill_in(build, point) for build in self._builds]
        builds, self._built = self._builds if wanted != self._built else (), wanted

        def trace(variables: dict[str, str]) -> list[str]:
            application = Application(self._command, self._environment | variables, builds)
            return trace_runs(application, [point], log, replace=True, quiet=True).failures

        failures, scheduled = run_on_dpus(self._folder, trace, self._target)
        if failures:
            raise InputError(failures[0])
        traces = read_traces(log)
        launches = self._timed(traces, scheduled)
        by_site = defaultdict(list)
        for launch in launches:
            by_site[launch.site].append(launch)
        analyses = {site: self._analyse(own) for site, own in by_site.items()}
        return ApplicationRun(traces, launches, self._analyse(launches), analyses)

    def _timed(self, traces: Traces, scheduled: Launches) -> list[TimedLaunch]:
        sites = traces.event_sites[traces.call_events]
        is_launch = np.array([site.call == LAUNCH for site in traces.sites], dtype=np.bool_)
        calls = np.flatnonzero(is_launch[sites]).tolist()
        runs = [launch.slowest for _, launch in sorted(scheduled.by_serial.items())]
        if not calls:
            raise InputError(f"{self._command[0]} launched no kernel; check its arguments")
        if not scheduled.complete:
            raise PimfastError(
                "a kernel faulted, or its tasklets wait for one another in an order that holds "
                "only in the simulator; run it under `pimfast trace` to see any fault"
            )
        if scheduled.builds != [self._compiler.build] or len(runs) != len(calls):
            raise InputError(
                "a kernel ran that was not compiled for this analysis; give a --build command "
                "that compiles every kernel anew, such as 'make -B'"
            )
        if self._compiler.function and not any(run.tallies[Tally.CALLS] for run in runs):
            raise InputError(
                f"no kernel called {self._compiler.function}; check the name after --function"
            )
        return [
            TimedLaunch(
                call, traces.sites[sites[call]], run, run.cycles / self._target.frequency_mhz
            )
            for call, run in zip(calls, runs, strict=True)
        ]

    def _analyse(self, launches: Iterable[TimedLaunch]) -> Analysis:
        runs = [launch.slowest for launch in launches]
        return analyse_runs(runs, self._compiler.function or "main", len(runs), self._target)
