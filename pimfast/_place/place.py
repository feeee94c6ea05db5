"""CPU or PIM, for one workload."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from pimfast._errors import InputError
from pimfast._evaluate.runner import Runner
from pimfast._io.checks import checked_mapping
from pimfast._io.figures import Picture
from pimfast._io.results import Result, Row
from pimfast._io.types import StrPath, Value
from pimfast._io.units import format_duration
from pimfast._lower.account import Kept
from pimfast._model.axes import AxisValues
from pimfast._model.workloads import Columns
from pimfast._place.break_even import BreakEven, find_break_even
from pimfast._place.contest import OPERATIONS, Standing
from pimfast._place.decision_map import decide_map, plot_decision_map
from pimfast._place.decisions import Decisions
from pimfast._place.goal import format_score
from pimfast._place.machines import flipping_platforms, machines_note
from pimfast._place.options import Option, as_option, cpu_name, margin_of, option_row, pim_name
from pimfast._place.problem import Options, Problem, pose_problem
from pimfast._place.sides import TIME
from pimfast._place.variations import Variations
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
            is not a bundled one, as it then stands for your own machine, or the only one.
        device: The name of the device that `pim` and all else here are about. Among several, it is
            the best.
        others: The best option of each other device that can run the workload, best first.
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
    _variations: Variations = field(repr=False, compare=False)
    _chosen: Columns = field(repr=False, compare=False)
    flips_on: tuple[str, ...] | None = None
    device: str = "PIM"
    others: tuple[Option, ...] = ()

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
        return find_break_even(self._variations, parameter, low, high)

    def break_evens(self) -> tuple[BreakEven, ...]:
        """Return the break-even of each size that the CPU's time depends on, and of operations."""
        return tuple(self.break_even(name) for name in (*self._variations.sizes(), OPERATIONS))

    def breakdown(self) -> Breakdown:
        """Return the time of each call of one operation, in PIM's best configuration."""
        return break_down(self._variations.problem.model, self._chosen)

    def decision_map(self, axes: Mapping[str, AxisValues | None] | None = None) -> Decisions:
        """Decide the workloads around this one, over two parameters.

        Args:
            axes: As for `plot_map`.

        Returns:
            The numbers behind that picture, with the first axis changing fastest.
        """
        return decide_map(self._variations, checked_mapping("axes", axes, '{"n": None}'))[0]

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
        plot_decision_map(self._variations, checked_mapping("axes", axes, '{"n": None}'), path)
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
            score = format_score(cpu.score, self.minimise)
            return f"{cpu.name}: {score}. {self.device} cannot run this."
        rival = min([cpu, *self.others], key=lambda option: option.score)
        winner, loser = (pim, rival) if self.side == "pim" else (cpu, pim)
        best, other = (format_score(option.score, self.minimise) for option in (winner, loser))
        if self.too_close_to_call:
            verdict = f"Too close to call: {best} for {winner.name} and {other} for {loser.name}"
        else:
            factor = f" by a factor of {self.margin:,.2f}" if self.margin < math.inf else ""
            verdict = f"{winner.name} wins{factor}: {best} against {other} for {loser.name}"
        if self.includes_kernel_time:
            return f"{verdict}."
        if self.side == "pim" and self.minimise == "time" and not self.others:
            room = format_score((cpu.score - pim.score) / self.operations, "time")
            return (
                f"{verdict}, without kernel time. {self.device} wins only if that is under {room}."
            )
        return f"{verdict}, without kernel time."

    def _rows(self) -> Iterable[Row]:
        options = [*self.cpu, *filter(None, [self.pim]), *self.others]
        return map(option_row, sorted(options, key=lambda option: option.score))

    def _summary(self) -> str:
        return str(self)


def decide(
    model: LoweredModel, workload: Mapping[str, Any], options: Options, operations: int
) -> Placement:
    problem = pose_problem(model, workload, options)
    problem.require(problem.fixed.keys() | problem.choices.values.keys(), workload)
    variations = Variations(problem, operations)
    contest = variations.contest()
    given = contest.complete(problem.columns(problem.fixed))
    pim_wins, is_close, _, _, number, *_ = contest.runner.run(given)
    chosen = contest.chosen(given, number)
    standings = contest.runner_of([node for side in (contest.pim, *contest.cpu) for node in side])
    on_pim, *on_cpu = standings.run(given).reshape(-1, len(Standing._fields)).tolist()
    ways, cpu_notes = _cpu_options(problem, on_cpu, given)
    problem.require_kernel_time(chosen)
    problem.warn_of_missing_kernel_time()
    notes = [
        *problem.notes(chosen, [next(iter(ways))]),
        *problem.repetition_notes(chosen, operations),
    ]
    if Runner([problem.sides.account.hand_back(problem.sides.state.count_of)]).run(chosen).any():
        notes += problem.switch_note()
    pim, flips_on, cpu = None, None, tuple(ways.values())
    if number.item() >= 0:
        configuration = problem.choices.listed(int(number.item()))
        name = pim_name(problem.device, problem.api, configuration)
        pim = as_option(name, configuration, on_pim, problem.goal)
        pim = replace(pim, workload=chosen.row(0))
        notes += _shared_note(problem, chosen)
        flips_on = flipping_platforms(contest, given, bool(pim_wins.item()))
    else:
        largest = chosen.extended(problem.choices.one(len(problem.choices) - 1))
        notes.insert(0, f"{problem.device} cannot run this: {_obstacle(problem, largest)}.")
    if flips_on is not None:
        notes.append(machines_note(flips_on, bool(pim_wins.item()), problem.device))
    return Placement(
        side="pim" if pim_wins.item() else "cpu",
        too_close_to_call=bool(is_close.item()),
        margin=margin_of(pim, cpu[0]) if pim and pim_wins.item() else margin_of(cpu[0], pim),
        minimise=options.minimise,
        operations=operations,
        pim=pim,
        cpu=cpu,
        includes_kernel_time=problem.includes_kernel_time,
        notes=(*notes, *cpu_notes),
        workload=chosen.row(0),
        _variations=variations,
        _chosen=chosen,
        flips_on=flips_on,
        device=problem.device,
    )


def _cpu_options(
    problem: Problem, standings: list[list[float]], given: Columns
) -> tuple[dict[str, Option], list[str]]:
    """Return the option of each way that has a time, best first, and notes on the others."""
    options = {
        way: replace(as_option(cpu_name(way), {}, standing, problem.goal), workload=given.row(0))
        for way, standing in zip(problem.sides.ways, standings, strict=True)
    }
    known = [way for way, option in options.items() if not math.isnan(option.score)]
    if not known:
        raise InputError(
            "the CPU time is negative or undefined for this workload; correct its formula, "
            "or add measurements of this category"
        )
    unknown = [options[way].name for way in options if way not in known]
    best_first = {way: options[way] for way in sorted(known, key=lambda way: options[way].score)}
    return best_first, [f"{name} is left out: it has no time here." for name in unknown]


def _shared_note(problem: Problem, chosen: Columns) -> list[str]:
    sides = problem.sides
    alone, later = (
        sides.on_pim(TIME, Kept.NOTHING, Kept.END),
        sides.on_pim(TIME, Kept.ALL, Kept.ALL),
    )
    shared = sides.graph.apply("-", alone.work, later.work)
    once_us = Runner([alone.setup, shared, alone.teardown]).run(chosen).sum()
    once = f"{format_duration(once_us)} of set-up and teardown, paid once"
    return [f"{problem.device}'s time includes {once}."] if once_us else []


def _obstacle(problem: Problem, largest: Columns) -> str:
    if not Runner([problem.sides.state.offloads]).run(largest).all():
        return "the application launches no kernel for it"
    reason = str(problem.model.caveats.refusals(largest).item())
    return reason or "a later operation does not fit the machine"
