"""`pimfast diff`: where two platforms differ, for each call or for an application."""

import argparse

import pimfast
from pimfast._cli.arguments import (
    add_format,
    add_machine,
    add_metric,
    add_plot,
    add_workload,
    written_pairs,
)
from pimfast._cli.output import show


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("first", metavar="FIRST", help="a platform's file or bundled name")
    parser.add_argument("second", metavar="SECOND", help="the platform to compare with it")
    add_workload(parser, "the workload's parameters, for --app")
    parser.add_argument("--app", metavar="MODEL", help="compare on this behaviour model's calls")
    add_metric(parser)
    add_machine(parser)
    add_format(parser, "table", "json", "csv")
    add_plot(parser, "the differences")


def run(arguments: argparse.Namespace) -> int:
    found = pimfast.diff(
        arguments.first,
        arguments.second,
        written_pairs(arguments.workload) or None,
        app=arguments.app,
        machine=arguments.machine,
        metric=arguments.metric,
    )
    if arguments.plot:
        found.plot(arguments.plot)
    rows = ({n: row[n] for n in row if not n.endswith("_at")} for row in found.calls)
    show(found, arguments.format, rows=rows)
    return 0
