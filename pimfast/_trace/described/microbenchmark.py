"""Running the program that makes each call of a described SDK, for `calibrate`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from pimfast._api.description import Api
from pimfast._errors import InputError, PimfastError
from pimfast._io.files import temporary_folder
from pimfast._io.programs import run_command
from pimfast._io.types import StrPath
from pimfast._trace.described.functions import tracing_of
from pimfast._trace.described.toolchain import source_folder
from pimfast._trace.grids import Point
from pimfast._trace.runs import TracedProgram, TraceReport, trace_runs

SIZES_B = tuple(8 * 2**power for power in range(26))


def has_microbenchmark(api: Api) -> bool:
    return "microbenchmark" in tracing_of(api)


def run_microbenchmark(
    api: Api,
    bare: TracedProgram,
    output: StrPath,
    sizes_B: Sequence[int],
    repetitions: int,
    progress: bool = False,
) -> TraceReport:
    """Trace each size in a process of its own, whose memory is as fresh as an application's."""
    if not has_microbenchmark(api):
        raise InputError(
            f"the description of {api.name} has no microbenchmark; trace a program that makes "
            "each call at several sizes, and give calibrate that log"
        )
    sources = source_folder(api, Path(bare.environment["PIMFAST_TOOLCHAIN"]))
    words = [entry.text() for entry in tracing_of(api)["microbenchmark"].elements()]
    build = [str(sources / word) if (sources / word).is_file() else word for word in words]
    with temporary_folder() as folder:
        if failure := run_command(build, bare.environment, folder=folder, quiet=True):
            raise PimfastError(
                f"the microbenchmark failed to build; install the headers of {api.name}: {failure}"
            )
        points: list[Point] = [
            {"n_bytes": size_B, "repetition": repetition}
            for repetition in range(repetitions)
            for size_B in sizes_B
        ]
        application = replace(
            bare, command=["./host", "{n_bytes}"], name="microbenchmark", folder=folder
        )
        report = trace_runs(
            application, points, output, replace=True, quiet=True, progress=progress
        )
    if not report.n_traced:
        raise PimfastError(f"no run of the microbenchmark finished: {report.failures[0]}")
    return report
