"""The energy-aware roofline and the thermal inter-kernel plot of Patrou and others."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from pimfast._energy.readings import RegionEnergy, label_of, temperature_of
from pimfast._errors import InputError, warn
from pimfast._io.escaping import printable
from pimfast._io.figures import COLOURS, figure_file, label_log_axes, plain
from pimfast._io.types import StrPath

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.cm import ScalarMappable

PlotPoint = tuple[float, float]

_MARKERS = "osD^vP*Xph"
_MARGIN = 3
_MAX_LABELS = 30
_MAX_LABEL_LENGTH = 40
# As shares of the axes: a label's line, and how far it stands from its point.
_LINE_HEIGHT = 0.03
_LABEL_LEFT, _LABEL_ABOVE = 0.08, 0.05


def draw_energy_roofline(
    regions: Sequence[RegionEnergy], path: StrPath, peak: PlotPoint | None
) -> None:
    """Draw regions by intensity, under the `peak` operations and bytes per second if given."""
    placed = {
        region: (region.operations / region.bytes, region.operations / region.duration_s)
        for region in regions
        if region.operations and region.bytes and region.resolved and region.energy_J
    }
    if not placed:
        raise InputError(
            "no region can be placed on a roofline; give each its flops (or operations) and "
            "bytes, as columns or parameters, and a duration above the counter's resolution"
        )
    if left_out := [label_of(region) for region in regions if region not in placed]:
        warn(
            f"too short, or without flops and bytes, so not on the roofline: {', '.join(left_out)}"
        )
    with figure_file(path) as figure:
        axes = figure.add_subplot()
        dots = _draw_kernels(axes, placed)
        figure.colorbar(dots, label=_energy_label(list(placed)))
        label_log_axes(axes, "operations per byte", "operations per second")
        if peak:
            ridge = peak[0] / peak[1]
            low, high = _span([ridge, *(x for x, _ in placed.values())])
            axes.plot([low, ridge, high], [low * peak[1], peak[0], peak[0]], "k", label="roof")
        axes.margins(0.15)
        axes.set_title("Energy-aware roofline")
        axes.legend(fontsize="small")


def _draw_kernels(axes: "Axes", placed: dict[RegionEnergy, PlotPoint]) -> "ScalarMappable":
    energies = [region.energy_J for region in placed]
    variants = list(dict.fromkeys(region.variant for region in placed))
    for name in dict.fromkeys(region.name for region in placed):
        points = sorted(point for region, point in placed.items() if region.name == name)
        axes.plot(*zip(*points, strict=True), color="0.7", linewidth=0.8, zorder=1)
        axes.annotate(
            _shortened(name),
            points[-1],
            (9, -5),
            textcoords="offset points",
            size="small",
            va="top",
        )
    for number, variant in enumerate(variants):
        own = [region for region in placed if region.variant == variant]
        marker = _MARKERS[number % len(_MARKERS)]
        dots = axes.scatter(
            [placed[region][0] for region in own],
            [placed[region][1] for region in own],
            c=[region.energy_J for region in own],
            norm="log",
            vmin=min(energies) / 1.01,
            vmax=max(energies) * 1.01,
            marker=marker,
            # Variants often coincide, so each is smaller than the one beneath it.
            s=max(150 * 0.45**number, 30),
            edgecolors="k",
        )
        axes.plot([], [], marker, color="k", fillstyle="none", label=plain(variant or "region"))
    return dots


def draw_thermal_plot(
    regions: Sequence[RegionEnergy],
    transitions: Iterable[tuple[int, int, bool]],
    resolution_s: float,
    path: StrPath,
    *,
    idle_watts: float | None,
    tdp_watts: float | None,
) -> None:
    points = [(region.duration_s, region.energy_J) for region in regions]
    shown = [region for region in regions if region.energy_J and region.duration_s]
    if not shown:
        raise InputError("every energy is zero; repeat the regions until the counter sees them")
    shortest_s, longest_s = _span([region.duration_s for region in shown])
    # The labels stand to the upper left, where no region can: it would draw too much power.
    durations = np.array([shortest_s / (longest_s / shortest_s) ** 0.4, longest_s])
    least_J, most_J = _span([region.energy_J for region in shown])
    with figure_file(path, width_in=8.5, height_in=6) as figure:
        axes = figure.add_subplot()
        _draw_regions(axes, shown)
        _draw_arrows(axes, points, transitions)
        for name, watts, colour in (
            ("idle", idle_watts, COLOURS[0]),
            ("TDP", tdp_watts, COLOURS[3]),
        ):
            if watts:
                label = f"{name}, {watts:g} W"
                axes.plot(durations, watts * durations, color=colour, zorder=1, label=label)
                least_J = min(least_J, watts * longest_s / _MARGIN)
                most_J = max(most_J, watts * shortest_s * _MARGIN)
        if durations[0] < resolution_s and not all(r.resolved or r.estimated for r in regions):
            label = "below the counter's resolution, unless repeated"
            axes.axvspan(durations[0], resolution_s, fc="0.93", ec="0.7", zorder=0, label=label)
        label_log_axes(axes, "duration (s)", _energy_label(regions))
        axes.set(xlim=durations, ylim=(least_J, most_J), title="Thermal inter-kernel plot")
        _label_regions(axes, shown)
        if axes.get_legend_handles_labels()[0]:
            axes.legend(fontsize="small", loc="lower right")


def _draw_arrows(
    axes: "Axes", points: Sequence[PlotPoint], transitions: Iterable[tuple[int, int, bool]]
) -> None:
    styles = set()
    for first, second, adjacent in sorted(transitions):
        styles.add(style := "-" if adjacent else "--")
        arrow = {"arrowstyle": "->", "color": "0.35", "connectionstyle": "arc3,rad=0.15"}
        line = {"linestyle": style, "linewidth": 0.8, "shrinkA": 5, "shrinkB": 5}
        axes.annotate("", points[second], points[first], arrowprops=arrow | line, zorder=2)
    for style in sorted(styles):
        label = "next region" if style == "-" else "next, after short ones"
        axes.plot([], [], style, color="0.35", linewidth=0.8, label=label)


def _draw_regions(axes: "Axes", shown: Sequence[RegionEnergy]) -> None:
    """Colour the resolved regions that have a temperature, and leave the others hollow."""
    warm = [region for region in shown if region.resolved and region.temperature_C is not None]
    hollow = [(region.duration_s, region.energy_J) for region in shown if region not in warm]
    if hollow:
        x, y = np.array(hollow).T
        axes.scatter(x, y, s=45, facecolors="none", edgecolors="k", zorder=3)
    if warm:
        x, y, degrees = np.array([(r.duration_s, r.energy_J, r.temperature_C) for r in warm]).T
        dots = axes.scatter(x, y, c=degrees, cmap="YlOrRd", s=45, edgecolors="k", zorder=3)
        axes.figure.colorbar(dots, label="mean temperature (°C)")


def _label_regions(axes: "Axes", shown: Sequence[RegionEnergy]) -> None:
    """Give each label a line of its own, in the order of energy. Of too many, the dearest."""
    labelled = sorted(shown, key=lambda region: region.energy_J)[-_MAX_LABELS:]
    points = [(region.duration_s, region.energy_J) for region in labelled]
    places = (axes.transScale + axes.transLimits).transform(points)
    lines = np.arange(len(labelled)) * _LINE_HEIGHT
    heights = np.maximum.accumulate(places[:, 1] + _LABEL_ABOVE - lines)
    heights = np.minimum(heights, 1 - _LINE_HEIGHT - lines[-1]) + lines
    for region, point, (x, _), y in zip(labelled, points, places, heights, strict=True):
        axes.annotate(
            "  ".join(filter(None, (_shortened(label_of(region)), temperature_of(region)))),
            point,
            (x - _LABEL_LEFT, y),
            textcoords="axes fraction",
            size="x-small",
            ha="right",
            va="center",
            arrowprops={"arrowstyle": "-", "color": "0.6", "lw": 0.5, "relpos": (1, 0.5)},
            zorder=2.5,
        )


def _shortened(label: str) -> str:
    """Shorten a label. A kernel without one is named by its C++ type, which fills a page."""
    half = _MAX_LABEL_LENGTH // 2
    text = printable(label)
    return plain(text if len(text) <= _MAX_LABEL_LENGTH else f"{text[:half]}…{text[1 - half :]}")


def _span(values: Sequence[float]) -> PlotPoint:
    return min(values) / _MARGIN, max(values) * _MARGIN


def _energy_label(regions: Sequence[RegionEnergy]) -> str:
    estimated = sum(region.estimated for region in regions)
    if not estimated:
        return "energy (J)"
    return (
        f"energy (J), {'' if estimated == len(regions) else 'partly '}estimated from stated watts"
    )
