"""`pimfast predict`: one workload call by call, a file of workloads, or a sequence."""

import argparse
from collections.abc import Mapping
from typing import Any

import pimfast
from pimfast._cli import arguments as shared
from pimfast._cli.output import print_lines, print_notes, show, write_timeline
from pimfast._errors import InputError
from pimfast._io.results import plain_data
from pimfast._model.loading import as_behaviour
from pimfast._model.notation import spelt_out
from pimfast._model.selection import with_selected_calls
from pimfast._predict.breakdown import COVERAGE, arguments_text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    shared.add_model(parser)
    shared.add_workload(parser, "the workload; with a file or a sequence, what it leaves out")
    many = parser.add_mutually_exclusive_group()
    many.add_argument("--workloads", metavar="FILE", help="a CSV file with a workload in each row")
    shared.add_operations(many)
    shared.add_predictor_options(parser)
    shared.add_format(parser, "table", "json", "csv", "trace")
    shared.add_plot(parser, "one workload's cost by call")
    shared.add_timeline(parser, "one workload's timeline")
    parser.add_argument(
        "--site", action="append", metavar="FILE:LINE", help="count only such calls; repeatable"
    )


def run(arguments: argparse.Namespace) -> int:
    several = arguments.workloads or arguments.sequence
    if arguments.plot and (several or arguments.format == "trace"):
        raise InputError("--plot draws the table of one workload; give it as KEY=VALUE words")
    if arguments.timeline and (several or arguments.format == "trace"):
        raise InputError("--timeline shows one workload; give it as KEY=VALUE words")
    if arguments.site:
        arguments.model = with_selected_calls(as_behaviour(arguments.model), arguments.site)
    given = shared.written_pairs(arguments.workload)
    if arguments.format == "trace" and not arguments.sequence:
        _print_calls(arguments, *((arguments.workloads, given) if several else (given,)))
        return 0
    predictor = shared.make_predictor(arguments)
    about = {"metric": predictor.metric, "includes_kernel_time": predictor.includes_kernel_time}
    if arguments.sequence:
        found = predictor.predict_sequence(shared.operations_of(arguments.sequence), given)
        if arguments.format == "trace":
            _print_calls(arguments, found)
        else:
            _show_sequence(found, about, arguments.format)
    elif arguments.workloads:
        table = predictor.tabulate(arguments.workloads, given)
        show(
            table,
            arguments.format,
            lambda: about | {"workloads": list(table), "notes": table.notes},
        )
    else:
        _show_workload(predictor, arguments, given, about)
    return 0


def _show_sequence(found: pimfast.SequenceCost, about: dict[str, Any], output_format: str) -> None:
    rows = [
        {**w, found.metric: c} for w, c in zip(found.workloads, found.costs.tolist(), strict=True)
    ]
    once = {"setup": found.setup, "teardown": found.teardown, "total": found.total}
    show(found, output_format, lambda: about | {"workloads": rows} | once | {"notes": found.notes})
    if output_format == "csv":
        print_notes([found._summary()])  # noqa: SLF001


def _show_workload(
    predictor: pimfast.Predictor,
    arguments: argparse.Namespace,
    given: Mapping[str, str],
    about: dict[str, Any],
) -> None:
    found = predictor.breakdown(given)
    workload = spelt_out(given, predictor.categories)
    rows = (
        {"call": c.call, "site": c.site, "arguments": arguments_text(c), "count": c.count}
        | {found.metric: c.cost, "kernel_us": c.kernel_cost}
        | ({"host_us": c.host_cost} if found.host else {})
        for c in found.calls
    )
    document = about | {"workload": plain_data(workload)} | found.to_dict() | {"coverage": COVERAGE}
    show(found, arguments.format, lambda: document, rows)
    if arguments.plot:
        found.plot(arguments.plot)
    if arguments.timeline:
        write_timeline(predictor.timeline(given), arguments.timeline)


def _print_calls(arguments: argparse.Namespace, *workloads: Any) -> None:
    lines = pimfast.list_calls(arguments.model, *workloads, **shared.predictor_options(arguments))
    print_lines(lines)
