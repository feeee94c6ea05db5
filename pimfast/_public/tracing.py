"""Building and running applications so that their SDK calls are recorded."""

import dataclasses
import shlex
from collections.abc import Sequence

from pimfast._api.upmem.machine import MachineSource
from pimfast._errors import InputError, PimfastError
from pimfast._io.checks import checked_number, checked_path, checked_text
from pimfast._io.files import check_output, input_files
from pimfast._io.programs import own_programs, run_attached
from pimfast._io.types import StrPath
from pimfast._public.toolchain import bare_application, chosen_api
from pimfast._trace.commands import Command, as_builds, as_words, fill_in, working_folder
from pimfast._trace.grids import Grid, grid_points
from pimfast._trace.runs import TraceReport, trace_runs
from pimfast._trace.sensors import HWMON, POWERCAP, sensor_environment


def execute(
    command: Command,
    *,
    sdk: StrPath | None = None,
    machine: MachineSource = None,
    weave: bool = True,
    folder: StrPath | None = None,
    check: bool = True,
    parameters: Grid | None = None,
    api: StrPath | None = None,
    null_device: bool | None = None,
) -> int:
    """Run a command, such as an application's build, with the tracing toolchain in place.

    Args:
        command: Its words, or a line that is split into them. No shell runs it.
        sdk: The folder of a real UPMEM SDK. The default is the simulator.
        machine: The simulated machine. The default is 40 ranks of 64 DPUs.
        weave: Whether to use AspectC++ if it is installed.
        folder: Where the command runs. The default is the current folder.
        check: Whether a status other than 0 raises `PimfastError`.
        parameters: One value for each parameter, which the command may mention as `{name}`.
            `n_dpus` or `n_ranks` is what a program gets that takes all DPUs.
        api: The SDK, as a bundled name or the path of a description. The default is UPMEM's.
        null_device: For CUDA, whether to run on a device that skips kernels. The default is to
            do so on a machine without a GPU.

    Returns:
        The exit status, as a shell reports it.

    Examples:
        >>> pimfast.execute("make --silent")
        0
    """
    words, place = as_words("the command", command), working_folder(folder)
    bare = bare_application(chosen_api(api), sdk, machine, weave=weave, null_device=null_device)
    point, *others = grid_points(parameters, ())
    if others:
        raise InputError("exec runs one workload; give each parameter one value, or use trace")
    words = fill_in(words, point) if point else words
    status = run_attached(
        words, {**bare.environment, **bare.workload_variables(point)}, folder=place
    )
    status = status if status >= 0 else 128 - status
    if check and status:
        raise PimfastError(f"{shlex.join(words)} exited with status {status}; see its output")
    return status


def trace(
    command: Command,
    output: StrPath,
    *,
    parameters: Grid | None = None,
    build: str | Sequence[Command] = (),
    name: str | None = None,
    replace: bool = False,
    timeout_s: float | None = None,
    energy: bool | StrPath = False,
    temperature: bool | StrPath = False,
    sdk: StrPath | None = None,
    machine: MachineSource = None,
    weave: bool = True,
    folder: StrPath | None = None,
    progress: bool = False,
    api: StrPath | None = None,
    null_device: bool | None = None,
    wait: bool = True,
) -> TraceReport:
    """Record the SDK calls of one run, or of a grid of runs.

    A grid hides the program's output, and goes on after a failure, with a warning. It skips the
    runs that the log holds, once a few of them have shown that the program is still the same. A
    single run that fails raises `PimfastError`.

    Args:
        command: The program and its arguments, which may mention parameters as `{name}`.
        output: The log to add to. A name that ends in .gz, .xz, .bz2 or .zst makes it compressed.
        parameters: The values of each parameter. The program runs once for each combination.
        build: A command, or a list of them, to run first, and again when a value in it changes.
        name: The name of the region. The default is that of the program.
        replace: Whether to start the log afresh.
        timeout_s: The seconds after which a command is stopped.
        energy: Whether to record each region's energy, or the folder of the counters, or
            "nvml" or "nvml:N" for a GPU.
        temperature: Whether to record its temperature, or its sensors, as for `energy`.
        sdk: As for `execute`.
        machine: As for `execute`.
        weave: As for `execute`.
        folder: Where the commands run. It does not affect `output`.
        progress: Whether a grid shows a bar.
        api: As for `execute`.
        null_device: As for `execute`.
        wait: For an SDK with streams, whether each call's time includes the work that it queues,
            as `calibrate` needs. Without it, the program overlaps its work as it does untraced.

    Returns:
        What was added. It serves as the log's path.

    Examples:
        >>> grid = {"n_dpus": [1, 3], "n": [5000, 7001]}
        >>> log = pimfast.trace("./host {n_dpus} {n} 1", "grid.log", parameters=grid, build="make")
        >>> log.n_traced
        4
    """
    if timeout_s is not None:
        checked_number("the timeout", timeout_s, "a positive number of seconds", 1e-9, 1e9)
    builds = as_builds(build)
    points = grid_points(parameters, builds)
    sensors = sensor_environment(
        _sensors("energy", energy, POWERCAP), _sensors("temperature", temperature, HWMON)
    )
    words = as_words("the command", command)
    bare = bare_application(
        chosen_api(api), sdk, machine, weave=weave, null_device=null_device, wait=wait
    )
    application = dataclasses.replace(
        bare,
        command=words,
        environment={**bare.environment, **sensors},
        builds=builds,
        name=None if name is None else checked_text("name", name),
        folder=working_folder(folder),
        timeout_s=timeout_s,
    )
    is_grid = len(points) > 1
    check_output(output, input_files(machine, api))
    with own_programs():
        report = trace_runs(
            application,
            points,
            output,
            replace=replace,
            quiet=is_grid,
            progress=progress and is_grid,
        )
    if report.failures and not is_grid:
        raise PimfastError(f"{report.failures[0]}; {report.path} notes the failed run")
    return report


def _sensors(name: str, wanted: bool | StrPath | None, usual: str) -> str | None:
    if wanted is None or isinstance(wanted, bool):
        return usual if wanted else None
    return checked_path(name, wanted)
