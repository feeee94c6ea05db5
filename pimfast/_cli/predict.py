"""`pimfast predict`: one workload call by call, a file of workloads, or a sequence."""

import argparse
import sys
from pathlib import Path
from typing import Any

import pimfast
from pimfast._cli import arguments as shared
from pimfast._cli import predict_output as output
from pimfast._errors import InputError
from pimfast._model.loading import as_behaviour
from pimfast._model.selection import with_selected_calls


def add_arguments(parser: argparse.ArgumentParser) -> None:
    shared.add_model(parser)
    shared.add_workload(parser, "the workload; with a file or a sequence, what it leaves out")
    many = parser.add_mutually_exclusive_group()
    many.add_argument("--workloads", metavar="FILE", help="a CSV file with a workload in each row")
    shared.add_operations(many)
    shared.add_predictor_options(parser)
    shared.add_format(parser, "table", "json", "csv", "trace")
    shared.add_plot(parser, "one workload's cost by call")
    parser.add_argument(
        "--timeline", metavar="FILE", help="draw one workload's timeline; .json is for Perfetto"
    )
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
    if arguments.sequence:
        predictor = shared.make_predictor(arguments)
        found = predictor.predict_sequence(shared.operations_of(arguments.sequence), given)
        if arguments.format == "trace":
            _print_calls(arguments, found)
        else:
            output.print_sequence(predictor, found, arguments.format)
    elif arguments.format == "trace":
        _print_calls(arguments, *((arguments.workloads, given) if several else (given,)))
    elif arguments.workloads:
        predictor = shared.make_predictor(arguments)
        table = predictor.tabulate(arguments.workloads, given)
        output.print_batch(predictor, table, arguments.format)
    else:
        predictor = shared.make_predictor(arguments)
        breakdown = output.print_breakdown(predictor, given, arguments.format)
        if arguments.plot:
            breakdown.plot(arguments.plot)
        if arguments.timeline:
            found_events = predictor.timeline(given)
            is_json = ".json" in Path(arguments.timeline.lower()).suffixes
            (found_events.export if is_json else found_events.plot)(arguments.timeline)
    return 0


def _print_calls(arguments: argparse.Namespace, *workloads: Any) -> None:
    lines = pimfast.list_calls(arguments.model, *workloads, **shared.predictor_options(arguments))
    sys.stdout.writelines(f"{line}\n" for line in lines)
