"""Analysing the kernels of a whole application, which runs under the simulator."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path

import numpy as np

from pimfast._api.upmem.machine import MachineSource
from pimfast._errors import InputError, option
from pimfast._io.programs import Failure
from pimfast._io.units import KERNEL_US
from pimfast._kernel._native import DpuRun
from pimfast._kernel.analysis import Analysis
from pimfast._kernel.upmem.counting import KernelCounter
from pimfast._kernel.upmem.roofs import analyse_runs
from pimfast._kernel.upmem.slots import Tally
from pimfast._kernel.upmem.target import DpuTarget
from pimfast._parse.lines import pairs_field
from pimfast._parse.logs import read_traces
from pimfast._parse.traces import sites_of_calls
from pimfast._trace.grids import Point
from pimfast._trace.log_file import write_lines
from pimfast._trace.runs import Builder, ProgramRun, TracedProgram
from pimfast._trace.upmem.toolchain import sizing_variables, toolchain_environment


@dataclass(frozen=True)
class ApplicationRun:
    # The run's log, in which each launch has its time and its counts.
    log: Path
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
        self._application = TracedProgram(
            command,
            toolchain_environment(machine=machine),
            builds,
            folder=working_folder or Path(),
            workload_variables=sizing_variables,
        )
        self._function, self._folder = None if function == "main" else function, folder
        self._counter = KernelCounter(target, self._function, folder, only_slowest=False)
        self._build, self._numbers = Builder(), count()

    def run(self, point: Point) -> ApplicationRun:
        run = ProgramRun(self._application, point, quiet=True)
        counted = self._build(run) or self._counter.run(run)
        if isinstance(counted, Failure):
            raise InputError(f"{pairs_field(point)}: {counted}" if point else str(counted))
        if not counted.slowest:
            program = self._application.command[0]
            raise InputError(f"{program} launched no kernel; check its arguments")
        if self._function and not any(each.tallies[Tally.CALLS] for each in counted.slowest):
            raise InputError(
                f"no kernel called {self._function}; check the name in {option('function')}"
            )
        log = write_lines(self._folder / f"run-{next(self._numbers)}.log", counted.lines)
        traces, by_site = read_traces(log), defaultdict(list)
        launches = np.isfinite(traces.measurements[KERNEL_US])
        for site, slowest in zip(sites_of_calls(traces)[launches], counted.slowest, strict=True):
            by_site[traces.sites[site]].append(slowest)
        analyses = tuple(
            replace(self._analyse(own), site=site.location, kernel=site.kernel)
            for site, own in by_site.items()
        )
        return ApplicationRun(log, replace(self._analyse(counted.slowest), launches=analyses))

    def _analyse(self, runs: Sequence[DpuRun]) -> Analysis:
        return analyse_runs(runs, self._function or "main", len(runs), self._counter.target)
