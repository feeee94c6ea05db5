"""Printing predictions as tables, CSV, JSON or traces."""

import sys
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from typing import Any

from pimfast._cli.tables import print_csv, print_json, print_notes, print_table
from pimfast._errors import warn
from pimfast._model.calls import LATENCY
from pimfast._predict.breakdown import Breakdown, CallCost
from pimfast._predict.caveats import kernel_note
from pimfast._predict.listing import TraceWriter
from pimfast._predict.predictor import Predictor
from pimfast._predict.sequence import SequenceCost
from pimfast._units import format_cost, format_number

_COVERAGE = 0.9

Row = Mapping[str, Any]


def print_breakdown(predictor: Predictor, workload: Row, output_format: str = "table") -> None:
    metric, found = predictor.metric, predictor.breakdown(workload)
    low, high = (bound.item() for bound in predictor.interval(workload, coverage=_COVERAGE))
    if output_format == "json":
        interval = {"interval": (low, high), "coverage": _COVERAGE}
        print_json(_about(predictor) | {"workload": workload} | asdict(found) | interval)
    elif output_format == "csv":
        rows = [
            (c.call, c.site, _arguments(c), c.count, c.cost, c.kernel_cost) for c in found.calls
        ]
        print_csv(("call", "site", "arguments", "count", metric, "kernel_us"), rows)
        print_notes(found.notes, sys.stderr)
    else:
        _print_calls(found, metric)
        if low < high:
            bounds = " to ".join(format_cost(bound, metric) for bound in (low, high))
            print(f"{_COVERAGE:.0%} interval of the total: {bounds}.")
        print_notes(found.notes, sys.stdout)


def print_batch(predictor: Predictor, workloads: Row, output_format: str) -> None:
    costs = predictor.predict(workloads).tolist()
    refusals, extrapolations = predictor.refusals(workloads), predictor.extrapolations(workloads)
    warn_of_refusals(refusals)
    rows = [
        workload | {predictor.metric: cost, "refusal": refusal, "extrapolation": extrapolation}
        for workload, cost, refusal, extrapolation in zip(
            predictor._columns(workloads).rows(), costs, refusals, extrapolations, strict=True
        )
    ]
    notes = [kernel_note(predictor._costs)]
    if output_format == "json":
        print_json(_about(predictor) | {"workloads": rows, "notes": notes})
    else:
        _print_rows(rows, notes, output_format)


def print_sequence(predictor: Predictor, found: SequenceCost, output_format: str) -> None:
    costs, metric = predictor._costs, predictor.metric
    rows = [{**w, metric: c} for w, c in zip(found.workloads, found.costs.tolist(), strict=True)]
    once = {"setup": found.setup, "teardown": found.teardown, "total": found.total}
    if output_format == "trace":
        print_regions(
            TraceWriter(costs.nest, costs.platform, metric), found.workloads, checked=True
        )
    elif output_format == "json":
        print_json(_about(predictor) | {"workloads": rows} | once | {"notes": found.notes})
    else:
        setup, teardown, total = (format_cost(cost, metric) for cost in once.values())
        summary = f"Total: {total}, with set-up ({setup}) and teardown ({teardown}) paid once."
        _print_rows(rows, [summary, *found.notes], output_format)


def print_regions(writer: TraceWriter, workloads: Iterable[Row], *, checked: bool = False) -> None:
    for workload in workloads:
        sys.stdout.writelines(f"{line}\n" for line in writer.lines(workload, checked=checked))


def warn_of_refusals(reasons: Iterable[str]) -> None:
    listed = list(reasons)
    for reason, n_rows in Counter(filter(None, listed)).items():
        others = f" and {n_rows - 1} more" if n_rows > 1 else ""
        warn(f"workload {listed.index(reason) + 1}{others} cannot run: {reason}")


def _about(predictor: Predictor) -> dict[str, object]:
    return {"metric": predictor.metric, "includes_kernel_time": predictor.includes_kernel_time}


def _print_calls(found: Breakdown, metric: str) -> None:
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


def _print_rows(rows: Sequence[Row], notes: Sequence[str], output_format: str) -> None:
    names = list(dict.fromkeys(name for row in rows for name in row))
    if output_format == "csv":
        print_csv(names, ([row.get(name, "") for name in names] for row in rows))
        print_notes(notes, sys.stderr)
        return
    names = [name for name in names if any(row.get(name, "") != "" for row in rows)]
    align = "".join("<" if isinstance(rows[0].get(name), str) else ">" for name in names)
    print_table(names, ([_cell(row.get(name, "")) for name in names] for row in rows), align)
    print()
    print_notes(notes, sys.stdout)


def _cell(value: float | str) -> str:
    if isinstance(value, str):
        return value
    return f"{value:.1f}" if abs(value) >= 1000 and value % 1 else format_number(value)
