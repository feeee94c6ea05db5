"""`pimfast validate`: a model against traces, with an exit status for use in CI."""

import argparse

import pimfast
from pimfast._cli import arguments as shared
from pimfast._cli.output import show


def add_arguments(parser: argparse.ArgumentParser) -> None:
    shared.add_model(parser)
    parser.add_argument(
        "traces", nargs="+", metavar="TRACE", help="logs or folders, or - for standard input"
    )
    shared.add_platform(parser)
    shared.add_machine(parser)
    for flag, default, what in (
        ("--min-exact", 1.0, "least share of runs that make the predicted calls (default: 100%%)"),
        ("--max-error", 0.0, "greatest error of an argument with an exact formula (default: 0)"),
        ("--max-latency-error", None, "greatest median error of a run's latency (default: any)"),
    ):
        parser.add_argument(flag, type=shared.share, default=default, metavar="SHARE", help=what)
    shared.add_format(parser, "table", "json")


def run(arguments: argparse.Namespace) -> int:
    names = ("platform", "machine", "min_exact", "max_error", "max_latency_error")
    options = {name: getattr(arguments, name) for name in names}
    found = pimfast.validate(arguments.model, arguments.traces, progress=True, **options)
    show(found, arguments.format)
    return 0 if found.passed else 1
