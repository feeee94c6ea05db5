"""`pimfast exec`, and the flags that `pimfast trace` shares with it."""

import argparse
import subprocess

from pimfast._cli.arguments import add_machine
from pimfast._errors import InputError
from pimfast._trace.commands import unrunnable
from pimfast._trace.toolchain import toolchain_environment


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--sdk", metavar="FOLDER", help="use the real SDK there (default: the simulator)"
    )
    add_machine(parser)
    parser.add_argument(
        "--no-weave", action="store_true", help="do without AspectC++ even if it is installed"
    )
    parser.add_argument(
        "command", nargs=argparse.REMAINDER, metavar="-- COMMAND...", help="what to run"
    )


def command_of(arguments: argparse.Namespace) -> list[str]:
    words: list[str] = arguments.command
    command = words[1:] if words[:1] == ["--"] else words
    if not command:
        raise InputError("no command is given; put it last, after --")
    return command


def environment_of(arguments: argparse.Namespace) -> dict[str, str]:
    return toolchain_environment(
        sdk=arguments.sdk, machine=arguments.machine, weave=not arguments.no_weave
    )


def run(arguments: argparse.Namespace) -> int:
    command, environment = command_of(arguments), environment_of(arguments)
    try:
        status = subprocess.call(command, env=environment, close_fds=False)
    except OSError as error:
        raise unrunnable(command, error) from error
    return status if status >= 0 else 128 - status
