"""One workload's cost, call by call."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from pimfast._columns.workloads import Columns
from pimfast._errors import InputError
from pimfast._evaluate.runner import Runner
from pimfast._io.figures import Picture
from pimfast._io.notes import Note, caveat_lines, note, short_caption
from pimfast._io.results import Report, Result, Row, TextTable, cell_text, flat_row
from pimfast._io.types import StrPath
from pimfast._io.units import LATENCY, format_cost, format_number
from pimfast._lower.costs import Costs
from pimfast._lower.nest import PlacedCall
from pimfast._model.calls import upper_end
from pimfast._predict.breakdown_plot import draw_breakdown
from pimfast._predict.call_costs import CallCost, call_cost
from pimfast._predict.lowered import LoweredModel
from pimfast._predict.timeline import critical_times

COVERAGE = 0.9


@dataclass(frozen=True)
class Breakdown(Result):
    """One workload's cost, call by call. Its table has a row for each of `calls`.

    Attributes:
        calls: Each place in the program that makes calls, in the program's order.
        total: The cost of all of them, less what overlaps, and without set-up and teardown.
        setup: The cost of the calls before a sequence of regions.
        teardown: That of the calls after it.
        notes: Whether kernel time is included, and what is approximate or extrapolated.
        metric: What the costs measure, such as "latency_us".
        interval: The bounds on `total` that should hold 90 % of measurements.
    """

    calls: tuple[CallCost, ...]
    total: float
    setup: float
    teardown: float
    notes: tuple[Note, ...]
    metric: str
    interval: tuple[float, float]

    _DERIVED = ("host",)

    @property
    def host(self) -> float:
        """The microseconds of the host's own code in `total`, or 0 if the model has none."""
        return math.fsum(call.critical_host_cost for call in self.calls)

    def plot(self, path: StrPath) -> Picture:
        """Draw a bar for each call.

        Args:
            path: A .png, .svg or .pdf file.

        Returns:
            The picture.
        """
        once = {"set-up": self.setup, "teardown": self.teardown}
        caption = short_caption(self.notes)
        draw_breakdown(self.calls, self.total, once, self.metric, caption, path)
        return Picture(path)

    def _rows(self) -> Iterable[Row]:
        return [flat_row(call.to_dict()) for call in self.calls]

    def _report(self, most_rows: int | None = None) -> Report:
        cost = partial(format_cost, metric=self.metric)
        yield self._table()
        yield ""
        if self.setup or self.teardown:
            once = f"set-up {cost(self.setup)}, teardown {cost(self.teardown)}"
            yield f"Paid once, and not in the total: {once}."
        if self.interval[0] < self.interval[1]:
            yield f"{COVERAGE:.0%} interval of the total: {' to '.join(map(cost, self.interval))}."
        yield from caveat_lines(self.notes)

    def _table(self) -> TextTable:
        overlaps = any(call.is_overlapped for call in self.calls)

        def amounts(work: float, critical: float) -> list[str]:
            costs = (
                format_cost(c, self.metric) for c in ([work, critical] if overlaps else [work])
            )
            return [*costs, f"{critical / self.total:.1%}" if self.total else ""]

        rows = []
        for call in self.calls:
            count = ("~" if call.approximate else "") + format_number(call.count)
            own = amounts(call.cost, call.critical_cost)
            rows.append((call.call, call.site, arguments_text(call), count, *own))
            if call.host_cost:
                host = amounts(call.host_cost, call.critical_host_cost)
                rows.append(("  host code", "", "", count, *host))
            if call.kernel_cost:
                kernel = amounts(call.kernel_cost, call.critical_kernel_cost)
                rows.append(("  its kernel", "", "", count, *kernel))
        costs = (call.cost + call.kernel_cost + call.host_cost for call in self.calls)
        work = sum(costs) if overlaps else self.total
        rows.append(("total", "", "", "", *amounts(work, self.total)))
        plain_heading = "time" if self.metric == LATENCY else self.metric
        headings = ["work", "critical path"] if overlaps else [plain_heading]
        return TextTable(
            ("call", "site", "arguments", "count", *headings, "share"),
            rows,
            "<<<>>>>"[: len(rows[0])],
        )


def arguments_text(call: CallCost) -> str:
    return " ".join(
        f"{name}={'mean:' if name in call.averaged else ''}{cell_text(value)}"
        for name, value in call.arguments.items()
    )


def break_down(model: LoweredModel, row: Columns) -> Breakdown:
    costs = model.costs
    model.caveats.require_runnable(row)
    calls, overall = _call_costs(costs, row), float(model.runner.run(row).item())
    setup, setup_notes = cost_outside_regions(costs, costs.nest.setup, row)
    teardown, teardown_notes = cost_outside_regions(costs, costs.nest.teardown, row)
    notes = [*setup_notes, *teardown_notes]
    for call in calls:
        if call.approximate:
            share = (call.critical_cost + call.critical_kernel_cost) / (overall or 1)
            notes.append(note("approximate", f"{call.call} @ {call.site}", size=share))
    if unsure := costs.calls_without_residuals():
        notes.append(note("no residuals", ", ".join(unsure)))
    bounds = model.bounds_runner(COVERAGE)
    # A range may be that of a parameter which no cost needs, and which was therefore left out.
    lacking = set(bounds.program.inputs) - row.arrays.keys()
    low, high = (overall, overall) if lacking else bounds.run(row).ravel().tolist()
    ordered = model.caveats.notes(row, notes)
    return Breakdown(
        tuple(calls), overall, setup, teardown, ordered, costs.metric, (low, float(upper_end(high)))
    )


def _call_costs(costs: Costs, row: Columns) -> list[CallCost]:
    body = costs.nest.body
    found = [call_cost(costs, placed, row) for placed in body]
    if not costs.overlaps(body):
        return list(filter(None, found))
    return [
        replace(
            cost, critical_cost=own_us, critical_kernel_cost=kernel_us, critical_host_cost=host_us
        )
        for cost, (own_us, kernel_us, host_us) in zip(
            found, critical_times(costs, body, row), strict=True
        )
        if cost
    ]


def cost_outside_regions(
    costs: Costs, calls: Sequence[PlacedCall], row: Columns
) -> tuple[float, list[Note]]:
    """Return the cost of set-up or teardown, or NaN and a note if the platform lacks its calls."""
    try:
        return float(Runner([costs.total_of(calls)]).run(row).item()), []
    except InputError as error:
        return np.nan, [note("no set-up time", cause=error)]
