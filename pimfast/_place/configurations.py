"""The configurations among which PIM chooses."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pimfast._api.hardware import Hardware
from pimfast._columns.categories import Categories
from pimfast._columns.workloads import coded_columns
from pimfast._errors import InputError
from pimfast._graph.graph import Node
from pimfast._io.types import Floats, Value
from pimfast._lower.conditions import restrictions_on
from pimfast._lower.nest import Nest
from pimfast._model.axes import Axis, all_values, count_points

MAX_CONFIGURATIONS = 100_000


@dataclass(frozen=True, eq=False)
class ConfigurationSpace:
    # For each name that is chosen, its value in each configuration.
    values: Mapping[str, Floats]
    # The sizes of the set that the model takes.
    widths: tuple[str, ...]
    machine: Hardware
    categories: Categories

    def __len__(self) -> int:
        return max(map(len, self.values.values()), default=1)

    @property
    def varying(self) -> set[str]:
        """The names for which there really is a choice."""
        return {name for name, values in self.values.items() if np.ptp(values)}

    def without(self, given: Collection[str]) -> "ConfigurationSpace":
        """Leave out what the workload gives. One size of the set decides the other."""
        widths = self.machine.api.arguments.widths
        dropped = {*given, *(widths if set(given).intersection(widths) else ())}
        kept = {name: values for name, values in self.values.items() if name not in dropped}
        if kept and len(kept) < len(self.values):
            rows = np.sort(np.unique(list(kept.values()), axis=1, return_index=True)[1])
            kept = {name: values[rows] for name, values in kept.items()}
        return replace(self, values=kept)

    def at(self, numbers: NDArray[np.intp]) -> dict[str, Floats]:
        return {name: values[numbers] for name, values in self.values.items()}

    def derived(self, arrays: Mapping[str, Floats], given: Collection[str]) -> dict[str, Floats]:
        """Return the sizes of the set that the model takes, where the workloads give another."""
        sizes = set_sizes({name: arrays[name] for name in given if name in arrays}, self.machine)
        return {name: sizes[name] for name in self.widths if name in sizes}

    def nodes(self, nest: Nest, number: Node, given: Collection[str]) -> dict[str, Node]:
        """Return what `at` and `derived` do, for the configuration of this number."""
        graph, api = nest.graph, nest.api
        nodes = {n: graph.lookup(number, tuple(v.tolist())) for n, v in self.values.items()}
        if not self.widths or len(api.arguments.widths) != 2:
            return nodes
        for width in set(given).intersection(api.arguments.widths):
            if (other := api.other_width(width))[0] not in given:
                nodes[other[0]] = nest.translator.number(other[1], {width: graph.input(width)})
        return nodes

    def shown(self, values: Mapping[str, Floats]) -> dict[str, NDArray[Any]]:
        """Return choices as results show them, with both sizes of the set."""
        shown = self.shown_sizes(values)
        for name in self.values:
            axis = Axis(name, self.values[name], tuple(self.categories.get(name, ())))
            shown.setdefault(name, axis.shown(values[name]))
        return shown

    @cached_property
    def all_shown(self) -> dict[str, NDArray[Any]]:
        return self.shown(self.values)

    def shown_sizes(self, values: Mapping[str, Floats]) -> dict[str, NDArray[Any]]:
        sizes = set_sizes(values, self.machine).items()
        return {name: np.nan_to_num(size).clip(0, 2**53).astype(np.int64) for name, size in sizes}

    def listed(self, number: int) -> dict[str, Value]:
        return {name: column.item() for name, column in self.shown(self.one(number)).items()}

    def one(self, number: int) -> dict[str, Floats]:
        return self.at(np.array([number]))

    def workload(self, number: int) -> dict[str, Value]:
        """Return a configuration as `predict` takes it."""
        return coded_columns(self.one(number), self.categories).row(0)


def choices_among(
    axes: Sequence[Axis], nest: Nest, parameters: Collection[str]
) -> ConfigurationSpace:
    """List every combination of these axes, and of the set's sizes unless an axis gives one."""
    machine, widths = nest.machine, nest.api.arguments.widths
    taken = tuple(name for name in widths if name in parameters)
    if taken and not any(axis.name in widths for axis in axes):
        axes = [*axes, Axis(taken[-1], _allowed_sizes(taken[-1], nest))]
    if (n_points := count_points(axes)) > MAX_CONFIGURATIONS:
        raise InputError(
            f"PIM has {n_points:,} configurations, and the limit is {MAX_CONFIGURATIONS:,}; "
            "give fewer values, or narrow them down with a sweep"
        )
    values = all_values(axes)
    if taken:
        sizes = set_sizes(values, machine)
        others = {name: column for name, column in values.items() if name not in widths}
        values = {name: sizes[name] for name in taken} | others
    return ConfigurationSpace(values, taken, machine, nest.categories)


def set_sizes(values: Mapping[str, Floats], machine: Hardware) -> dict[str, Floats]:
    """Return both sizes of the set, or nothing if `values` has neither."""
    widths = machine.api.arguments.widths
    sizes = machine.completed({name: values[name] for name in widths if name in values})
    return {name: sizes[name] for name in widths if name in sizes}


def _all_sizes(name: str, machine: Hardware) -> Floats:
    """Return whole groups and, for a model that counts units, the powers of two below one group."""
    groups = np.arange(1.0, machine.n_groups + 1)
    if name == machine.api.arguments.groups:
        return groups
    few = 2.0 ** np.arange(machine.group_sizes[0].bit_length())
    return np.concatenate([few[few < machine.group_sizes[0]], machine.units_in_groups(groups)])


def _allowed_sizes(name: str, nest: Nest) -> Floats:
    """Replace each usual size that the model rules out by the nearest ones that it allows."""
    machine, usual = nest.machine, _all_sizes(name, nest.machine)
    every = np.arange(1, usual[-1] + 1)
    is_valid, sizes = np.ones(len(every), dtype=bool), set_sizes({name: every}, machine)
    for test in restrictions_on(nest, {name}, {name}):
        is_valid &= machine.evaluate(test, sizes) != 0
    if not is_valid.any():
        return usual
    valid = Axis(name, every[is_valid])
    above, is_usual = valid.at_least(usual), np.isin(usual, valid.values)
    return np.union1d(above, valid.moved(usual[~is_usual], -1))
