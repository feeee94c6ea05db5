"""The time and energy of one operation, on PIM and on the CPU."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from pimfast._errors import InputError
from pimfast._evaluate.runner import Runner
from pimfast._io.types import Floats, Mask
from pimfast._lower.account import Entries, Kept, Price
from pimfast._lower.checks import input_checks
from pimfast._lower.graph import Node, inputs_of
from pimfast._lower.nest import PlacedCall
from pimfast._lower.paths import total
from pimfast._model.platform import Platform
from pimfast._model.workloads import Columns
from pimfast._place.goal import Goal
from pimfast._place.model import OffloadCosts, checked_time

# Values that broadcast, with categories as codes.
Values = Mapping[str, Floats]


class Measure(NamedTuple):
    """Microseconds or microjoules. A `level` asks for that quantile in place of the prediction."""

    is_energy: bool = False
    level: float | None = None


TIME = Measure()


class Sides:
    """What the machine cannot hold costs NaN, and so does a time that is not defined."""

    def __init__(self, costs: OffloadCosts, goal: Goal) -> None:
        self.costs, self.goal, self.nest, self.graph = costs, goal, costs.nest, costs.nest.graph
        self.account, self.state = costs.account, costs.account.state
        self.ways = cpu_ways(costs)
        self._prices: dict[tuple[Measure, tuple[int, ...]], Node] = {}
        self.hand_back = cache(self._hand_back)

    def on(self, platform: Platform) -> "Sides":
        """What the machine can hold, and what operations share, is the same on any platform."""
        other = Sides(replace(self.costs, platform=platform), self.goal)
        vars(other.costs).update(account=self.account)
        vars(other).update(account=self.account, state=self.state, _checks=self._checks)
        return other

    @cached_property
    def parameters(self) -> list[str]:
        entries = self.on_pim(TIME, Kept.NOTHING, Kept.END)
        energy = self.on_pim(Measure(is_energy=True), Kept.NOTHING, Kept.END)
        times = [self.on_cpu(TIME, way) for way in self.ways]
        return inputs_of([*entries, *energy, *times, self.state.count_of(self.nest.body)])

    @cached_property
    def cpu_parameters(self) -> list[str]:
        return inputs_of(self.on_cpu(TIME, way) for way in self.ways)

    def on_pim(self, measure: Measure, met: Node | Kept, left: Node | Kept) -> Entries:
        entries = self.account.entries(self.price(measure), met, left)
        return entries._replace(work=self._checked(measure, entries.work))

    def on_cpu(self, measure: Measure, way: str) -> Node:
        graph, terms = self.graph, []
        if measure.is_energy and not self.goal.has_energy:
            return graph.zero
        for context in self.nest.regions.values():
            time = graph.constant(math.nan)
            if formula := context.region.cpu_times.get(way):
                time = self.costs.of_formula(formula, context, measure.level)
            codes = input_checks(self.nest, context, inputs_of([time]))
            terms += [(c.path, c.term(graph)) for c in codes if c.kind == "check_index"]
            terms.append((context.path, time))
        time = checked_time(graph, total(graph, terms))
        return graph.apply("*", self.goal.cpu_W[way], time) if measure.is_energy else time

    def _hand_back(self, measure: Measure) -> Node:
        """Return what it costs to let the CPU have the data."""
        graph, account = self.graph, self.account
        if (cost := account.hand_back(self.price(measure))) is graph.zero:
            return cost
        fits = graph.apply("if", self.state.holds_data, account.on_host(self._checks), 0)
        return graph.apply("+", cost, fits)

    def price(self, measure: Measure) -> Price:
        def of_calls(calls: Sequence[PlacedCall]) -> Node:
            key = measure, tuple(map(id, calls))
            if key not in self._prices:
                self._prices[key] = self._cost_of(calls, measure)
            return self._prices[key]

        return of_calls

    def lacks_kernel_time(self, columns: Columns) -> Mask:
        """Tell for each operation whether a kernel's formula is negative or undefined."""
        terms = [(placed.context.path, self.costs.of_kernel(placed)) for placed in self.nest.body]
        return np.asarray(np.isnan(Runner([total(self.graph, terms)]).run(columns)[0]))

    def _checked(self, measure: Measure, cost: Node) -> Node:
        is_unused = measure.is_energy and not self.goal.has_energy
        return cost if is_unused else self.graph.apply("+", cost, self._checks)

    @cached_property
    def _checks(self) -> Node:
        return total(self.graph, [(c.path, c.term(self.graph)) for c in self.costs.checks()])

    def _cost_of(self, calls: Sequence[PlacedCall], measure: Measure) -> Node:
        costs, goal, graph, level = self.costs, self.goal, self.graph, measure.level
        if not measure.is_energy:
            return costs.total_of(calls, level)
        if not goal.has_energy:
            return graph.zero
        if not goal.metric:
            return graph.apply("*", self._pim_power, self.price(Measure(level=level))(calls))
        kernel = total(graph, [(p.context.path, costs.of_kernel(p, level)) for p in calls])
        metered = OffloadCosts(self.nest, costs.platform, goal.metric, costs.allocated)
        sdk = graph.apply("*", goal.metric_unit_uJ, metered.total_of(calls, level))
        return graph.apply("+", sdk, graph.apply("*", self._pim_power, kernel))

    @cached_property
    def _pim_power(self) -> Node:
        apply, api = self.graph.apply, self.nest.api
        if not self.goal.group_W:
            return self.graph.constant(self.goal.pim_W or 0)
        if (n_groups := self.nest.set_size(api.arguments.groups)) is None:
            raise InputError(
                f"the model does not say how many {api.nouns.group}s it uses; state pim watts only"
            )
        return apply("+", self.goal.pim_W or 0, apply("*", self.goal.group_W, n_groups))


def cpu_ways(costs: OffloadCosts) -> tuple[str, ...]:
    regions = [context.region for context in costs.nest.regions.values()]
    if ways := tuple(dict.fromkeys(way for region in regions for way in region.cpu_times)):
        return ways
    raise InputError(
        "the model has no CPU time to compare with; give cpu a formula in microseconds, such as "
        "0.002 * n_elements, or a CSV file of measurements"
    )
