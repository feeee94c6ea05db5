"""A place in the loop nest: each time that training reached it, and the values there."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from hashlib import blake2b
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pimfast._formula.expression import Expression, Name, names_in
from pimfast._formula.formula import Formula
from pimfast._io.types import Floats, Mask, NamedArrays
from pimfast._learn.parts import Part
from pimfast._learn.workloads import Integers, TrainingSet
from pimfast._model.regions import index_names, value_in_one_run

_MAX_KNOWN = 40
_ROWS_AT_ONCE = 1 << 18


@dataclass(frozen=True)
class Level:
    """An enclosing loop. If its count is an `estimate`, `count` names the observed counts."""

    index: str
    count: Expression
    estimate: Formula | None = None


@dataclass(frozen=True, eq=False)
class Scope:
    workloads: TrainingSet
    # For each row: its run, and the indices and observed counts of the enclosing loops.
    runs: Integers
    counters: Mapping[str, Integers] = field(default_factory=dict)
    levels: tuple[Level, ...] = ()
    # The workloads' probes that get here, with loop indices drawn for them.
    probes: NamedArrays = field(default_factory=dict)
    # Expressions that the program was found to compute, the nearest last.
    known: tuple[Part, ...] = ()
    # For each run of the log, how many alike runs it stands for. None means one each.
    run_weights: Floats | None = None

    def __len__(self) -> int:
        return len(self.runs)

    @property
    def names(self) -> list[str]:
        return [*self.workloads.columns, *self.counters]

    @property
    def weights(self) -> Floats:
        return np.ones(len(self)) if self.run_weights is None else self.run_weights[self.runs]

    @cached_property
    def fingerprint(self) -> bytes:
        """Equal for scopes in which the same search gives the same result."""
        digest = blake2b(repr([level.count for level in self.levels]).encode(), digest_size=16)
        for column in (self.runs, *self.counters.values()):
            digest.update(np.ascontiguousarray(column).data)
        return digest.digest()

    def codes(self, name: str) -> Floats:
        """Return a column as numbers, even if it holds words."""
        if name in self.counters:
            return self.counters[name].astype(np.float64)
        return self.workloads.columns[name].values[self.runs]

    def column(self, name: str) -> NDArray[Any]:
        return self.codes(name) if name in self.counters else self.workloads.values(name, self.runs)

    def is_discrete(self, name: str) -> bool:
        return name not in self.counters and self.workloads.is_discrete(name)

    def evaluate(self, expression: Expression, columns: NamedArrays) -> NDArray[Any]:
        return self.workloads.machine.evaluate(expression, columns)

    def values_of(self, expression: Expression) -> NDArray[Any]:
        if len(self) > _ROWS_AT_ONCE:
            starts = range(0, len(self), _ROWS_AT_ONCE)
            parts = (self.select(slice(start, start + _ROWS_AT_ONCE)) for start in starts)
            return np.concatenate([part.values_of(expression) for part in parts])
        columns = {name: self.column(name) for name in names_in(expression)}
        return np.broadcast_to(self.evaluate(expression, columns), len(self))

    def probe_values_of(self, expression: Expression) -> NDArray[Any]:
        n_probes = len(next(iter(self.probes.values()), ()))
        if not n_probes:
            return np.zeros(0)
        return np.broadcast_to(self.evaluate(expression, self.probes), n_probes)

    def select(self, rows: Mask | Integers | slice, guard: Expression | None = None) -> "Scope":
        """Keep some rows, and the probes for which `guard` holds."""
        counters = {name: column[rows] for name, column in self.counters.items()}
        probes = self.probes
        if guard is not None:
            passing = self.probe_values_of(guard) != 0
            probes = {name: column[passing] for name, column in probes.items()}
        return replace(self, runs=self.runs[rows], counters=counters, probes=probes)

    def knowing(self, parts: Iterable[Part]) -> "Scope":
        names = set(self.names)
        usable = [part for part in parts if part.names <= names]
        if not usable:
            return self
        nearest_first = dict.fromkeys(reversed([*self.known, *usable]))
        return replace(self, known=tuple(nearest_first)[:_MAX_KNOWN][::-1])

    def enter(
        self, counts: Integers, formula: Formula, expression: Expression | None, index: str = ""
    ) -> "Scope":
        """Return the scope of a loop's body. `expression` gives `counts`, if anything does."""
        index = index or self.next_index()
        parents = np.repeat(np.arange(len(self), dtype=np.int32), counts)
        inner = self.select(parents).counting(index, positions(counts))
        probe_counts = np.round(self.probe_values_of(expression or formula.expression))
        reached = (probe_counts >= 1) & np.isfinite(probe_counts)
        probes = {name: column[reached] for name, column in self.probes.items()}
        probes[index] = _draw_indices(probe_counts[reached])
        level, counters = Level(index, expression or Name(f"count of {index}")), {**inner.counters}
        if expression is None:
            level = replace(level, estimate=formula)
            counters[f"count of {index}"] = np.repeat(counts.astype(np.int32), counts)
            probes[f"count of {index}"] = probe_counts[reached]
        return replace(inner, counters=counters, levels=(*self.levels, level), probes=probes)

    def counting(self, index: str, values: Integers) -> "Scope":
        return replace(self, counters={**self.counters, index: values})

    def next_index(self) -> str:

        taken = {*self.names, *self.workloads.parameters}
        return next(name for name in index_names() if name not in taken)

    @property
    def estimated_counts(self) -> dict[str, Expression]:
        """What stands for each observed count in a model."""
        return {
            level.count.name: value_in_one_run(level.estimate)
            for level in self.levels
            if level.estimate and isinstance(level.count, Name)
        }


def positions(counts: Integers) -> Integers:
    """Return 0 up to each count, joined."""
    starts = (np.cumsum(counts) - counts).astype(np.int32)
    return np.arange(counts.sum(), dtype=np.int32) - np.repeat(starts, counts)


def _draw_indices(counts: Floats) -> Floats:
    """Take first, last, early and middle iterations in turn."""
    turn = np.arange(len(counts))
    anywhere = np.floor(np.random.default_rng(0).random(len(counts)) * counts)
    return np.choose(turn % 5, [anywhere, counts - 1, 0, anywhere, anywhere % 4])
