"""Models in a form that people can read."""

from typing import Literal

from pimfast._api.hardware import default_hardware
from pimfast._api.upmem.machine import MachineSource, as_hardware
from pimfast._errors import InputError, suggest
from pimfast._io.figures import Picture
from pimfast._io.types import StrPath
from pimfast._model.behaviour import BehaviourModel, select_region
from pimfast._model.loading import as_platform, load
from pimfast._model.platform import Platform
from pimfast._parse.logs import Paths, as_traces
from pimfast._parse.traces import Traces
from pimfast._report.automaton.drawing import to_dot, to_svg
from pimfast._report.automaton.flatten import flatten
from pimfast._report.platforms import platform_lines
from pimfast._report.platforms_plot import draw_platform
from pimfast._report.pseudo_code import pseudo_code

FORMATS = ("text", "dot", "svg")


def explain(
    model: BehaviourModel | Platform | StrPath,
    *,
    format: Literal["text", "dot", "svg"] = "text",
    region: str | None = None,
) -> str:
    """Put a behaviour model or a platform into a form that people can read.

    Args:
        model: A behaviour model or a platform, its path, or a bundled platform's name.
        format: "text" for pseudo-code or a platform's formulas; "dot" or "svg" for a behaviour
            model's automaton. SVG needs Graphviz.
        region: One of several regions. The default is all.

    Returns:
        The text, DOT or SVG.
    """
    if not isinstance(format, str) or format not in FORMATS:
        raise InputError(f"unknown format {format!r}; {suggest(format, FORMATS)}")
    if not isinstance(model, BehaviourModel | Platform):
        model = load(model)
    if isinstance(model, Platform):
        if format != "text" or region is not None:
            raise InputError("a platform has no automaton and no regions; print it as text")
        return "".join(f"{line}\n" for line in platform_lines(model))
    regions = list(model.regions.values()) if region is None else [select_region(model, region)]
    if format == "text":
        return pseudo_code(model, regions)
    dot = to_dot([flatten(each, default_hardware(model.api)) for each in regions])
    return dot if format == "dot" else to_svg(dot)


def plot_platform(
    platform: Platform | StrPath,
    path: StrPath,
    measurements: Traces | Paths | None = None,
    *,
    machine: MachineSource = None,
) -> Picture:
    """Draw the fitted cost of each call over its sizes.

    Args:
        platform: A platform, its path or a bundled name.
        path: A .png, .svg or .pdf file.
        measurements: Timed calls to draw beside the curves. Only their calls are then drawn.
        machine: The machine that they were measured on, as for `calibrate`.

    Returns:
        The picture.
    """
    platform = as_platform(platform)
    traces = None if measurements is None else as_traces(measurements, api=platform.api)
    draw_platform(platform, path, traces, as_hardware(machine, platform.api))
    return Picture(path)
