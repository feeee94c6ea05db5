"""Searching for one exact formula: on a few rows in C++, then checked on all."""

import math
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from hashlib import blake2b
from typing import Any

import numpy as np

from pimfast._formula.expression import Expression, names_in
from pimfast._formula.rewriting import length, tidy
from pimfast._io.types import Floats, Mask
from pimfast._learn import _native
from pimfast._learn.atoms import Atom, atoms_for, constants_for
from pimfast._learn.examples import BITS_PER_COST, Examples, distinct_rows, information
from pimfast._learn.operations import from_search
from pimfast._learn.parts import Part, parts_of
from pimfast._learn.scope import Scope
from pimfast._learn.workloads import Integers

# A formula up to this cost is plausible however few the samples.
SIMPLE_COST = 9
_MAX_COST = 40
_NUMBER_ROWS, _CONDITION_ROWS, _PROBE_ROWS = 28, 96, 12
_MAX_ROUNDS = 8
_ROWS_PER_ROUND = 10
_WORK_PER_ROUND = 100_000
_MAX_COMPARED = 8

_Solutions = list[tuple[Any, int]]
_Writer = Callable[[Any], Expression]


@dataclass(frozen=True)
class Effort:
    max_kept: int
    max_tried: int


SLIGHT = Effort(400, 50_000)
QUICK = Effort(2_500, 450_000)
FAIR = Effort(15_000, 4_000_000)
DEEP = Effort(80_000, 35_000_000)


@dataclass
class Budget:
    """Work, counted in terms tried. Counting work and not time keeps results repeatable.

    Where there is a limit in seconds too, whichever is used up first counts.
    """

    total: int
    spent: int = 0
    seconds: float = math.inf
    started: float = field(default_factory=time.monotonic)

    @property
    def _share(self) -> float:
        return max(self.spent / self.total, (time.monotonic() - self.started) / self.seconds)

    @property
    def is_ample(self) -> bool:
        """Whether there is room for unusual readings and the deepest search."""
        return self._share < 0.5

    @property
    def is_spent(self) -> bool:
        """Whether only the likeliest reading and whole formulas are still tried."""
        return self._share >= 1

    @property
    def is_overdrawn(self) -> bool:
        """Whether nothing is searched any more."""
        return self._share >= 1.5


@dataclass(frozen=True)
class Finding:
    """An expression that gives every value."""

    expression: Expression
    cost: int
    # Yields those that are about as simple, and right on the rows that the search saw.
    rivals: Callable[[], Iterable[Expression]] = tuple
    is_from_source: bool = False

    @cached_property
    def parts(self) -> tuple[Part, ...]:
        return parts_of(self.expression)

    def within(self, outer: Callable[[Expression], Expression], cost: int) -> "Finding":
        """Make this a part of a larger expression, which adds `cost`."""
        return Finding(
            tidy(outer(self.expression)),
            self.cost + cost,
            lambda: (tidy(outer(rival)) for rival in self.rivals()),
            self.is_from_source,
        )


@dataclass(frozen=True)
class Wanted:
    """The values wanted in each row of a scope. Those of a condition are 0 and 1."""

    scope: Scope
    values: Floats
    is_condition: bool = False
    # Of a size: the site of its call.
    site: str = ""

    @cached_property
    def fingerprint(self) -> bytes:
        digest = blake2b(self.scope.fingerprint + bytes([self.is_condition]), digest_size=16)
        digest.update(np.ascontiguousarray(self.values).data)
        return digest.digest()

    def select(self, rows: Integers | Mask) -> "Wanted":
        return replace(self, scope=self.scope.select(rows), values=self.values[rows])

    def knowing(self, finding: Finding) -> "Wanted":
        return replace(self, scope=self.scope.knowing(finding.parts))

    def misses(self, expression: Expression) -> Integers:
        return np.flatnonzero(self.scope.values_of(expression) != self.values)


def cost_limit(values: Floats) -> int:
    return int(np.clip(information(values) / BITS_PER_COST, SIMPLE_COST, _MAX_COST))


def search(
    target: Wanted, examples: Examples, names: Collection[str], effort: Effort, budget: Budget
) -> Finding | None:
    """Search on a few rows, and again with each row on which a solution fails."""
    atoms = atoms_for(examples.scope, names, is_condition=target.is_condition)
    write = _writer(atoms, examples.scope)
    find = _native.find_condition if target.is_condition else _native.find_number
    samples = [first_rows(target, examples, names)]
    last_start = budget.spent + 2 * effort.max_tried
    for _ in range(_MAX_ROUNDS):
        solutions = _run(find, atoms, samples, cost_limit(examples.values), effort, budget)
        missed: list[int] = []
        for cost, candidate in _in_order(solutions, write):
            budget.spent += len(target.scope) // 4
            if not len(misses := target.misses(candidate)):
                return Finding(candidate, cost, partial(_rivals, solutions, write))
            missed += misses[np.linspace(0, len(misses) - 1, _ROWS_PER_ROUND).astype(int)].tolist()
        if not missed or budget.spent > last_start:
            break
        drawn = np.random.default_rng(0).permutation(missed[1:])[: _ROWS_PER_ROUND - 1]
        samples.append(target.select(np.unique([missed[0], *drawn])))
    return None


def search_factor(target: Wanted, examples: Examples, budget: Budget) -> Finding | None:
    """Return an expression that seems to divide the values."""
    atoms = atoms_for(examples.scope, examples.relevant, is_condition=False)
    samples = [first_rows(target, examples, examples.relevant)]
    solutions = _run(_native.find_factor, atoms, samples, _MAX_COST, FAIR, budget)
    found = _in_order(solutions, _writer(atoms, examples.scope))
    return next((Finding(factor, cost) for cost, factor in found), None)


def _run(
    find: Callable[..., tuple[_Solutions, int]],
    atoms: list[Atom],
    samples: list[Wanted],
    max_cost: int,
    effort: Effort,
    budget: Budget,
) -> _Solutions:
    if not atoms:
        return []
    scope = samples[0].scope
    columns = {}
    for name in set().union(*(names_in(atom.expression) for atom in atoms)):
        probes = [scope.probes[name][:_PROBE_ROWS]] if scope.probes else []
        columns[name] = np.concatenate([*(rows.scope.column(name) for rows in samples), *probes])
    solutions, work = find(
        [(scope.evaluate(atom.expression, columns).tolist(), *atom[1:]) for atom in atoms],
        constants_for(scope),
        [value for rows in samples for value in rows.values.tolist()],
        max_cost=max_cost,
        max_kept=effort.max_kept,
        max_tried=effort.max_tried // (2 if samples[0].is_condition else 1),
    )
    budget.spent += work + _WORK_PER_ROUND
    return solutions


def _writer(atoms: list[Atom], scope: Scope) -> _Writer:
    """Return the function that turns a solution of the C++ search into a tidy expression."""
    expressions, units = [atom.expression for atom in atoms], scope.workloads.api.arguments.units
    return lambda node: tidy(from_search(node, expressions), units)


def _in_order(solutions: _Solutions, write: _Writer) -> list[tuple[int, Expression]]:
    """Sort by cost, and a little by length, as known expressions cost alike however long."""
    formulas = [(cost, write(node)) for node, cost in solutions[:_MAX_COMPARED]]
    return sorted(formulas, key=lambda entry: entry[0] + length(entry[1]) // 2 / 2)


def _rivals(solutions: _Solutions, write: _Writer) -> Iterator[Expression]:
    return (write(node) for node, _ in solutions)


def first_rows(target: Wanted, examples: Examples, names: Collection[str]) -> Wanted:
    """Draw rows that hold as many different values as they can, with the least and greatest."""
    rows = np.random.default_rng(0).permutation(distinct_rows(examples.scope, names))
    rows = rows[np.argsort(examples.values[rows], kind="stable")]
    values = examples.values[rows]
    turn = np.arange(len(rows)) - np.searchsorted(values, values)
    priority = turn + np.random.default_rng(1).random(len(rows))
    priority[[0, -1]] = -1
    wanted = _CONDITION_ROWS if target.is_condition else _NUMBER_ROWS
    drawn = rows[np.argsort(priority)[:wanted]]
    return Wanted(examples.scope, examples.values, target.is_condition).select(drawn)
