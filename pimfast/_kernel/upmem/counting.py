"""Running an application with counters in its kernels, and writing their counts into its log."""

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from pimfast._errors import InputError, PimfastError
from pimfast._io.programs import Failure
from pimfast._io.units import KERNEL_US
from pimfast._kernel._native import DpuRun, Launch
from pimfast._kernel.upmem.compiler import twin_variables
from pimfast._kernel.upmem.probe import run_on_dpus
from pimfast._kernel.upmem.slots import Tally
from pimfast._kernel.upmem.target import DpuTarget
from pimfast._trace.runs import ProgramRun

# How the recorder says which launch a line is: by its process, and its place among that one's.
_LAUNCH = re.compile(r" launch=(\d+):(\d+)")


@dataclass(frozen=True)
class CountedRun:
    # The run's log, in which each launch has its time and its counts.
    lines: list[str]
    # The slowest DPU of each launch, in the order of the log.
    slowest: list[DpuRun]


class KernelCounter:
    """Counts and schedules the kernels of runs. It keeps its files in `folder`.

    With `only_slowest`, it schedules only the DPU of each rank that has the most to do.
    """

    def __init__(
        self, target: DpuTarget, function: str | None, folder: Path, *, only_slowest: bool
    ) -> None:
        self.target, self._folder = target, folder
        self._twins = twin_variables(target, function, folder, only_slowest=only_slowest)

    def run(self, run: ProgramRun) -> CountedRun | Failure:
        lines, scheduled = run_on_dpus(
            self._folder, lambda variables: run.lines(self._twins | variables), self.target
        )
        if isinstance(lines, Failure):
            return lines
        if not scheduled.complete:
            raise PimfastError(
                "a kernel faulted, or its tasklets wait for one another in an order that holds "
                "only in the simulator; run it under `pimfast trace` to see any fault"
            )
        by_serial, slowest = scheduled.by_serial, []

        def counts_of(mark: re.Match[str]) -> str:
            if (launch := by_serial.get((int(mark[1]), int(mark[2])))) is None:
                raise InputError(
                    "a launch in the trace ran no kernel that could be counted; "
                    "analyse a run on the simulator, in which no launch fails"
                )
            slowest.append(launch.slowest)
            return "".join(f" {name}={x:.10g}" for name, x in self._measured(launch).items())

        return CountedRun([_LAUNCH.sub(counts_of, line) for line in lines], slowest)

    def lines(self, run: ProgramRun) -> list[str] | Failure:
        """Make a run, and return its log alone."""
        counted = self.run(run)
        return counted if isinstance(counted, Failure) else counted.lines

    def _measured(self, launch: Launch) -> dict[str, float]:
        run = launch.slowest
        # The DPU with the most to do may have had too long a log to be the one that was scheduled.
        scale = launch.bound_cycles / (launch.scheduled_bound_cycles or 1) or 1
        moved_B = Counter({size: size * n for size, n in run.transfers_by_bytes.items()})
        return {
            KERNEL_US: scale * run.cycles / self.target.frequency_mhz,
            "counted_instructions": scale * sum(run.tallies[: Tally.FLOPS]),
            "counted_tasklet_cycles": scale * run.critical_cycles,
            "counted_dma_cycles": scale * run.dma_cycles,
            "counted_mutex_cycles": scale * run.mutex_cycles,
            "counted_tasklets": run.tasklets,
            "counted_block_B": max(moved_B, key=moved_B.__getitem__, default=0),
        }
