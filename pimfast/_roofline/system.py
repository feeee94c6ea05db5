"""The roofline of a whole offload: allocation and transfers beside the kernel.

Its intensity is the number of times that the kernels run on data that was moved once.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from pimfast._errors import InputError, warn
from pimfast._figures import COLOURS, figure_file, plain
from pimfast._files import StrPath
from pimfast._model.behaviour import Region
from pimfast._model.calls import ALLOCATIONS, LAUNCH
from pimfast._model.machine import Machine
from pimfast._model.unroll import defined, value_of
from pimfast._predict.predictor import Predictor
from pimfast._roofline.plot import label_log_axes

_PAID_ONCE = ("allocation", "transfers")
_PAID_EACH_RUN = ("launch", "kernel")


@dataclass(frozen=True)
class SystemView:
    parts_us: Mapping[str, float]
    cpu_us: Mapping[str, float]
    notes: tuple[str, ...]

    @property
    def total_us(self) -> float:
        return sum(self.parts_us.values())

    @property
    def once_us(self) -> float:
        return sum(self.parts_us[part] for part in _PAID_ONCE)

    @property
    def each_run_us(self) -> float:
        return sum(self.parts_us[part] for part in _PAID_EACH_RUN)

    @property
    def bound(self) -> str:
        return max(self.parts_us, key=lambda part: self.parts_us[part])

    @property
    def break_even_runs(self) -> int | None:
        """The fewest runs on resident data with which PIM beats every CPU, if any do."""
        saved_us = min(self.cpu_us.values(), default=0) - self.each_run_us
        return max(1, math.ceil(self.once_us / saved_us)) if saved_us > 0 else None

    @property
    def verdict(self) -> str:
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


def view_system(
    predictor: Predictor, region: Region, workload: Mapping[str, Any], machine: Machine
) -> SystemView:
    if not predictor.includes_kernel_time:
        raise InputError(
            "a launch in the model has no kernel time; add it with "
            "`pimfast roofline --target upmem-dpu --attach MODEL --build COMMAND -- HOST`"
        )
    breakdown = predictor.breakdown(workload)
    parts = dict.fromkeys((*_PAID_ONCE, *_PAID_EACH_RUN), 0.0)
    parts["allocation"] = float(np.nansum([breakdown.setup, breakdown.teardown]))
    for call in breakdown.calls:
        parts[_part_of(call.call.partition(".")[0])] += call.cost
        parts["kernel"] += call.kernel_cost
    if not parts["kernel"]:
        raise InputError("this workload launches no kernel; choose one that does")
    values, cpu_us = defined(region, workload, machine), {}
    for name, formula in region.cpu_times.items():
        if missing := formula.names - set(values):
            warn(f"the CPU time {name} is left out; give {', '.join(sorted(missing))}")
        else:
            cpu_us[name] = float(value_of(formula.expression, values, machine))
    return SystemView(parts, cpu_us, breakdown.notes)


def _part_of(call: str) -> str:
    if call in (*ALLOCATIONS, "dpu_free") or call.startswith("dpu_load"):
        return "allocation"
    return "launch" if call in (LAUNCH, "dpu_sync") else "transfers"


def draw_system(view: SystemView, path: StrPath) -> None:
    ridge = max(view.once_us / view.each_run_us, view.break_even_runs or 1, 10)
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
        axes.plot(runs, 1e6 / (view.each_run_us + view.once_us / runs), "k", label="PIM in all")
        axes.plot(1, 1e6 / view.total_us, "ko", label="this workload")
        label_log_axes(axes, "kernel runs for each allocation and transfer", "runs a second")
        axes.set_xlim(runs[0], runs[-1])
        axes.set_title(view.verdict, fontsize="medium", wrap=True)
        figure.legend(loc="outside right center", fontsize="small")
