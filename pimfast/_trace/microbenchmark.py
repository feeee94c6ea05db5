"""Timing every SDK call over DPU counts and sizes, for `calibrate`."""

import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from pimfast._errors import InputError, PimfastError
from pimfast._files import StrPath
from pimfast._model.machine import MRAM_B, Machine
from pimfast._trace.commands import run_command
from pimfast._trace.runs import Application, Point, trace_runs
from pimfast._trace.shipped import shipped_files, write_files
from pimfast._trace.toolchain import KERNEL_COMPILER, toolchain_environment

_RANK_COUNTS = (1, 2, 3, 4, 6, 8, 12, 16, 20, 24, 32)
_SIZES_B = tuple(8 * 4**power for power in range(10))
_BUILDS = (
    # The toolchain's search paths lead to dpu.h and libdpu.
    ("cc", "-O2", "-o", "host", "host.c", "-ldpu"),
    (KERNEL_COMPILER, "-O2", "-o", "kernel", "kernel.c"),
)


def measure_calls(
    output: StrPath,
    *,
    sdk: StrPath | None = None,
    machine: Machine | StrPath | None = None,
    dpu_counts: Sequence[int] = (1, 8, 32),
    rank_counts: Sequence[int] | None = None,
    sizes_B: Sequence[int] = _SIZES_B,
    repetitions: int = 3,
    progress: bool = False,
) -> None:
    """Write a log of the microbenchmark's calls, on the SDK in `sdk` or else on the simulator.

    It allocates each of `dpu_counts` and each of `rank_counts`, by default up to the whole machine.
    """
    for size in sizes_B:
        if size % 8 or not 0 < size <= MRAM_B:
            raise InputError(f"cannot transfer {size} bytes; give multiples of 8, up to 64Mi")
    if min(repetitions, *dpu_counts, *(rank_counts or ()), 1) < 1:
        raise InputError("counts of DPUs, ranks and repetitions start at 1")
    environment = toolchain_environment(sdk=sdk, machine=machine)
    with tempfile.TemporaryDirectory(prefix="pimfast-") as temporary:
        folder = Path(temporary)
        write_files(shipped_files("_trace/microbenchmark_program"), folder)
        for build in _BUILDS:
            if failure := run_command(build, environment, folder=folder, quiet=True):
                raise PimfastError(f"the microbenchmark failed to build: {failure}")
        if rank_counts is None:
            n_free = _free_ranks(folder, environment)
            rank_counts = [*(count for count in _RANK_COUNTS if count < n_free), n_free]
        points: list[Point] = [{"n_dpus": count, "n_ranks": 0} for count in dpu_counts]
        points += [{"n_dpus": 0, "n_ranks": count} for count in rank_counts]
        command = ["./host", "{n_dpus}", "{n_ranks}", str(repetitions), *map(str, sizes_B)]
        application = Application(command, environment, name="microbenchmark", folder=folder)
        tally = trace_runs(application, points, output, replace=True, quiet=True, progress=progress)
    if not tally.n_traced:
        raise PimfastError("no run of the microbenchmark finished: " + "; ".join(tally.failures))


def _free_ranks(folder: Path, environment: Mapping[str, str]) -> int:
    result = subprocess.run([folder / "host"], env=environment, capture_output=True, text=True)
    if result.returncode:
        raise PimfastError(f"no rank can be allocated: {result.stderr.strip()}")
    return int(result.stdout.split()[-1])
