"""CPU or PIM, for each operation of a sequence."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Literal

import numpy as np

from pimfast._columns.workloads import Columns, Workloads, named_columns
from pimfast._errors import InputError
from pimfast._graph.graph import inputs_of
from pimfast._io.notes import Note, caveat_lines, note
from pimfast._io.results import Report, Result, Row, TextTable, flat_row
from pimfast._io.types import Floats, Value
from pimfast._io.units import format_duration, format_energy
from pimfast._lower.conditions import restriction_notes
from pimfast._place.caveats import (
    check_kernel_time,
    hand_back_notes,
    placement_notes,
    undetermined_state,
)
from pimfast._place.goal import format_score
from pimfast._place.options import Option, as_option, cpu_name, pim_name
from pimfast._place.problem import Problem, Settings, pose_problem
from pimfast._place.routes import MoveTable, Route, cheapest_route
from pimfast._predict.lowered import LoweredModel
from pimfast._predict.operations import as_batch, evolve, require_determined, stated_values
from pimfast._predict.reader import named_workloads
from pimfast._predict.sequence import sharing_notes

MAX_OPERATIONS = 1_000_000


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
    notes: tuple[Note, ...]

    @property
    def workloads(self) -> tuple[Mapping[str, Value], ...]:
        """The workload of each step in PIM's configuration, as `predict` takes them."""
        return tuple({**step.workload, **self.best.workload} for step in self.steps)

    def _rows(self) -> Iterable[Row]:
        return (flat_row(step.to_dict()) for step in self.steps)

    def _report(self, most_rows: int | None = None) -> Report:
        steps = self.steps[:most_rows]
        names = dict.fromkeys(name for step in steps for name in step.workload)
        cells = {name: [str(step.workload.get(name, "")) for step in steps] for name in names}
        columns = {"operation": [str(number + 1) for number in range(len(steps))]}
        columns |= {name: column for name, column in cells.items() if len(set(column)) > 1}
        columns["runs on"] = [step.name for step in steps]
        columns["time"] = [format_duration(step.time_us) for step in steps]
        columns["of which switch"] = [
            format_duration(s.switch_us) if s.switch_us else "" for s in steps
        ]
        if self.best.energy_uJ is not None:
            columns["energy"] = [format_energy(step.energy_uJ or 0) for step in steps]
        table = TextTable(list(columns), zip(*columns.values(), strict=True), ">" * len(columns))
        return [table, "", self.verdict, *caveat_lines(self.notes)]

    @property
    def verdict(self) -> str:
        """The cheapest assignment beside those to one side alone, in a sentence."""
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
    model: LoweredModel, operations: Workloads, start: Mapping[str, Any], settings: Settings
) -> SequencePlacement:
    source = named_workloads(operations)
    if isinstance(source, str | os.PathLike):
        # A parameter that only the times know of counts as a column if the start has it too.
        known = {**dict.fromkeys(start, ()), **model.nest.categories}
        source = list(
            replace(model.reader, categories=known).operations(source).rows(without_gaps=True)
        )
    problem = pose_problem(model, start, settings, named_columns(source))
    stated, met, batch = _operations(problem, problem.model.reader.operations(source))
    for lenient in (False, True):
        table = MoveTable(problem, batch, stated, lenient=lenient)
        best, all_cpu, all_pim = _cheapest(problem, table)
        if best:
            break
    else:
        raise InputError(
            "an operation can run on neither side, for its CPU time is negative or undefined; "
            "correct the formula, or add measurements of every category"
        )
    chosen = _option(problem, table, best)
    only_cpu, only_pim = (route and _option(problem, table, route) for route in (all_cpu, all_pim))
    rival = chosen if _uses_pim(table, best) else only_pim
    return SequencePlacement(
        steps=_steps(problem, table, best, met),
        best=chosen,
        all_cpu=only_cpu,
        all_pim=only_pim,
        too_close_to_call=bool(rival and only_cpu and rival.overlaps(only_cpu)),
        minimise=settings.minimise,
        includes_kernel_time=problem.costs.includes_kernel_time,
        notes=_notes(problem, table, best, batch),
    )


def _operations(
    problem: Problem, given: Columns
) -> tuple[dict[str, Floats], dict[str, Floats], Columns]:
    """Return what each operation states, what it meets, and that again with stand-ins."""
    nest, n_operations = problem.nest, given.n_rows
    if not 1 <= n_operations <= MAX_OPERATIONS:
        raise InputError(
            f"the sequence has {n_operations:,} operations; give 1 to {MAX_OPERATIONS:,}"
        )
    for name in sorted({*problem.choices.values, *problem.widths}.intersection(given.arrays)):
        if not np.isnan(given.arrays[name]).all():
            raise InputError(
                f"{name} holds for the whole sequence; give it in the starting state only"
            )
    stated = stated_values(given, problem.fixed | problem.choices.one(0))
    met = evolve(nest, problem.account, stated, n_operations, assuming_flags=True)
    flags = [name for name in problem.parameters if name in problem.state.flags]
    require_determined(nest, met, n_operations, [n for n in problem.parameters if n not in flags])
    opening = Columns({name: column[:1] for name, column in met.items()}, (1,), nest.categories)
    first = next(opening.rows(without_gaps=True))
    try:
        problem.require(first, first)
    except InputError as error:
        raise InputError(f"operation 1: {error}") from None
    needed = inputs_of(problem.following.values())
    return (
        stated,
        met,
        as_batch(nest, met, n_operations, [*problem.parameters, *needed, *problem.following]),
    )


def _cheapest(problem: Problem, table: MoveTable) -> list[Route | None]:
    """Return the best route of all, that on the CPU alone, and that on PIM alone."""
    moves = list(enumerate(table.moves))
    allowed = [
        [n for n, move in moves if not move.is_forced],
        [n for n, move in moves if move.way and not move.is_forced],
        # Even with PIM alone, an operation that launches no kernel runs on the CPU.
        [n for n, move in moves if move.way is None or move.is_forced],
    ]
    routes = cache(lambda *weights: table.cheapest(allowed, weights))
    return [
        cheapest_route(lambda *weights, kind=kind: routes(*weights)[kind], problem.goal.minimise)
        for kind in range(len(allowed))
    ]


def _uses_pim(table: MoveTable, route: Route) -> bool:
    return any(table.moves[move].way is None for move in np.unique(route.moves))


def _option(problem: Problem, table: MoveTable, route: Route) -> Option:
    goal, choices = problem.goal, problem.choices
    totals = [table.costs(route, level).sum(axis=1) for level in problem.levels]
    score, *ends = (
        float(goal.score(*t)) for t in (np.array([route.time_us, route.energy_uJ]), *totals)
    )
    # A biased fit has residuals on one side only; the interval still holds the prediction.
    cost = route.time_us, route.energy_uJ, score, min(score, *ends), max(score, *ends)
    configuration = choices.listed(route.configuration) if _uses_pim(table, route) else None
    name = "CPU" if configuration is None else pim_name(problem.device, problem.api, configuration)
    option = as_option(name, configuration or {}, cost, goal)
    return replace(option, workload=choices.workload(route.configuration))


def _steps(
    problem: Problem, table: MoveTable, route: Route, met: Mapping[str, Floats]
) -> tuple[Step, ...]:
    own = {name: column for name, column in met.items() if name not in problem.choices.values}
    workloads = Columns(own | table.flags_met(route), route.moves.shape, problem.categories)
    sides: list[Literal["cpu", "pim"]] = ["cpu" if move.way else "pim" for move in table.moves]
    names = [cpu_name(move.way) if move.way else problem.device for move in table.moves]
    times_us, energies_uJ = table.costs(route).tolist()
    return tuple(
        Step(workload, sides[move], names[move], time_us, switch_us, energy_uJ)
        for workload, move, time_us, switch_us, energy_uJ in zip(
            workloads.rows(without_gaps=True),
            route.moves.tolist(),
            times_us,
            table.switches_us(route).tolist(),
            energies_uJ if problem.goal.has_energy else [None] * len(times_us),
            strict=True,
        )
    )


def _notes(problem: Problem, table: MoveTable, route: Route, batch: Columns) -> tuple[Note, ...]:
    state, choices = problem.state, problem.choices
    columns = batch.extended(choices.one(route.configuration) | table.flags_met(route))
    check_kernel_time(problem, columns)
    notes = [*hand_back_notes(problem), *restriction_notes(problem.restrictions(table.given))]
    if _uses_pim(table, route):
        notes += sharing_notes(problem.costs, table.left(route))
    for name, value in problem.following.items():
        if name not in state.flags and {*state.cold, *choices.varying} & set(inputs_of([value])):
            first = f"{problem.device}'s first configuration"
            notes.append(note("approximate", f"{name} evolves as if {first} ran every operation"))
    for name in filter(state.flags.__contains__, undetermined_state(problem, columns)):
        assumed = "the costlier value is assumed"
        notes.append(note("undetermined state", f"{name} after every operation", assumed=assumed))
    return placement_notes(problem, columns, problem.ways, notes)
