"""What the calls of one place in the program cost, for one workload."""

from collections.abc import Mapping
from dataclasses import dataclass

from pimfast._api.description import Api
from pimfast._columns.workloads import Columns
from pimfast._evaluate.runner import Runner
from pimfast._graph.graph import Node, inputs_of
from pimfast._io.results import Result
from pimfast._lower.costs import Costs
from pimfast._lower.nest import PlacedCall
from pimfast._lower.paths import total


@dataclass(frozen=True)
class CallCost(Result):
    """All the calls that one place in the program makes.

    Attributes:
        call: The call's name, with its kernel after a dot if it has one.
        site: Its `FILE:LINE`, or nothing.
        arguments: Its arguments. One that changes within a loop is given as its mean.
        averaged: The names of those means.
        count: How often it is made; an expected number may be a fraction.
        cost: What the SDK takes for all of them, in the predictor's metric.
        kernel_cost: The microseconds of their kernels, or 0 where that is not known.
        approximate: Whether its count or an argument is an estimate.
        critical_cost: The part of `cost` on the critical path. Without overlap, that is all of it.
        critical_kernel_cost: The same of `kernel_cost`.
        host_cost: The microseconds of the host's own code: since the previous call, in a callback,
            and after the last call. It is 0 where that is not known.
        critical_host_cost: The part of that on the critical path. These three add up to the total.
    """

    call: str
    site: str
    arguments: Mapping[str, float | str]
    averaged: tuple[str, ...]
    count: float
    cost: float
    kernel_cost: float
    approximate: bool
    critical_cost: float = 0
    critical_kernel_cost: float = 0
    host_cost: float = 0
    critical_host_cost: float = 0

    @property
    def is_overlapped(self) -> bool:
        """Whether some of its time lies off the critical path."""
        return (self.critical_cost, self.critical_host_cost) != (self.cost, self.host_cost)


def call_cost(costs: Costs, placed: PlacedCall, row: Columns) -> CallCost | None:
    graph, call = costs.nest.graph, placed.call

    def summed(*terms: Node) -> list[float]:
        sums = [total(graph, [(placed.context.path, term)]) for term in terms]
        return list(Runner(sums).run(row).ravel().tolist())

    if not row.arrays.keys() >= set(inputs_of([total(graph, [(placed.context.path, graph.one)])])):
        return None  # The call costs nothing, or the workload would have had to say more.
    parts = costs.of_call(placed), costs.of_kernel(placed), costs.of_host(placed)
    count, cost, kernel_cost, host_cost = summed(graph.one, *parts)
    if count == 0:
        return None
    arguments: dict[str, float | str] = {}
    averaged = []
    for name in dict.fromkeys([*_set_sizes(costs.nest.api, placed), *call.arguments]):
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
        call.label,
        call.site,
        {**arguments, **call.traits},
        tuple(averaged),
        count,
        cost,
        kernel_cost,
        approximate,
        critical_cost=cost,
        critical_kernel_cost=kernel_cost,
        host_cost=host_cost,
        critical_host_cost=host_cost,
    )


def _set_sizes(api: Api, placed: PlacedCall) -> list[str]:
    """Return the sizes of the set, which are worth showing even where the machine decided them."""
    if api.arguments.single_bytes in placed.call.arguments:
        return []
    return [name for name in reversed(api.arguments.widths) if name in placed.arguments]
