"""The price of one real run, without a model."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from pimfast._api.default import DEFAULT_API
from pimfast._api.hardware import Hardware
from pimfast._api.upmem.machine import MachineSource, as_hardware
from pimfast._calibrate.launches import timed_kernels
from pimfast._errors import InputError, PimfastError, listed, option
from pimfast._io.checks import checked_mapping, checked_names
from pimfast._io.files import input_files, temporary_folder
from pimfast._io.notes import (
    IN_HOST_TIME,
    NO_LOWER_BOUND,
    Note,
    as_sentence,
    note,
    weightiest_first,
)
from pimfast._io.programs import Failure, own_programs
from pimfast._io.types import Floats, Positions, StrPath, Value
from pimfast._io.units import HOST_AFTER_US, HOST_US, KERNEL_US, LATENCY, SUBMIT_US, format_duration
from pimfast._kernel.upmem.counting import KernelCounter
from pimfast._kernel.upmem.target import DpuTarget
from pimfast._model.calls import upper_end
from pimfast._model.loading import as_platform
from pimfast._model.platform import Platform
from pimfast._model.regions import Call, Region
from pimfast._model.selection import selected_calls
from pimfast._modelling.cpu_times import CpuRun, run_on_cpu, whole_process_note
from pimfast._parse.gaps import host_span, host_times
from pimfast._parse.logs import as_traces
from pimfast._parse.omissions import omissions_in
from pimfast._parse.traces import (
    Traces,
    are_calls_to,
    calls_within,
    device_of,
    on_hardware,
    sites_of_calls,
)
from pimfast._place.options import device_name
from pimfast._predict.caveats import host_decides_note, host_span_note, setup_notes
from pimfast._predict.estimate import Estimate
from pimfast._predict.logged_run import OwnTimes, price_run
from pimfast._predict.timeline import Timeline
from pimfast._public.analysis import dpu_target
from pimfast._public.modelling import as_cpus
from pimfast._public.toolchain import bare_application, chosen_api
from pimfast._times.modelled import with_hardware_ratio
from pimfast._trace.commands import Command, as_builds, as_words, fill_in, working_folder
from pimfast._trace.grids import grid_points
from pimfast._trace.log_file import LogFile, write_lines
from pimfast._trace.runs import ProgramRun

# A CPU program is run again while it has taken less than so long, and its best time counts.
_MOST_CPU_RUNS, _CPU_REPEAT_S = 3, 2


def estimate(
    command: Command | StrPath | Traces,
    *,
    build: str | Sequence[Command] = (),
    cpu: Command | Mapping[str, Command] | None = None,
    platform: Platform | StrPath | None = None,
    machine: MachineSource = None,
    parameters: Mapping[str, Value] | None = None,
    costs: Mapping[str, int] | None = None,
    without_host: Sequence[str] | None = None,
    log: StrPath | None = None,
    folder: StrPath | None = None,
    api: StrPath | None = None,
    null_device: bool | None = None,
) -> Estimate:
    """Run an application once on its real input, and say what that would take on hardware.

    Args:
        command: The program and its arguments. Or the path of a log or of a GPU's profile, which
            is priced instead.
        build: A command, or a list of them, to run first.
        cpu: A program that does the same work on the CPU, or several by name. Each is timed here.
        platform: As for `Predictor`. Without one, a profile is played at its own times.
        machine: As for `execute`.
        parameters: As for `execute`.
        costs: Operations' issue slots, over the bundled DPU's.
        without_host: As for `Predictor`.
        log: A log that gets the run with its kernels' times, so that it can be priced again.
        folder: Where the commands run. It does not affect a log's path.
        api: As for `execute`.
        null_device: As for `execute`.

    Returns:
        The time of the SDK, the kernels and the host's code, with the CPU's beside them.

    Examples:
        >>> found = pimfast.estimate("./host 64 1000000 5", build="make", cpu="./cpu 1000000 5")
        >>> found.includes_kernel_time, found.total_us > found.sdk_us
        (True, True)
    """
    target, cpus, place = dpu_target(costs), as_cpus(cpu), working_folder(folder)
    left_out = () if without_host is None else checked_names("without_host", without_host)
    stated = checked_mapping("costs", costs, '{"expf": 40}')
    point, *others = grid_points(parameters, ())
    if others:
        raise InputError(f"{option('parameters', '-p')} has several values; one run takes one each")
    with temporary_folder() as scratch, own_programs():
        if (source := _log_in(command)) is not None:
            if as_builds(build) or log is not None or stated or point:
                raise InputError(
                    "a log is priced as it is; leave out what builds or runs a program"
                )
            traces = as_traces(source, api=api)
            submit_us = traces.measurements.get(SUBMIT_US)
            is_replayed = (
                platform is None and submit_us is not None and np.isfinite(submit_us).all()
            )
            hardware = as_hardware(machine, traces.api)
            prices = None if is_replayed else as_platform(platform, traces.api)
        else:
            assert not isinstance(command, Traces)
            given = [command] if isinstance(command, os.PathLike) else command
            chosen, words = chosen_api(api), as_words("the command", given)
            hardware, prices = as_hardware(machine, chosen), as_platform(platform, chosen)
            bare = bare_application(chosen, None, machine, weave=True, null_device=null_device)
            application = replace(bare, command=words, builds=as_builds(build), folder=place)
            inputs = input_files(application, machine, platform, api)
            kept = None if log is None else LogFile(log, replace=False, inputs=inputs)
            is_simulated = chosen.name == DEFAULT_API.name
            counter = (
                KernelCounter(target, None, scratch, only_slowest=True) if is_simulated else None
            )
            lines = _run(ProgramRun(application, point, quiet=True), counter, kept)
            traces = as_traces(write_lines(scratch / "run.log", lines), api=chosen)
        on_cpu = {name: _time_on_cpu(name, fill_in(c, point), place) for name, c in cpus.items()}
    return _priced(traces, prices, hardware, target, on_cpu, left_out)


def _log_in(command: object) -> Traces | StrPath | None:
    """Return the log that stands in the place of a command: a file that is not a program."""
    if isinstance(command, Traces):
        return command
    words = command if isinstance(command, list | tuple) else [command]
    if len(words) != 1 or not isinstance(path := words[0], str | os.PathLike):
        return None
    is_data = os.path.isfile(path) and not os.access(path, os.X_OK)  # noqa: PTH113
    return path if is_data or ".log" in Path(path).suffixes else None


def _run(run: ProgramRun, counter: KernelCounter | None, log: LogFile | None) -> list[str]:
    lines = run.build() or (counter.lines(run) if counter else run.lines())
    if isinstance(lines, Failure):
        raise PimfastError(str(lines))
    if log:
        log.add_run(lines, run.id, run.summary, None)
    return lines


def _time_on_cpu(name: str, command: Sequence[str], folder: Path) -> CpuRun:
    runs: list[CpuRun] = []
    while len(runs) < _MOST_CPU_RUNS and sum(run.wall_s for run in runs) < _CPU_REPEAT_S:
        if isinstance(run := run_on_cpu(command, folder, math.inf), Failure):
            raise PimfastError(f"CPU {name} failed; check its command\n{run}")
        runs.append(run)
    return min(runs, key=lambda run: run.time_us)


def _priced(
    traces: Traces,
    platform: Platform | None,
    machine: Hardware,
    target: DpuTarget,
    on_cpu: Mapping[str, CpuRun],
    left_out: Sequence[str],
) -> Estimate:
    positions, cpu_us = _finished_calls(traces), {n: run.time_us for n, run in on_cpu.items()}
    whole = [name for name, run in on_cpu.items() if run.reported_us is None]
    is_whole = 0 < len(whole) == len(on_cpu)
    span, notes = host_span(traces, is_whole=is_whole), list[Note]()
    host_us = _without(host_times(traces, span), traces, left_out)
    is_counted = KERNEL_US in traces.measurements and not traces.api.has_streams
    kernel_us = (
        traces.measurements.get(KERNEL_US, np.zeros(len(traces.call_events)))
        if is_counted or platform is None
        else _timed(traces, platform, machine)
    )
    residuals = with_hardware_ratio((), target.measured_ratio) if is_counted else ()
    priced = price_run(
        traces, positions, OwnTimes(kernel_us, residuals, host_us), platform, machine
    )
    is_launch = are_calls_to(traces, traces.api.calls.launch)[traces.call_events[positions]]
    has_kernels = bool(np.isfinite(kernel_us[positions][is_launch]).all())
    if is_launch.any():
        origins = "modelled" if is_counted else "measured"
        notes.append(
            note("kernel time", origins=origins) if has_kernels else note("no kernel time")
        )
    notes.append(host_span_note(span) if HOST_US in traces.measurements else note("no host time"))
    if (n_runs := sum(HOST_AFTER_US in run.measurements for run in traces.runs)) > 1:
        notes.append(note("several runs", count=n_runs))
    notes += [as_sentence(whole_process_note(f"CPU {name}", is_whole)) for name in whole]
    measured_on, total_us = device_of(traces)[0], math.fsum(priced.parts_us)
    device = device_name(platform) if platform else measured_on
    if platform is None:
        span_us = sum(float(remark.get("span_us", 0)) for remark in traces.remarks)
        notes.append(note("own times", format_duration(span_us)))
    elif (
        measured_on and has_kernels and is_launch.any() and measured_on not in platform.description
    ):
        notes.append(note("other device", measured_on))
    omissions = omissions_in(traces.remarks)
    notes += [*map(as_sentence, omissions), *setup_notes(traces.api)]
    if traces.api.has_streams and not on_hardware(traces).all():
        notes.append(note("kernels skipped", cause=note("null device")))
    sites: tuple[dict[str, Any], ...] = tuple(
        {"call": Call(site.call, kernel=site.kernel).label, "site": site.location, "count": int(n)}
        | dict(zip(("sdk_us", "kernel_us", "host_us"), map(float, times), strict=True))
        for site, (n, *times) in priced.sites.items()
    )
    if cpu_us and total_us - priced.parts_us[2] < min(cpu_us.values()) < total_us:
        gaps = {str(site["site"]): float(site["host_us"]) for site in sites}
        notes.append(host_decides_note(device, priced.parts_us[2], gaps))
    ordered = weightiest_first([*notes, *priced.notes])
    timeline = Timeline(priced.events, total_us, ordered, traces.inputs, _has_setup=True)
    is_open = any(omission.kind not in IN_HOST_TIME for omission in omissions)
    high_us = math.inf if is_open else max(float(upper_end(priced.interval[1])), total_us)
    may_be_quicker = any(omission.kind in NO_LOWER_BOUND for omission in omissions)
    interval = (0 if may_be_quicker else min(priced.interval[0], total_us), high_us)
    return Estimate(
        *priced.parts_us, total_us, interval, cpu_us, sites, has_kernels, device, ordered, timeline
    )


def _finished_calls(traces: Traces) -> Positions:
    """Return the positions of all calls but those of runs that failed."""
    ranges = [(run.gap_start, run.gap_stop) for run in traces.runs]
    positions = np.flatnonzero(calls_within(traces, ranges or [(0, len(traces.call_events))]))
    if not len(positions):
        raise InputError(
            f"{listed(traces.files)}: holds no SDK call; give a log from `pimfast trace`, or "
            "a program that can be run"
        )
    return positions


def _timed(traces: Traces, platform: Platform, machine: Hardware) -> Floats:
    """Return each launch's kernel time if the log comes from hardware, and otherwise NaN."""
    if LATENCY not in traces.measurements or not on_hardware(traces).any():
        return np.full(len(traces.call_events), np.nan)
    return timed_kernels(traces, platform, machine)[0]


def _without(
    times: dict[str, Floats], traces: Traces, selectors: Sequence[str]
) -> dict[str, Floats]:
    """Take out the host's code at the calls that some lines or names select."""
    calls = [Call(site.call, site.location, site.kernel) for site in traces.sites]
    chosen = selected_calls(traces.api, [Region("the run", {}, repeated=tuple(calls))], selectors)
    is_kept = np.array([call not in chosen for call in calls])[sites_of_calls(traces)]
    return {where: times_us * is_kept for where, times_us in times.items()}
