"""What every placement starts from: the two sides, a workload and PIM's configurations."""

import math
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from pimfast._errors import InputError, warn
from pimfast._evaluate.runner import Runner
from pimfast._io.checks import checked_coverage
from pimfast._lower.graph import Node, inputs_of
from pimfast._model.axes import Axis, all_values, as_axes
from pimfast._model.platform import Platform
from pimfast._model.workloads import Columns, as_columns
from pimfast._place.configurations import choices_among
from pimfast._place.consecutive import MAX_EVOLVING_OPERATIONS, Course
from pimfast._place.goal import Goal, as_goal
from pimfast._place.model import OffloadCosts, offload_costs
from pimfast._place.options import device_name
from pimfast._place.sides import Sides, Values, cpu_ways
from pimfast._place.times import Times
from pimfast._predict.caveats import as_notes
from pimfast._predict.lowered import LoweredModel
from pimfast._predict.operations import check_flags


@dataclass(frozen=True)
class Options:
    """The choices that `place`, `place_sequence` and `Placer` share."""

    cpu: Times
    kernel: Times
    minimise: str
    watts: Mapping[str, float] | None
    allocated: bool
    coverage: float
    # What results call the device, if not by its SDK and platform.
    device: str | None = None


def pose_problem(
    model: LoweredModel,
    workload: Mapping[str, Any],
    options: Options,
    elsewhere: Mapping[str, Any] | None = None,
    *,
    all_chosen: bool = False,
) -> "Problem":
    """`elsewhere` has the values of parameters that come with each operation, or with each row."""
    coverage, given = checked_coverage(options.coverage), {**workload, **(elsewhere or {})}
    costs = offload_costs(model, given, options.cpu, options.kernel, bool(options.allocated))
    goal = as_goal(options.minimise, options.watts, costs.platform, cpu_ways(costs))
    device = options.device or device_name(costs.platform)
    return Problem(costs, goal, workload, coverage, frozenset(given), all_chosen, device)


class Problem:
    """A parameter with several values is PIM's to choose, and so is the size of the set."""

    def __init__(
        self,
        costs: OffloadCosts,
        goal: Goal,
        workload: Mapping[str, Any],
        coverage: float,
        given: frozenset[str],
        all_chosen: bool,
        device: str,
    ) -> None:
        self._recipe = costs, goal, workload, coverage, given, all_chosen, device
        self.device = device
        self.api, self.goal, self.nest = costs.nest.api, goal, costs.nest
        self.sides = Sides(costs, goal)
        self.levels = ((1 - coverage) / 2, (1 + coverage) / 2)
        self.widths = self.api.arguments.widths
        axes = self._axes(workload)
        single = [a for a in axes if len(a) == 1 and a.name not in self.widths and not all_chosen]
        self.fixed = all_values(single)
        chosen = [axis for axis in axes if axis not in single]
        self.choices = choices_among(chosen, self.nest, self.sides.parameters)
        self._known = {*given, *self.sides.parameters}
        check_flags(self.nest, {**self.fixed, **self.choices.values})
        for name in self.sides.cpu_parameters:
            if name in self.choices.values and np.ptp(self.choices.values[name]):
                raise InputError(
                    f"the CPU time depends on {name}, so {device} cannot choose it; "
                    "give it one value"
                )

    def __reduce__(self) -> tuple[object, ...]:
        return Problem, self._recipe

    @cached_property
    def model(self) -> LoweredModel:
        return LoweredModel(self.sides.costs)

    def on(self, platform: Platform) -> "Problem":
        """Return the same problem on another platform. It shares all that no cost goes into."""
        other, sides = object.__new__(Problem), self.sides.on(platform)
        vars(other).update(vars(self), sides=sides, _recipe=(sides.costs, *self._recipe[1:]))
        vars(other).pop("model", None)
        return other

    @property
    def includes_kernel_time(self) -> bool:
        return self.sides.costs.includes_kernel_time

    @cached_property
    def following(self) -> dict[str, Node]:
        """The state that matters, after an operation on PIM."""
        return self._following(assuming=True)

    @cached_property
    def pim_course(self) -> Course:
        account = self.sides.account
        return Course(
            self.nest, account, account.leading_to(self.following), account.state.offloads
        )

    @cached_property
    def cpu_course(self) -> Course:
        account = self.sides.account
        following = account.leading_to(account.after_cpu(self.following))
        return Course(self.nest, account, following, self.nest.graph.one)

    def columns(self, values: Values) -> Columns:
        """A name that is no parameter is that of a number, such as the other size of the set."""
        return as_columns(values, dict.fromkeys(values, ()) | self.nest.categories)

    def require(self, names: Collection[str], workload: Mapping[str, Any]) -> None:
        """Check that an operation has the parameters that its own region needs."""
        nest, needed = self.nest, self.sides.parameters
        if len(nest.regions) > 1:
            needed = [name for name in needed if name in nest.region_of(workload).parameters]
        Columns(dict.fromkeys(names, np.zeros(1)), (1,), nest.categories).require(needed)

    def require_kernel_time(self, columns: Columns) -> None:
        if self.sides.lacks_kernel_time(columns).any():
            raise InputError(
                "the kernel time is negative or undefined for this workload; correct its formula, "
                "or add measurements of this category"
            )

    def warn_of_missing_kernel_time(self) -> None:
        if not self.includes_kernel_time:
            is_timed = self.api.has_streams
            remedy = (
                "make the model on the device" if is_timed else "model it with `pimfast roofline`"
            )
            warn(
                f"kernel time is missing and counts as zero, so {self.device} looks better than "
                f"it is; give kernel a formula or measurements, or {remedy}"
            )

    def notes(self, columns: Columns, ways: Iterable[str]) -> list[str]:
        """Say what a result holds, and where it extrapolates, for these operations."""
        costs = self.sides.costs
        beyond = list(self.model.caveats.each_extrapolation(columns))
        for message, outside in (pair for way in ways for pair in costs.cpu_extrapolations(way)):
            runner = Runner([outside])
            if columns.arrays.keys() >= set(runner.program.inputs) and runner.run(columns).any():
                beyond.append(message)
        origins = {
            formula.origin
            for context in costs.nest.regions.values()
            for formula in context.region.cpu_times.values()
        }
        notes = [
            f"CPU time is {', '.join(sorted(origins))}.",
            *(["Allocation and set-up are not included."] if costs.allocated else []),
            *self.goal.notes(),
            *as_notes(beyond),
        ]
        return list(self.model.caveats.ordered_notes(columns, notes))

    def undetermined(self, columns: Columns) -> list[str]:
        """Return the state that the traces leave open after some of these operations."""
        following = self._following(assuming=False)
        if not following:
            return []
        after = Runner(list(following.values())).run(columns)
        return [
            name for name, values in zip(following, after, strict=True) if np.isnan(values).any()
        ]

    def repetition_notes(self, columns: Columns, operations: int) -> list[str]:
        """Say what is assumed of the state while one operation is made again and again."""
        if operations == 1 or not self.following:
            return []
        names, flags = list(self.following), self.sides.state.flags
        after = Runner(list(self.following.values())).run(columns).reshape(len(names), -1)
        second = columns.extended(dict(zip(names, after, strict=True)))
        notes = [
            f"The traces do not determine {name} after an operation; "
            + ("the costlier value is assumed." if name in flags else "it stays.")
            for name in dict.fromkeys([*self.undetermined(columns), *self.undetermined(second)])
        ]
        third = Runner(list(self.following.values())).run(second).reshape(after.shape)
        if operations > MAX_EVOLVING_OPERATIONS and (third != after).any():
            limit = f"{MAX_EVOLVING_OPERATIONS:,} operations"
            notes.append(f"Approximate: state that still changes is held after {limit}.")
        return notes

    def switch_note(self) -> list[str]:
        state = self.sides.state
        if not state.cold:
            return []
        if state.host_operation is None:
            return [
                "The traces show no operation on the host, so reading changed data back for the "
                "CPU is not included."
            ]
        name, code = state.host_operation
        word = self.nest.categories[name][code]
        return [f"Handing the data to the CPU costs the calls that {name}={word} makes."]

    def _following(self, *, assuming: bool) -> dict[str, Node]:
        """State that depends on a parameter which nobody gave is not determined."""
        state, lacking = self.sides.state, self.nest.categories.keys() - self._known
        following = state.following(lacking, assuming=assuming)
        names = [n for n in state.needed_for(self.sides.parameters, following) if n not in lacking]
        nodes = [following[name] for name in names]
        gaps = dict.fromkeys(lacking.intersection(inputs_of(nodes)), math.nan)
        return dict(zip(names, self.nest.graph.with_inputs(nodes, gaps), strict=True))

    def _axes(self, workload: Mapping[str, Any]) -> list[Axis]:
        taken = [name for name in self.widths if name in self.sides.parameters]
        categories = dict.fromkeys(self.widths if taken else (), ()) | self.nest.categories
        axes = as_axes(workload, categories)
        # Traces write 0 for unknown.
        return [a for a in axes if a.name not in self.widths or len(a) > 1 or a.listed().any()]
