"""What every placement starts from: PIM's configurations, and what an operation costs each side."""

import math
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pimfast._columns.workloads import Columns
from pimfast._errors import InputError
from pimfast._evaluate.runner import Runner
from pimfast._formula.expression import Expression
from pimfast._graph.graph import Node, inputs_of
from pimfast._io.checks import checked_coverage
from pimfast._io.files import input_files
from pimfast._lower.account import Entries, Kept, Price
from pimfast._lower.checks import input_checks
from pimfast._lower.conditions import is_allowed, restrictions_on
from pimfast._lower.nest import PlacedCall
from pimfast._lower.paths import total
from pimfast._model.axes import Axis, all_values, as_axes
from pimfast._model.platform import Platform
from pimfast._place.configurations import choices_among
from pimfast._place.goal import Goal, as_goal
from pimfast._place.offload_costs import Made, OffloadCosts, checked_time, offload_costs
from pimfast._place.options import device_name
from pimfast._place.repetition import RepeatedOperation
from pimfast._place.times import Times
from pimfast._predict.lowered import LoweredModel
from pimfast._predict.operations import check_flags


@dataclass(frozen=True)
class Settings:
    """The arguments that `place`, `place_sequence` and `Placer` share."""

    cpu: Times = None
    kernel: Times = None
    minimise: str = "time"
    watts: Mapping[str, float] | None = None
    allocated: bool = False
    coverage: float = 0.9
    # What results call the device, if not by its SDK and platform.
    device: str | None = None


class Measure(NamedTuple):
    """Microseconds or microjoules. A `level` asks for that quantile in place of the prediction."""

    is_energy: bool = False
    level: float | None = None


TIME, ENERGY = Measure(), Measure(is_energy=True)


def pose_problem(
    model: LoweredModel,
    workload: Mapping[str, Any],
    settings: Settings,
    elsewhere: Mapping[str, Any] | None = None,
    *,
    all_chosen: bool = False,
) -> "Problem":
    """Check a placement's arguments. `elsewhere` has the values that come with each row."""
    coverage, given = checked_coverage(settings.coverage), {**workload, **(elsewhere or {})}
    costs = offload_costs(model, given, settings.cpu, settings.kernel, bool(settings.allocated))
    goal = as_goal(settings.minimise, settings.watts, costs.platform, costs.ways)
    device = settings.device or device_name(costs.platform)
    inputs = input_files(model, settings.cpu, settings.kernel)
    return Problem(costs, goal, workload, coverage, frozenset(given), all_chosen, device, inputs)


class Problem:
    """The two sides of a placement.

    A parameter with several values is PIM's to choose, and so is the size of the set. What the
    machine cannot hold costs NaN, and so does a time that is not defined.
    """

    def __init__(
        self,
        costs: OffloadCosts,
        goal: Goal,
        workload: Mapping[str, Any],
        coverage: float,
        given: frozenset[str],
        all_chosen: bool,
        device: str,
        inputs: tuple[Path, ...],
    ) -> None:
        self._recipe = goal, workload, coverage, given, all_chosen, device, inputs
        self.costs, self.goal, self.device, self.inputs = costs, goal, device, inputs
        self.nest, self.graph, self.api = costs.nest, costs.nest.graph, costs.nest.api
        self.account, self.state, self.ways = costs.account, costs.account.state, costs.ways
        self.categories, self.widths = self.nest.categories, self.api.arguments.widths
        self.levels = ((1 - coverage) / 2, (1 + coverage) / 2)
        self._prices: dict[tuple[Measure, tuple[int, ...]], Node] = costs.kept(
            ("prices", repr(goal)), dict
        )
        axes = self._axes(workload)
        single = [a for a in axes if len(a) == 1 and a.name not in self.widths and not all_chosen]
        self.fixed = all_values(single)
        chosen = [axis for axis in axes if axis not in single]
        self.choices = choices_among(chosen, self.nest, self.parameters)
        options = tuple((name, own.tobytes()) for name, own in self.choices.values.items())
        # All that lowering depends on, which is all but the values of the fixed parameters.
        self._form = repr(goal), coverage, given, tuple(self.fixed), options, device, inputs
        self._known = {*given, *self.parameters}
        check_flags(self.nest, {**self.fixed, **self.choices.values})
        if clash := sorted(self.choices.varying.intersection(self.cpu_parameters)):
            raise InputError(
                f"the CPU time depends on {clash[0]}, so {device} cannot choose it; "
                "give it one value"
            )

    def __reduce__(self) -> tuple[object, ...]:
        return Problem, (self.costs, *self._recipe)

    def kept(self, what: Hashable, make: Callable[[], Made]) -> Made:
        """Return what is the same for all problems that differ only in their fixed values."""
        return self.costs.kept((what, self._form), make)

    def runner(self, what: Hashable, nodes: Callable[[], Sequence[Node]]) -> Runner:
        return self.kept(what, lambda: Runner(nodes()))

    def on(self, platform: Platform) -> "Problem":
        """Return the same problem on another platform. It shares all that no cost goes into."""
        other, costs = object.__new__(Problem), replace(self.costs, platform=platform)
        vars(costs).update(account=self.account)
        shared = ("_checks", "repeated_on_pim", "repeated_on_cpu")
        vars(other).update(vars(self), **{name: getattr(self, name) for name in shared})
        vars(other).update(costs=costs, _prices={})
        return other

    @property
    def model(self) -> LoweredModel:
        return self.costs.kept("model", partial(LoweredModel, self.costs))

    @cached_property
    def parameters(self) -> list[str]:
        """The parameters on which either side depends."""
        return self.costs.kept(("parameters", repr(self.goal)), self._parameters)

    def _parameters(self) -> list[str]:
        time, energy = (self.on_pim(measure, Kept.NOTHING, Kept.END) for measure in (TIME, ENERGY))
        on_cpu = [self.on_cpu(TIME, way) for way in self.ways]
        return inputs_of([*time, *energy, *on_cpu, self.state.count_of(self.nest.body)])

    @cached_property
    def cpu_parameters(self) -> list[str]:
        return inputs_of(self.on_cpu(TIME, way) for way in self.ways)

    def restrictions(self, given: Collection[str]) -> list[Expression]:
        """Return the model's conditions on what PIM chooses, for rows that have `given` values."""
        return restrictions_on(self.nest, self.choices.without(given).varying, self._inputs(given))

    def allows(self, given: Collection[str]) -> Node:
        """Return the truth that a configuration meets those conditions."""
        return is_allowed(self.nest, self.restrictions(given), self._inputs(given))

    def on_pim(self, measure: Measure, met: Node | Kept, left: Node | Kept) -> Entries:
        entries = self.account.entries(self.price(measure), met, left)
        if measure.is_energy and not self.goal.has_energy:
            return entries
        return entries._replace(work=self.graph.apply("+", entries.work, self._checks))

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

    def hand_back(self, measure: Measure) -> Node:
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

    @cached_property
    def following(self) -> dict[str, Node]:
        """The state that matters, after an operation on PIM."""
        return self.state_after(assuming=True)

    def state_after(self, *, assuming: bool) -> dict[str, Node]:
        """Return the state after an operation. It is NaN where it needs what nobody gave."""
        lacking = self.categories.keys() - self._known
        following = self.state.following(lacking, assuming=assuming)
        names = [n for n in self.state.needed_for(self.parameters, following) if n not in lacking]
        nodes = [following[name] for name in names]
        gaps = dict.fromkeys(lacking.intersection(inputs_of(nodes)), math.nan)
        return dict(zip(names, self.graph.with_inputs(nodes, gaps), strict=True))

    @cached_property
    def repeated_on_pim(self) -> RepeatedOperation:
        following = self.account.leading_to(self.following)
        make = partial(RepeatedOperation, self.nest, self.account, following, self.state.offloads)
        return self.kept("repeated on the device", make)

    @cached_property
    def repeated_on_cpu(self) -> RepeatedOperation:
        following = self.account.leading_to(self.account.after_cpu(self.following))
        make = partial(RepeatedOperation, self.nest, self.account, following, self.graph.one)
        return self.kept("repeated on the CPU", make)

    def require(self, names: Collection[str], workload: Mapping[str, Any]) -> None:
        """Check that an operation has the parameters that its own region needs."""
        needed = self.parameters
        if len(self.nest.regions) > 1:
            needed = [name for name in needed if name in self.nest.region_of(workload).parameters]
        Columns(dict.fromkeys(names, np.zeros(1)), (1,), self.categories).require(needed)

    def _inputs(self, given: Collection[str]) -> set[str]:
        return {*self.parameters, *self.fixed, *self.choices.values, *set(given) - set(self.widths)}

    def _axes(self, workload: Mapping[str, Any]) -> list[Axis]:
        taken = [name for name in self.widths if name in self.parameters]
        axes = as_axes(workload, dict.fromkeys(self.widths if taken else (), ()) | self.categories)
        # Traces write 0 for unknown.
        return [a for a in axes if a.name not in self.widths or len(a) > 1 or a.listed().any()]

    @cached_property
    def _checks(self) -> Node:
        return total(self.graph, [(c.path, c.term(self.graph)) for c in self.costs.checks])

    def _cost_of(self, calls: Sequence[PlacedCall], measure: Measure) -> Node:
        costs, goal, graph, level = self.costs, self.goal, self.graph, measure.level
        if not measure.is_energy:
            return costs.total_of(calls, level)
        if not goal.has_energy:
            return graph.zero
        if not goal.metric:
            return graph.apply("*", self._pim_power, self.price(Measure(level=level))(calls))
        kernel = costs.elapsed(calls, partial(costs.of_kernel, level=level))
        metered = OffloadCosts(self.nest, costs.platform, goal.metric, costs.allocated)
        sdk = graph.apply("*", goal.metric_unit_uJ, metered.total_of(calls, level))
        host = total(graph, [(p.context.path, costs.of_host(p, level)) for p in calls])
        return graph.apply("+", sdk, graph.apply("*", self._pim_power, graph.added([kernel, host])))

    @cached_property
    def _pim_power(self) -> Node:
        apply, api = self.graph.apply, self.api
        if not self.goal.group_W:
            return self.graph.constant(self.goal.pim_W or 0)
        if (n_groups := self.nest.set_size(api.arguments.groups)) is None:
            raise InputError(
                f"the model does not say how many {api.nouns.group}s it uses; state pim watts only"
            )
        return apply("+", self.goal.pim_W or 0, apply("*", self.goal.group_W, n_groups))
