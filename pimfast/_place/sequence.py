"""CPU or PIM, for each operation of a sequence."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np

from pimfast._errors import InputError
from pimfast._evaluate.columns import named_columns
from pimfast._model.unroll import Value
from pimfast._place.assignment import Move, Route, cheapest_route
from pimfast._place.goal import format_score
from pimfast._place.model import SET_SIZES
from pimfast._place.moves import PIM, MoveTable, Situation
from pimfast._place.options import Option, as_option, cpu_name, pim_name
from pimfast._place.problem import Application, Options, Problem
from pimfast._predict.sequence import Operations, as_operations, evolve

MAX_OPERATIONS = 100_000
MAX_FLAG_COMBINATIONS = 256


@dataclass(frozen=True)
class Step:
    """Costs include `switch_us`: set-up and teardown, or handing the data to the CPU."""

    workload: Mapping[str, Value]
    side: Literal["cpu", "pim"]
    name: str
    time_us: float
    switch_us: float
    energy_uJ: float | None


@dataclass(frozen=True)
class SequencePlacement:
    steps: tuple[Step, ...]
    best: Option
    # For comparison: everything on one side, or None if that cannot run.
    all_cpu: Option | None
    all_pim: Option | None
    # Whether PIM is used, or could be, and its interval overlaps that of the CPU alone.
    too_close_to_call: bool
    minimise: str
    includes_kernel_time: bool
    notes: tuple[str, ...]

    def __str__(self) -> str:
        on_pim = sum(step.side == "pim" for step in self.steps)
        share = f"{on_pim} of {len(self.steps)} operations on {self.best.name}"
        scores = [
            f"{format_score(option.score, self.minimise)} for {option.name} alone"
            for option in (self.all_cpu, self.all_pim)
            if option and option.score != self.best.score
        ]
        return (
            ("Too close to call. " if self.too_close_to_call else "")
            + f"Cheapest: {share if on_pim else 'every operation on the CPU'}, "
            + format_score(self.best.score, self.minimise)
            + (f" against {' and '.join(scores)}" if scores else "")
            + ("." if self.includes_kernel_time else ", without kernel time.")
        )


def place_sequence(
    app: Application,
    operations: Operations,
    start: Mapping[str, Any] | None = None,
    *,
    cpu: Any = None,
    kernel: Any = None,
    allocated: bool = False,
    minimise: str = "time",
    watts: Mapping[str, float] | None = None,
    coverage: float = 0.9,
) -> SequencePlacement:
    """Assign each operation to the CPU or to PIM, in one configuration, at the least total cost.

    `operations` and `start` are those of `Predictor.predict_sequence`, and the rest is as for
    `place`. The assignment decides where the data is after the first operation.
    """
    options = Options(cpu, kernel, minimise, watts, allocated, coverage)
    problem = Problem(app, start or {}, options, _values_by_name(operations))
    planner = _Planner(problem, _workloads(problem, operations))
    cpu_ways = range(len(problem.sides.ways))
    best, all_cpu, all_pim = planner.cheapest([*cpu_ways, PIM], cpu_ways, [PIM])
    if best is None:
        raise InputError(
            "an operation can run on neither side, for its CPU time is negative or undefined; "
            "correct the formula, or add measurements of every category"
        )
    steps, chosen = planner.steps(best), planner.option(best)
    only_cpu, only_pim = (planner.option(plan) if plan else None for plan in (all_cpu, all_pim))
    rival = chosen if any(step.side == "pim" for step in steps) else only_pim
    return SequencePlacement(
        steps=steps,
        best=chosen,
        all_cpu=only_cpu,
        all_pim=only_pim,
        too_close_to_call=bool(rival and only_cpu and rival.overlaps(only_cpu)),
        minimise=minimise,
        includes_kernel_time=problem.includes_kernel_time,
        notes=planner.notes(best),
    )


@dataclass(frozen=True)
class _Plan:
    route: Route
    configuration: int

    @property
    def labels(self) -> list[tuple[int, ...]]:
        return [move.label for move in self.route.moves]


class _Planner:
    def __init__(self, problem: Problem, workloads: Sequence[Mapping[str, Value]]) -> None:
        self._problem, self._workloads = problem, workloads
        # An operation lacks the parameters of other regions, and any value can stand in for them.
        categories = problem.sides.nest.categories
        names = {*problem.sides.parameters, *set.intersection(*map(set, workloads))}
        self._columns = {
            name: np.array([_code(w.get(name, 0), categories[name]) for w in workloads])
            for name in sorted(names)
        }

    def cheapest(self, *allowed: Collection[int]) -> list[_Plan | None]:
        """Return the best plan for each set of ways to run an operation."""
        goal, plans = self._problem.goal, [list[_Plan]() for _ in allowed]
        for configuration in range(self._problem.n_configurations):
            table = self._table(configuration)
            start = Situation(table.number_of(self._columns), has_set_up=False)
            for ways, found in zip(allowed, plans, strict=True):
                moves = partial(self._moves, table, ways)
                if route := cheapest_route(moves, start, len(self._workloads), goal.minimise):
                    found.append(_Plan(route, configuration))
                found.sort(key=lambda plan: float(goal.score(np.array(plan.route[1:]))))
                del found[1:]
        return [found[0] if found else None for found in plans]

    def option(self, plan: _Plan) -> Option:
        costs = [np.array(plan.route[1:])]
        for level in self._problem.levels:
            table = self._table(plan.configuration, level)
            costs.append(np.sum([table.cost(*move) for move in enumerate(plan.labels)], axis=0))
        if all(label[0] != PIM for label in plan.labels):
            return as_option("CPU", {}, costs, self._problem.goal)
        configuration = self._problem.configuration(plan.configuration)
        return as_option(pim_name(configuration), configuration, costs, self._problem.goal)

    def steps(self, plan: _Plan) -> tuple[Step, ...]:
        problem, table = self._problem, self._table(plan.configuration)
        flags = table.flags_of(np.array([label[1] for label in plan.labels]))
        columns = problem.sides.columns(flags)
        return tuple(
            Step(
                {**workload, **columns.row(step)},
                "pim" if move.label[0] == PIM else "cpu",
                "PIM" if move.label[0] == PIM else cpu_name(problem.sides.ways[move.label[0]]),
                move.time_us,
                table.switch_us(step, move.label),
                move.energy_uJ if problem.goal.has_energy else None,
            )
            for step, (workload, move) in enumerate(
                zip(self._workloads, plan.route.moves, strict=True)
            )
        )

    def notes(self, plan: _Plan) -> tuple[str, ...]:
        problem, table = self._problem, self._table(plan.configuration)
        flags = table.flags_of(np.array([label[1] for label in plan.labels]))
        values = self._columns | problem.chosen(plan.configuration) | flags
        return (
            *problem.notes(values, list(problem.sides.ways)),
            *problem.state.switch_note(),
            *(
                f"The traces do not always determine {name}; the costlier value is assumed."
                for name in table.undetermined
            ),
        )

    def _moves(
        self, table: MoveTable, ways: Collection[int], step: int, situation: Any
    ) -> Iterator[Move]:
        """Even with PIM alone, an operation that launches no kernel runs on the CPU."""
        if table.is_host_operation(step, situation.flags):
            ways = range(len(self._problem.sides.ways))
        return table.moves(step, situation, ways)

    def _table(self, configuration: int, level: float | None = None) -> MoveTable:
        return MoveTable(self._problem, self._columns | self._problem.chosen(configuration), level)


def _values_by_name(operations: Operations) -> dict[str, Any]:
    if not isinstance(operations, list | tuple):
        return dict(named_columns(operations))
    values: dict[str, Any] = {}
    for operation in operations:
        for name, value in named_columns(operation).items():
            values.setdefault(name, []).append(value)
    return values


def _workloads(problem: Problem, operations: Operations) -> list[dict[str, Value]]:
    """Return each operation's parameters, but for PIM's choices and, after the first, the flags."""
    nest, flags = problem.sides.nest, problem.state.flags
    stated = as_operations(nest, operations)
    if not 1 <= len(stated) <= MAX_OPERATIONS:
        raise InputError(
            f"the sequence has {len(stated):,} operations; give 1 to {MAX_OPERATIONS:,}"
        )
    if math.prod(flags.values()) > MAX_FLAG_COMBINATIONS:
        raise InputError(
            f"the state ({', '.join(flags)}) has more than {MAX_FLAG_COMBINATIONS} combinations; "
            "learn the model from traces that log fewer flags"
        )
    for name in sorted({*problem.choices, *SET_SIZES} & set().union(*stated)):
        raise InputError(f"{name} holds for the whole sequence; give it in the starting state only")
    start = problem.sides.columns(problem.fixed).row(0) | problem.sides.columns(
        problem.chosen(0)
    ).row(0)
    needed = [name for name in problem.sides.parameters if name not in flags]
    workloads = list(evolve(nest, stated, start, needed))
    for number, workload in enumerate(workloads):
        try:
            problem.require({*workload, *(flags if number else ())}, workload)
        except InputError as error:
            raise InputError(f"operation {number + 1}: {error}") from None
    return [
        {name: value for name, value in workload.items() if name not in problem.choices}
        for workload in workloads
    ]


def _code(value: Value, words: Sequence[str]) -> float:
    return float(words.index(value) if isinstance(value, str) else value)
