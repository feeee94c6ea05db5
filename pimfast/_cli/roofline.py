"""`pimfast roofline`."""

import argparse
import math
import shlex
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from pimfast._cli import roofline_output as output
from pimfast._cli.arguments import (
    add_format,
    add_machine,
    add_output,
    add_platform,
    add_plot,
    add_region,
    parse_pairs,
)
from pimfast._cli.trace import add_grid, parse_build, parse_grid
from pimfast._errors import InputError
from pimfast._model.behaviour import BehaviourModel, select_region
from pimfast._model.loading import as_behaviour
from pimfast._model.machine import as_machine
from pimfast._predict.predictor import Predictor
from pimfast._roofline import fitting
from pimfast._roofline.cpu.build import CpuBuild
from pimfast._roofline.dpu.application import ApplicationBuild
from pimfast._roofline.dpu.sources import FunctionBuild, KernelBuild, is_kernel
from pimfast._roofline.energy.plots import draw_energy_roofline, draw_thermal_plot
from pimfast._roofline.energy.readings import read_profile
from pimfast._roofline.plot import draw_roofline
from pimfast._roofline.system import draw_system, view_system
from pimfast._roofline.targets import MAX_CYCLES, DpuTarget, Target, bundled_targets, load_target
from pimfast._roofline.toolchain import SOURCE_SUFFIXES, Program
from pimfast._trace.commands import fill_in
from pimfast._trace.runs import Point, grid_points
from pimfast._units import parse_value

_USAGE = """
  pimfast roofline FILE.c... --function NAME --target TARGET [-- ARGS...]   a function
  pimfast roofline --target upmem-dpu --build COMMAND -- HOST ARGS...       DPU kernels
  pimfast roofline MODEL.json KEY=VALUE...                                  a whole offload
  pimfast roofline LOG_OR_CSV...                                            energy, heat"""
_RESOLUTION_MS = 1.0
_ANALYSIS = {"target", "function", "cost", "parameter", "attach", "output", "command"}
_OWN_FLAGS = {
    "a source file": _ANALYSIS | {"cflags", "cache", "region"},
    "an application": _ANALYSIS | {"build"},
    "a model": {"platform", "machine", "region"},
    "measurements": {"thermal_plot", "watts", "idle_watts", "tdp_watts", "resolution_ms", "peak"},
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = _USAGE
    parser.add_argument("workload", nargs="*", metavar="FILE", help=argparse.SUPPRESS)
    add_format(parser, "table", "json")
    add_plot(parser, "the roofline")
    add = parser.add_argument
    add("--function", metavar="NAME", help="the function to analyse (default for kernels: main)")
    add("--target", metavar="NAME_OR_FILE", help=f"{', '.join(bundled_targets())}, or a file")
    add("--cflags", metavar="FLAGS", help="flags for clang, as in --cflags='-Iinclude -DN=8'")
    add("--cache", choices=("warm", "cold"), help="the CPU's caches at each call (default: warm)")
    add(
        "--cost",
        action="append",
        metavar="OPERATION=N",
        help="an operation's latency in cycles, or its issue slots on a DPU",
    )
    add_grid(parser)
    add("--attach", metavar="MODEL", help="fit time over the -p grid, and add it to this model")
    add_output(parser, "write that model here, and leave the original as it is")
    add_region(parser)
    add_platform(parser)
    add_machine(parser)
    add = parser.add_argument_group("energy and temperature").add_argument
    add("--thermal-plot", metavar="FILE", help="draw energy against duration, by temperature")
    for flag, metavar, text in (
        ("--watts", "W", "estimate the energy of regions that have none from this power"),
        ("--idle-watts", "W", "the thermal plot's line for idle power"),
        ("--tdp-watts", "W", "the thermal plot's line for thermal design power"),
        ("--resolution-ms", "MS", f"the energy counter's period (default: {_RESOLUTION_MS:g})"),
    ):
        add(flag, type=_positive, metavar=metavar, help=text)
    add(
        "--peak",
        type=_positive,
        nargs=2,
        metavar=("OPERATIONS", "BYTES"),
        help="the machine's peak rates a second, for the energy-aware roofline's roof",
    )


def _positive(text: str) -> float:
    value = parse_value(text)
    if isinstance(value, str) or not 0 < value < math.inf:
        raise argparse.ArgumentTypeError(f"expected a positive number, got {text!r}")
    return value


def run(arguments: argparse.Namespace) -> int:
    kind, action = _mode(arguments.workload)
    if not arguments.workload and not arguments.command:
        raise InputError(f"name something to analyse:{_USAGE}")
    for flag in sorted(set.union(*_OWN_FLAGS.values()) - _OWN_FLAGS[kind]):
        if getattr(arguments, flag):
            written = "a command after --" if flag == "command" else f"--{flag.replace('_', '-')}"
            raise InputError(f"{written} does not go with {kind}; the forms are:{_USAGE}")
    if arguments.output and not arguments.attach:
        raise InputError("--output names the model that --attach writes; give both")
    with tempfile.TemporaryDirectory(prefix="pimfast-") as folder:
        action(arguments, Path(folder))
    return 0


def _mode(files: Sequence[str]) -> tuple[str, Callable[[argparse.Namespace, Path], None]]:
    if not files:
        return "an application", _application
    if Path(files[0]).suffix in SOURCE_SUFFIXES:
        return "a source file", _sources
    return ("a model", _model) if ".json" in Path(files[0]).suffixes else ("measurements", _energy)


def _sources(arguments: argparse.Namespace, folder: Path) -> None:
    target, points = _target(arguments), _points(arguments, ())
    app = as_behaviour(arguments.attach) if arguments.attach else None
    region = select_region(app, arguments.region) if app else None
    if app and (isinstance(target, DpuTarget) or target.frequency_mhz is None):
        raise InputError(
            "--attach takes CPU time from a source file on a target with a clock, such as zen4, "
            "and kernel time from an application, with --build"
        )
    build = _build(arguments, target, folder)
    analyses = [
        build.analyse(fill_in(arguments.command, p) if p else arguments.command) for p in points
    ]
    fitted: list[fitting.Fitted] = []
    if app and region:
        samples = [(p, analysis.time_us or 0) for p, analysis in zip(points, analyses, strict=True)]
        app, fitted = fitting.attach_cpu_time(app, region, target, samples)
    _finish(
        arguments,
        app,
        fitted,
        [output.Result(*pair) for pair in zip(points, analyses, strict=True)],
    )


def _build(
    arguments: argparse.Namespace, target: Target, folder: Path
) -> CpuBuild | KernelBuild | FunctionBuild:
    for name in arguments.workload:
        if Path(name).suffix not in SOURCE_SUFFIXES or not Path(name).is_file():
            raise InputError(f"{name}: no such C or C++ file; the program's arguments go after --")
    try:
        flags = tuple(shlex.split(arguments.cflags or ""))
    except ValueError as error:
        raise InputError(f"--cflags: {str(error).lower()}; check its quotes") from None
    program = Program(tuple(map(Path, arguments.workload)), arguments.function or "main", flags)
    if isinstance(target, DpuTarget) and arguments.cache:
        raise InputError(f"{target.name} has no caches; leave --cache out")
    if isinstance(target, DpuTarget) and is_kernel(program):
        return KernelBuild(program, target, folder)
    if not arguments.function:
        raise InputError("name the function to analyse with --function")
    if isinstance(target, DpuTarget):
        return FunctionBuild(program, target, folder)
    return CpuBuild(program, target, folder, warm=arguments.cache != "cold")


def _application(arguments: argparse.Namespace, folder: Path) -> None:
    target, builds = _target(arguments), [parse_build(text) for text in arguments.build]
    if not isinstance(target, DpuTarget):
        raise InputError(f"{target.name} is a CPU; name a source file, or use --target upmem-dpu")
    if arguments.attach and arguments.function not in (None, "main"):
        raise InputError("a launch takes as long as its whole kernel; leave --function out")
    app = as_behaviour(arguments.attach) if arguments.attach else None
    points = _points(arguments, builds)
    build = ApplicationBuild(builds, arguments.command, target, arguments.function, folder)
    runs = [build.run(point) for point in points]
    fitted: list[fitting.Fitted] = []
    if app:
        app, fitted = fitting.attach_kernel_times(app, target, runs)
    results = [
        output.Result(p, run.total, run.by_site) for p, run in zip(points, runs, strict=True)
    ]
    _finish(arguments, app, fitted, results)


def _target(arguments: argparse.Namespace) -> Target:
    if not arguments.target:
        raise InputError(f"name a --target: {', '.join(bundled_targets())}, or a file")
    target, costs = load_target(arguments.target), {}
    least = 0 if isinstance(target, DpuTarget) else 1
    for word in arguments.cost or ():
        name, _, text = word.rpartition("=")
        if not (name and text.isdecimal() and least <= int(text[:9]) <= MAX_CYCLES):
            raise InputError(f"--cost {word}: expected OPERATION=N, N from {least} to {MAX_CYCLES}")
        costs[name.strip()] = int(text)
    return target.with_costs(costs)


def _points(arguments: argparse.Namespace, builds: Sequence[Sequence[str]]) -> list[Point]:
    if arguments.attach and not arguments.parameter:
        raise InputError("--attach needs workloads to fit over; give some, as in -p n=1k,2k,4k")
    return grid_points(parse_grid(arguments.parameter), builds)


def _finish(
    arguments: argparse.Namespace,
    app: BehaviourModel | None,
    fitted: Sequence[fitting.Fitted],
    results: Sequence[output.Result],
) -> None:
    if app:
        app.save(arguments.output or arguments.attach)
    output.print_results(results, fitted, arguments.format)
    if arguments.plot:
        draw_roofline(max((r.analysis for r in results), key=lambda a: a.cycles), arguments.plot)


def _model(arguments: argparse.Namespace, _: Path) -> None:
    path, *words = arguments.workload
    app, machine, workload = as_behaviour(path), as_machine(arguments.machine), parse_pairs(words)
    region = select_region(app, arguments.region)
    predictor = Predictor(app, arguments.platform, machine=machine, region=region.name)
    view = view_system(predictor, region, workload, machine)
    output.print_system(view, arguments.format)
    if arguments.plot:
        draw_system(view, arguments.plot)


def _energy(arguments: argparse.Namespace, _: Path) -> None:
    resolution_s = (arguments.resolution_ms or _RESOLUTION_MS) / 1000
    paths = [Path(name) for name in arguments.workload]
    profile = read_profile(paths, watts=arguments.watts, resolution_s=resolution_s)
    output.print_energy(profile, arguments.format)
    if arguments.plot:
        draw_energy_roofline(profile, arguments.plot, arguments.peak)
    if arguments.thermal_plot:
        lines = {"idle_watts": arguments.idle_watts, "tdp_watts": arguments.tdp_watts}
        draw_thermal_plot(profile, arguments.thermal_plot, **lines)
