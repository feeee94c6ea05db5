"""`pimfast kernel`."""

import argparse
from typing import Any

import pimfast
from pimfast._cli.arguments import (
    EditedFile,
    add_costs,
    add_format,
    add_machine,
    add_output,
    add_plot,
    add_region,
    refuse_flags,
    stated_costs,
    written_pairs,
)
from pimfast._cli.output import show
from pimfast._cli.trace import add_grid
from pimfast._errors import InputError
from pimfast._kernel.targets import bundled_targets

_USAGE = """
  pimfast kernel [--build COMMAND] -- HOST ARGS...                        DPU kernels
  pimfast kernel FILE.c... --function NAME --target TARGET [-- ARGS...]   a function"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = _USAGE
    parser.add_argument(
        "workload", nargs="*", metavar="FILE.c", help="the sources, if no application is run"
    )
    add_format(parser, "table", "json")
    add_plot(parser, "the roofline")
    add_region(parser)
    add_machine(parser)
    add_own_options(parser)


def add_own_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--function", metavar="NAME", help="the function to analyse (default for kernels: main)")
    add(
        "--target",
        metavar="NAME_OR_FILE",
        help=f"{', '.join(bundled_targets())}, or a file (default for an application: upmem-dpu)",
    )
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


def run(arguments: argparse.Namespace) -> int:
    if not arguments.workload and not arguments.command:
        raise InputError(f"name something to analyse:{_USAGE}")
    if arguments.output and not arguments.attach:
        raise InputError("--output names the model that --attach writes; give both")
    found = _of_sources(arguments) if arguments.workload else _of_application(arguments)
    if found.app:
        found.app.save(arguments.output or arguments.attach)
    runs = [run.to_dict() for run in found.runs]
    show(found, arguments.format, lambda: runs if runs[1:] else runs[0])
    if arguments.plot:
        found.plot(arguments.plot)
    return 0


def _of_sources(arguments: argparse.Namespace) -> pimfast.Analyses:
    refuse_flags(arguments, ("build", "machine"), "a source file", _USAGE)
    if not arguments.target:
        raise InputError(f"name a --target: {', '.join(bundled_targets())}, or a file")
    return pimfast.analyse_function(
        arguments.workload,
        arguments.function,
        arguments=arguments.command,
        cflags=arguments.cflags or (),
        cache=arguments.cache,
        region=arguments.region,
        **_shared_options(arguments),
    )


def _of_application(arguments: argparse.Namespace) -> pimfast.Analyses:
    refuse_flags(arguments, ("cache", "cflags", "region"), "an application", _USAGE)
    return pimfast.analyse_kernels(
        arguments.command,
        build=arguments.build,
        function=arguments.function,
        machine=arguments.machine,
        **_shared_options(arguments),
    )


def _shared_options(arguments: argparse.Namespace) -> dict[str, Any]:
    return {
        **({"target": arguments.target} if arguments.target else {}),
        "costs": stated_costs(arguments.cost),
        "parameters": written_pairs(arguments.parameter),
        "attach": arguments.attach,
    }
