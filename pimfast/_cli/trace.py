"""`pimfast trace`."""

import argparse
import sys

import pimfast
from pimfast._cli import exec as toolchain
from pimfast._cli.arguments import add_output, number, written_pairs
from pimfast._trace.sensors import HWMON, POWERCAP


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_grid(parser)
    add_output(parser, "the log to add the runs to (plain, .xz, .gz, .bz2 or .zst)", required=True)
    parser.add_argument("--replace", action="store_true", help="start the log afresh")
    parser.add_argument("--name", help="the name of the region (default: that of the program)")
    parser.add_argument(
        "--timeout", type=number, metavar="SECONDS", help="stop a command that takes longer"
    )
    for quantity, folder in (("energy", POWERCAP), ("temperature", HWMON)):
        parser.add_argument(
            f"--{quantity}",
            nargs="?",
            const=folder,
            metavar="SENSORS",
            help=f"record each region's {quantity} from a folder of sensors (default: {folder}), "
            "or from a GPU: nvml or nvml:N",
        )
    parser.add_argument(
        "--no-wait",
        action="store_true",
        help="let streams overlap, and time only the calls (default: wait for each call's work)",
    )
    toolchain.add_toolchain(parser)


def add_grid(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-p",
        "--parameter",
        action="append",
        default=[],
        metavar="KEY=VALUES",
        help="a parameter of the workload, which commands mention as {KEY}; "
        "lists such as 1,2,8 and ranges such as 1..5 or 1k..1M:x4 form a grid",
    )
    add_build(parser)


def add_build(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--build",
        action="append",
        default=[],
        metavar="COMMAND",
        help="run this first, without a shell, and again whenever a value in it changes",
    )


def run(arguments: argparse.Namespace) -> int:
    report = pimfast.trace(
        toolchain.command_of(arguments),
        arguments.output,
        parameters=written_pairs(arguments.parameter),
        build=arguments.build,
        name=arguments.name,
        replace=arguments.replace,
        timeout_s=arguments.timeout,
        energy=arguments.energy or False,
        temperature=arguments.temperature or False,
        progress=True,
        wait=not arguments.no_wait,
        **toolchain.toolchain_options(arguments),
    )
    print(f"pimfast: {report}", file=sys.stderr)
    return 1 if report.failures else 0
