"""`pimfast trace`."""

import argparse
import re
import shlex
import sys
from collections.abc import Iterable

from pimfast._cli import exec as toolchain
from pimfast._cli.arguments import add_output, split_pairs
from pimfast._errors import InputError, PimfastError
from pimfast._sweep.notation import parse_axis
from pimfast._trace.runs import MAX_RUNS, Application, Tally, grid_points, trace_runs
from pimfast._trace.sensors import HWMON, POWERCAP, sensor_environment
from pimfast._units import parse_value


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_grid(parser)
    add_output(parser, "the log to add the runs to (plain, .xz, .gz or .bz2)", required=True)
    parser.add_argument("--replace", action="store_true", help="start the log afresh")
    parser.add_argument("--name", help="the name of the region (default: that of the program)")
    parser.add_argument(
        "--timeout", type=float, metavar="SECONDS", help="stop a command that takes longer"
    )
    for quantity, folder in (("energy", POWERCAP), ("temperature", HWMON)):
        parser.add_argument(
            f"--{quantity}",
            nargs="?",
            const=folder,
            metavar="FOLDER",
            help=f"record each region's {quantity} from the sensors in FOLDER (default: {folder})",
        )
    toolchain.add_arguments(parser)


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
    parser.add_argument(
        "--build",
        action="append",
        default=[],
        metavar="COMMAND",
        help="run this first, without a shell, and again whenever a value in it changes",
    )


def parse_grid(words: Iterable[str]) -> dict[str, list[object]]:
    grid: dict[str, list[object]] = {}
    for key, text in split_pairs(words).items():
        grid[key] = _values(key, text)
        if "" in grid[key]:
            raise InputError(f"{key}={text} has an empty value; write it like {key}=1,2,4")
    return grid


def _values(key: str, text: str) -> list[object]:
    """Read a list, or a range as `sweep` does. A path such as ../data is one word."""
    if not re.fullmatch(r"\d[^,/]*\.\.[^,/]*", text):
        return [parse_value(value) for value in text.split(",")]
    values = parse_axis(key, text)
    if len(values) > MAX_RUNS:
        raise InputError(f"{key}={text} has {len(values):,} values; give at most {MAX_RUNS:,}")
    return [int(value) if value % 1 == 0 else float(value) for value in values]


def parse_build(text: str) -> list[str]:
    try:
        words = shlex.split(text)
    except ValueError as error:
        raise InputError(f"--build {text!r}: {str(error).lower()}; check its quotes") from None
    if not words or {"&&", "||", ";", "|", ">"}.intersection(words):
        raise InputError(f"--build {text!r} is not one command; give --build once for each")
    return words


def run(arguments: argparse.Namespace) -> int:
    if arguments.timeout is not None and not 0 < arguments.timeout < 1e9:
        raise InputError(f"--timeout is {arguments.timeout:g}; give a positive number of seconds")
    builds = [parse_build(text) for text in arguments.build]
    points = grid_points(parse_grid(arguments.parameter), builds)
    sensors = sensor_environment(arguments.energy, arguments.temperature)
    application = Application(
        toolchain.command_of(arguments),
        toolchain.environment_of(arguments) | sensors,
        builds,
        name=arguments.name,
        timeout_s=arguments.timeout,
    )
    is_grid = len(points) > 1
    tally = trace_runs(
        application,
        points,
        arguments.output,
        replace=arguments.replace,
        quiet=is_grid,
        progress=is_grid,
    )
    if tally.failures and not is_grid:
        raise PimfastError(f"{tally.failures[0]}; {arguments.output} notes the failed run")
    print(f"pimfast: {_summary(tally, arguments.output)}", file=sys.stderr)
    return 1 if tally.failures else 0


def _summary(tally: Tally, output: str) -> str:
    runs = "1 run" if tally.n_traced == 1 else f"{tally.n_traced:,} runs"
    parts = [f"added {runs} with {tally.n_calls:,} calls to {output}"]
    if tally.n_skipped:
        parts.append(f"{tally.n_skipped:,} already there")
    if tally.failures:
        parts.append(f"{len(tally.failures):,} failed, which the same command tries again")
    return "; ".join(parts)
