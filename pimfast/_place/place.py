"""CPU or PIM, for one workload."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal

import numpy as np

from pimfast._columns.workloads import Columns, coded_columns
from pimfast._errors import InputError
from pimfast._evaluate.runner import Runner
from pimfast._formula.syntax import format_expression
from pimfast._graph.graph import Node
from pimfast._io.checks import checked_mapping
from pimfast._io.figures import Picture
from pimfast._io.notes import Note, caveat_lines, note
from pimfast._io.results import Report, Result, Row, TextTable
from pimfast._io.types import StrPath, Value
from pimfast._io.units import format_duration, format_energy
from pimfast._lower.account import Kept
from pimfast._lower.conditions import restriction_notes
from pimfast._model.axes import AxisValues
from pimfast._place.break_even import BreakEven, find_break_even
from pimfast._place.caveats import (
    check_kernel_time,
    checked_notes,
    flipping_platforms,
    hand_back_notes,
    host_time_notes,
    machines_note,
    placement_notes,
    repetition_notes,
)
from pimfast._place.decision_map import decide_map, plot_decision_map
from pimfast._place.decision_program import OPERATIONS, OptionCost
from pimfast._place.decisions import Decisions
from pimfast._place.goal import format_score
from pimfast._place.options import Option, as_option, cpu_name, margin_of, option_row, pim_name
from pimfast._place.problem import TIME, Problem, Settings, pose_problem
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
    notes: tuple[Note, ...]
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

    @property
    def verdict(self) -> str:
        """The winner and its margin, in a sentence."""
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

    @property
    def _options(self) -> list[Option]:
        return sorted([*self.cpu, *filter(None, [self.pim]), *self.others], key=lambda o: o.score)

    def _rows(self) -> Iterable[Row]:
        return map(option_row, self._options)

    def _report(
        self, most_rows: int | None = None, break_evens: Sequence[BreakEven] = ()
    ) -> Report:
        options, score = self._options, partial(format_score, minimise=self.minimise)
        columns = {
            "option": [option.name for option in options],
            "time": [format_duration(option.time_us) for option in options],
        }
        if options[0].energy_uJ is not None:
            columns["energy"] = [format_energy(option.energy_uJ or 0) for option in options]
        columns[self.minimise] = [score(option.score) for option in options]
        low, high = self._variations.problem.levels
        columns[f"{high - low:.0%} interval"] = [
            f"{score(least)} to {score(most)}" if least < most else "none"
            for least, most in (option.interval for option in options)
        ]
        yield TextTable(
            list(columns), zip(*columns.values(), strict=True), "<".ljust(len(columns), ">")
        )
        if self.operations > 1:
            yield f"Totals of {self.operations:,} operations."
        yield from ["", self.verdict, *map(str, break_evens or self.break_evens())]
        yield from caveat_lines(self.notes)


def decide(
    model: LoweredModel, workload: Mapping[str, Any], settings: Settings, operations: int
) -> Placement:
    problem = pose_problem(model, workload, settings)
    problem.require(problem.fixed.keys() | problem.choices.values.keys(), workload)
    variations = Variations(problem, operations)
    program = variations.program()
    given = program.complete(coded_columns(problem.fixed, problem.categories))
    wins, is_close, _, _, number, *_ = program.runner.run(given)
    chosen, pim_wins = program.chosen(given, number), bool(wins.item())
    on_pim, *on_cpu = program.costs_runner.run(given).reshape(-1, len(OptionCost._fields)).tolist()
    ways, notes = _cpu_options(problem, on_cpu, given)
    check_kernel_time(problem, chosen)
    notes += repetition_notes(problem, chosen, operations)
    notes += restriction_notes(problem.restrictions(()))
    handing = problem.runner(
        "hand-back", lambda: [problem.account.hand_back(problem.state.count_of)]
    )
    if handing.run(chosen).any():
        notes += hand_back_notes(problem)
    pim, flips_on, cpu = None, None, tuple(ways.values())
    if number.item() >= 0:
        configuration = problem.choices.listed(int(number.item()))
        name = pim_name(problem.device, problem.api, configuration)
        pim = replace(as_option(name, configuration, on_pim, problem.goal), workload=chosen.row(0))
        notes += _shared_note(problem, chosen)
        if not pim_wins and settings.minimise == "time":
            notes += host_time_notes(problem, chosen, operations, pim.time_us - cpu[0].time_us)
        notes += checked_notes(problem, chosen, list(ways)[:1])
        flips_on = flipping_platforms(problem, operations, given, pim_wins)
    else:
        notes.append(note("cannot run", problem.device, reason=_obstacle(problem, chosen)))
    if flips_on is not None:
        notes.append(machines_note(flips_on, pim_wins, problem.device))
    return Placement(
        side="pim" if pim_wins else "cpu",
        too_close_to_call=bool(is_close.item()),
        margin=margin_of(pim, cpu[0]) if pim and pim_wins else margin_of(cpu[0], pim),
        minimise=settings.minimise,
        operations=operations,
        pim=pim,
        cpu=cpu,
        includes_kernel_time=problem.costs.includes_kernel_time,
        notes=placement_notes(problem, chosen, list(ways)[:1], notes),
        workload=chosen.row(0),
        _variations=variations,
        _chosen=chosen,
        flips_on=flips_on,
        device=problem.device,
    )


def _cpu_options(
    problem: Problem, costs: list[list[float]], given: Columns
) -> tuple[dict[str, Option], list[Note]]:
    """Return the option of each way that has a time, best first, and notes on the others."""
    options = {
        way: replace(as_option(cpu_name(way), {}, cost, problem.goal), workload=given.row(0))
        for way, cost in zip(problem.ways, costs, strict=True)
    }
    known = [way for way, option in options.items() if not math.isnan(option.score)]
    if not known:
        raise InputError(
            "the CPU time is negative or undefined for this workload; correct its formula, "
            "or add measurements of this category"
        )
    unknown = [options[way].name for way in options if way not in known]
    best_first = {way: options[way] for way in sorted(known, key=lambda way: options[way].score)}
    return best_first, [note("no CPU time", name) for name in unknown]


def _shared_note(problem: Problem, chosen: Columns) -> list[Note]:
    def paid_once() -> list[Node]:
        alone = problem.on_pim(TIME, Kept.NOTHING, Kept.END)
        later = problem.on_pim(TIME, Kept.ALL, Kept.ALL)
        return [alone.setup, problem.graph.apply("-", alone.work, later.work), alone.teardown]

    once_us = problem.runner("paid once", paid_once).run(chosen).sum()
    return [note("set-up", problem.device, time=format_duration(once_us))] if once_us else []


def _obstacle(problem: Problem, row: Columns) -> str:
    """Say why no configuration can run, by the largest one that the model allows."""
    every = replace(row.extended(problem.choices.values), shape=(len(problem.choices),))
    allowed = np.flatnonzero(Runner([problem.allows(())]).run(every))
    if not len(allowed):
        tests = " and ".join(map(format_expression, problem.restrictions(())))
        return f"no configuration meets the model's condition {tests}"
    largest = row.extended(problem.choices.one(int(allowed[-1])))
    if not Runner([problem.state.offloads]).run(largest).all():
        return "the application launches no kernel for it"
    reason = str(problem.model.caveats.refusals(largest).item())
    return reason or "a later operation does not fit the machine"
