"""`pimfast estimate`: one run in, its time on hardware out."""

import argparse

import pimfast
from pimfast._cli import arguments as shared
from pimfast._cli import exec as toolchain
from pimfast._cli.output import show, write_timeline


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "pimfast estimate [options] -- COMMAND...\n       pimfast estimate [options] LOG"
    add = parser.add_argument
    add("command", nargs="*", metavar="LOG", help="a log to price, in place of a command after --")
    add(
        "--build", action="append", default=[], metavar="COMMAND", help="run this first; repeatable"
    )
    shared.add_cpu_commands(parser)
    shared.add_platform(parser)
    shared.add_machine(parser)
    toolchain.add_values(parser)
    shared.add_costs(parser, "an operation's issue slots on a DPU")
    shared.add_host_options(parser)
    add("--log", type=shared.OutputFile, metavar="FILE", help="add the run to this log")
    shared.add_timeline(parser, "the timeline")
    shared.add_format(parser, "table", "json")
    shared.add_api(parser)
    toolchain.add_null_device(parser)


def run(arguments: argparse.Namespace) -> int:
    found = pimfast.estimate(
        arguments.command,
        build=arguments.build,
        cpu=shared.named_commands(arguments.cpu),
        platform=arguments.platform,
        machine=arguments.machine,
        parameters=shared.written_pairs(arguments.parameter),
        costs=shared.stated_costs(arguments.cost),
        without_host=arguments.without_host,
        log=arguments.log,
        api=arguments.api,
        null_device=arguments.null_device,
    )
    show(found, arguments.format)
    if arguments.timeline:
        write_timeline(found.timeline, arguments.timeline)
    return 0
