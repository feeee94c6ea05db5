"""`pimfast diff`: where two platforms differ, for each call or for an application."""

import argparse
import math
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import pimfast
from pimfast._cli.arguments import (
    add_format,
    add_machine,
    add_metric,
    add_plot,
    add_workload,
    written_pairs,
)
from pimfast._cli.tables import print_csv, print_json, print_notes, print_table
from pimfast._io.escaping import printable
from pimfast._io.units import format_cost, format_number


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
    if arguments.format == "json":
        print_json(found.to_dict())
    elif arguments.format == "csv":
        header = [name for name in found.calls[0] if not name.endswith("_at")]
        print_csv(header, ([row[name] for name in header] for row in found.calls))
        print_notes(found.notes, sys.stderr)
    else:
        notes = _print_sites(found) if arguments.app else _print_calls(found)
        print_notes(["", *notes] if notes else [], sys.stdout)
    return 0


def _print_calls(found: pimfast.Comparison) -> Sequence[str]:
    """Print the table, and return the notes to it."""
    heading = f"{found.metric} on {found.second} over {found.first}, where both were fitted"
    print(f"{printable(heading)}\n")
    header = ["call", "median", "least", "at", "greatest", "at"]
    print_table(header, map(_call_row, found.calls), "<>><><")
    if any(row["extrapolated"] for row in found.calls):
        return [*found.notes, "* Extrapolated: the two were fitted on ranges that do not meet."]
    return found.notes


def _call_row(row: Mapping[str, Any]) -> list[str]:
    label = f"{row['call']} {row['settings']}".strip() + ("*" if row["extrapolated"] else "")
    ends = [f"{row['least']:.2f}", row["least_at"], f"{row['greatest']:.2f}", row["greatest_at"]]
    is_constant = math.isclose(row["least"], row["greatest"], rel_tol=1e-3)
    return [label, f"{row['median']:.2f}", *([""] * len(ends) if is_constant else ends)]


def _print_sites(found: pimfast.Comparison) -> Sequence[str]:
    """Print the table, and return the notes to it."""
    lines = [
        [
            row["call"],
            row["site"],
            "" if math.isnan(row["count"]) else format_number(row["count"]),
            *(format_cost(row[side], found.metric) for side in ("first", "second")),
            f"{row['ratio']:.2f}",
        ]
        for row in found.calls
    ]
    print_table(["call", "site", "count", found.first, found.second, "ratio"], lines, "<<>>>>")
    return found.notes
