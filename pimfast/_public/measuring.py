"""Timing this machine's SDK calls, for `calibrate`."""

from collections.abc import Sequence

from pimfast._api.default import DEFAULT_API
from pimfast._api.upmem.machine import MachineSource
from pimfast._errors import InputError, option
from pimfast._io.checks import checked_count, checked_list, checked_path
from pimfast._io.files import check_output, input_files
from pimfast._io.types import StrPath
from pimfast._public.toolchain import bare_application, chosen_api
from pimfast._trace.described.microbenchmark import run_microbenchmark
from pimfast._trace.runs import TraceReport
from pimfast._trace.upmem.microbenchmark import measure_sets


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
    api: StrPath | None = None,
    null_device: bool | None = None,
    device: str | int | None = None,
) -> TraceReport:
    """Time every SDK call over sizes of sets and transfers, for `calibrate`.

    It has run on UPMEM's simulator, CUDA's null device and PoCL, and not on DPUs or a GPU.

    Args:
        output: The log to write, in place of any older one.
        sdk: The folder of the UPMEM SDK. The default is the simulator, whose timings say nothing
            of hardware.
        machine: The simulated machine.
        dpu_counts: Numbers of DPUs to allocate.
        rank_counts: Numbers of ranks to allocate. The default goes up to all that are free.
        sizes_B: The bytes for each DPU, as multiples of 8. The default is 8 to 2 MiB, or
            for other SDKs to 1 GiB, as far as the memory allows.
        repetitions: How often each call is timed.
        progress: Whether to show a bar.
        api: As for `execute`. Other SDKs ignore `dpu_counts`.
        null_device: As for `execute`. Its timings say nothing of hardware.
        device: For CUDA and OpenCL, the device's number or a part of its name. The default is the
            first GPU, or else the first device.

    Returns:
        What was recorded. It serves as the log's path.
    """
    repetitions = checked_count("repetitions", repetitions)
    dpu_counts = _counts("dpu_counts", dpu_counts)
    rank_counts = None if rank_counts is None else _counts("rank_counts", rank_counts)
    sizes_B = None if sizes_B is None else _counts("sizes_B", sizes_B)
    check_output(checked_path("output", output), input_files(machine, api))
    chosen = chosen_api(api)
    bare = bare_application(chosen, sdk, machine, weave=True, null_device=null_device)
    if chosen.name == DEFAULT_API.name:
        if device is not None:
            raise InputError(f"{option('device')} is for other SDKs; name one with {option('api')}")
        return measure_sets(bare, output, dpu_counts, rank_counts, sizes_B, repetitions, progress)
    if rank_counts is not None:
        raise InputError(f"{chosen.name} has no ranks; leave their counts out")
    wanted = None if device is None else str(device)
    return run_microbenchmark(chosen, bare, output, sizes_B, repetitions, progress, wanted)


def _counts(name: str, given: Sequence[int]) -> list[int]:
    return [checked_count(f"an item of {name}", count) for count in checked_list(name, given)]
