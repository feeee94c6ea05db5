"""Flags and values that several commands share."""

import argparse
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pimfast
from pimfast._api.loading import bundled_apis
from pimfast._errors import InputError
from pimfast._io.files import check_output, input_files
from pimfast._io.units import LATENCY, parse_value
from pimfast._model.notation import Written
from pimfast._trace.commands import split_words


class OutputFile(str):
    """The argument that names a file to write. It must be no input, and no other output."""


class EditedFile(str):
    """The argument that names a file to add to, which may therefore be an output too."""


def check_outputs(arguments: argparse.Namespace) -> None:
    """Refuse, before any work, to write over a file that another argument names."""
    given = [item for v in vars(arguments).values() for item in (v if isinstance(v, list) else [v])]
    outputs = [item for item in given if isinstance(item, OutputFile)]
    texts = [item for item in given if type(item) is str] if outputs else []
    # A file may be part of an argument, as in NAME=MODEL@PLATFORM or in a command.
    inputs = input_files(texts, [re.split(r"[\s=@'\"]", text) for text in texts])
    written: set[Path] = set()
    for output in outputs:
        check_output(output, inputs)
        if (path := Path(output).resolve()) in written and not path.is_char_device():
            raise InputError(f"{output}: is named for two outputs; give each its own file")
        written.add(path)


def refuse_flags(
    arguments: argparse.Namespace, names: Iterable[str], subject: str, usage: str
) -> None:
    """Refuse any of these flags, which belong to another form of the command."""
    for name in names:
        if getattr(arguments, name):
            written = "a command after --" if name == "command" else f"--{name.replace('_', '-')}"
            raise InputError(f"{written} does not go with {subject}; the forms are:{usage}")


def add_output(parser: argparse.ArgumentParser, what: str, *, required: bool = False) -> None:
    parser.add_argument(
        "-o", "--output", type=OutputFile, metavar="FILE", required=required, help=what
    )


def add_format(parser: argparse.ArgumentParser, *formats: str) -> None:
    """Add `--format`, whose default is the first of `formats`."""
    parser.add_argument(
        "--format", choices=formats, default=formats[0], help="what to print (default: %(default)s)"
    )


def add_plot(parser: argparse.ArgumentParser, what: str) -> None:
    parser.add_argument(
        "--plot", type=OutputFile, metavar="FILE", help=f"draw {what} (.png, .svg or .pdf)"
    )


def add_workload(parser: argparse.ArgumentParser, what: str = "the workload's parameters") -> None:
    parser.add_argument("workload", nargs="*", metavar="KEY=VALUE", help=what)


def add_machine(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--machine", metavar="FILE", help="the DPUs in each rank (default: 40 ranks of 64)"
    )


def add_api(
    parser: argparse.ArgumentParser, default: str = "the one that a log names, or else upmem"
) -> None:
    parser.add_argument(
        "--api",
        metavar="NAME_OR_FILE",
        help=f"the SDK: {', '.join(bundled_apis())}, or a description (default: {default})",
    )


def add_platform(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--platform",
        metavar="NAME_OR_FILE",
        help="the cost of each SDK call (default: the SDK's bundled one)",
    )


def add_model(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a file from `pimfast model` or `learn`")


def add_region(parser: "argparse._ActionsContainer") -> None:
    parser.add_argument("--region", metavar="NAME", help="one of a model's several regions")


def add_metric(parser: argparse.ArgumentParser) -> None:
    what = "the measurement to add up (default: %(default)s)"
    parser.add_argument("--metric", metavar="NAME", default=LATENCY, help=what)


def add_predictor_options(parser: argparse.ArgumentParser) -> None:
    add_platform(parser)
    add_machine(parser)
    add_region(parser)
    add_metric(parser)
    add_host_options(parser)
    parser.add_argument(
        "--repetitions",
        type=whole_number,
        default=1,
        metavar="N",
        help="how often a region's repeated part runs (default: %(default)s)",
    )


def add_host_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--without-host",
        action="append",
        metavar="FILE:LINE",
        help="leave out the host code at this call, such as a self-check; repeatable",
    )


def predictor_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """Return the keywords that `add_predictor_options` describes."""
    names = ("platform", "machine", "metric", "region", "repetitions")
    return {name: getattr(arguments, name) for name in names}


def make_predictor(arguments: argparse.Namespace) -> "pimfast.Predictor":
    return pimfast.Predictor(
        arguments.model, without_host=arguments.without_host, **predictor_options(arguments)
    )


def whole_number(text: str) -> int:
    if not isinstance(value := parse_value(text), int):
        raise argparse.ArgumentTypeError(f"expected a whole number such as 8 or 1e6, got {text!r}")
    return value


def number(text: str) -> float:
    if isinstance(value := parse_value(text), str):
        raise argparse.ArgumentTypeError(f"expected a number such as 0.1 or 2k, got {text!r}")
    return value


def share(text: str) -> float:
    if isinstance(value := parse_value(text.removesuffix("%")), str):
        raise argparse.ArgumentTypeError(f"expected a share like 0.1 or 10%, got {text!r}")
    return value / 100 if text.endswith("%") else value


def split_pairs(words: Iterable[str]) -> dict[str, str]:
    """Read `KEY=VALUE` words, leaving the values as text."""
    pairs: dict[str, str] = {}
    for word in words:
        key, _, value = (part.strip() for part in word.partition("="))
        if not key or not value:
            raise InputError(f"expected KEY=VALUE, got {word!r}; write it like n_dpus=256")
        if key in pairs:
            raise InputError(f"{key} is given twice; keep one")
        pairs[key] = value
    return pairs


def written_pairs(words: Iterable[str]) -> dict[str, Written]:
    """Read `KEY=VALUE` words, and leave it to the model to tell numbers from categories."""
    return {key: Written(value) for key, value in split_pairs(words).items()}


def parse_pairs(words: Iterable[str]) -> dict[str, int | float | str]:
    """Read `KEY=VALUE` words whose values are sizes, such as `64Mi`, or categories."""
    return {key: parse_value(value) for key, value in split_pairs(words).items()}


def add_operations(parser: "argparse._ActionsContainer") -> None:
    parser.add_argument(
        "--sequence",
        metavar="FILE_OR_LIST",
        help="consecutive operations, as a CSV file or as KEY=FIRST,SECOND,...; "
        "what an operation leaves out follows from the one before",
    )


def operations_of(source: str) -> str | dict[str, Written]:
    """Return the path of a file, or the values that were listed."""
    return written_pairs([source]) if "=" in source and not os.path.exists(source) else source  # noqa: PTH110


def add_costs(parser: argparse.ArgumentParser, what: str) -> None:
    parser.add_argument("--cost", action="append", metavar="OPERATION=N", help=what)


def stated_costs(words: Iterable[str] | None) -> dict[str, Any]:
    costs = {}
    for word in words or ():
        name, _, text = word.rpartition("=")
        if not name.strip():
            raise InputError(f"--cost {word}: expected OPERATION=N")
        costs[name.strip()] = parse_value(text)
    return costs


def add_cpu_commands(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--cpu",
        action="append",
        default=[],
        metavar="[NAME=]COMMAND",
        help="time this program, which does the same work on the CPU, on this machine",
    )


def named_commands(texts: list[str]) -> dict[str, str]:
    commands: dict[str, str] = {}
    for text in texts:
        named = re.fullmatch(r"([\w.+-]+)=(.*)", text, re.DOTALL)
        name = named[1] if named else Path([*split_words("--cpu", text), ""][0]).name
        if name in commands:
            raise InputError(f"two --cpu programs are called {name}; name each, as in NAME=COMMAND")
        commands[name] = named[2] if named else text
    return commands


def add_timeline(parser: argparse.ArgumentParser, what: str) -> None:
    parser.add_argument(
        "--timeline", type=OutputFile, metavar="FILE", help=f"draw {what}; .json is for Perfetto"
    )
