"""`pimfast predict`: one workload call by call, a file of workloads, or a sequence."""

import argparse
from collections.abc import Mapping
from typing import Any

from pimfast._cli import arguments as shared
from pimfast._cli import predict_output as output
from pimfast._cli.workloads import add_operations, read_operations, read_workloads
from pimfast._errors import InputError
from pimfast._evaluate.columns import as_columns
from pimfast._lower.nest import Nest
from pimfast._model.loading import as_behaviour, as_platform
from pimfast._model.machine import as_machine
from pimfast._predict.listing import TraceWriter


def add_arguments(parser: argparse.ArgumentParser) -> None:
    shared.add_model(parser)
    shared.add_workload(parser, "the workload; with a file or a sequence, what it leaves out")
    many = parser.add_mutually_exclusive_group()
    many.add_argument("--workloads", metavar="FILE", help="a CSV file with a workload in each row")
    add_operations(many)
    shared.add_predictor_options(parser)
    shared.add_format(parser, "table", "json", "csv", "trace")
    shared.add_plot(parser, "one workload's cost by call")


def run(arguments: argparse.Namespace) -> int:
    several = arguments.workloads or arguments.sequence
    if arguments.plot and (several or arguments.format == "trace"):
        raise InputError("--plot draws the table of one workload; give it as KEY=VALUE words")
    given = shared.parse_pairs(arguments.workload)
    if arguments.format == "trace" and not arguments.sequence:
        _list_calls(arguments, given)
        return 0
    predictor = shared.make_predictor(arguments)
    categories = predictor._costs.nest.categories
    if arguments.sequence:
        found = predictor.predict_sequence(read_operations(arguments.sequence, categories), given)
        output.print_sequence(predictor, found, arguments.format)
    elif arguments.workloads:
        workloads = read_workloads(arguments.workloads, given, categories)
        output.print_batch(predictor, workloads, arguments.format)
    else:
        output.print_breakdown(predictor, given, arguments.format)
    if arguments.plot:
        from pimfast._report.breakdown import plot_breakdown

        plot_breakdown(predictor.breakdown(given), arguments.metric, arguments.plot)
    return 0


def _list_calls(arguments: argparse.Namespace, workloads: Mapping[str, Any]) -> None:
    """The calls need no platform, so one that lacks some of them only causes a warning."""
    app, platform = as_behaviour(arguments.model), as_platform(arguments.platform)
    nest = Nest(app, as_machine(arguments.machine), arguments.region, arguments.repetitions)
    if arguments.workloads:
        workloads = read_workloads(arguments.workloads, workloads, nest.categories)
    columns = as_columns(workloads, nest.categories)
    writer = TraceWriter(nest, platform, arguments.metric)
    refusals = writer.refusals(columns)
    if not arguments.workloads and refusals[0]:
        raise InputError(f"this workload cannot run: {refusals[0]}; change it, or the machine")
    output.warn_of_refusals(refusals)
    output.print_regions(writer, columns.rows())
