"""The energy-aware roofline and the thermal inter-kernel plot of Patrou and others."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from pimfast._energy.readings import RegionEnergy, label_of, temperature_of
from pimfast._errors import InputError, warn
from pimfast._io.figures import COLOURS, figure_file, label_log_axes, plain
from pimfast._io.types import StrPath

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.cm import ScalarMappable

Point = tuple[float, float]

_MARKERS = "osD^vP*Xph"
_MARGIN = 3
_MAX_LABELS = 40


def draw_energy_roofline(
    regions: Sequence[RegionEnergy], path: StrPath, peak: Point | None
) -> None:
    """`peak` is the machine's operations and bytes per second."""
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


def _draw_kernels(axes: "Axes", placed: dict[RegionEnergy, Point]) -> "ScalarMappable":
    energies = [region.energy_J for region in placed]
    variants = list(dict.fromkeys(region.variant for region in placed))
    for name in dict.fromkeys(region.name for region in placed):
        points = sorted(point for region, point in placed.items() if region.name == name)
        axes.plot(*zip(*points, strict=True), color="0.7", linewidth=0.8, zorder=1)
        _annotate(axes, name, points[-1])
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
            s=70,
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
    if not any(region.energy_J and region.duration_s for region in regions):
        raise InputError("every energy is zero; repeat the regions until the counter sees them")
    durations = np.array(_span([region.duration_s for region in regions if region.duration_s]))
    with figure_file(path, width_in=8, height_in=5) as figure:
        axes = figure.add_subplot()
        _draw_regions(axes, regions)
        for first, second, adjacent in sorted(transitions):
            style = {"linestyle": "-" if adjacent else "--", "shrinkA": 6, "shrinkB": 6}
            arrow = {"arrowstyle": "->", "color": "0.35", "connectionstyle": "arc3,rad=0.15"}
            axes.annotate("", points[second], points[first], arrowprops=arrow | style)
        axes.plot([], [], "-", color="0.35", label="next region")
        axes.plot([], [], "--", color="0.35", label="next, after short ones")
        for name, watts, colour in (
            ("idle", idle_watts, COLOURS[0]),
            ("TDP", tdp_watts, COLOURS[3]),
        ):
            if watts:
                axes.plot(durations, watts * durations, color=colour, label=f"{name}, {watts:g} W")
        if durations[0] < resolution_s and not all(r.estimated for r in regions):
            label = "below the counter's resolution"
            axes.axvspan(durations[0], resolution_s, color="0.9", zorder=0, label=label)
        label_log_axes(axes, "duration (s)", _energy_label(regions))
        axes.set(xlim=durations, title="Thermal inter-kernel plot")
        axes.margins(y=0.1)
        axes.legend(fontsize="small")


def _draw_regions(axes: "Axes", regions: Sequence[RegionEnergy]) -> None:
    """Colour the resolved regions that have a temperature, and leave the others hollow."""
    shown = [region for region in regions if region.energy_J and region.duration_s]
    warm = [region for region in shown if region.resolved and region.temperature_C is not None]
    for region in shown:
        point = (region.duration_s, region.energy_J)
        axes.plot(*point, "o", color="k", fillstyle="none", markersize=9)
        if len(shown) <= _MAX_LABELS:
            _annotate(
                axes, "\n".join(filter(None, (label_of(region), temperature_of(region)))), point
            )
    if warm:
        columns = np.array([(r.duration_s, r.energy_J, r.temperature_C) for r in warm]).T
        dots = axes.scatter(columns[0], columns[1], c=columns[2], cmap="YlOrRd", s=70)
        axes.figure.colorbar(dots, label="mean temperature (°C)")


def _annotate(axes: "Axes", text: str, point: Point) -> None:
    axes.annotate(plain(text), point, (8, -4), textcoords="offset points", size="x-small", va="top")


def _span(values: Sequence[float]) -> Point:
    return min(values) / _MARGIN, max(values) * _MARGIN


def _energy_label(regions: Sequence[RegionEnergy]) -> str:
    estimated = sum(region.estimated for region in regions)
    if not estimated:
        return "energy (J)"
    return (
        f"energy (J), {'' if estimated == len(regions) else 'partly '}estimated from stated watts"
    )
