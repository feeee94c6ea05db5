"""What every placement starts from: the two sides, a workload and PIM's configurations."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from pimfast._errors import InputError, warn
from pimfast._evaluate.columns import Columns
from pimfast._evaluate.runner import Runner
from pimfast._files import StrPath
from pimfast._model.behaviour import BehaviourModel
from pimfast._model.machine import Machine
from pimfast._model.unroll import Value
from pimfast._place.goal import as_goal
from pimfast._place.model import SET_SIZES, offload_costs
from pimfast._place.sides import Sides, Values, cpu_ways
from pimfast._place.state import State
from pimfast._predict.caveats import Caveats, as_notes, kernel_note
from pimfast._predict.predictor import Predictor
from pimfast._sweep.axes import Axis, Floats, all_values, as_axes, count_points

MAX_CONFIGURATIONS = 100_000

Application = Predictor | BehaviourModel | StrPath


@dataclass(frozen=True)
class Options:
    cpu: Any
    kernel: Any
    minimise: str
    watts: Mapping[str, float] | None
    allocated: bool
    coverage: float


class Problem:
    """`elsewhere` has the values of parameters that come with each operation of a sequence."""

    def __init__(
        self,
        app: Application,
        workload: Mapping[str, Any],
        options: Options,
        elsewhere: Mapping[str, Any] | None = None,
    ) -> None:
        if not isinstance(workload, Mapping):
            raise InputError(f'the workload is {workload!r}; give a mapping such as {{"n": 4096}}')
        if not 0 < options.coverage < 1:
            raise InputError(f"coverage is {options.coverage!r}; give a share such as 0.9")
        predictor = app if isinstance(app, Predictor) else Predictor(app)
        given = {**workload, **(elsewhere or {})}
        costs = offload_costs(predictor, given, options.cpu, options.kernel, options.allocated)
        self.goal = as_goal(options.minimise, options.watts, costs.platform, cpu_ways(costs))
        self.sides = Sides(costs, self.goal)
        self.state = State(self.sides)
        self.levels = ((1 - options.coverage) / 2, (1 + options.coverage) / 2)
        self.caveats = Caveats(costs, Runner([costs.region_total()]))
        axes = self._axes(workload)
        # A parameter with several values is PIM's to choose, and so is the size of the set.
        self.fixed = all_values([a for a in axes if len(a) == 1 and a.name not in SET_SIZES])
        self.choices = self._configurations([a for a in axes if a.name not in self.fixed])

    @property
    def n_configurations(self) -> int:
        return max(map(len, self.choices.values()), default=1)

    @property
    def includes_kernel_time(self) -> bool:
        return not self.sides.costs.launches_without_kernel()

    def chosen(self, number: int) -> dict[str, Floats]:
        return {name: values[number : number + 1] for name, values in self.choices.items()}

    def configuration(self, number: int) -> dict[str, Value]:
        """Return PIM's choices, with both the ranks and the DPUs if either is known."""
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
        beyond = list(self.caveats.each_extrapolation(columns))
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
        return [
            kernel_note(costs),
            f"CPU time is {', '.join(sorted(origins))}.",
            *(["Allocation and set-up are not included."] if costs.allocated else []),
            *self.goal.notes(),
            *as_notes(beyond),
        ]

    def _axes(self, workload: Mapping[str, Any]) -> list[Axis]:
        nest, taken = self.sides.nest, [n for n in SET_SIZES if n in self.sides.parameters]
        categories = dict.fromkeys(SET_SIZES if taken else (), ()) | nest.categories
        axes = list(as_axes(workload, categories))
        # Traces write 0 for unknown.
        axes = [a for a in axes if a.name not in SET_SIZES or len(a) > 1 or a.listed().any()]
        if taken and not any(axis.name in SET_SIZES for axis in axes):
            axes.append(Axis(taken[-1], _all_sizes(taken[-1], nest.machine)))
        return axes

    def _configurations(self, axes: list[Axis]) -> dict[str, Floats]:
        if (n_points := count_points(axes)) > MAX_CONFIGURATIONS:
            raise InputError(
                f"PIM has {n_points:,} configurations, and the limit is {MAX_CONFIGURATIONS:,}; "
                "give fewer values, or narrow them down with a sweep"
            )
        choices = all_values(axes)
        taken = [name for name in SET_SIZES if name in self.sides.parameters]
        if taken:
            sizes = set_sizes(choices, self.sides.nest.machine)
            others = {name: values for name, values in choices.items() if name not in SET_SIZES}
            choices = {name: sizes[name] for name in taken} | others
        for name in self.sides.cpu_parameters:
            if name in choices and np.ptp(choices[name]):
                raise InputError(
                    f"the CPU time depends on {name}, so PIM cannot choose it; give it one value"
                )
        return choices


def _all_sizes(name: str, machine: Machine) -> Floats:
    """Whole ranks and, for a model that counts DPUs, the powers of two below one rank."""
    ranks = np.arange(1.0, machine.n_ranks + 1)
    if name == "n_ranks":
        return ranks
    few = 2.0 ** np.arange(6)
    return np.concatenate([few[few < machine.dpus_per_rank[0]], machine.dpus_in_ranks(ranks)])


def set_sizes(values: Values, machine: Machine) -> dict[str, Floats]:
    if "n_ranks" in values:
        n_ranks = values["n_ranks"]
        return {"n_ranks": n_ranks, "n_dpus": values.get("n_dpus", machine.dpus_in_ranks(n_ranks))}
    if "n_dpus" in values:
        return {"n_ranks": machine.ranks_for_dpus(values["n_dpus"]), "n_dpus": values["n_dpus"]}
    return {}
