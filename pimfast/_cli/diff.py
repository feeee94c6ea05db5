"""`pimfast diff`: where two platforms differ, for each call or for an application."""

import argparse
import math
import sys
from collections.abc import Sequence

from pimfast._cli.arguments import (
    add_format,
    add_machine,
    add_metric,
    add_plot,
    add_workload,
    parse_pairs,
)
from pimfast._cli.tables import print_csv, print_json, print_notes, print_table
from pimfast._errors import InputError
from pimfast._escaping import printable
from pimfast._model.loading import as_platform
from pimfast._model.platform import Platform
from pimfast._predict.predictor import Predictor
from pimfast._report.diff import CallDifference, Point, call_differences, site_differences
from pimfast._report.diff_plot import draw_call_differences, draw_site_differences
from pimfast._units import format_cost, format_number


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
    if (arguments.workload or arguments.machine) and not arguments.app:
        raise InputError("a workload or machine needs its application; add --app MODEL")
    platforms = [as_platform(arguments.first), as_platform(arguments.second)]
    names = [platform.name for platform in platforms]
    if names[0] == names[1]:
        names = [arguments.first, arguments.second]
    (_compare_sites if arguments.app else _compare_calls)(arguments, platforms, names)
    return 0


def _compare_calls(
    arguments: argparse.Namespace, platforms: Sequence[Platform], names: Sequence[str]
) -> None:
    differences = call_differences(platforms[0], platforms[1], arguments.metric)
    if arguments.plot:
        draw_call_differences(differences, names, arguments.plot)
    calls = [set(platform.costs[arguments.metric]) for platform in platforms]
    notes = [
        f"Only {name} has {', '.join(sorted(own))}."
        for name, own in zip(names, (calls[0] - calls[1], calls[1] - calls[0]), strict=True)
        if own
    ]
    if arguments.format != "table":
        header = ["call", "settings", "least", "median", "greatest", "extrapolated"]
        records = [
            [d.call, d.grid.words, *(point.ratio for point in d.summary()), d.extrapolated]
            for d in differences
        ]
        _print_records(arguments, names, header, records, notes)
        return
    heading = f"{arguments.metric} on {names[1]} over {names[0]}, where both were fitted"
    print(f"{printable(heading)}\n")
    header = ["call", "median", "least", "at", "greatest", "at"]
    print_table(header, map(_call_row, differences), "<>><><")
    if any(difference.extrapolated for difference in differences):
        notes.append("* Extrapolated: the two were fitted on ranges that do not meet.")
    _print_notes(notes)


def _call_row(difference: CallDifference) -> list[str]:
    least, median, greatest = difference.summary()
    row = [difference.label + "*" * difference.extrapolated, f"{median.ratio:.2f}"]
    if math.isclose(least.ratio, greatest.ratio, rel_tol=1e-3):
        return [*row, "", "", "", ""]
    return [*row, f"{least.ratio:.2f}", _place(least), f"{greatest.ratio:.2f}", _place(greatest)]


def _place(point: Point) -> str:
    payload = "" if point.dpu_payload_B is None else f", {format_number(point.dpu_payload_B)} B"
    return f"{format_number(point.n_dpus)} DPUs{payload}"


def _compare_sites(
    arguments: argparse.Namespace, platforms: Sequence[Platform], names: Sequence[str]
) -> None:
    workload, metric = parse_pairs(arguments.workload), arguments.metric
    first, second = (
        Predictor(arguments.app, p, machine=arguments.machine, metric=metric).breakdown(workload)
        for p in platforms
    )
    rows = site_differences(first, second)
    if arguments.plot:
        draw_site_differences(rows, names, metric, arguments.plot)
    once = {"Set-up": (first.setup, second.setup), "Teardown": (first.teardown, second.teardown)}
    notes = [
        f"{part}, paid once and not in the total: {format_cost(one, metric)} on {names[0]}, "
        f"{format_cost(other, metric)} on {names[1]}."
        for part, (one, other) in once.items()
        if one or other
    ]
    notes += [note for note in first.notes if note in second.notes]
    for name, own in zip(names, (first, second), strict=True):
        notes += [f"{name}: {note}" for note in own.notes if note not in notes]
    if arguments.format != "table":
        header = ["call", "site", "count", "first", "second", "ratio"]
        records = [[r.call, r.site, r.count, r.first, r.second, r.ratio] for r in rows]
        _print_records(arguments, names, header, records, notes)
        return
    lines = [
        [
            row.call,
            row.site,
            "" if math.isnan(row.count) else format_number(row.count),
            *(format_cost(cost, metric) for cost in (row.first, row.second)),
            f"{row.ratio:.2f}",
        ]
        for row in rows
    ]
    print_table(["call", "site", "count", *names, "ratio"], lines, "<<>>>>")
    _print_notes(notes)


def _print_records(
    arguments: argparse.Namespace,
    names: Sequence[str],
    header: Sequence[str],
    records: Sequence[Sequence[object]],
    notes: Sequence[str],
) -> None:
    if arguments.format == "csv":
        print_csv(header, records)
        print_notes(notes, sys.stderr)
        return
    calls = [dict(zip(header, record, strict=True)) for record in records]
    compared = {"first": names[0], "second": names[1], "metric": arguments.metric}
    print_json({**compared, "calls": calls, "notes": notes})


def _print_notes(notes: Sequence[str]) -> None:
    if notes:
        print("", *map(printable, notes), sep="\n")
