"""`pimfast roofline`."""

import argparse
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import pimfast
from pimfast._cli.arguments import (
    EditedFile,
    OutputFile,
    add_costs,
    add_format,
    add_machine,
    add_output,
    add_platform,
    add_plot,
    add_region,
    number,
    stated_costs,
    written_pairs,
)
from pimfast._cli.output import show
from pimfast._cli.trace import add_grid
from pimfast._errors import InputError
from pimfast._kernel.targets import bundled_targets
from pimfast._kernel.toolchain import SOURCE_SUFFIXES

_USAGE = """
  pimfast roofline FILE.c... --function NAME --target TARGET [-- ARGS...]   a function
  pimfast roofline --target upmem-dpu --build COMMAND -- HOST ARGS...       DPU kernels
  pimfast roofline MODEL.json KEY=VALUE...                                  a whole offload
  pimfast roofline LOG_OR_CSV...                                            energy, heat"""
_ANALYSIS = {"target", "function", "cost", "parameter", "attach", "output", "command"}
_OWN_FLAGS = {
    "a source file": _ANALYSIS | {"cflags", "cache", "region"},
    "an application": _ANALYSIS | {"build", "machine"},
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
    add_costs(parser, "an operation's latency in cycles, or its issue slots on a DPU")
    add_grid(parser)
    add(
        "--attach",
        type=EditedFile,
        metavar="MODEL",
        help="fit time over the -p grid, and add it to this model",
    )
    add_output(parser, "write that model here, and leave the original as it is")
    add_region(parser)
    add_platform(parser)
    add_machine(parser)
    add = parser.add_argument_group("energy and temperature").add_argument
    add(
        "--thermal-plot",
        type=OutputFile,
        metavar="FILE",
        help="draw energy against duration, by temperature",
    )
    for flag, metavar, text in (
        ("--watts", "W", "estimate the energy of regions that have none from this power"),
        ("--idle-watts", "W", "the thermal plot's line for idle power"),
        ("--tdp-watts", "W", "the thermal plot's line for thermal design power"),
        ("--resolution-ms", "MS", "the energy counter's period (default: as recorded, or 1)"),
    ):
        add(flag, type=number, metavar=metavar, help=text)
    add(
        "--peak",
        type=number,
        nargs=2,
        metavar=("OPERATIONS", "BYTES"),
        help="the machine's peak rates per second, for the energy-aware roofline's roof",
    )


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
    action(arguments)
    return 0


def _mode(files: Sequence[str]) -> tuple[str, Callable[[argparse.Namespace], None]]:
    if not files:
        return "an application", _application
    if Path(files[0]).suffix in SOURCE_SUFFIXES:
        return "a source file", _sources
    return ("a model", _model) if ".json" in Path(files[0]).suffixes else ("measurements", _energy)


def _sources(arguments: argparse.Namespace) -> None:
    found = pimfast.analyse_function(
        arguments.workload,
        arguments.function,
        arguments=arguments.command,
        cflags=arguments.cflags or (),
        cache=arguments.cache,
        region=arguments.region,
        **_analysis_options(arguments),
    )
    _finish(arguments, found)


def _application(arguments: argparse.Namespace) -> None:
    options = {
        "build": arguments.build,
        "function": arguments.function,
        "machine": arguments.machine,
    }
    _finish(
        arguments,
        pimfast.analyse_kernels(arguments.command, **options, **_analysis_options(arguments)),
    )


def _analysis_options(arguments: argparse.Namespace) -> dict[str, Any]:
    if not arguments.target:
        raise InputError(f"name a --target: {', '.join(bundled_targets())}, or a file")
    parameters = written_pairs(arguments.parameter)
    return {
        "target": arguments.target,
        "costs": stated_costs(arguments.cost),
        "parameters": parameters,
        "attach": arguments.attach,
    }


def _finish(arguments: argparse.Namespace, found: pimfast.Analyses) -> None:
    if found.app:
        found.app.save(arguments.output or arguments.attach)
    runs = [run.to_dict() for run in found.runs]
    show(found, arguments.format, lambda: runs if runs[1:] else runs[0])
    if arguments.plot:
        found.plot(arguments.plot)


def _model(arguments: argparse.Namespace) -> None:
    path, *words = arguments.workload
    predictor = pimfast.Predictor(
        path, arguments.platform, machine=arguments.machine, region=arguments.region
    )
    offload = pimfast.analyse_offload(predictor, written_pairs(words))
    show(offload, arguments.format)
    if arguments.plot:
        offload.plot(arguments.plot)


def _energy(arguments: argparse.Namespace) -> None:
    profile = pimfast.read_energy(
        arguments.workload, watts=arguments.watts, resolution_ms=arguments.resolution_ms
    )
    show(profile, arguments.format, lambda: profile.to_dict()["regions"])
    if arguments.plot:
        profile.plot_roofline(arguments.plot, peak=arguments.peak)
    if arguments.thermal_plot:
        lines = {"idle_watts": arguments.idle_watts, "tdp_watts": arguments.tdp_watts}
        profile.plot_thermal(arguments.thermal_plot, **lines)
