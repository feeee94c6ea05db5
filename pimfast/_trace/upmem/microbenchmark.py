"""Timing every SDK call over DPU counts and sizes, for `calibrate`."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from pimfast._api.upmem.machine import UPMEM
from pimfast._errors import InputError, PimfastError
from pimfast._io.files import temporary_folder
from pimfast._io.programs import run_command, run_tool
from pimfast._io.shipped import shipped_files, write_files
from pimfast._io.types import StrPath
from pimfast._trace.grids import Point
from pimfast._trace.runs import TracedProgram, TraceReport, trace_runs
from pimfast._trace.upmem.toolchain import KERNEL_COMPILER

_RANK_COUNTS = (1, 2, 3, 4, 6, 8, 12, 16, 20, 24, 32)
_SIZES_B = tuple(8 * 4**power for power in range(10))
_BUILDS = (
    # The toolchain's search paths lead to dpu.h and libdpu.
    ("cc", "-O2", "-o", "host", "host.c", "-ldpu"),
    (KERNEL_COMPILER, "-O2", "-o", "kernel", "kernel.c"),
)


def measure_sets(
    bare: TracedProgram,
    output: StrPath,
    dpu_counts: Sequence[int],
    rank_counts: Sequence[int] | None,
    sizes_B: Sequence[int] | None,
    repetitions: int,
    progress: bool,
) -> TraceReport:
    sizes_B = _SIZES_B if sizes_B is None else sizes_B
    for size in sizes_B:
        if size % 8 or size > UPMEM.capacities_B["MRAM"]:
            raise InputError(f"cannot transfer {size} bytes; give multiples of 8, up to 64Mi")
    environment = bare.environment
    with temporary_folder() as folder:
        write_files(shipped_files("_trace/upmem/microbenchmark_program"), folder)
        for build in _BUILDS:
            if failure := run_command(build, environment, folder=folder, quiet=True):
                raise PimfastError(f"the microbenchmark failed to build: {failure}")
        if rank_counts is None:
            n_free = _free_ranks(folder, environment)
            rank_counts = [*(count for count in _RANK_COUNTS if count < n_free), n_free]
        points: list[Point] = [{"n_dpus": count, "n_ranks": 0} for count in dpu_counts]
        points += [{"n_dpus": 0, "n_ranks": count} for count in rank_counts]
        command = ["./host", "{n_dpus}", "{n_ranks}", str(repetitions), *map(str, sizes_B)]
        application = TracedProgram(command, environment, name="microbenchmark", folder=folder)
        report = trace_runs(
            application, points, output, replace=True, quiet=True, progress=progress
        )
    if not report.n_traced:
        raise PimfastError("no run of the microbenchmark finished: " + "; ".join(report.failures))
    return report


def _free_ranks(folder: Path, environment: Mapping[str, str]) -> int:
    result = run_tool([folder / "host"], environment=environment)
    if result.returncode:
        raise PimfastError(f"no rank can be allocated: {result.stderr.strip()}")
    return int(result.stdout.split()[-1])
