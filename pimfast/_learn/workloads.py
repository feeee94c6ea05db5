"""The workloads of one region name, as columns."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pimfast._api.description import Api
from pimfast._api.hardware import Hardware
from pimfast._formula.expression import Expression
from pimfast._io.types import Floats, NamedArrays
from pimfast._model.regions import Parameter, Region
from pimfast._model.walker import Arrivals
from pimfast._parse.traces import Column

Integers = NDArray[np.integer[Any]]

_N_PROBES, _N_ROUND = 256, 48
_PROBE_REACH = 16
_FEW_WORDS, _LEAST_RUNS_PER_WORD = 24, 2


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """One row for each run of the log. `runs` are those of this region."""

    machine: Hardware
    columns: Mapping[str, Column]
    runs: Integers
    parameters: Mapping[str, Parameter]
    # One size of the set in terms of the other. `columns` has the values that the trace showed.
    definitions: Mapping[str, Expression]
    # Values that the probes take, if the workloads of interest are known.
    of_interest: NamedArrays = field(default_factory=dict)
    # The values that the host's code names, which its outline uses.
    named: Mapping[str, Expression] = field(default_factory=dict)

    @property
    def api(self) -> Api:
        return self.machine.api

    def arrivals(self, runs: Integers) -> Arrivals:
        """Return the start of a walk with a row for each of these runs."""
        batch = {name: self.values(name, runs) for name in self.columns}
        return Arrivals.at_start(
            batch, len(runs), self.machine, Region("", {}, definitions=self.named)
        )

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

    def is_category(self, name: str) -> bool:
        """Tell words that select a behaviour from ones that merely name each run."""
        return len(self.levels[name]) <= max(_FEW_WORDS, len(self.runs) / _LEAST_RUNS_PER_WORD)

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
                    changed, _draw(self.machine, name, levels, random), probes[name]
                )
        for name in self.of_interest.keys() & probes.keys():
            probes[name] = np.resize(self.of_interest[name], _N_PROBES)
        for name, definition in self.definitions.items():
            probes[name] = self._other_width(name, definition, probes)
        return probes

    def _other_width(self, name: str, definition: Expression, probes: NamedArrays) -> Floats:
        """Size the probes' sets as the traced machine would, or a note names an impossible run."""
        machine = self.machine
        traced = {key: self.values(key, self.runs) for key in self.api.arguments.widths}
        if (machine.evaluate(definition, traced) == traced[name]).all():
            return machine.evaluate(definition, probes)
        units, groups = self.api.arguments.units, self.api.arguments.groups
        per_group = np.nanmax(traced[units] / traced[groups])
        size = probes[groups] * per_group if name == units else probes[units] / np.ceil(per_group)
        return np.asarray(np.ceil(size))


def _draw(machine: Hardware, name: str, levels: Floats, random: np.random.Generator) -> Floats:
    """Draw from the range of training and beyond, but within a whole machine."""
    if (levels % 1).any():
        return random.uniform(levels[0], levels[-1], _N_PROBES)
    api = machine.api
    largest = {api.arguments.units: machine.n_units, api.arguments.groups: machine.n_groups}
    high = max(levels[-1], min(levels[-1] * _PROBE_REACH, largest.get(name, np.inf)))
    logarithms = random.uniform(np.log1p(levels[0]), np.log1p(high), _N_PROBES)
    drawn = np.round(np.expm1(logarithms))
    # With powers of two, divisions come out even.
    drawn[-_N_ROUND:] = np.minimum(2 ** np.ceil(np.log2(np.maximum(drawn[-_N_ROUND:], 1))), high)
    return np.asarray(drawn, dtype=np.float64)
