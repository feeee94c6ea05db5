"""Drawing which side wins, over two parameters."""

import math
import textwrap
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from pimfast._errors import InputError
from pimfast._io.escaping import printable
from pimfast._io.extras import require
from pimfast._io.figures import COLOURS, figure_file, plain
from pimfast._io.notes import short_caption
from pimfast._io.results import cell_text
from pimfast._io.types import Floats, StrPath
from pimfast._model.axes import Axis, all_values, as_axes, count_points
from pimfast._model.notation import log_range, spelt_out
from pimfast._place.decision_program import OPERATIONS
from pimfast._place.decisions import Decisions
from pimfast._place.goal import Goal
from pimfast._place.problem import Problem
from pimfast._place.variations import Variations
from pimfast._predict.caveats import kernel_note
from pimfast._predict.domain import doubts_on_calls
from pimfast._predict.operations import check_flags

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_MAP_POINTS = 250_000
_FULL_COLOUR_FACTOR = 16
_NO_PIM = "#DDDDDD"
_GOAL_NAMES = {"time": "time", "energy": "energy", "product": "time multiplied by energy"}


def decide_map(variations: Variations, given: Mapping[str, Any]) -> tuple[Decisions, Axis, Axis]:
    x, y = _axes(variations, given)
    varied = all_values([y, x])
    check_flags(variations.problem.nest, varied)
    return variations.decide(varied), x, y


def plot_decision_map(variations: Variations, given: Mapping[str, Any], path: StrPath) -> None:
    problem = variations.problem
    decisions, x, y = decide_map(variations, given)
    with figure_file(path, height_in=5.4) as figure:
        plot = figure.subplots()
        colour_bar = figure.colorbar(
            _draw_margin(plot, x, y, decisions, problem.goal), extend="both"
        )
        noun = plain(printable(problem.device))
        ticks = ["CPU by 16", "CPU by 4", "even", f"{noun} by 4", f"{noun} by 16"]
        colour_bar.set_ticks([-4, -2, 0, 2, 4], labels=ticks)
        colour_bar.set_label(f"factor in {_GOAL_NAMES[problem.goal.minimise]}")
        handles = _draw_doubt(plot, x, y, decisions, noun)
        handles += _draw_choices(plot, x, y, decisions, problem)
        handles += _draw_workload(plot, _position(x, variations), _position(y, variations))
        _label_axis(plot, x, "x")
        _label_axis(plot, y, "y")
        doubts = short_caption([*doubts_on_calls(problem.nest, None), kernel_note(problem.costs)])
        notes = " ".join([doubts, *problem.goal.notes()])
        plot.set_title(textwrap.fill(plain(printable(notes)), 85), fontsize="medium")
        figure.suptitle(f"CPU or {noun}")
        if handles:
            figure.legend(handles=handles, loc="outside lower center", ncols=3, fontsize="small")


def _axes(variations: Variations, given: Mapping[str, Any]) -> list[Axis]:
    given = spelt_out(given, variations.problem.categories)
    names = list(given)
    if len(names) < 2:
        names += [name for name in [*variations.sizes()[:2], OPERATIONS] if name not in names]
        names = names[:2]
    if len(names) != 2:
        raise InputError(f"a decision map has two axes, not {len(names)}; name two parameters")
    values = {name: _values(variations, name, given.get(name)) for name in names}
    axes = as_axes(values, {**variations.problem.categories, OPERATIONS: ()})
    if count_points(axes) > MAX_MAP_POINTS:
        raise InputError(
            f"the map has {count_points(axes):,} points, and the limit is {MAX_MAP_POINTS:,}; "
            "take logarithmic ranges, or larger steps"
        )
    axes = tuple(axis.rising() for axis in axes)
    for axis in axes:
        if len(axis) < 2:
            raise InputError(f"the map's axis {axis.name} has one value; give it several")
        if axis.name == OPERATIONS and ((axis.listed() < 1) | (axis.listed() % 1 != 0)).any():
            raise InputError("operations must be whole numbers of at least 1")
    return list(axes)


def _values(variations: Variations, name: str, values: Any) -> Any:
    problem = variations.problem
    if name in problem.choices.values:
        return problem.choices.shown(problem.choices.values)[name] if values is None else values
    own = variations.value_of(name)
    if values is not None:
        return values
    if name == OPERATIONS:
        return log_range(1, max(1000, 10 * own), count=120)
    if words := problem.categories[name]:
        return words
    if name in problem.state.flags or own <= 0:
        return [0, 1]
    # Loops make large workloads slow to predict.
    reach, count = (4, 32) if problem.model.runner.has_loops else (256, 160)
    least = math.ceil(own / reach) if own.is_integer() else own / reach
    values, step = log_range(least, min(own * reach, 2**53), count=count), variations.step_of(name)
    return np.ceil(values / step) * step if step > 1 else values


def _is_logarithmic(axis: Axis) -> bool:
    values = axis.listed()
    return bool(len(axis) > 2 and values[0] > 0 and np.median(values) < values[-1] / 3)


def _centres(axis: Axis) -> Floats:
    return np.arange(len(axis), dtype=np.float64) if axis.words else axis.listed()


def _edges(axis: Axis) -> Floats:
    centres = np.log(_centres(axis)) if _is_logarithmic(axis) else _centres(axis)
    padded = np.pad(centres, 1, mode="reflect", reflect_type="odd")
    edges = (padded[:-1] + padded[1:]) / 2
    return np.exp(edges) if _is_logarithmic(axis) else edges


def _position(axis: Axis, variations: Variations) -> float | None:
    """Return where the workload itself lies on an axis."""
    if axis.name in variations.problem.choices.values:
        best = variations.decide({}).configuration[axis.name].item()
        own = axis.words.index(best) if best in axis.words else best or math.nan
    else:
        own = variations.value_of(axis.name)
    values = axis.listed()
    if axis.words:
        return float(np.searchsorted(values, own)) if own in values else None
    return own if values[0] <= own <= values[-1] else None


def _draw_margin(plot: "Axes", x: Axis, y: Axis, decisions: Decisions, goal: Goal) -> Any:
    colours = require("matplotlib.colors", "plot").LinearSegmentedColormap.from_list(
        "margin", [COLOURS[1], "white", COLOURS[5]]
    )
    limit = math.log2(_FULL_COLOUR_FACTOR)
    cpu = goal.score(decisions.cpu_us, decisions.cpu_uJ)
    pim = goal.score(decisions.pim_us, decisions.pim_uJ)
    with np.errstate(all="ignore"):
        shown = np.clip(np.log2(cpu / pim), -limit, limit).reshape(len(y), len(x))
    plot.set_facecolor(_NO_PIM)
    return plot.pcolormesh(
        _edges(x), _edges(y), shown, cmap=colours, vmin=-limit, vmax=limit, rasterized=True
    )


def _draw_doubt(plot: "Axes", x: Axis, y: Axis, decisions: Decisions, device: str) -> list[Any]:
    """Draw the break-even line and the band around it, and return their legend."""
    patch, line = require("matplotlib.patches", "plot").Patch, _line_class()
    known = np.isfinite(decisions.pim_us + decisions.cpu_us)
    close = decisions.too_close_to_call
    handles = []
    if decisions.pim_wins.any() and not decisions.pim_wins.all():
        plot.contour(*_cells(x, y, decisions.pim_wins), [0.5], colors="black", linewidths=1.6)
        handles.append(line([], [], color="black", linewidth=1.6, label="break-even"))
    if close.any():
        band = plot.contourf(*_cells(x, y, close), [0.5, 1.5], colors="none", hatches=["///"])
        band.set(edgecolor="#777777", linewidth=0)
        style = {"facecolor": "white", "edgecolor": "#777777", "hatch": "///"}
        handles.append(patch(label="too close to call", **style))
    if not known.all():
        label = f"{device if np.isfinite(decisions.cpu_us).all() else 'a side'} cannot run"
        handles.append(patch(facecolor=_NO_PIM, label=label))
    return handles


def _draw_choices(
    plot: "Axes", x: Axis, y: Axis, decisions: Decisions, problem: Problem
) -> list[Any]:
    """Write the best configuration here and there, where PIM wins."""
    api, drawn = problem.api, {x.name, y.name}
    # One size of the set says the other.
    drawn |= (
        set(api.arguments.widths) if drawn & set(api.arguments.widths) else {api.arguments.units}
    )
    chosen = problem.choices.varying
    chosen |= set(api.arguments.widths) if chosen & set(api.arguments.widths) else set()
    names = [name for name in decisions.configuration if name in chosen - drawn]
    rows, columns = (_spread(axis, 7 if len(names) < 3 else 5) for axis in (y, x))
    cells = [(r, c) for r in rows for c in columns if decisions.pim_wins[r * len(x) + c]]
    if not (names and cells):
        return []
    for row, column in cells:
        values = (decisions.configuration[name][row * len(x) + column] for name in names)
        place = _centres(x)[column], _centres(y)[row]
        text = "\n".join(plain(printable(cell_text(value)))[:10] for value in values)
        plot.annotate(
            text,
            place,
            ha="center",
            va="center",
            fontsize="small" if len(names) == 1 else "x-small",
        )
    style = {"marker": "$8$", "color": "black", "linestyle": "", "markeredgewidth": 0}
    shown = (
        f"number of {api.nouns.group}s" if name == api.arguments.groups else name for name in names
    )
    return [_line_class()([], [], label=plain(f"best {', above '.join(shown)}"), **style)]


def _draw_workload(plot: "Axes", x: float | None, y: float | None) -> list[Any]:
    if x is None or y is None:
        return []
    return plot.plot(x, y, "k*", label="this workload", mfc="white", ms=13, clip_on=False, zorder=5)


def _line_class() -> Any:
    return require("matplotlib.lines", "plot").Line2D


def _spread(axis: Axis, count: int) -> list[int]:
    """Return positions that lie evenly on the drawn axis."""
    edges = _edges(axis)
    space = np.geomspace if _is_logarithmic(axis) else np.linspace
    targets = space(edges[0], edges[-1], 2 * count + 1)[1::2]
    return sorted(set((np.searchsorted(edges, targets) - 1).tolist()))


def _cells(x: Axis, y: Axis, inside: Any) -> tuple[Floats, Floats, Floats]:
    """Give each cell four corners, so that outlines follow the cells."""
    xs, ys = (np.repeat(_edges(axis), 2)[1:-1] for axis in (x, y))
    corners = inside.reshape(len(y), len(x)).repeat(2, axis=0).repeat(2, axis=1)
    return xs, ys, corners.astype(np.float64)


def _label_axis(plot: "Axes", axis: Axis, side: str) -> None:
    name = "consecutive operations" if axis.name == OPERATIONS else axis.name
    scale, edges = "log" if _is_logarithmic(axis) else "linear", _edges(axis)
    plot.set(**{f"{side}scale": scale, f"{side}label": plain(printable(name))})
    plot.set(**{f"{side}lim": (edges[0], edges[-1])})
    if scale == "log" and edges[-1] > 10 * edges[0]:
        # Over about a decade, the labels of minor ticks run into each other.
        plot.tick_params(
            axis="x" if side == "x" else "y", which="minor", labelbottom=False, labelleft=False
        )
    if axis.words or len(axis) <= 8:
        labels = [plain(printable(str(value))) for value in axis.shown(axis.listed())]
        getattr(plot, f"{side}axis").set_ticks(_centres(axis), labels)
