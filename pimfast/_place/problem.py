"""What every placement starts from: the two sides, a workload and PIM's configurations."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from pimfast._api.hardware import Hardware
from pimfast._errors import InputError, warn
from pimfast._evaluate.runner import Runner
from pimfast._io.checks import checked_coverage
from pimfast._io.types import Floats, Value
from pimfast._model.axes import Axis, all_values, as_axes, count_points
from pimfast._model.platform import Platform
from pimfast._model.workloads import Columns
from pimfast._place.goal import Goal, as_goal
from pimfast._place.model import OffloadCosts, offload_costs
from pimfast._place.sides import Sides, Values, cpu_ways
from pimfast._place.state import State
from pimfast._place.times import Times
from pimfast._predict.caveats import as_notes
from pimfast._predict.lowered import LoweredModel

MAX_CONFIGURATIONS = 100_000


@dataclass(frozen=True)
class Options:
    """The choices that `place` and `place_sequence` share."""

    cpu: Times
    kernel: Times
    minimise: str
    watts: Mapping[str, float] | None
    allocated: bool
    coverage: float


def pose_problem(
    model: LoweredModel,
    workload: Mapping[str, Any],
    options: Options,
    elsewhere: Mapping[str, Any] | None = None,
) -> "Problem":
    """`elsewhere` has the values of parameters that come with each operation of a sequence."""
    coverage, given = checked_coverage(options.coverage), {**workload, **(elsewhere or {})}
    costs = offload_costs(model, given, options.cpu, options.kernel, bool(options.allocated))
    goal = as_goal(options.minimise, options.watts, costs.platform, cpu_ways(costs))
    return Problem(costs, goal, workload, coverage)


class Problem:
    def __init__(
        self, costs: OffloadCosts, goal: Goal, workload: Mapping[str, Any], coverage: float
    ) -> None:
        self._recipe = costs, goal, workload, coverage
        self.api, self.goal = costs.nest.api, goal
        self.sides = Sides(costs, goal)
        self.state = State(self.sides)
        self.levels = ((1 - coverage) / 2, (1 + coverage) / 2)
        self.widths = self.api.arguments.widths
        axes = self._axes(workload)
        # A parameter with several values is PIM's to choose, and so is the size of the set.
        self.fixed = all_values([a for a in axes if len(a) == 1 and a.name not in self.widths])
        self.choices = self._configurations([a for a in axes if a.name not in self.fixed])

    def __reduce__(self) -> tuple[object, ...]:
        return Problem, self._recipe

    @cached_property
    def model(self) -> LoweredModel:
        return LoweredModel(self.sides.costs)

    def on(self, platform: Platform) -> "Problem":
        costs, goal, workload, coverage = self._recipe
        return Problem(replace(costs, platform=platform), goal, workload, coverage)

    @property
    def n_configurations(self) -> int:
        return max(map(len, self.choices.values()), default=1)

    @property
    def includes_kernel_time(self) -> bool:
        return self.sides.costs.includes_kernel_time

    def chosen(self, number: int) -> dict[str, Floats]:
        return {name: values[number : number + 1] for name, values in self.choices.items()}

    def configuration(self, number: int) -> dict[str, Value]:
        """Return PIM's choices, with both sizes of the set if either is known."""
        if not self.choices:
            return {}
        chosen = self.sides.columns(self.chosen(number)).row(0)
        sizes = set_sizes(self.chosen(number), self.sides.nest.machine)
        return {name: int(size.item()) for name, size in sizes.items()} | chosen

    def require(self, names: Collection[str], workload: Mapping[str, Any]) -> None:
        """Check that an operation has the parameters that its own region needs."""
        nest, needed = self.sides.nest, self.sides.parameters
        if len(nest.regions) > 1:
            needed = tuple(n for n in needed if n in nest.region_of(workload).parameters)
        Columns(dict.fromkeys(names, np.zeros(1)), (1,), nest.categories).require(needed)

    def notes(self, values: Values, ways: list[str]) -> list[str]:
        """Say what a result holds, and where it extrapolates, for these operations."""
        costs, columns = self.sides.costs, self.sides.columns(values)
        if self.sides.lacks_kernel_time(values):
            raise InputError(
                "the kernel time is negative or undefined for this workload; correct its formula, "
                "or add measurements of this category"
            )
        beyond = list(self.model.caveats.each_extrapolation(columns))
        for message, outside in (pair for way in ways for pair in costs.cpu_extrapolations(way)):
            runner = Runner([outside])
            if values.keys() >= set(runner.program.inputs) and runner.run(columns).any():
                beyond.append(message)
        origins = {
            formula.origin
            for context in costs.nest.regions.values()
            for formula in context.region.cpu_times.values()
        }
        if not self.includes_kernel_time:
            warn(
                "kernel time is missing and counts as zero, so PIM looks better than it is; give "
                "kernel a formula or measurements, or model it with `pimfast roofline`"
            )
        notes = [
            f"CPU time is {', '.join(sorted(origins))}.",
            *(["Allocation and set-up are not included."] if costs.allocated else []),
            *self.goal.notes(),
            *as_notes(beyond),
        ]
        return list(self.model.caveats.ordered_notes(columns, notes))

    def _axes(self, workload: Mapping[str, Any]) -> list[Axis]:
        nest, taken = self.sides.nest, [n for n in self.widths if n in self.sides.parameters]
        categories = dict.fromkeys(self.widths if taken else (), ()) | nest.categories
        axes = list(as_axes(workload, categories))
        # Traces write 0 for unknown.
        axes = [a for a in axes if a.name not in self.widths or len(a) > 1 or a.listed().any()]
        if taken and not any(axis.name in self.widths for axis in axes):
            axes.append(Axis(taken[-1], _all_sizes(taken[-1], nest.machine)))
        return axes

    def _configurations(self, axes: list[Axis]) -> dict[str, Floats]:
        if (n_points := count_points(axes)) > MAX_CONFIGURATIONS:
            raise InputError(
                f"PIM has {n_points:,} configurations, and the limit is {MAX_CONFIGURATIONS:,}; "
                "give fewer values, or narrow them down with a sweep"
            )
        choices = all_values(axes)
        taken = [name for name in self.widths if name in self.sides.parameters]
        if taken:
            sizes = set_sizes(choices, self.sides.nest.machine)
            others = {name: values for name, values in choices.items() if name not in self.widths}
            choices = {name: sizes[name] for name in taken} | others
        for name in self.sides.cpu_parameters:
            if name in choices and np.ptp(choices[name]):
                raise InputError(
                    f"the CPU time depends on {name}, so PIM cannot choose it; give it one value"
                )
        return choices


def _all_sizes(name: str, machine: Hardware) -> Floats:
    """Return whole groups and, for a model that counts units, the powers of two below one group."""
    groups = np.arange(1.0, machine.n_groups + 1)
    if name == machine.api.arguments.groups:
        return groups
    few = 2.0 ** np.arange(machine.group_sizes[0].bit_length())
    return np.concatenate([few[few < machine.group_sizes[0]], machine.units_in_groups(groups)])


def set_sizes(values: Values, machine: Hardware) -> dict[str, Floats]:
    """Return both sizes of the set, or nothing if `values` has neither."""
    widths = machine.api.arguments.widths
    sizes = machine.completed({name: values[name] for name in widths if name in values})
    return {name: sizes[name] for name in widths if name in sizes}
