"""The roofline of a whole offload: allocation and transfers beside the kernel.

Its intensity is the number of times that the kernels run on data that was moved once.
"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np

from pimfast._api.description import CallNames
from pimfast._errors import InputError, warn
from pimfast._io.figures import COLOURS, Picture, figure_file, label_log_axes, plain
from pimfast._io.results import Result, Row
from pimfast._io.types import StrPath
from pimfast._lower.costs import beyond_fit
from pimfast._model.calls import range_tests
from pimfast._model.workloads import Workload
from pimfast._place.options import device_name
from pimfast._predict.breakdown import break_down
from pimfast._predict.caveats import as_notes
from pimfast._predict.lowered import LoweredModel

_PAID_ONCE = ("allocation", "transfers")
_PAID_EACH_RUN = ("launch", "kernel")


@dataclass(frozen=True)
class Offload(Result):
    """A whole offload beside the CPU. Its table has a row for each part.

    Attributes:
        parts_us: The time of "allocation", "transfers", "launch" and "kernel".
        cpu_us: The time of each way to use the CPU that the model has.
        notes: What is approximate or extrapolated.
    """

    parts_us: Mapping[str, float]
    cpu_us: Mapping[str, float]
    notes: tuple[str, ...]
    _device: str = field(default="PIM", repr=False)

    _DERIVED = ("total_us", "bound", "break_even_runs")

    @property
    def total_us(self) -> float:
        """The time of all parts."""
        return sum(self.parts_us.values())

    @property
    def bound(self) -> str:
        """The part that takes longest."""
        return max(self.parts_us, key=lambda part: self.parts_us[part])

    @property
    def break_even_runs(self) -> int | None:
        """The fewest runs on resident data with which PIM beats every CPU, if any do."""
        saved_us = min(self.cpu_us.values(), default=0) - _each_run_us(self)
        return max(1, math.ceil(_once_us(self) / saved_us)) if saved_us > 0 else None

    @property
    def verdict(self) -> str:
        """What bounds the offload, and whether it pays, in words."""
        bound = (
            f"Bound by {self.bound}: {self.parts_us[self.bound] / self.total_us:.0%} of the time."
        )
        if not self.cpu_us:
            return bound
        if self.break_even_runs is None:
            return (
                f"{bound} The offload never pays: launch and kernel alone are slower than the CPU."
            )
        if self.break_even_runs == 1:
            return f"{bound} The offload pays."
        return f"{bound} The offload pays from {self.break_even_runs:,} runs on the same data."

    def plot(self, path: StrPath) -> Picture:
        """Draw a roof for each part.

        Args:
            path: A .png, .svg or .pdf file.

        Returns:
            The picture.
        """
        _draw(self, self._device, path)
        return Picture(path)

    def _rows(self) -> Iterable[Row]:
        times = {**self.parts_us, f"{self._device} in all": self.total_us}
        times |= {f"CPU {name}": time_us for name, time_us in self.cpu_us.items()}
        return [
            {"part": part, "time_us": t, "share": t / self.total_us} for part, t in times.items()
        ]

    def _summary(self) -> str:
        return self.verdict


def _once_us(view: Offload) -> float:
    return sum(view.parts_us[part] for part in _PAID_ONCE)


def _each_run_us(view: Offload) -> float:
    return sum(view.parts_us[part] for part in _PAID_EACH_RUN)


def view_offload(model: LoweredModel, workload: Workload) -> Offload:
    if not model.costs.includes_kernel_time and model.nest.api.has_streams:
        raise InputError("a launch in the model has no kernel time; make the model on the device")
    if not model.costs.includes_kernel_time:
        raise InputError(
            "a launch in the model has no kernel time; add it with "
            "`pimfast roofline --target TARGET --attach MODEL --build COMMAND -- HOST`"
        )
    row, machine = model.one_row(workload), model.nest.machine
    breakdown, region = break_down(model, row), model.nest.region_of(row.row(0))
    parts = dict.fromkeys((*_PAID_ONCE, *_PAID_EACH_RUN), 0.0)
    parts["allocation"] = float(np.nansum([breakdown.setup, breakdown.teardown]))
    for call in breakdown.calls:
        parts[_part_of(machine.api.calls, call.call.partition(".")[0])] += call.cost
        parts["kernel"] += call.kernel_cost
    if not parts["kernel"]:
        raise InputError("this workload launches no kernel; choose one that does")
    values, cpu_us, extrapolations = region.defined(row.row(0), machine), {}, []
    for name, formula in region.cpu_times.items():
        if missing := formula.names - set(values):
            warn(f"the CPU time {name} is left out; give {', '.join(sorted(missing))}")
        else:
            cpu_us[name] = float(machine.value_of(formula.expression, values))
            extrapolations += [
                beyond_fit("the CPU time", formula, key)
                for key, is_outside in range_tests(formula, values)
                if machine.value_of(is_outside, values)
            ]
    notes = (*breakdown.notes, *as_notes(extrapolations))
    return Offload(parts, cpu_us, notes, device_name(model.costs.platform))


def _part_of(roles: CallNames, call: str) -> str:
    if call in (*roles.acquire, *roles.release) or (roles.load and call.startswith(roles.load)):
        return "allocation"
    return "launch" if call in (roles.launch, *roles.wait) else "transfers"


def _draw(view: Offload, device: str, path: StrPath) -> None:
    ridge = max(_once_us(view) / _each_run_us(view), view.break_even_runs or 1, 10)
    runs = np.geomspace(0.5, 10 * ridge, 200)
    with figure_file(path, width_in=8.5) as figure:
        axes = figure.add_subplot()
        for (part, time_us), colour in zip(view.parts_us.items(), COLOURS, strict=False):
            if time_us:
                rate = 1e6 / time_us * (runs if part in _PAID_ONCE else np.ones_like(runs))
                axes.plot(runs, rate, color=colour, label=f"{part} roof")
        for (name, time_us), style in zip(view.cpu_us.items(), ("--", ":", "-."), strict=False):
            if time_us:
                axes.axhline(
                    1e6 / time_us, linestyle=style, color="0.4", label=plain(f"CPU {name}")
                )
        axes.plot(
            runs,
            1e6 / (_each_run_us(view) + _once_us(view) / runs),
            "k",
            label=f"{plain(device)} in all",
        )
        axes.plot(1, 1e6 / view.total_us, "ko", label="this workload")
        label_log_axes(axes, "kernel runs for each allocation and transfer", "runs per second")
        axes.set_xlim(runs[0], runs[-1])
        axes.set_title(view.verdict, fontsize="medium", wrap=True)
        figure.legend(loc="outside right center", fontsize="small")
