"""Searching for one exact formula: on a few rows in C++, then checked on all."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from pimfast._learn import _native
from pimfast._learn.atoms import atoms_for, constants_for
from pimfast._learn.examples import BITS_PER_COST, Examples, distinct_rows, information
from pimfast._learn.operations import from_search, tidy
from pimfast._learn.scope import Scope
from pimfast._learn.workloads import Floats, Integers
from pimfast._model.expression import Expression, subexpressions

# A formula up to this cost is plausible however few the samples.
SIMPLE_COST = 9
_MAX_COST = 40
_NUMBER_ROWS, _CONDITION_ROWS, _PROBE_ROWS = 28, 96, 12
_MAX_ROUNDS = 8
_ROWS_PER_ROUND = 10
_WORK_PER_ROUND = 20_000


@dataclass(frozen=True)
class Effort:
    max_kept: int
    max_tried: int


QUICK = Effort(2_500, 150_000)
FAIR = Effort(15_000, 1_500_000)
DEEP = Effort(80_000, 15_000_000)


@dataclass
class Budget:
    """Work, counted in terms tried. Counting work and not time keeps results repeatable."""

    total: int
    spent: int = 0

    @property
    def is_ample(self) -> bool:
        return self.spent < 0.7 * self.total

    @property
    def is_spent(self) -> bool:
        return self.spent >= self.total


@dataclass(frozen=True)
class Finding:
    """An expression that gives every value."""

    expression: Expression
    cost: int
    # About as simple, and right on the rows that the search saw.
    rivals: tuple[Expression, ...] = ()


@dataclass(frozen=True)
class Target:
    """The values wanted in each row of a scope. Those of a condition are 0 and 1."""

    scope: Scope
    values: Floats
    is_condition: bool = False

    def select(self, rows: Integers | np.typing.NDArray[np.bool_]) -> "Target":
        return Target(self.scope.select(rows), self.values[rows], self.is_condition)

    def misses(self, expression: Expression) -> Integers:
        return np.flatnonzero(self.scope.values_of(expression) != self.values)


def cost_limit(values: Floats) -> int:
    return int(np.clip(information(values) / BITS_PER_COST, SIMPLE_COST, _MAX_COST))


def search(
    target: Target, examples: Examples, names: Collection[str], effort: Effort, budget: Budget
) -> Finding | None:
    atoms = atoms_for(examples.scope, names, is_condition=target.is_condition)
    if not atoms:
        return None
    expressions = [atom.expression for atom in atoms]
    probes = [target.scope.probe_values_of(part)[:_PROBE_ROWS] for part in expressions]
    columns, values = _columns(_first_rows(target, examples, names), expressions)
    last_start = budget.spent + 2 * effort.max_tried
    for _ in range(_MAX_ROUNDS):
        solutions, work = _native.search(
            [
                ([*column, *probe.tolist()], atom.cost, atom.is_index)
                for atom, column, probe in zip(atoms, columns, probes, strict=True)
            ],
            constants_for(target.scope),
            values,
            is_condition=target.is_condition,
            max_cost=cost_limit(examples.values),
            max_kept=effort.max_kept,
            max_tried=effort.max_tried // (2 if target.is_condition else 1),
        )
        budget.spent += work + _WORK_PER_ROUND
        built = [(cost, tidy(from_search(node, expressions))) for node, cost in solutions]
        # Known expressions cost alike however long they are, so length breaks ties.
        built.sort(key=lambda entry: (entry[0], sum(1 for _ in subexpressions(entry[1])) // 4))
        candidates = [candidate for _, candidate in built]
        missed: list[int] = []
        for place, candidate in enumerate(candidates[:_ROWS_PER_ROUND]):
            budget.spent += len(target.scope)
            if not len(misses := target.misses(candidate)):
                return Finding(candidate, built[place][0], (*candidates[place + 1 :],))
            missed += misses[np.linspace(0, len(misses) - 1, _ROWS_PER_ROUND).astype(int)].tolist()
        if not missed or budget.spent > last_start:
            return None
        drawn = np.random.default_rng(0).permutation(missed[1:])[: _ROWS_PER_ROUND - 1]
        more = _columns(target.select(np.unique([missed[0], *drawn])), expressions)
        columns = [old + new for old, new in zip(columns, more[0], strict=True)]
        values += more[1]
    return None


def _columns(target: Target, atoms: list[Expression]) -> tuple[list[list[float]], list[float]]:
    return [target.scope.values_of(atom).tolist() for atom in atoms], target.values.tolist()


def _first_rows(target: Target, examples: Examples, names: Collection[str]) -> Target:
    """Draw rows that hold as many different values as they can, with the least and greatest."""
    rows = np.random.default_rng(0).permutation(distinct_rows(examples.scope, names))
    rows = rows[np.argsort(examples.values[rows], kind="stable")]
    values = examples.values[rows]
    turn = np.arange(len(rows)) - np.searchsorted(values, values)
    priority = turn + np.random.default_rng(1).random(len(rows))
    priority[[0, -1]] = -1
    wanted = _CONDITION_ROWS if target.is_condition else _NUMBER_ROWS
    drawn = rows[np.argsort(priority)[:wanted]]
    return Target(examples.scope, examples.values, target.is_condition).select(drawn)
