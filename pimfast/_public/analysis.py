"""Modelling the time of a function, or of an application's kernels."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from pimfast._api.hardware import Hardware
from pimfast._api.upmem.machine import MachineSource, as_hardware
from pimfast._errors import ON_COMMAND_LINE, InputError, option, warn
from pimfast._formula.formula import Formula
from pimfast._formula.tree import format_tree
from pimfast._io.checks import checked_count, checked_mapping, checked_text
from pimfast._io.figures import Picture
from pimfast._io.files import temporary_folder
from pimfast._io.notes import KERNEL_TIME
from pimfast._io.results import Report, Result, Row
from pimfast._io.types import StrPath
from pimfast._kernel.analysis import Analysis, summary_table
from pimfast._kernel.cpu.build import CpuBuild
from pimfast._kernel.cpu.target import CpuTarget, read_cpu_target
from pimfast._kernel.plot import draw_roofline
from pimfast._kernel.targets import MAX_CYCLES, target_document
from pimfast._kernel.toolchain import SOURCE_SUFFIXES, KernelProgram
from pimfast._kernel.upmem.application import ApplicationBuild
from pimfast._kernel.upmem.sources import FunctionBuild, KernelBuild, is_kernel, with_host_library
from pimfast._kernel.upmem.target import DpuTarget, read_dpu_target
from pimfast._model.behaviour import BehaviourModel, select_region, without_checks_of
from pimfast._model.loading import as_behaviour
from pimfast._model.regions import Region, calls_in
from pimfast._parse.lines import pairs_field
from pimfast._parse.logs import Paths, as_traces, flat_paths
from pimfast._parse.traces import Traces
from pimfast._report.pseudo_code import assignment
from pimfast._times.modelled import check_grid, with_modelled_cpu_time
from pimfast._times.observed import observed_regions
from pimfast._times.upmem.kernels import with_counted_kernels
from pimfast._trace.commands import (
    Command,
    as_builds,
    as_words,
    fill_in,
    split_words,
    working_folder,
)
from pimfast._trace.grids import Grid, Point, grid_points
from pimfast._trace.upmem.toolchain import sizing_variables


@dataclass(frozen=True)
class Analyses(Result):
    """The analyses of one run or of a grid. Its table has a row for each run.

    Attributes:
        runs: The analysis of each.
        app: The model that was given as `attach`, with the times added; else None.
        notes: Each formula that was attached, with its error.
    """

    runs: tuple[Analysis, ...]
    app: BehaviourModel | None
    notes: tuple[str, ...]

    def to_dict(self) -> dict[str, Any]:
        """Return the runs and the notes, as nested dicts and lists. The model has `save`."""
        return {"runs": [run.to_dict() for run in self.runs], "notes": list(self.notes)}

    def plot(self, path: StrPath) -> Picture:
        """Draw the extended roofline. A grid also shows each run's time and where it lies.

        Args:
            path: A .png, .svg or .pdf file.

        Returns:
            The picture.
        """
        draw_roofline(self.runs, path)
        return Picture(path)

    def _rows(self) -> Iterable[Row]:
        return [
            {
                **run.workload,
                "calls": run.calls,
                "cycles": run.cycles,
                "time_us": run.time_us,
                "bound": run.bound,
            }
            for run in self.runs
        ]

    def _report(self, most_rows: int | None = None) -> Report:
        first, *others = self.runs
        if others:
            yield summary_table("workload", [(pairs_field(r.workload), r) for r in self.runs])
        else:
            yield from first._report()  # noqa: SLF001
        yield from ["", *self.notes] if self.notes else []


def analyse_function(
    sources: Paths,
    function: str | None = None,
    *,
    target: StrPath,
    arguments: Command = (),
    parameters: Grid | None = None,
    cflags: Command = (),
    cache: Literal["warm", "cold"] | None = None,
    costs: Mapping[str, int] | None = None,
    attach: BehaviourModel | StrPath | None = None,
    region: str | None = None,
) -> Analyses:
    """Build a C or C++ program with clang, run it, and model one function's time on a processor.

    Args:
        sources: The source file, or a list of them, with a `main`.
        function: The function to analyse. For a DPU kernel the default is `main`.
        target: A bundled processor, such as "zen4" or "upmem-dpu", or the path of a description.
        arguments: The program's arguments, which may mention parameters as `{name}`.
        parameters: The values of each parameter. The program runs once for each combination.
        cflags: Flags for clang, as one line or a list.
        cache: The state of a CPU's caches at each call. The default is "warm".
        costs: Operations' latencies in cycles, or their issue slots on a DPU, over the target's.
        attach: A behaviour model, or its path, that gets the time, fitted over `parameters`, as a
            way to use the CPU. The file is not changed.
        region: The region that gets it, if the model has several.

    Returns:
        The analysis of each run, and with `attach` the new model.
    """
    processor, points = load_target(target, costs), _points(parameters, (), attach)
    app = None if attach is None else as_behaviour(attach)
    chosen = select_region(app, region) if app else None
    if app and (isinstance(processor, DpuTarget) or processor.frequency_mhz is None):
        raise InputError(
            f"{option('attach')} takes CPU time from a source file on a target with a clock, such "
            f"as zen4, and kernel time from an application, "
            f"with {option('analyse_kernels', '--build')}"
        )
    program = KernelProgram(
        _source_files(sources),
        "main" if function is None else checked_text("function", function),
        tuple(split_words(option("cflags"), cflags)),
    )
    words = split_words("arguments", arguments)
    with temporary_folder() as folder:
        build = _build(program, processor, cache, folder, is_named=function is not None)
        found = [
            build.analyse(fill_in(words, point) if point else words, sizing_variables(point))
            for point in points
        ]
    runs = tuple(replace(run, workload=point) for run, point in zip(found, points, strict=True))
    if not (app and chosen):
        return Analyses(runs, None, ())
    samples = [(run.workload, run.time_us or 0) for run in runs]
    app = with_modelled_cpu_time(app, chosen, processor, samples)
    time = app.regions[chosen.name].cpu_times[processor.name]
    return Analyses(runs, app, tuple(_described(chosen, f"CPU {processor.name}", time, {})))


def analyse_kernels(
    command: Command,
    *,
    build: str | Sequence[Command] = (),
    target: StrPath = "upmem-dpu",
    parameters: Grid | None = None,
    function: str | None = None,
    costs: Mapping[str, int] | None = None,
    attach: BehaviourModel | StrPath | None = None,
    folder: StrPath | None = None,
    machine: MachineSource = None,
) -> Analyses:
    """Run an application on the simulator, and model the time of the kernels that it launches.

    Args:
        command: The host program with its arguments, which may mention parameters as `{name}`.
        build: A command, or a list of them, to run first, and again when a value in it changes.
        target: The bundled DPU, or the path of another's description.
        parameters: The values of each parameter. The program runs once for each combination.
        function: One function of the kernels to count alone.
        costs: Operations' issue slots, over the target's.
        attach: A behaviour model, or its path, whose launches get their times, fitted over
            `parameters`. The file is not changed.
        folder: Where the commands run. The default is the current folder.
        machine: The simulated machine. The default is 40 ranks of 64 DPUs.

    Returns:
        The analysis of each run, and with `attach` the new model.

    Examples:
        >>> pimfast.analyse_kernels("./host 1 250000 1", build="make").runs[0].bound
        'issue'
    """
    processor, builds = load_target(target, costs), as_builds(build)
    if not isinstance(processor, DpuTarget):
        raise InputError(
            f"{processor.name} is a CPU; name a source file, or give {option('target')} upmem-dpu"
        )
    if function is not None and checked_text("function", function) != "main" and attach is not None:
        raise InputError(
            f"a launch takes as long as its whole kernel; leave {option('function')} out"
        )
    app = None if attach is None else as_behaviour(attach)
    points, words = _points(parameters, builds, attach), as_words("the command", command)
    with temporary_folder() as own:
        built = ApplicationBuild(
            builds, words, processor, function, own, working_folder(folder), machine
        )
        found = [built.run(point) for point in points]
        traces = as_traces([run.log for run in found])
    runs = tuple(
        replace(run.total, workload=point) for run, point in zip(found, points, strict=True)
    )
    if app is None:
        return Analyses(runs, None, ())
    return Analyses(runs, *_with_kernels(app, traces, processor, as_hardware(machine)))


def _with_kernels(
    app: BehaviourModel, traces: Traces, target: DpuTarget, machine: Hardware
) -> tuple[BehaviourModel, tuple[str, ...]]:
    """Return the model with the time of each launch that ran, and lines that describe those."""
    launch, reached = app.api.calls.launch, set()
    for observed in observed_regions(app, traces, machine):
        for site in (site for site in observed.sites if site.call.name == launch):
            workloads = [run.workload for run in observed.runs]
            check_grid(app.api, observed.region, site.call.where, workloads, is_cpu=False)
            reached.add((observed.region.name, site.call.where))
    if not reached:
        raise InputError(
            "none of the launches that ran is in the model; learn it from this application"
        )
    app = without_checks_of(with_counted_kernels(app, traces, target, machine), KERNEL_TIME)
    lines: list[str] = []
    for region in app.regions.values():
        for where, call in {c.where: c for c in calls_in(region.body) if c.name == launch}.items():
            if (region.name, where) in reached and call.kernel_time:
                lines += _described(region, where, call.kernel_time, call.counts)
            else:
                warn(f"no run reached {where} in {region.name}, so it gets no kernel time")
    return app, tuple(lines)


def load_target(target: StrPath, costs: Mapping[str, int] | None = None) -> CpuTarget | DpuTarget:
    name, document = target_document(target)
    kind = document["kind"].text()
    if kind not in ("cpu", "dpu"):
        document["kind"].fail(f"expected 'cpu' or 'dpu', got {kind!r}")
    processor = (
        read_cpu_target(name, document) if kind == "cpu" else read_dpu_target(name, document)
    )
    least = 1 if kind == "cpu" else 0
    stated = checked_mapping("costs", costs, '{"expf": 40}').items()
    return processor.with_costs(
        {
            operation: checked_count(f"the cost of {operation}", n, least, MAX_CYCLES)
            for operation, n in stated
        }
    )


def dpu_target(costs: Mapping[str, int] | None) -> DpuTarget:
    target = load_target("upmem-dpu", costs)
    assert isinstance(target, DpuTarget)
    return target


def _points(
    parameters: Grid | None, builds: Sequence[Sequence[str]], attach: object
) -> list[Point]:
    points = grid_points(parameters, builds)
    if attach is not None and not parameters:
        raise InputError(
            f"{option('attach')} needs workloads to fit over; "
            f"give some in {option('parameters', '-p')}"
        )
    return points


def _source_files(sources: Paths) -> tuple[Path, ...]:
    files = tuple(map(Path, flat_paths([sources])))
    for file in files:
        if file.suffix not in SOURCE_SUFFIXES or not os.path.isfile(file):  # noqa: PTH113
            place = "after --" if ON_COMMAND_LINE.get() else "in `arguments`"
            raise InputError(f"{file}: no such C or C++ file; the program's arguments go {place}")
    return files


def _build(
    program: KernelProgram,
    target: CpuTarget | DpuTarget,
    cache: str | None,
    folder: Path,
    *,
    is_named: bool,
) -> CpuBuild | KernelBuild | FunctionBuild:
    if cache is not None and checked_text("cache", cache) not in ("warm", "cold"):
        raise InputError(f"cache is {cache!r}; give 'warm' or 'cold'")
    if isinstance(target, DpuTarget) and cache:
        raise InputError(f"{target.name} has no caches; leave {option('cache')} out")
    if isinstance(target, DpuTarget) and is_kernel(program):
        return KernelBuild(program, target, folder)
    if not is_named:
        raise InputError(f"name the function to analyse with {option('function')}")
    program = with_host_library(program)
    if isinstance(target, DpuTarget):
        return FunctionBuild(program, target, folder)
    return CpuBuild(program, target, folder, warm=cache != "cold")


def _described(
    region: Region, what: str, time: Formula, counts: Mapping[str, Formula]
) -> Iterator[str]:
    quality = "" if time.error is None else f", {time.error:.1%} from the runs that were held out"
    yield f"{region.name}: {what}, in µs (modelled{quality}):"
    yield from (f"  {line}" for line in format_tree(time.tree))
    yield from (f"  call.{assignment(name, count)}" for name, count in counts.items())
