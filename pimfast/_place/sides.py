"""The time and energy of one operation, on PIM and on the CPU."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np

from pimfast._errors import InputError
from pimfast._evaluate.runner import Runner
from pimfast._formula.expression import Expression, Number
from pimfast._io.types import Floats
from pimfast._lower.graph import Node, inputs_of
from pimfast._lower.nest import PlacedCall
from pimfast._lower.paths import Path, total
from pimfast._model.regions import Parameter, calls_in
from pimfast._model.workloads import Columns, as_columns
from pimfast._place.goal import Goal
from pimfast._place.model import OffloadCosts, checked_time

# Values that broadcast, with categories as codes.
Values = Mapping[str, Floats]


@dataclass(frozen=True)
class Operation:
    """Each cost has microseconds, then microjoules, along its first axis."""

    setup: Floats
    teardown: Floats
    # The calls of the region that consecutive operations share, and those that each makes.
    shared: Floats
    own: Floats
    # Its second axis has each way to use the CPU.
    cpu: Floats
    n_calls: Floats
    # An operation without a launch does its work on the CPU in any case.
    offloads: Floats

    @property
    def region(self) -> Floats:
        return self.shared + self.own


class Sides:
    def __init__(self, costs: OffloadCosts, goal: Goal) -> None:
        self.costs, self.goal, self.nest, self.graph = costs, goal, costs.nest, costs.nest.graph
        self.ways = cpu_ways(costs)
        self._runners: dict[float | None, Runner] = {}

    @property
    def parameters(self) -> tuple[str, ...]:
        return self._runner(None).program.inputs

    @property
    def has_loops(self) -> bool:
        return self._runner(None).has_loops

    @cached_property
    def cpu_parameters(self) -> list[str]:
        return inputs_of(self._cpu_time(way, None) for way in self.ways)

    @cached_property
    def repeats(self) -> bool:
        """Whether consecutive operations are the repetitions of one region, not further regions."""
        region, *others = (context.region for context in self.nest.regions.values())
        has_marks = bool(region.repeated and (region.before or region.after))
        return has_marks and not others and not region.next_state

    @cached_property
    def flags(self) -> list[str]:
        """The state parameters that say where the data is: categories, or 0 and 1."""
        return sorted(
            {
                name
                for region in (context.region for context in self.nest.regions.values())
                for name, formula in region.next_state.items()
                if _is_flag(region.parameters[name]) and not _is_unknown(formula.expression)
            }
        )

    @cached_property
    def offloads(self) -> Node:
        return (
            self.graph.apply("<", 0, self.costs.n_launches)
            if self.nest.launches
            else self.graph.one
        )

    def columns(self, values: Values) -> Columns:
        return as_columns(values, self.nest.categories)

    def operation(self, values: Values, level: float | None = None) -> Operation:
        """A `level` asks for that quantile. What the machine cannot hold costs NaN."""
        n_calls, offloads, *rest = self._runner(level).run(self.columns(values), threads=None)
        setup, teardown, shared, own, *cpu = np.reshape(rest, (-1, 2, *n_calls.shape))
        return Operation(setup, teardown, shared, own, np.stack(cpu, axis=1), n_calls, offloads)

    def lacks_kernel_time(self, values: Values) -> bool:
        """Tell whether a kernel's formula is negative or undefined for an operation."""
        terms = [(placed.context.path, self.costs.of_kernel(placed)) for placed in self.nest.body]
        return bool(np.isnan(Runner([total(self.graph, terms)]).run(self.columns(values))).any())

    def _runner(self, level: float | None) -> Runner:
        if level not in self._runners:
            nest, graph = self.nest, self.graph
            shared, own = self._split_body()
            outputs = [
                total(graph, [(placed.context.path, graph.one) for placed in nest.body]),
                self.offloads,
                *self._pim_cost(nest.setup, level),
                *self._pim_cost(nest.teardown, level),
                *self._pim_cost(shared, level),
                *self._pim_cost(own, level, self._checks()),
            ]
            for way in self.ways:
                time = self._cpu_time(way, level)
                outputs += [time, graph.apply("*", self.goal.cpu_W.get(way, 0), time)]
            self._runners[level] = Runner(outputs)
        return self._runners[level]

    def _checks(self) -> list[tuple[Path, Node]]:
        """Check the workload, also with its flags cleared: resident data must once have fitted."""
        graph = self.graph
        checks = total(graph, [(check.path, check.term(graph)) for check in self.costs.checks()])
        cleared = {graph.input(name): graph.zero for name in self.flags}
        return [((), checks), ((), graph.replace(checks, cleared))]

    def _split_body(self) -> tuple[list[PlacedCall], list[PlacedCall]]:
        body = self.nest.body
        if self.repeats:
            region = body[0].context.region
            first, last = len(calls_in(region.before)), len(body) - len(calls_in(region.after))
            return body[:first] + body[last:], body[first:last]
        shared = self.costs.holding_calls
        return shared, [placed for placed in body if all(placed is not s for s in shared)]

    def _pim_cost(
        self,
        calls: Sequence[PlacedCall],
        level: float | None,
        checks: Iterable[tuple[Path, Node]] = (),
    ) -> tuple[Node, Node]:
        costs, goal, graph = self.costs, self.goal, self.graph
        time = graph.apply("+", costs.total_of(calls, level), total(graph, checks))
        if not goal.has_energy:
            return time, graph.zero
        if not goal.metric:
            return time, graph.apply("*", self._pim_power, time)
        kernel = total(graph, [(p.context.path, costs.of_kernel(p, level)) for p in calls])
        metered = OffloadCosts(self.nest, costs.platform, goal.metric, costs.allocated)
        sdk = graph.apply("*", goal.metric_unit_uJ, metered.total_of(calls, level))
        return time, graph.apply("+", sdk, graph.apply("*", self._pim_power, kernel))

    @cached_property
    def _pim_power(self) -> Node:
        apply, calls = self.graph.apply, [*self.nest.setup, *self.nest.body]
        if not self.goal.group_W:
            return self.graph.constant(self.goal.pim_W or 0)
        api = self.nest.api
        allocations = [placed for placed in calls if placed.call.name in api.calls.acquire]
        # Where a loop decides the size of the set, the workload gives the largest.
        sizes = [
            size
            for placed in allocations or calls
            for size in (
                placed.arguments.get(api.arguments.groups),
                placed.context.scope.get(api.arguments.groups),
            )
            if isinstance(size, Node) and not size.loops
        ]
        if not sizes:
            raise InputError(
                f"the model does not say how many {api.nouns.group}s it uses; state pim watts only"
            )
        n_groups = reduce(lambda a, b: apply("max", a, b), dict.fromkeys(sizes))
        return apply("+", self.goal.pim_W or 0, apply("*", self.goal.group_W, n_groups))

    def _cpu_time(self, way: str, level: float | None) -> Node:
        terms = []
        for context in self.nest.regions.values():
            time = self.graph.constant(math.nan)
            if formula := context.region.cpu_times.get(way):
                time = self.costs.of_formula(formula, context, level)
            terms.append((context.path, time))
        return checked_time(self.graph, total(self.graph, terms))


def cpu_ways(costs: OffloadCosts) -> tuple[str, ...]:
    regions = [context.region for context in costs.nest.regions.values()]
    if ways := tuple(dict.fromkeys(way for region in regions for way in region.cpu_times)):
        return ways
    raise InputError(
        "the model has no CPU time to compare with; give cpu a formula in microseconds, such as "
        "0.002 * n_elements, or a CSV file of measurements"
    )


def _is_flag(parameter: Parameter) -> bool:
    return bool(parameter.categories) or (parameter.low, parameter.high) == (0, 1)


def _is_unknown(expression: Expression) -> bool:
    return isinstance(expression, Number) and math.isnan(expression.value)
