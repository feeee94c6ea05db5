"""`pimfast roofline`. Given no model, it stands for `pimfast kernel` or `pimfast energy`."""

import argparse
from collections.abc import Callable
from pathlib import Path

import pimfast
from pimfast._cli import energy, kernel
from pimfast._cli.arguments import (
    add_format,
    add_machine,
    add_platform,
    add_plot,
    add_region,
    refuse_flags,
    written_pairs,
)
from pimfast._cli.output import show
from pimfast._errors import InputError
from pimfast._kernel.toolchain import SOURCE_SUFFIXES

_USAGE = """
  pimfast roofline MODEL.json KEY=VALUE...   a whole offload
  pimfast roofline FILE.c... ...             as `pimfast kernel`
  pimfast roofline ... -- HOST ARGS...       as `pimfast kernel`
  pimfast roofline LOG_OR_CSV... ...         as `pimfast energy`"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = _USAGE
    parser.add_argument("workload", nargs="*", metavar="FILE", help=argparse.SUPPRESS)
    add_format(parser, "table", "json")
    add_plot(parser, "the roofs")
    add_region(parser)
    add_platform(parser)
    add_machine(parser)
    parser.set_defaults(
        kernel_flags=[*_add_unlisted(parser, kernel.add_own_options), "command"],
        energy_flags=_add_unlisted(parser, energy.add_own_options),
    )


def _add_unlisted(
    parser: argparse.ArgumentParser, add_options: Callable[[argparse.ArgumentParser], None]
) -> list[str]:
    """Accept another command's options without showing them in the help, and return their names."""
    actions = parser._actions  # noqa: SLF001
    n_known = len(actions)
    add_options(parser)
    for action in actions[n_known:]:
        action.help = argparse.SUPPRESS
    return [action.dest for action in actions[n_known:]]


def run(arguments: argparse.Namespace) -> int:
    files, of_kernel, of_energy = arguments.workload, arguments.kernel_flags, arguments.energy_flags
    if not files and not arguments.command:
        raise InputError(f"name something to analyse:{_USAGE}")
    if not files or Path(files[0]).suffix in SOURCE_SUFFIXES:
        kind = "a source file" if files else "an application"
        refuse_flags(arguments, [*of_energy, "platform"], kind, _USAGE)
        return kernel.run(arguments)
    if ".json" not in Path(files[0]).suffixes:
        others = [*of_kernel, "machine", "platform", "region"]
        refuse_flags(arguments, others, "measurements", _USAGE)
        return energy.run(arguments)
    refuse_flags(arguments, [*of_kernel, *of_energy], "a model", _USAGE)
    predictor = pimfast.Predictor(
        files[0], arguments.platform, machine=arguments.machine, region=arguments.region
    )
    offload = pimfast.analyse_offload(predictor, written_pairs(files[1:]))
    show(offload, arguments.format)
    if arguments.plot:
        offload.plot(arguments.plot)
    return 0
