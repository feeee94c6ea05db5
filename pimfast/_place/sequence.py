"""CPU or PIM, for each operation of a sequence."""

import math
import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

import numpy as np

from pimfast._errors import InputError
from pimfast._io.results import Result, Row, flat_row
from pimfast._io.types import Value
from pimfast._model.workloads import Workloads, named_columns
from pimfast._place.assignment import Move, Route, cheapest_route
from pimfast._place.goal import format_score
from pimfast._place.moves import PIM, Choice, MoveTable, Situation
from pimfast._place.options import Option, as_option, cpu_name, pim_name
from pimfast._place.problem import Options, Problem, pose_problem
from pimfast._predict.lowered import LoweredModel
from pimfast._predict.reader import named_workloads
from pimfast._predict.sequence import evolve

MAX_OPERATIONS = 100_000
MAX_FLAG_COMBINATIONS = 256


@dataclass(frozen=True)
class Step(Result):
    """One operation of a placed sequence.

    Attributes:
        workload: Its parameters, with the state that it meets.
        side: "cpu" or "pim".
        name: The way in which it runs.
        time_us: Its time, which includes `switch_us`.
        switch_us: The time for set-up and teardown, or for handing the data to the CPU.
        energy_uJ: Its energy, or None if no power was stated.
    """

    workload: Mapping[str, Value]
    side: Literal["cpu", "pim"]
    name: str
    time_us: float
    switch_us: float
    energy_uJ: float | None


@dataclass(frozen=True)
class SequencePlacement(Result):
    """Where each operation of a sequence costs least. Its table has a row for each.

    Attributes:
        steps: The operations, in order.
        best: Their total, and PIM's configuration.
        all_cpu: The total with everything on the CPU, or None if that cannot run.
        all_pim: The same for PIM.
        too_close_to_call: Whether PIM's interval meets that of the CPU alone.
        minimise: "time", "energy" or "product".
        includes_kernel_time: Whether PIM's time holds that of every kernel.
        notes: What the decision rests on, and where it extrapolates.
    """

    steps: tuple[Step, ...]
    best: Option
    all_cpu: Option | None
    all_pim: Option | None
    too_close_to_call: bool
    minimise: str
    includes_kernel_time: bool
    notes: tuple[str, ...]

    @property
    def workloads(self) -> tuple[Mapping[str, Value], ...]:
        """The workload of each step in PIM's configuration, as `predict` takes them."""
        return tuple({**step.workload, **self.best.workload} for step in self.steps)

    def _rows(self) -> Iterable[Row]:
        return (flat_row(step.to_dict()) for step in self.steps)

    def _summary(self) -> str:
        return str(self)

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


def decide_sequence(
    model: LoweredModel, operations: Workloads, start: Mapping[str, Any], options: Options
) -> SequencePlacement:
    source = named_workloads(operations)
    if isinstance(source, str | os.PathLike):
        # A parameter that only the times know of counts as a column if the start has it too.
        known = {**dict.fromkeys(start, ()), **model.nest.categories}
        source = replace(model.reader, categories=known).operations(source)
    problem = pose_problem(model, start, options, named_columns(source))
    planner = _Planner(problem, _workloads(problem, source))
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
        minimise=options.minimise,
        includes_kernel_time=problem.includes_kernel_time,
        notes=planner.notes(best),
    )


@dataclass(frozen=True)
class _Plan:
    route: Route
    configuration: int

    @property
    def labels(self) -> list[Choice]:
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
                found.sort(key=lambda plan: float(goal.score(plan.route.cost)))
                del found[1:]
        return [found[0] if found else None for found in plans]

    def option(self, plan: _Plan) -> Option:
        costs = [plan.route.cost]
        for level in self._problem.levels:
            table = self._table(plan.configuration, level)
            costs.append(np.sum([table.cost(*move) for move in enumerate(plan.labels)], axis=0))
        problem = self._problem
        if all(label.way != PIM for label in plan.labels):
            option = as_option("CPU", {}, costs, problem.goal)
        else:
            configuration = problem.configuration(plan.configuration)
            option = as_option(
                pim_name(problem.api, configuration), configuration, costs, problem.goal
            )
        return replace(
            option, workload=problem.sides.columns(problem.chosen(plan.configuration)).row(0)
        )

    def steps(self, plan: _Plan) -> tuple[Step, ...]:
        problem, table = self._problem, self._table(plan.configuration)
        flags = table.flags_of(np.array([label.flags for label in plan.labels]))
        columns = problem.sides.columns(flags)
        return tuple(
            Step(
                {**workload, **columns.row(step)},
                "pim" if move.label.way == PIM else "cpu",
                "PIM" if move.label.way == PIM else cpu_name(problem.sides.ways[move.label.way]),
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
        flags = table.flags_of(np.array([label.flags for label in plan.labels]))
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


def _workloads(problem: Problem, operations: Workloads) -> list[dict[str, Value]]:
    """Return each operation's parameters, but for PIM's choices and, after the first, the flags."""
    nest, flags = problem.sides.nest, problem.state.flags
    stated = problem.model.reader.operations(operations)
    if not 1 <= len(stated) <= MAX_OPERATIONS:
        raise InputError(
            f"the sequence has {len(stated):,} operations; give 1 to {MAX_OPERATIONS:,}"
        )
    if math.prod(flags.values()) > MAX_FLAG_COMBINATIONS:
        raise InputError(
            f"the state ({', '.join(flags)}) has more than {MAX_FLAG_COMBINATIONS} combinations; "
            "learn the model from traces that log fewer flags"
        )
    if shared := {*problem.choices, *problem.widths} & set().union(*stated):
        raise InputError(
            f"{min(shared)} holds for the whole sequence; give it in the starting state only"
        )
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
