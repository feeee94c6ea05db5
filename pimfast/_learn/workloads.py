"""The workloads of one region name, as columns."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pimfast._api.description import Api
from pimfast._api.hardware import default_hardware
from pimfast._formula.expression import Expression
from pimfast._io.types import Floats, NamedArrays
from pimfast._model.regions import Parameter
from pimfast._parse.traces import Column

Integers = NDArray[np.integer[Any]]

_N_PROBES = 256
_PROBE_REACH = 16


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """One row for each run of the log. `runs` are those of this region."""

    api: Api
    columns: Mapping[str, Column]
    runs: Integers
    parameters: Mapping[str, Parameter]
    # One size of the set in terms of the other. `columns` has the values that the trace showed.
    definitions: Mapping[str, Expression]

    def values(self, name: str, runs: Integers) -> NDArray[Any]:
        """Return numbers, or words. Those that were not logged are NaN, or empty."""
        column = self.columns[name]
        if not column.words:
            return column.values[runs]
        codes = np.nan_to_num(column.values[runs], nan=len(column.words)).astype(np.intp)
        return np.array([*column.words, ""])[codes]

    @cached_property
    def levels(self) -> dict[str, Floats]:
        """The distinct values of each column."""
        distinct = {name: np.unique(c.values[self.runs]) for name, c in self.columns.items()}
        return {name: values[~np.isnan(values)] for name, values in distinct.items()}

    def is_discrete(self, name: str) -> bool:
        """Tell words and flags from quantities."""
        return bool(self.columns[name].words) or (
            set(self.levels[name][:3]) == {0, 1} and len(self.levels[name]) == 2
        )

    @cached_property
    def probes(self) -> NamedArrays:
        """Workloads that were not run, on which formulas that agree in training may differ."""
        random = np.random.default_rng(0)
        bases = random.choice(self.runs, _N_PROBES)
        probes = {name: self.values(name, bases) for name in self.columns}
        for name, levels in self.levels.items():
            if len(levels) > 1 and levels[0] >= 0 and not self.is_discrete(name):
                changed = random.random(_N_PROBES) < 0.7
                probes[name] = np.where(
                    changed, _draw(self.api, name, levels, random), probes[name]
                )
        if self.definitions:
            units, groups = self.api.arguments.units, self.api.arguments.groups
            per_group = np.nanmax(self.values(units, self.runs) / self.values(groups, self.runs))
            if units in self.definitions:
                probes[units] = np.ceil(probes[groups] * per_group)
            else:
                probes[groups] = np.ceil(probes[units] / per_group)
        return probes


def _draw(api: Api, name: str, levels: Floats, random: np.random.Generator) -> Floats:
    """Draw from the range of training and beyond, but within a whole machine."""
    if (levels % 1).any():
        return random.uniform(levels[0], levels[-1], _N_PROBES)
    machine = default_hardware(api)
    largest = {api.arguments.units: machine.n_units, api.arguments.groups: machine.n_groups}
    high = max(levels[-1], min(levels[-1] * _PROBE_REACH, largest.get(name, np.inf)))
    logarithms = random.uniform(np.log1p(levels[0]), np.log1p(high), _N_PROBES)
    return np.asarray(np.round(np.expm1(logarithms)), dtype=np.float64)
