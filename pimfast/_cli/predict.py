"""`pimfast predict`: one workload call by call, a file of workloads, or a sequence."""

import argparse
import sys
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from typing import Any


from pimfast._cli import arguments as shared
from pimfast._cli.tables import print_csv, print_json, print_table
from pimfast._cli.workloads import add_operations, read_operations, read_workloads
from pimfast._errors import InputError, warn
from pimfast._escaping import printable
from pimfast._evaluate.columns import Columns, as_columns
from pimfast._lower.nest import Nest
from pimfast._model.calls import LATENCY
from pimfast._model.loading import as_behaviour, as_platform
from pimfast._model.machine import as_machine
from pimfast._predict.breakdown import Breakdown, CallCost
from pimfast._predict.caveats import kernel_note
from pimfast._predict.listing import TraceWriter
from pimfast._predict.predictor import Predictor
from pimfast._units import format_cost, format_number

_COVERAGE = 0.9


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
    if arguments.plot and (
        arguments.workloads or arguments.sequence or arguments.format == "trace"
    ):
        raise InputError("--plot draws the table of one workload; give it as KEY=VALUE words")
    if arguments.format == "trace" and not arguments.sequence:
        return _list_calls(arguments)
    predictor = shared.make_predictor(arguments)
    given = shared.parse_pairs(arguments.workload)
    if arguments.sequence:
        _print_sequence(predictor, given, arguments)
    elif arguments.workloads:
        categories = predictor._costs.nest.categories
        _print_batch(predictor, read_workloads(arguments.workloads, given, categories), arguments)
    else:
        _print_one(predictor, given, arguments)
    return 0


def _list_calls(arguments: argparse.Namespace) -> int:
    """The calls need no platform, so one that lacks some only costs the warnings."""
    app, platform = as_behaviour(arguments.model), as_platform(arguments.platform)
    nest = Nest(app, as_machine(arguments.machine), arguments.region, arguments.repetitions)
    workloads: Mapping[str, Any] = shared.parse_pairs(arguments.workload)
    if arguments.workloads:
        workloads = read_workloads(arguments.workloads, workloads, nest.categories)
    columns = as_columns(workloads, nest.categories)
    columns.check_codes(columns.arrays)
    writer = TraceWriter(nest, platform, arguments.metric)
    refusals = writer.refusals(columns)
    if not arguments.workloads and refusals[0]:
        raise InputError(f"this workload cannot run: {refusals[0]}; change it, or the machine")
    _warn_by_row("cannot run", refusals)
    _print_regions(writer, _rows(columns))
    return 0


def _print_regions(writer: TraceWriter, workloads: Iterable[Mapping[str, Any]]) -> None:
    for workload in workloads:
        sys.stdout.writelines(f"{line}\n" for line in writer.lines(workload))


def _print_one(
    predictor: Predictor, workload: Mapping[str, Any], arguments: argparse.Namespace
) -> None:
    metric, found = arguments.metric, predictor.breakdown(workload)
    low, high = (bound.item() for bound in predictor.interval(workload, coverage=_COVERAGE))
    if arguments.plot:
        from pimfast._report.breakdown import plot_breakdown

        plot_breakdown(found, metric, arguments.plot)
    if arguments.format == "json":
        about = {"workload": workload, "metric": metric, metric: found.total}
        about |= {"includes_kernel_time": predictor.includes_kernel_time}
        print_json(about | asdict(found) | {"interval": (low, high), "coverage": _COVERAGE})
    elif arguments.format == "csv":
        header = ("call", "site", "arguments", "count", metric, "kernel_us")
        print_csv(
            header,
            ((c.call, c.site, _arguments(c), c.count, c.cost, c.kernel_cost) for c in found.calls),
        )
        _print_notes(found.notes, sys.stderr)
    else:
        _print_breakdown(found, metric)
        if low < high:
            bounds = " to ".join(format_cost(bound, metric) for bound in (low, high))
            print(f"{_COVERAGE:.0%} interval of the total: {bounds}.")
        _print_notes(found.notes, sys.stdout)


def _print_breakdown(found: Breakdown, metric: str) -> None:
    def cost_and_share(cost: float) -> tuple[str, str]:
        return format_cost(cost, metric), f"{cost / found.total:.1%}" if found.total else ""

    rows = []
    for call in found.calls:
        count = "~" * call.approximate + format_number(call.count)
        rows.append((call.call, call.site, _arguments(call), count, *cost_and_share(call.cost)))
        if call.kernel_cost:
            rows.append(("  its kernel", "", "", count, *cost_and_share(call.kernel_cost)))
    rows.append(("total", "", "", "", *cost_and_share(found.total)))
    heading = "time" if metric == LATENCY else metric
    print_table(("call", "site", "arguments", "count", heading, "share"), rows, "<<<>>>")
    print()
    if found.setup or found.teardown:
        setup, teardown = (format_cost(cost, metric) for cost in (found.setup, found.teardown))
        print(f"Paid once, and not in the total: set-up {setup}, teardown {teardown}.")


def _arguments(call: CallCost) -> str:
    return " ".join(
        f"{name}={'mean:' * (name in call.averaged)}{_cell(value)}"
        for name, value in call.arguments.items()
    )


def _print_batch(
    predictor: Predictor, workloads: Mapping[str, Any], arguments: argparse.Namespace
) -> None:
    costs = predictor.predict(workloads)
    refusals, extrapolations = predictor.refusals(workloads), predictor.extrapolations(workloads)
    _warn_by_row("cannot run", refusals)
    columns = as_columns(workloads, predictor._costs.nest.categories)
    rows = [
        workload | {arguments.metric: cost, "refusal": refusal, "extrapolation": extrapolation}
        for workload, cost, refusal, extrapolation in zip(
            _rows(columns), costs.tolist(), refusals, extrapolations, strict=True
        )
    ]
    notes = [kernel_note(predictor._costs)]
    if arguments.format == "json":
        about = {"metric": arguments.metric, "includes_kernel_time": predictor.includes_kernel_time}
        print_json(about | {"workloads": rows, "notes": notes})
    else:
        _print_rows(rows, notes, arguments)


def _print_sequence(
    predictor: Predictor, start: Mapping[str, Any], arguments: argparse.Namespace
) -> None:
    costs, metric = predictor._costs, arguments.metric
    found = predictor.predict_sequence(
        read_operations(arguments.sequence, costs.nest.categories), start
    )
    rows = [
        {**w, metric: cost} for w, cost in zip(found.workloads, found.costs.tolist(), strict=True)
    ]
    once = {"setup": found.setup, "teardown": found.teardown, "total": found.total}
    if arguments.format == "trace":
        _print_regions(TraceWriter(costs.nest, costs.platform, metric), found.workloads)
    elif arguments.format == "json":
        about = {"metric": metric, "includes_kernel_time": predictor.includes_kernel_time}
        print_json(about | {"workloads": rows} | once | {"notes": found.notes})
    else:
        setup, teardown, total = (format_cost(cost, metric) for cost in once.values())
        summary = f"Total: {total}, with set-up ({setup}) and teardown ({teardown}) paid once."
        _print_rows(rows, [summary, *found.notes], arguments)


def _print_rows(
    rows: Sequence[Mapping[str, Any]], notes: Sequence[str], arguments: argparse.Namespace
) -> None:
    names = list(dict.fromkeys(name for row in rows for name in row))
    if arguments.format == "csv":
        print_csv(names, ([row.get(name, "") for name in names] for row in rows))
        _print_notes(notes, sys.stderr)
        return
    names = [name for name in names if any(row.get(name, "") != "" for row in rows)]
    align = "".join("<" if isinstance(rows[0].get(name), str) else ">" for name in names)
    print_table(names, ([_cell(row.get(name, "")) for name in names] for row in rows), align)
    print()
    _print_notes(notes, sys.stdout)


def _cell(value: float | str) -> str:
    if isinstance(value, str):
        return value
    return f"{value:.1f}" if abs(value) >= 1000 and value % 1 else format_number(value)


def _rows(columns: Columns) -> Iterable[dict[str, Any]]:
    return map(columns.row, range(columns.n_rows))


def _print_notes(notes: Iterable[str], stream: Any) -> None:
    for note in notes:
        print(printable(note), file=stream)


def _warn_by_row(what: str, reasons: Iterable[str]) -> None:
    listed = list(reasons)
    for reason, n_rows in Counter(filter(None, listed)).items():
        others = f" and {n_rows - 1} more" if n_rows > 1 else ""
        warn(f"workload {listed.index(reason) + 1}{others} {what}: {reason}")
