"""Models in a form that people can read."""

from typing import Literal

from pimfast._errors import InputError, suggest
from pimfast._files import StrPath
from pimfast._model.behaviour import BehaviourModel, select_region
from pimfast._model.loading import load
from pimfast._model.platform import Platform
from pimfast._report.automaton.drawing import to_dot, to_svg
from pimfast._report.automaton.flatten import flatten
from pimfast._report.platforms import platform_lines
from pimfast._report.pseudo_code import pseudo_code

FORMATS = ("text", "dot", "svg")


def explain(
    model: BehaviourModel | Platform | StrPath,
    *,
    format: Literal["text", "dot", "svg"] = "text",
    region: str | None = None,
) -> str:
    """Return a behaviour model as pseudo-code, or its automaton as DOT or SVG.

    SVG needs Graphviz. `region` picks one of several regions. A platform has the text form only.
    """
    if format not in FORMATS:
        raise InputError(f"unknown format {format!r}; {suggest(format, FORMATS)}")
    if not isinstance(model, BehaviourModel | Platform):
        model = load(model)
    if isinstance(model, Platform):
        if format != "text" or region is not None:
            raise InputError("a platform has no automaton and no regions; print it as text")
        return "".join(f"{line}\n" for line in platform_lines(model))
    regions = list(model.regions.values()) if region is None else [select_region(model, region)]
    if format == "text":
        return pseudo_code(regions, model.notes)
    dot = to_dot([flatten(each) for each in regions])
    return dot if format == "dot" else to_svg(dot)
