"""Printing predictions as tables, CSV, JSON or traces."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any

from pimfast._cli.tables import print_csv, print_json, print_notes, print_table
from pimfast._io.results import Table
from pimfast._io.types import Value
from pimfast._io.units import LATENCY, format_cost, format_number, parse_value
from pimfast._predict.breakdown import Breakdown
from pimfast._predict.call_costs import CallCost
from pimfast._predict.sequence import SequenceCost
from pimfast._public.predictor import Predictor

_COVERAGE = 0.9

Row = Mapping[str, Any]


def print_breakdown(predictor: Predictor, workload: Row, output_format: str = "table") -> Breakdown:
    metric, found = predictor.metric, predictor.breakdown(workload)
    low, high = (bound.item() for bound in predictor.interval(workload, coverage=_COVERAGE))
    if output_format == "json":
        interval = {"interval": (low, high), "coverage": _COVERAGE}
        shown = {n: parse_value(v) if isinstance(v, str) else v for n, v in workload.items()}
        print_json(_about(predictor) | {"workload": shown} | found.to_dict() | interval)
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
    return found


def print_batch(predictor: Predictor, table: Table, output_format: str) -> None:
    if output_format == "json":
        print_json(_about(predictor) | {"workloads": list(table), "notes": table.notes})
    else:
        print_rows(list(table), table.notes, output_format)


def print_sequence(predictor: Predictor, found: SequenceCost, output_format: str) -> None:
    metric = predictor.metric
    rows = [{**w, metric: c} for w, c in zip(found.workloads, found.costs.tolist(), strict=True)]
    once = {"setup": found.setup, "teardown": found.teardown, "total": found.total}
    if output_format == "json":
        print_json(_about(predictor) | {"workloads": rows} | once | {"notes": found.notes})
    else:
        setup, teardown, total = (format_cost(cost, metric) for cost in once.values())
        summary = f"Total: {total}, with set-up ({setup}) and teardown ({teardown}) paid once."
        print_rows(rows, [summary, *found.notes], output_format)


def _about(predictor: Predictor) -> dict[str, object]:
    return {"metric": predictor.metric, "includes_kernel_time": predictor.includes_kernel_time}


def _print_calls(found: Breakdown, metric: str) -> None:
    overlaps = any(call.critical_cost != call.cost for call in found.calls)

    def amounts(cost: float, critical: float) -> list[str]:
        share = f"{critical / found.total:.1%}" if found.total else ""
        return [format_cost(cost, metric), *[format_cost(critical, metric)] * overlaps, share]

    rows = []
    for call in found.calls:
        count = ("~" if call.approximate else "") + format_number(call.count)
        own = amounts(call.cost, call.critical_cost)
        rows.append((call.call, call.site, _arguments(call), count, *own))
        if call.kernel_cost:
            kernel = amounts(call.kernel_cost, call.critical_kernel_cost)
            rows.append(("  its kernel", "", "", count, *kernel))
    work = sum(call.cost + call.kernel_cost for call in found.calls) if overlaps else found.total
    rows.append(("total", "", "", "", *amounts(work, found.total)))
    headings = ["work", "critical path"] if overlaps else ["time" if metric == LATENCY else metric]
    header = ("call", "site", "arguments", "count", *headings, "share")
    print_table(header, rows, "<<<" + ">" * (len(header) - 3))
    print()
    if found.setup or found.teardown:
        setup, teardown = (format_cost(cost, metric) for cost in (found.setup, found.teardown))
        print(f"Paid once, and not in the total: set-up {setup}, teardown {teardown}.")


def _arguments(call: CallCost) -> str:
    return " ".join(
        f"{name}={'mean:' if name in call.averaged else ''}{_cell(value)}"
        for name, value in call.arguments.items()
    )


def print_rows(rows: Sequence[Row], notes: Sequence[str], output_format: str) -> None:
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


def _cell(value: Value | None) -> str:
    """Write a value without separators, so that it can be typed again."""
    if value is None:
        return ""
    if isinstance(value, str | bool):
        return str(value)
    return f"{value:.1f}" if abs(value) >= 1000 and value % 1 else format_number(value)
