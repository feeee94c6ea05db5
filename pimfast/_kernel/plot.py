"""Drawing the extended roofline."""

import numpy as np

from pimfast._errors import InputError
from pimfast._io.figures import COLOURS, figure_file, label_log_axes, plain
from pimfast._io.types import StrPath
from pimfast._kernel.analysis import Analysis, tightest_roofs

_STYLES = {"issue": "-", "latency": "--", "stall": ":", "overlap": "-."}
_INTENSITY_SPAN = 16


def draw_roofline(analysis: Analysis, path: StrPath) -> None:
    roofs = tightest_roofs(analysis, each=2)
    if not roofs:
        raise InputError(f"{analysis.function} does no work on {analysis.target}; nothing to draw")
    intensity = analysis.intensity or 1.0
    span = np.array([1 / _INTENSITY_SPAN, _INTENSITY_SPAN])
    with figure_file(path, width_in=9) as figure:
        axes = figure.add_subplot()
        for roof, colour in zip(roofs, COLOURS, strict=False):
            heights = roof.height * (span if roof.memory else np.ones(2))
            label = plain(f"{roof.kind}: {roof.name}")
            axes.plot(intensity * span, heights, _STYLES[roof.kind], color=colour, label=label)
        axes.plot(intensity, analysis.performance, "ko", label=plain(analysis.function))
        axes.set_ylim(analysis.performance / 4, min(2 * roofs[-1].height, 64 * roofs[0].height))
        axes.set_xlim(*(intensity * span))
        moved = "" if analysis.intensity else " (no bytes move: the position is arbitrary)"
        label_log_axes(
            axes, f"{analysis.work_unit}s per byte{moved}", f"{analysis.work_unit}s per cycle"
        )
        figure.suptitle(plain(f"{analysis.function} on {analysis.target}"))
        axes.set_title(plain(f"Bound by {analysis.bottleneck}"), fontsize="small", wrap=True)
        figure.legend(loc="outside right center", fontsize="small")
