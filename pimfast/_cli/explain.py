"""`pimfast explain`: a model as pseudo-code or as an automaton, and a platform's formulas."""

import argparse
from pathlib import Path
from typing import Any

import pimfast
from pimfast._cli import arguments as shared
from pimfast._errors import InputError
from pimfast._io.files import atomic_write

_FORMAT_OF_SUFFIX = {".dot": "dot", ".gv": "dot", ".svg": "svg"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "model", metavar="MODEL", help="a model or platform file, or a bundled platform's name"
    )
    shared.add_region(parser)
    parser.add_argument(
        "--format",
        choices=("text", "dot", "svg"),
        help="pseudo-code, or the automaton (default: by the output's suffix, or else text)",
    )
    shared.add_output(parser, "write to this file (default: standard output)")
    shared.add_plot(parser, "a platform's fitted curves")
    parser.add_argument(
        "--measurements", nargs="+", metavar="LOG_OR_CSV", help="timings to draw beside the curves"
    )


def run(arguments: argparse.Namespace) -> int:
    model = pimfast.load(arguments.model)
    text = pimfast.explain(
        model, format=arguments.format or _format_of(arguments.output), region=arguments.region
    )
    if arguments.plot or arguments.measurements:
        _plot(model, arguments)
    if arguments.output:
        atomic_write(arguments.output, text)
    else:
        print(text, end="")
    return 0


def _format_of(output: str | None) -> Any:
    suffix = Path(output or "").suffix.lower()
    if suffix in (".png", ".pdf"):
        raise InputError(f"{output}: an automaton is drawn as .svg or .dot; end the name in one")
    return _FORMAT_OF_SUFFIX.get(suffix, "text")


def _plot(model: pimfast.BehaviourModel | pimfast.Platform, arguments: argparse.Namespace) -> None:

    if not isinstance(model, pimfast.Platform):
        raise InputError("--plot draws a platform; draw a model's automaton with -o FILE.svg")
    if not arguments.plot:
        raise InputError("--measurements are drawn in a plot; add --plot FILE")
    pimfast.plot_platform(model, arguments.plot, arguments.measurements)
