"""CPU or PIM, for one workload."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any, Literal

import numpy as np

from pimfast._errors import InputError
from pimfast._files import StrPath
from pimfast._model.limits import MAX_EXACT_INTEGER
from pimfast._place.break_even import BreakEven, find_break_even
from pimfast._place.contest import OPERATIONS, Contest, Totals
from pimfast._place.goal import format_score
from pimfast._place.options import Option, as_option, cpu_name, margin_of, pim_name
from pimfast._place.problem import Application, Options, Problem
from pimfast._place.sides import Values
from pimfast._predict.breakdown import Breakdown, break_down
from pimfast._units import format_duration


@dataclass(frozen=True)
class Placement:
    """`side` has the better prediction, even if that is too close to call."""

    side: Literal["cpu", "pim"]
    too_close_to_call: bool
    # The loser's score as a multiple of the winner's.
    margin: float
    minimise: str
    operations: int
    # PIM's best configuration, or None if none can run.
    pim: Option | None
    # Each way to use the CPU, best first.
    cpu: tuple[Option, ...]
    includes_kernel_time: bool
    notes: tuple[str, ...]
    _contest: Contest = field(repr=False, compare=False)
    _chosen: Values = field(repr=False, compare=False)

    def break_even(
        self, parameter: str = OPERATIONS, *, low: float | None = None, high: float | None = None
    ) -> BreakEven:
        """Find where PIM wins as a size changes, or the number of consecutive operations."""
        return find_break_even(self._contest, parameter, low, high)

    def breakdown(self) -> Breakdown:
        """Return the time of each call of one operation, in PIM's best configuration."""
        problem = self._contest.problem
        return break_down(problem.sides.costs, problem.caveats, problem.sides.columns(self._chosen))

    def plot_map(self, path: StrPath, axes: Mapping[str, Any] | None = None) -> None:
        """Draw the winner over two parameters, one of which may be `operations`.

        `axes` maps each to its values, or to None for values around the workload's own.
        """
        from pimfast._report.decision_map import plot_decision_map

        plot_decision_map(self._contest, axes, path)

    def plot_breakdown(self, path: StrPath) -> None:
        """Draw the time of each call of one operation, in PIM's best configuration."""
        from pimfast._report.breakdown import plot_breakdown

        plot_breakdown(self.breakdown(), self._contest.problem.sides.costs.metric, path)

    def __str__(self) -> str:
        cpu, pim = self.cpu[0], self.pim
        if pim is None:
            return f"{cpu.name}: {format_score(cpu.score, self.minimise)}. PIM cannot run this."
        winner, loser = (pim, cpu) if self.side == "pim" else (cpu, pim)
        best, other = (format_score(option.score, self.minimise) for option in (winner, loser))
        if self.too_close_to_call:
            verdict = f"Too close to call: {best} for {winner.name} and {other} for {loser.name}"
        else:
            verdict = (
                f"{winner.name} wins by a factor of {self.margin:,.2f}: {best} against {other}"
            )
            verdict += f" for {loser.name}"
        if self.includes_kernel_time:
            return f"{verdict}."
        if self.side == "pim" and self.minimise == "time":
            room = format_score((cpu.score - pim.score) / self.operations, "time")
            return f"{verdict}, without kernel time. PIM wins only if that is under {room}."
        return f"{verdict}, without kernel time."


def place(
    app: Application,
    workload: Mapping[str, Any],
    *,
    cpu: Any = None,
    kernel: Any = None,
    operations: int = 1,
    allocated: bool = False,
    minimise: str = "time",
    watts: Mapping[str, float] | None = None,
    coverage: float = 0.9,
) -> Placement:
    """Decide where `operations` consecutive operations on one workload cost least.

    `app` is a Predictor, or a model for the default platform. PIM chooses among the values of a
    parameter that has several, and among all numbers of ranks unless the workload gives one.

    `cpu` and `kernel` replace the model's own times. Each is microseconds as a number or a formula,
    measurements as a CSV file or a data frame, or a mapping from names to those. With `allocated`,
    the DPUs are held already. `minimise` is "time", "energy" or "product"; `watts` has the power
    of the system while the "cpu" or "pim" works, and what each "rank" in use adds.
    """
    if not isinstance(operations, Integral) or not 1 <= operations <= MAX_EXACT_INTEGER:
        raise InputError(f"operations is {operations!r}; give a whole number of at least 1")
    problem = Problem(app, workload, Options(cpu, kernel, minimise, watts, allocated, coverage))
    contest = Contest(problem, int(operations))
    problem.require(problem.fixed.keys() | problem.choices.keys(), workload)
    totals = [contest.totals({}, level) for level in (None, *problem.levels)]
    best = contest.best(totals[0])
    number = int(best.configuration.item())
    chosen = dict.fromkeys(problem.sides.parameters, np.zeros(1)) | problem.fixed
    chosen |= problem.chosen(number)
    cpu_options, cpu_notes = _cpu_options(problem, totals, number)
    notes = [*problem.notes(chosen, [problem.sides.ways[best.way.item()]]), *totals[0].notes]
    if problem.state.hand_back(chosen)[1].any():
        notes += problem.state.switch_note()
    if math.isfinite(best.pim.item()):
        configuration, costs = problem.configuration(number), [t.pim[:, 0, number] for t in totals]
        pim = as_option(pim_name(configuration), configuration, costs, problem.goal)
        notes += _shared_note(problem, chosen)
    else:
        pim = None
        notes.insert(0, f"PIM cannot run this: {_obstacle(problem, chosen)}.")
    pim_wins = pim is not None and pim.score < cpu_options[0].score
    return Placement(
        side="pim" if pim_wins else "cpu",
        too_close_to_call=pim is not None and pim.overlaps(cpu_options[0]),
        margin=margin_of(pim, cpu_options[0])
        if pim and pim_wins
        else margin_of(cpu_options[0], pim),
        minimise=minimise,
        operations=int(operations),
        pim=pim,
        cpu=cpu_options,
        includes_kernel_time=problem.includes_kernel_time,
        notes=(*notes, *cpu_notes),
        _contest=contest,
        _chosen=chosen,
    )


def _cpu_options(
    problem: Problem, totals: list[Totals], number: int
) -> tuple[tuple[Option, ...], list[str]]:
    options = [
        as_option(cpu_name(way), {}, [t.cpu[:, n, 0, number] for t in totals], problem.goal)
        for n, way in enumerate(problem.sides.ways)
    ]
    known = sorted((o for o in options if not math.isnan(o.time_us)), key=lambda o: o.score)
    if not known:
        raise InputError(
            "the CPU time is negative or undefined for this workload; correct its formula, "
            "or add measurements of this category"
        )
    unknown = [option.name for option in options if math.isnan(option.time_us)]
    return tuple(known), [f"{name} is left out: it has no time here." for name in unknown]


def _shared_note(problem: Problem, chosen: Values) -> list[str]:
    operation = problem.sides.operation(chosen)
    once_us = (operation.setup + operation.shared + operation.teardown)[0].item()
    note = f"PIM's time includes {format_duration(once_us)} of set-up and teardown, paid once."
    return [note] if once_us else []


def _obstacle(problem: Problem, chosen: Values) -> str:
    if not problem.sides.operation(chosen).offloads.all():
        return "the application launches no kernel for it"
    largest = {**chosen, **problem.chosen(problem.n_configurations - 1)}
    cleared = largest | dict.fromkeys(problem.state.flags, np.zeros(1))
    reasons = [
        problem.caveats.refusals(problem.sides.columns(v)).item() for v in (largest, cleared)
    ]
    return next(filter(None, reasons), "a later operation does not fit the machine")
