"""One workload's cost, call by call."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from pimfast._errors import InputError
from pimfast._evaluate.columns import Columns
from pimfast._evaluate.runner import Runner
from pimfast._lower.costs import Costs
from pimfast._lower.graph import Node, inputs_of
from pimfast._lower.nest import PlacedCall
from pimfast._lower.paths import total
from pimfast._predict.caveats import Caveats, kernel_note


@dataclass(frozen=True)
class CallCost:
    """All the calls that one place in the program makes."""

    call: str
    site: str
    # An argument that changes within a loop is given as its mean, and named in `averaged`.
    arguments: Mapping[str, float | str]
    averaged: tuple[str, ...]
    count: float
    cost: float
    kernel_cost: float
    approximate: bool


@dataclass(frozen=True)
class Breakdown:
    """Costs are in the predictor's metric. `total` leaves out set-up and teardown."""

    calls: tuple[CallCost, ...]
    total: float
    setup: float
    teardown: float
    # Whether kernel time is included, and what is approximate or extrapolated.
    notes: tuple[str, ...]


def break_down(costs: Costs, caveats: Caveats, row: Columns) -> Breakdown:
    if reason := caveats.refusals(row).item():
        raise InputError(f"this workload cannot run: {reason}; change it, or the machine")
    calls = [cost for placed in costs.nest.body if (cost := _call_cost(costs, placed, row))]
    setup, setup_notes = cost_outside_regions(costs, costs.nest.setup, row)
    teardown, teardown_notes = cost_outside_regions(costs, costs.nest.teardown, row)
    notes = [
        kernel_note(costs),
        *(f"Approximate: {cost.call} @ {cost.site}." for cost in calls if cost.approximate),
        *caveats.extrapolation_notes(row),
        *setup_notes,
        *teardown_notes,
    ]
    overall = float(caveats.runner.run(row).item())
    return Breakdown(tuple(calls), overall, setup, teardown, tuple(dict.fromkeys(notes)))


def cost_outside_regions(
    costs: Costs, calls: Iterable[PlacedCall], row: Columns
) -> tuple[float, list[str]]:
    """A platform without these calls still predicts regions, so their cost is NaN with a note."""
    try:
        return float(Runner([costs.total_of(calls)]).run(row).item()), []
    except InputError as error:
        return np.nan, [f"Set-up or teardown is unknown: {error}."]


def _call_cost(costs: Costs, placed: PlacedCall, row: Columns) -> CallCost | None:
    graph, call = costs.nest.graph, placed.call

    def summed(*terms: Node) -> list[float]:
        sums = [total(graph, [(placed.context.path, term)]) for term in terms]
        return list(Runner(sums).run(row).ravel().tolist())

    if not row.arrays.keys() >= set(inputs_of([total(graph, [(placed.context.path, graph.one)])])):
        return None  # The call costs nothing, or the workload would have had to say more.
    count, cost, kernel_cost = summed(graph.one, costs.of_call(placed), costs.of_kernel(placed))
    if count == 0:
        return None
    arguments: dict[str, float | str] = {}
    averaged = []
    for name in dict.fromkeys([*_set_sizes(placed), *call.arguments]):
        value = placed.arguments[name]
        nodes = [value] if isinstance(value, Node) else list(value.values())
        if not row.arrays.keys() >= set(inputs_of(nodes)):
            continue
        if not isinstance(value, Node):
            arguments[name] = "/".join(w for w, n in zip(value, summed(*nodes), strict=True) if n)
        elif value.loops:
            arguments[name] = summed(value)[0] / count
            averaged.append(name)
        else:
            arguments[name] = float(Runner(nodes).run(row).item())
    estimated = any(formula.approximate for formula in call.arguments.values())
    approximate = estimated or bool(placed.context.estimates)
    return CallCost(
        call.label, call.site, arguments, tuple(averaged), count, cost, kernel_cost, approximate
    )


def _set_sizes(placed: PlacedCall) -> list[str]:
    """The size of the set is worth showing even where the machine decided it."""
    acts_on_one_dpu = "payload_B" in placed.call.arguments
    return [
        name for name in ("n_dpus", "n_ranks") if name in placed.arguments and not acts_on_one_dpu
    ]
