"""CPU or PIM, for one workload."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from pimfast._errors import InputError
from pimfast._io.checks import checked_mapping
from pimfast._io.figures import Picture
from pimfast._io.results import Result, Row
from pimfast._io.types import StrPath, Value
from pimfast._io.units import format_duration
from pimfast._model.axes import AxisValues
from pimfast._place.break_even import BreakEven, find_break_even
from pimfast._place.contest import OPERATIONS, Contest, Totals
from pimfast._place.decision_map import plot_decision_map
from pimfast._place.goal import format_score
from pimfast._place.machines import flipping_platforms, machines_note
from pimfast._place.options import Option, as_option, cpu_name, margin_of, option_row, pim_name
from pimfast._place.problem import Options, Problem, pose_problem
from pimfast._place.sides import Values
from pimfast._predict.breakdown import Breakdown, break_down
from pimfast._predict.lowered import LoweredModel


@dataclass(frozen=True)
class Placement(Result):
    """Where one workload costs least. Its table has a row for each option, best first.

    Attributes:
        side: "cpu" or "pim", whichever has the better prediction, however close.
        too_close_to_call: Whether the intervals of both sides' best options meet.
        margin: The loser's score as a multiple of the winner's.
        minimise: "time", "energy" or "product".
        operations: The number of consecutive operations that the options' costs are totals of.
        pim: PIM's best configuration, or None if none can run.
        cpu: Each way to use the CPU, best first.
        includes_kernel_time: Whether PIM's time holds that of every kernel.
        notes: What the decision rests on, and where it extrapolates.
        workload: The parameters together with PIM's best configuration, as `predict` takes them.
        flips_on: The bundled platforms on which the other side wins. It is None if the platform
            is not a bundled one, as it then stands for your own machine.
    """

    side: Literal["cpu", "pim"]
    too_close_to_call: bool
    margin: float
    minimise: str
    operations: int
    pim: Option | None
    cpu: tuple[Option, ...]
    includes_kernel_time: bool
    notes: tuple[str, ...]
    workload: Mapping[str, Value]
    _contest: Contest = field(repr=False, compare=False)
    _chosen: Values = field(repr=False, compare=False)
    flips_on: tuple[str, ...] | None = None

    def break_even(
        self, parameter: str = OPERATIONS, *, low: float | None = None, high: float | None = None
    ) -> BreakEven:
        """Find where PIM wins as one number changes.

        Args:
            parameter: A parameter of the workload, or "operations".
            low: The least value to try. The default is 1 for whole numbers.
            high: The greatest. The default lies far above the workload's own value.

        Returns:
            The stretches in which PIM wins.
        """
        return find_break_even(self._contest, parameter, low, high)

    def break_evens(self) -> tuple[BreakEven, ...]:
        """Return the break-even of each size that the CPU's time depends on, and of operations."""
        return tuple(self.break_even(name) for name in (*self._contest.sizes(), OPERATIONS))

    def breakdown(self) -> Breakdown:
        """Return the time of each call of one operation, in PIM's best configuration."""
        problem = self._contest.problem
        return break_down(problem.model, problem.sides.columns(self._chosen))

    def plot_map(
        self, path: StrPath, axes: Mapping[str, AxisValues | None] | None = None
    ) -> Picture:
        """Draw the winner over two parameters.

        Args:
            path: A .png, .svg or .pdf file.
            axes: The values of each of the two, or None for values around the workload's own. One
                may be "operations". The default is the largest sizes, then operations.

        Returns:
            The picture.
        """
        plot_decision_map(self._contest, checked_mapping("axes", axes, '{"n": None}'), path)
        return Picture(path)

    def plot_breakdown(self, path: StrPath) -> Picture:
        """Draw the time of each call of one operation, in PIM's best configuration.

        Args:
            path: A .png, .svg or .pdf file.

        Returns:
            The picture.
        """
        return self.breakdown().plot(path)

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

    def _rows(self) -> Iterable[Row]:
        options = [*self.cpu, *filter(None, [self.pim])]
        return map(option_row, sorted(options, key=lambda option: option.score))

    def _summary(self) -> str:
        return str(self)


def decide(
    model: LoweredModel, workload: Mapping[str, Any], options: Options, operations: int
) -> Placement:
    problem = pose_problem(model, workload, options)
    contest = Contest(problem, operations)
    problem.require(problem.fixed.keys() | problem.choices.keys(), workload)
    totals = [contest.totals({}, level) for level in (None, *problem.levels)]
    best = contest.best(totals[0])
    number = int(best.configuration.item())
    chosen = dict.fromkeys(problem.sides.parameters, np.zeros(1)) | problem.fixed
    chosen |= problem.chosen(number)
    placed = problem.sides.columns(problem.fixed | problem.chosen(number)).row(0)
    cpu_options, cpu_notes = _cpu_options(problem, totals, number)
    notes = [*problem.notes(chosen, [problem.sides.ways[best.way.item()]]), *totals[0].notes]
    if problem.state.hand_back(chosen)[1].any():
        notes += problem.state.switch_note()
    if math.isfinite(best.pim.item()):
        configuration, costs = problem.configuration(number), [t.pim[:, 0, number] for t in totals]
        pim = as_option(pim_name(problem.api, configuration), configuration, costs, problem.goal)
        pim = replace(pim, workload=placed)
        notes += _shared_note(problem, chosen)
    else:
        pim = None
        notes.insert(0, f"PIM cannot run this: {_obstacle(problem, chosen)}.")
    pim_wins = pim is not None and pim.score < cpu_options[0].score
    flips_on = flipping_platforms(problem, operations, pim_wins) if pim else None
    if flips_on is not None:
        notes.append(machines_note(flips_on, pim_wins))
    return Placement(
        side="pim" if pim_wins else "cpu",
        too_close_to_call=pim is not None and pim.overlaps(cpu_options[0]),
        margin=margin_of(pim, cpu_options[0])
        if pim and pim_wins
        else margin_of(cpu_options[0], pim),
        minimise=options.minimise,
        operations=operations,
        pim=pim,
        cpu=cpu_options,
        includes_kernel_time=problem.includes_kernel_time,
        notes=(*notes, *cpu_notes),
        workload=placed,
        _contest=contest,
        _chosen=chosen,
        flips_on=flips_on,
    )


def _cpu_options(
    problem: Problem, totals: list[Totals], number: int
) -> tuple[tuple[Option, ...], list[str]]:
    options = [
        as_option(cpu_name(way), {}, [t.cpu[:, n, 0, number] for t in totals], problem.goal)
        for n, way in enumerate(problem.sides.ways)
    ]
    workload = problem.sides.columns(problem.fixed).row(0)
    options = [replace(option, workload=workload) for option in options]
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
        problem.model.caveats.refusals(problem.sides.columns(v)).item() for v in (largest, cleared)
    ]
    return next(filter(None, reasons), "a later operation does not fit the machine")
