"""A platform's fitted curves, with measurements beside them."""

import math
import textwrap
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from pimfast._api.hardware import Hardware
from pimfast._calibrate.measurements import Rows, charged, rows_by_call
from pimfast._errors import InputError
from pimfast._formula.expression import Number
from pimfast._formula.formula import Formula
from pimfast._formula.tree import Leaf
from pimfast._io.figures import COLOURS, figure_file, plain
from pimfast._io.types import Floats, StrPath
from pimfast._model.platform import Platform
from pimfast._parse.traces import Traces
from pimfast._report.platforms_grid import TransferGrid, grids, spread_out

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_CURVES = 5
_COLUMNS, _TITLE_WIDTH = 3, 42
_MOST_PANELS = 36
_MOST_POINTS = 5000


def draw_platform(
    platform: Platform, path: StrPath, measurements: Traces | None, machine: Hardware
) -> None:
    """Draw each call's cost. With measurements, draw the measured calls only, and their points."""
    panels = []
    for metric, formulas in platform.costs.items():
        rows = {}
        if measurements is not None and metric in measurements.measurements:
            rows = dict(rows_by_call(measurements, metric, charged(measurements, metric), machine))
        for call, formula in formulas.items():
            lender = formulas.get(platform.api.priced_like.get(call, ""))
            if platform.api.has_streams and not rows and lender and lender.tree == formula.tree:
                continue
            if formula.tree == Leaf(Number(0)):
                continue
            for grid in grids(platform.api, [formula]):
                points = _matching(rows[call], grid) if call in rows else None
                if measurements is None or (points and len(points.values)):
                    panels.append((f"{call} {grid.words}", metric, formula, grid, points))
    if not panels:
        raise InputError(
            f"platform {platform.name} has none of the measured calls; check the files"
        )
    with figure_file(path, *panels_size_in(len(panels))) as figure:
        figure.suptitle(plain(f"Platform {platform.name} (dotted: extrapolated)"))
        for axes, panel in zip(add_panels(figure, len(panels)), panels, strict=False):
            title, metric, formula, grid, points = panel
            _draw_call(axes, formula, grid, points)
            axes.set_title(plain(textwrap.fill(title, _TITLE_WIDTH)), fontsize="medium")
            axes.set_ylabel(plain(metric))


def panels_size_in(n_panels: int) -> tuple[float, float]:
    n_panels = min(n_panels, _MOST_PANELS)
    return max(4.2 * min(n_panels, _COLUMNS), 6), 0.4 + 3.2 * math.ceil(n_panels / _COLUMNS)


def add_panels(figure: "Figure", n_panels: int) -> Sequence["Axes"]:
    n_panels = min(n_panels, _MOST_PANELS)
    shape = math.ceil(n_panels / _COLUMNS), min(n_panels, _COLUMNS)
    return [figure.add_subplot(*shape, number + 1) for number in range(n_panels)]


def draw_curves(
    axes: "Axes", grid: TransferGrid, values: Floats, fitted: NDArray[np.bool_]
) -> None:
    """Draw a curve over the payload for each number of units, or else one over that number."""
    unit = grid.machine.api.nouns.unit
    if not grid.machine.api.arguments.widths and len(grid.payloads_B) > 1:
        x, labels = grid.payloads_B, [""]
        axes.set_xlabel("bytes" if grid.has_bytes else plain(grid.bytes_name))
    elif len(grid.payloads_B) > 1:
        x, labels = grid.payloads_B, [f"{count:g} {unit}s" for count in grid.n_units]
        axes.set_xlabel(f"bytes per {unit}")
    else:
        x, labels, values, fitted = grid.n_units, [""], values.T, fitted.T
        axes.set_xlabel(f"{unit}s")
    for curve, inside, label, colour in zip(values, fitted, labels, COLOURS, strict=False):
        marker = "_" if len(x) == 1 else ""
        axes.plot(x, curve, ":", color=colour, marker=marker, markersize=30)
        axes.plot(x, np.where(inside, curve, np.nan), color=colour, label=label)
    axes.set_xscale("log", base=2)
    if np.any(values > 0):
        axes.set_yscale("log")
    if labels != [""]:
        axes.legend(fontsize="small")


def _matching(rows: Rows, grid: TransferGrid) -> Rows:
    chosen = np.ones(len(rows.values), dtype=np.bool_)
    for name, word in grid.settings.items():
        if name in rows.columns and (
            isinstance(word, str) or (not grid.has_bytes and len(grid.payloads_B))
        ):
            chosen &= rows.columns[name] == word
        elif name == grid.machine.api.arguments.memory:
            chosen &= word == grid.machine.api.default_memory
    return rows.take(chosen & (np.arange(len(chosen)) % (1 + chosen.sum() // _MOST_POINTS) == 0))


def _draw_call(axes: "Axes", formula: Formula, grid: TransferGrid, points: Rows | None) -> None:
    names = grid.machine.api.arguments
    n_units = payloads_B = np.empty(0)
    if points:
        n_units = points.columns.get(names.units, np.full(len(points.values), grid.n_units[0]))
        grid = replace(grid, n_units=np.unique(n_units))
        if len(grid.payloads_B) and grid.bytes_name in points.columns:
            payloads_B = points.columns[grid.bytes_name]
            low, high = max(payloads_B.min(), 1), max(payloads_B.max(), 1)
            grid = replace(grid, payloads_B=np.unique(np.geomspace(low, high, 60).round()))
    if len(grid.payloads_B) > 1:
        grid = replace(grid, n_units=spread_out(grid.n_units, MOST_CURVES))
    draw_curves(axes, grid, grid.costs(formula), grid.within(formula))
    if points and len(grid.payloads_B) > 1 and len(payloads_B):
        for count, colour in zip(grid.n_units, COLOURS, strict=False):
            shown = n_units == count
            axes.plot(payloads_B[shown], points.values[shown], ".", color=colour, alpha=0.6)
    elif points:
        axes.plot(n_units, points.values, ".", color=COLOURS[0], alpha=0.6)
