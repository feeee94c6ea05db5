"""One workload's cost, call by call."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile

import numpy as np

from pimfast._errors import InputError
from pimfast._evaluate.runner import Runner
from pimfast._io.figures import Picture
from pimfast._io.results import Result, Row, flat_row
from pimfast._io.types import StrPath
from pimfast._io.units import LATENCY, format_cost
from pimfast._lower.costs import Costs
from pimfast._lower.nest import PlacedCall
from pimfast._model.workloads import Columns
from pimfast._predict.breakdown_plot import draw_breakdown
from pimfast._predict.call_costs import CallCost, call_cost
from pimfast._predict.lowered import LoweredModel
from pimfast._predict.timeline import critical_times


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
    """

    calls: tuple[CallCost, ...]
    total: float
    setup: float
    teardown: float
    notes: tuple[str, ...]
    metric: str = LATENCY

    def plot(self, path: StrPath) -> Picture:
        """Draw a bar for each call.

        Args:
            path: A .png, .svg or .pdf file.

        Returns:
            The picture.
        """
        once = {"set-up": self.setup, "teardown": self.teardown}
        # Notes on the model's checks have a heading, which is all that a title has room for.
        headings = takewhile(lambda note: ": " in note, self.notes)
        doubts = [f"{note.partition(': ')[0]}." for note in headings]
        caption = " ".join([*doubts, self.notes[len(doubts)]])
        draw_breakdown(self.calls, self.total, once, self.metric, caption, path)
        return Picture(path)

    def _rows(self) -> Iterable[Row]:
        return [flat_row(call.to_dict()) for call in self.calls]

    def _summary(self) -> str:
        total, setup, teardown = (
            format_cost(c, self.metric) for c in (self.total, self.setup, self.teardown)
        )
        return f"Total: {total}, without set-up ({setup}) and teardown ({teardown})."


def break_down(model: LoweredModel, row: Columns) -> Breakdown:
    costs, caveats = model.costs, model.caveats
    caveats.require_runnable(row)
    calls = _call_costs(costs, row)
    setup, setup_notes = cost_outside_regions(costs, costs.nest.setup, row)
    teardown, teardown_notes = cost_outside_regions(costs, costs.nest.teardown, row)
    notes = [
        *(f"Approximate: {cost.call} @ {cost.site}." for cost in calls if cost.approximate),
        *caveats.extrapolation_notes(row),
        *setup_notes,
        *teardown_notes,
    ]
    overall = float(caveats.runner.run(row).item())
    return Breakdown(
        tuple(calls), overall, setup, teardown, caveats.ordered_notes(row, notes), costs.metric
    )


def _call_costs(costs: Costs, row: Columns) -> list[CallCost]:
    body = costs.nest.body
    found = [call_cost(costs, placed, row) for placed in body]
    if not costs.overlaps(body):
        return list(filter(None, found))
    return [
        replace(cost, critical_cost=own_us, critical_kernel_cost=kernel_us)
        for cost, (own_us, kernel_us) in zip(found, critical_times(costs, body, row), strict=True)
        if cost
    ]


def cost_outside_regions(
    costs: Costs, calls: Sequence[PlacedCall], row: Columns
) -> tuple[float, list[str]]:
    """A platform without these calls still predicts regions, so their cost is NaN with a note."""
    try:
        return float(Runner([costs.total_of(calls)]).run(row).item()), []
    except InputError as error:
        return np.nan, [f"Set-up or teardown is unknown: {error}."]
