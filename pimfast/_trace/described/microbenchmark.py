"""Running the program that makes each call of a described SDK, for `calibrate`."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from pimfast._api.description import Api
from pimfast._errors import InputError, PimfastError
from pimfast._io.files import temporary_folder
from pimfast._io.programs import Failure, run_command
from pimfast._io.types import StrPath
from pimfast._parse.logs import as_traces
from pimfast._parse.traces import device_of
from pimfast._trace.described.functions import tracing_of
from pimfast._trace.described.toolchain import source_folder
from pimfast._trace.grids import Point
from pimfast._trace.log_file import write_lines
from pimfast._trace.runs import ProgramRun, TracedProgram, TraceReport, trace_runs

_SIZES_B = tuple(8 * 2**power for power in range(28))
# A run holds about so many buffers of its size, on the host and on the device together.
_N_BUFFERS = 12


def has_microbenchmark(api: Api) -> bool:
    return "microbenchmark" in tracing_of(api)


def run_microbenchmark(
    api: Api,
    bare: TracedProgram,
    output: StrPath,
    sizes_B: Sequence[int] | None,
    repetitions: int,
    progress: bool = False,
    device: str | None = None,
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
        application = replace(
            bare,
            command=["./host", "{n_bytes}"],
            environment={**bare.environment, **({"PIMFAST_DEVICE": device} if device else {})},
            name="microbenchmark",
            folder=folder,
        )
        sizes_B = sizes_B or _sizes_that_fit(api, application)
        points: list[Point] = [
            {"n_bytes": size_B, "repetition": repetition}
            for repetition in range(repetitions)
            for size_B in sizes_B
        ]
        report = trace_runs(
            application, points, output, replace=True, quiet=True, progress=progress
        )
    if not report.n_traced:
        raise PimfastError(f"no run of the microbenchmark finished: {report.failures[0]}")
    return report


def _sizes_that_fit(api: Api, application: TracedProgram) -> list[int]:
    """Return the usual sizes, as far as the host and the device hold them. A first run tells."""
    lines = ProgramRun(application, {"n_bytes": _SIZES_B[0]}, quiet=True).lines()
    if isinstance(lines, Failure):
        raise PimfastError(f"the microbenchmark failed: {lines}")
    _, device_B = device_of(
        as_traces(write_lines(application.folder / "first.log", lines), api=api)
    )
    host_B = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    most_B = min(host_B, 2 * device_B or host_B) / _N_BUFFERS
    return [size_B for size_B in _SIZES_B if size_B <= most_B]
