"""Timing every SDK call over DPU counts and sizes, for `calibrate`."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from pimfast._api.upmem.machine import UPMEM, MachineSource
from pimfast._errors import InputError, PimfastError
from pimfast._io.checks import checked_count, checked_list, checked_path
from pimfast._io.files import temporary_folder
from pimfast._io.programs import run_command, run_tool
from pimfast._io.shipped import shipped_files, write_files
from pimfast._io.types import StrPath
from pimfast._trace.grids import Point
from pimfast._trace.runs import Application, TraceReport, trace_runs
from pimfast._trace.upmem.toolchain import KERNEL_COMPILER, toolchain_environment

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
    machine: MachineSource = None,
    dpu_counts: Sequence[int] = (1, 8, 32),
    rank_counts: Sequence[int] | None = None,
    sizes_B: Sequence[int] | None = None,
    repetitions: int = 3,
    progress: bool = False,
) -> TraceReport:
    """Time every SDK call over sizes of sets and transfers, for `calibrate`.

    It is tested on the simulator, and has not run on hardware.

    Args:
        output: The log to write, in place of any older one.
        sdk: The folder of the UPMEM SDK. The default is the simulator, whose timings say nothing
            of hardware.
        machine: The simulated machine.
        dpu_counts: Numbers of DPUs to allocate.
        rank_counts: Numbers of ranks to allocate. The default goes up to all that are free.
        sizes_B: The bytes for each DPU, as multiples of 8. The default is 8 to 2 MiB.
        repetitions: How often each call is timed.
        progress: Whether to show a bar.

    Returns:
        What was recorded. It serves as the log's path.
    """
    repetitions = checked_count("repetitions", repetitions)
    dpu_counts = _counts("dpu_counts", dpu_counts)
    rank_counts = None if rank_counts is None else _counts("rank_counts", rank_counts)
    sizes_B = _SIZES_B if sizes_B is None else _counts("sizes_B", sizes_B)
    for size in sizes_B:
        if size % 8 or size > UPMEM.capacities_B["MRAM"]:
            raise InputError(f"cannot transfer {size} bytes; give multiples of 8, up to 64Mi")
    checked_path("output", output)
    environment = toolchain_environment(sdk=sdk, machine=machine)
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
        application = Application(command, environment, name="microbenchmark", folder=folder)
        report = trace_runs(
            application, points, output, replace=True, quiet=True, progress=progress
        )
    if not report.n_traced:
        raise PimfastError("no run of the microbenchmark finished: " + "; ".join(report.failures))
    return report


def _counts(name: str, given: Sequence[int]) -> list[int]:
    return [checked_count(f"an item of {name}", count) for count in checked_list(name, given)]


def _free_ranks(folder: Path, environment: Mapping[str, str]) -> int:
    result = run_tool([folder / "host"], environment=environment)
    if result.returncode:
        raise PimfastError(f"no rank can be allocated: {result.stderr.strip()}")
    return int(result.stdout.split()[-1])
