"""Drawing the extended roofline."""

import textwrap
from collections import defaultdict
from collections.abc import Sequence
from itertools import cycle, product
from typing import TYPE_CHECKING, Any

import numpy as np

from pimfast._errors import InputError
from pimfast._io.figures import COLOURS, axis_unit, figure_file, label_log_axes, plain
from pimfast._io.types import StrPath
from pimfast._io.units import LATENCY
from pimfast._kernel.analysis import Analysis, tightest_roofs
from pimfast._parse.lines import pairs_field

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_STYLES = {"issue": "-", "latency": "--", "stall": ":", "overlap": "-."}
_INTENSITY_SPAN, _LOGARITHMIC_SPAN = 16, 30


def draw_roofline(runs: Sequence[Analysis], path: StrPath) -> None:
    """Draw the roofs of the longest run. Of a grid, also draw every run, and its time."""
    longest = max(runs, key=lambda run: run.cycles)
    if not longest.roofs:
        raise InputError(f"{longest.function} does no work on {longest.target}; nothing to draw")
    varied = [name for name in longest.workload if len({run.workload[name] for run in runs}) > 1]
    with figure_file(path, width_in=9, height_in=8.5 if varied else 4.5) as figure:
        axes, *below = figure.subplots(2 if varied else 1, squeeze=False).ravel()
        _draw_roofs(axes, longest, [run for run in runs if run is not longest and run.work])
        figure.suptitle(plain(f"{longest.function} on {longest.target}"))
        if varied:
            _draw_times(below[0], runs, varied)


def _draw_roofs(axes: "Axes", analysis: Analysis, others: Sequence[Analysis]) -> None:
    roofs, intensity = tightest_roofs(analysis, each=2), analysis.intensity or 1.0
    intensities = [intensity, *(run.intensity or intensity for run in others)]
    performances = [run.performance for run in (analysis, *others)]
    span = np.array([min(intensities) / _INTENSITY_SPAN, max(intensities) * _INTENSITY_SPAN])
    for roof, colour in zip(roofs, COLOURS, strict=False):
        heights = roof.height * (span / intensity if roof.memory else np.ones(2))
        label = plain(f"{roof.kind}: {roof.name}")
        axes.plot(span, heights, _STYLES[roof.kind], color=colour, label=label)
    if others:
        axes.plot(
            intensities[1:], performances[1:], "o", color="0.4", mfc="none", label="the other runs"
        )
    name = (
        f"the longest run,\n{pairs_field(analysis.workload)[:40]}" if others else analysis.function
    )
    axes.plot(intensity, analysis.performance, "ko", label=plain(name))
    top = min(2 * roofs[-1].height, 64 * roofs[0].height)
    axes.set(xlim=tuple(span), ylim=(min(performances) / 4, max(top, 2 * max(performances))))
    moved = "" if analysis.intensity else " (no bytes move: the position is arbitrary)"
    label_log_axes(
        axes, f"{analysis.work_unit}s per byte{moved}", f"{analysis.work_unit}s per cycle"
    )
    subject = "The longest run is bound" if others else "Bound"
    axes.set_title(
        textwrap.fill(plain(f"{subject} by {analysis.bottleneck}"), 95), fontsize="small"
    )
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), fontsize="small")


def _draw_times(axes: "Axes", runs: Sequence[Analysis], varied: Sequence[str]) -> None:
    """Draw time over the parameter with the most values, with a line for each value of the rest."""
    across = max(varied, key=lambda name: len({run.workload[name] for run in runs}))
    lines: dict[str, list[Analysis]] = defaultdict(list)
    for run in runs:
        lines[pairs_field({n: run.workload[n] for n in varied if n != across})].append(run)
    has_clock = runs[0].time_us is not None
    unit, scale = (
        axis_unit(max(run.time_us or 0 for run in runs), LATENCY) if has_clock else ("cycles", 1)
    )
    values: list[Any] = [run.workload[across] for run in runs]
    are_words = any(isinstance(value, str) for value in values)
    for (label, own), (marker, colour) in zip(lines.items(), cycle(product("os^Dv", COLOURS))):
        own = own if are_words else sorted(own, key=lambda run: float(run.workload[across]))
        xs: list[Any] = [
            plain(str(r.workload[across])) if are_words else r.workload[across] for r in own
        ]
        times = [(run.time_us or 0) / scale if has_clock else run.cycles for run in own]
        axes.plot(
            xs,
            times,
            marker=marker,
            color=colour,
            linestyle="" if are_words else "-",
            label=plain(label[:40]),
        )
    cycles = [run.cycles for run in runs]
    axes.set(xlabel=plain(across), ylabel=f"modelled {unit}")
    if not are_words and 0 < _LOGARITHMIC_SPAN * min(values) < max(values):
        axes.set_xscale("log")
    if 0 < _LOGARITHMIC_SPAN * min(cycles) < max(cycles):
        axes.set_yscale("log")
        axes.set_yscale("log")
    else:
        axes.set_ylim(bottom=0)
    axes.grid(alpha=0.25)
    if len(lines) > 1:
        axes.legend(
            loc="center left", bbox_to_anchor=(1, 0.5), fontsize="small", ncols=1 + len(lines) // 20
        )
