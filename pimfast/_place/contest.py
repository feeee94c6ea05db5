"""Both sides' totals over consecutive operations, for many workloads at once."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pimfast._errors import InputError, suggest
from pimfast._io.types import Floats
from pimfast._model.axes import Positions
from pimfast._place.problem import Problem, set_sizes
from pimfast._place.sides import Operation, Values

# The number of consecutive operations can be varied like a parameter.
OPERATIONS = "operations"
# State that still changes after so many operations is held from there on.
MAX_EVOLVING_OPERATIONS = 1000
_ROWS_AT_ONCE = 2**17


@dataclass(frozen=True)
class Totals:
    """The first axis of each has microseconds, then microjoules."""

    pim: Floats  # Its shape is (2, workloads, configurations).
    cpu: Floats  # Its shape is (2, ways to use the CPU, workloads, configurations).
    notes: tuple[str, ...]


@dataclass(frozen=True)
class Scores:
    """The best score of each side for each workload, infinite if it cannot run, and its choice."""

    pim: Floats
    cpu: Floats
    configuration: Positions
    way: Positions

    @property
    def pim_wins(self) -> NDArray[np.bool_]:
        return self.pim < self.cpu


class Contest:
    def __init__(self, problem: Problem, operations: int) -> None:
        self.problem, self.operations = problem, operations

    def value_of(self, name: str) -> float:
        """Return the workload's own value of a parameter that is to be varied."""
        fixed = self.problem.fixed
        if name == OPERATIONS:
            return self.operations
        if name not in fixed:
            raise InputError(f"cannot vary {name!r}; {suggest(name, [*fixed, OPERATIONS])}")
        return float(fixed[name].item())

    def sizes(self) -> list[str]:
        """Return the numbers of the workload that the CPU's time depends on, largest first."""
        sides, fixed = self.problem.sides, self.problem.fixed
        numbers = [n for n in sides.cpu_parameters if n in fixed and not sides.nest.categories[n]]
        return sorted((n for n in numbers if fixed[n] > 1), key=self.value_of, reverse=True)

    def scores(self, varied: Values, level: float | None = None) -> Scores:
        """`varied` has a value for each workload."""
        n_workloads = max(map(len, varied.values()), default=1)
        step = max(1, _ROWS_AT_ONCE // self.problem.n_configurations)
        parts = [
            self.best(self.totals({n: v[first : first + step] for n, v in varied.items()}, level))
            for first in range(0, n_workloads, step)
        ]
        return Scores(*map(np.concatenate, zip(*(vars(p).values() for p in parts), strict=True)))

    def best(self, totals: Totals) -> Scores:
        pim, cpu = (self._score(cost) for cost in (totals.pim, totals.cpu))
        configuration = pim.argmin(axis=1)
        cpu = cpu[:, np.arange(len(pim)), configuration]
        return Scores(pim.min(axis=1), cpu.min(axis=0), configuration, cpu.argmin(axis=0))

    def totals(self, varied: Values, level: float | None = None) -> Totals:
        problem, sides = self.problem, self.problem.sides
        values = {
            **problem.fixed,
            **{name: row[np.newaxis] for name, row in problem.choices.items()},
        }
        values |= {name: column[:, np.newaxis] for name, column in varied.items()}
        # Varying one size of the set replaces PIM's choice of either.
        widths = sides.nest.api.arguments.widths
        if varied.keys() & set(widths):
            sizes = set_sizes({n: values[n] for n in widths if n in varied}, sides.nest.machine)
            values = {n: v for n, v in values.items() if n not in widths}
            values |= {name: sizes[name] for name in widths if name in sides.parameters}
        counts = values.pop(OPERATIONS, np.full((1, 1), self.operations))
        values = {name: np.atleast_2d(value) for name, value in values.items()}
        for name in sides.parameters if len(sides.nest.regions) > 1 else ():
            values.setdefault(name, np.zeros((1, 1)))
        first = self._operation(values, level)
        pim = first.setup + first.shared + first.teardown + np.where(first.offloads, 0, np.nan)
        cpu = problem.state.hand_back(values, level)[0][:, np.newaxis]
        notes: list[str] = []
        operation, done = first, 0
        while True:
            last = done + 1 >= counts.max() or sides.repeats
            following = values if last else self._evolved(values, done, notes)
            times = np.clip(counts - done, 0, None if following is values else 1)
            pim = pim + np.where(times, times * operation.own, 0)
            cpu = cpu + np.where(times, times * operation.cpu, 0)
            if following is values:
                return Totals(pim, cpu, tuple(dict.fromkeys(notes)))
            values, operation, done = following, self._operation(following, level), done + 1

    def _operation(self, values: Values, level: float | None) -> Operation:
        # A model without parameters still has one workload and one configuration.
        operation = self.problem.sides.operation(values, level)
        if values:
            return operation
        return Operation(*(part[..., np.newaxis] for part in vars(operation).values()))

    def _evolved(self, values: dict[str, Floats], done: int, notes: list[str]) -> dict[str, Floats]:
        """Return the next operation's values, or the same object if they have settled."""
        changed = {}
        for name, following in self.problem.state.following(values).items():
            unknown = np.isnan(following)
            if unknown.any():
                notes.append(f"The traces do not determine {name} after an operation; it stays.")
            if ((following != values[name]) & ~unknown).any():
                changed[name] = np.where(unknown, values[name], following)
        if changed and done == MAX_EVOLVING_OPERATIONS:
            notes.append(f"Approximate: state is held after {done:,} operations.")
            return values
        return values | changed if changed else values

    def _score(self, cost: Floats) -> Floats:
        score = self.problem.goal.score(cost)
        return np.where(np.isnan(score + cost[0]), np.inf, score)
