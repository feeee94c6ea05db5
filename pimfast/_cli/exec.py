"""`pimfast exec`, and the flags that `pimfast trace` shares with it."""

import argparse
from typing import Any

import pimfast
from pimfast._cli.arguments import add_api, add_machine, written_pairs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_values(parser)
    add_toolchain(parser)


def add_values(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-p",
        "--parameter",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="a value that the command mentions as {KEY}; "
        "n_dpus or n_ranks is also what a program gets that takes all DPUs",
    )


def add_null_device(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--null-device",
        action=argparse.BooleanOptionalAction,
        help="run CUDA on a device that skips kernels (default: where there is no GPU)",
    )


def add_toolchain(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--sdk", metavar="FOLDER", help="use the real SDK there (default: the simulator)"
    )
    add_machine(parser)
    add_api(parser, "upmem")
    add_null_device(parser)
    parser.add_argument(
        "--no-weave", action="store_true", help="do without AspectC++ even if it is installed"
    )
    parser.add_argument(
        "command", nargs=argparse.REMAINDER, metavar="-- COMMAND...", help="what to run"
    )


def command_of(arguments: argparse.Namespace) -> list[str]:
    words: list[str] = arguments.command
    return words[1:] if words[:1] == ["--"] else words


def toolchain_options(arguments: argparse.Namespace) -> dict[str, Any]:
    return {
        "sdk": arguments.sdk,
        "machine": arguments.machine,
        "weave": not arguments.no_weave,
        "api": arguments.api,
        "null_device": arguments.null_device,
    }


def run(arguments: argparse.Namespace) -> int:
    return pimfast.execute(
        command_of(arguments),
        check=False,
        parameters=written_pairs(arguments.parameter),
        **toolchain_options(arguments),
    )
