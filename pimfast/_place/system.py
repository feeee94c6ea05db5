"""The roofline of a whole offload: allocation and transfers beside the kernel.

Its intensity is the number of consecutive operations that share one allocation.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from pimfast._api.description import CallNames
from pimfast._columns.workloads import Workload
from pimfast._errors import InputError, option, warn
from pimfast._io.figures import COLOURS, Picture, figure_file, label_log_axes, plain
from pimfast._io.notes import Note, caveat_lines
from pimfast._io.results import Report, Result, Row, TextTable
from pimfast._io.types import StrPath
from pimfast._io.units import format_duration
from pimfast._model.notation import log_range
from pimfast._place.break_even import find_break_even
from pimfast._place.caveats import placement_notes
from pimfast._place.decision_program import OPERATIONS
from pimfast._place.problem import Settings, pose_problem
from pimfast._place.variations import Variations
from pimfast._predict.breakdown import break_down
from pimfast._predict.lowered import LoweredModel

_PARTS = ("allocation", "transfers", "launch", "kernel")


@dataclass(frozen=True)
class Offload(Result):
    """A whole offload beside the CPU. Its table has a row for each part.

    Attributes:
        parts_us: The time of "allocation", "transfers", "launch" and "kernel" on the critical path,
            and of "host code" if the model has it.
        cpu_us: The time of each way to use the CPU that the model has.
        notes: What is approximate or extrapolated.
    """

    parts_us: Mapping[str, float]
    cpu_us: Mapping[str, float]
    notes: tuple[Note, ...]
    _variations: Variations = field(repr=False, compare=False)

    _DERIVED = ("total_us", "bound", "break_even_runs")

    @property
    def total_us(self) -> float:
        """The time of all parts."""
        return sum(self.parts_us.values())

    @property
    def bound(self) -> str:
        """The part that takes longest."""
        return max(self.parts_us, key=lambda part: self.parts_us[part])

    @cached_property
    def break_even_runs(self) -> int | None:
        """The fewest consecutive operations with which PIM beats every CPU, as `place` finds it."""
        least = self.cpu_us and find_break_even(self._variations, OPERATIONS, None, None).value
        return int(least) if isinstance(least, int) else None

    @property
    def verdict(self) -> str:
        """What bounds the offload, and whether it pays, in words."""
        bound = (
            f"Bound by {self.bound}: {self.parts_us[self.bound] / self.total_us:.0%} of the time."
        )
        if not self.cpu_us:
            return bound
        if self.break_even_runs is None:
            return f"{bound} The offload never pays, however many operations share the allocation."
        if self.break_even_runs == 1:
            return f"{bound} The offload pays."
        return f"{bound} The offload pays from {self.break_even_runs:,} consecutive operations on."

    def plot(self, path: StrPath) -> Picture:
        """Draw a roof for each part.

        Args:
            path: A .png, .svg or .pdf file.

        Returns:
            The picture.
        """
        _draw(self, self._variations, path)
        return Picture(path)

    def _rows(self) -> Iterable[Row]:
        times = {**self.parts_us, f"{self._variations.problem.device} in all": self.total_us}
        times |= {f"CPU {name}": time_us for name, time_us in self.cpu_us.items()}
        return [
            {"part": part, "time_us": t, "share": t / self.total_us} for part, t in times.items()
        ]

    def _report(self, most_rows: int | None = None) -> Report:
        rows: Iterable[Any] = self._rows()
        cells = [(r["part"], format_duration(r["time_us"]), f"{r['share']:.0%}") for r in rows]
        table = TextTable(("part", "time", "share"), cells, "<>>")
        return [table, "", self.verdict, *caveat_lines(self.notes)]


def view_offload(model: LoweredModel, workload: Workload) -> Offload:
    if not model.costs.includes_kernel_time:
        attaching = option(
            "analyse_kernels", "`pimfast kernel --attach MODEL --build COMMAND -- HOST`"
        )
        remedy = (
            "make the model on the device"
            if model.nest.api.has_streams
            else f"add it with {attaching}"
        )
        raise InputError(f"a launch in the model has no kernel time; {remedy}")
    row, machine = model.one_row(workload), model.nest.machine
    breakdown, region = break_down(model, row), model.nest.region_of(row.row(0))
    parts = dict.fromkeys(_PARTS, 0.0)
    parts["allocation"] = float(np.nansum([breakdown.setup, breakdown.teardown]))
    for call in breakdown.calls:
        parts[_part_of(machine.api.calls, call.call.partition(".")[0])] += call.critical_cost
        parts["kernel"] += call.critical_kernel_cost
    if breakdown.host:
        parts["host code"] = breakdown.host
    if not any(call.kernel_cost for call in breakdown.calls):
        raise InputError("this workload launches no kernel; choose one that does")
    values, times = region.defined(row.row(0), machine), {}
    for way, formula in region.cpu_times.items():
        if missing := formula.names - set(values):
            warn(f"the CPU time {way} is left out; give {', '.join(sorted(missing))}")
        else:
            times[way] = formula
    cpu_us = {way: float(machine.value_of(time.expression, values)) for way, time in times.items()}
    cpu: Any = times or 0
    problem = pose_problem(model, row.row(0), Settings(cpu=cpu))
    notes = placement_notes(problem, row, times, breakdown.notes) if times else breakdown.notes
    return Offload(parts, cpu_us, notes, Variations(problem, 1))


def _part_of(roles: CallNames, call: str) -> str:
    if call in (*roles.acquire, *roles.release) or (roles.load and call.startswith(roles.load)):
        return "allocation"
    return "launch" if call in (roles.launch, *roles.wait) else "transfers"


def _draw(view: Offload, variations: Variations, path: StrPath) -> None:
    each_us = sum(view.parts_us.get(part, 0) for part in ("launch", "kernel", "host code"))
    runs = log_range(
        1, round(10 * max(view.total_us / each_us, view.break_even_runs or 1, 10)), count=99
    )
    totals_us = variations.decide({OPERATIONS: runs}).pim_us
    parts_us = {part: time_us * runs for part, time_us in view.parts_us.items()}
    parts_us["allocation"] = np.full(len(runs), view.parts_us["allocation"])
    # Only the account knows which transfers later operations can do without.
    moving_us = totals_us - parts_us["allocation"] - each_us * runs
    parts_us["transfers"] = np.fmax(moving_us, view.parts_us["transfers"])
    with figure_file(path, width_in=8.5) as figure:
        axes = figure.add_subplot()
        for (part, times_us), colour in zip(parts_us.items(), COLOURS, strict=False):
            if view.parts_us[part]:
                axes.plot(runs, 1e6 * runs / times_us, color=colour, label=f"{part} roof")
        for (name, time_us), style in zip(view.cpu_us.items(), ("--", ":", "-."), strict=False):
            if time_us:
                axes.axhline(
                    1e6 / time_us, linestyle=style, color="0.4", label=plain(f"CPU {name}")
                )
        axes.plot(
            runs, 1e6 * runs / totals_us, "k", label=plain(f"{variations.problem.device} in all")
        )
        axes.plot(1, 1e6 / view.total_us, "ko", label="this workload")
        label_log_axes(axes, "consecutive operations", "operations per second")
        axes.set_xlim(0.8, runs[-1])
        axes.set_title(view.verdict, fontsize="medium", wrap=True)
        figure.legend(loc="outside right center", fontsize="small")
