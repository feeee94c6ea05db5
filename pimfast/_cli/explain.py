"""`pimfast explain`: a model as pseudo-code or as an automaton, and a platform's formulas."""

import argparse
from pathlib import Path
from typing import Any

from pimfast._cli import arguments as shared
from pimfast._errors import InputError
from pimfast._files import atomic_write
from pimfast._model.behaviour import BehaviourModel
from pimfast._model.loading import load
from pimfast._model.platform import Platform
from pimfast._parse.logs import read_traces
from pimfast._report.explain import FORMATS, explain

_FORMAT_OF_SUFFIX = {".dot": "dot", ".gv": "dot", ".svg": "svg"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "model", metavar="MODEL", help="a model or platform file, or a bundled platform's name"
    )
    shared.add_region(parser)
    parser.add_argument(
        "--format",
        choices=FORMATS,
        help="pseudo-code, or the automaton (default: by the output's suffix, or else text)",
    )
    shared.add_output(parser, "write to this file (default: standard output)")
    shared.add_plot(parser, "a platform's fitted curves")
    parser.add_argument(
        "--measurements", nargs="+", metavar="LOG_OR_CSV", help="timings to draw beside the curves"
    )


def run(arguments: argparse.Namespace) -> int:
    model = load(arguments.model)
    text = explain(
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


def _plot(model: BehaviourModel | Platform, arguments: argparse.Namespace) -> None:
    from pimfast._report.platforms_plot import draw_platform

    if not isinstance(model, Platform):
        raise InputError("--plot draws a platform; draw a model's automaton with -o FILE.svg")
    if not arguments.plot:
        raise InputError("--measurements are drawn in a plot; add --plot FILE")
    paths = arguments.measurements
    draw_platform(model, arguments.plot, read_traces(paths, progress=True) if paths else None)
