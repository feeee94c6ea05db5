"""Pictures of the difference between two platforms."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pimfast._io.extras import require
from pimfast._io.figures import figure_file, plain
from pimfast._io.types import StrPath
from pimfast._report.diff import CallDifference, SiteDifference
from pimfast._report.platforms_grid import spread_out
from pimfast._report.platforms_plot import MOST_CURVES, add_panels, draw_curves, panels_size_in


def draw_call_differences(
    differences: Sequence[CallDifference], names: Sequence[str], path: StrPath
) -> None:
    """Draw the ratio of each call that differs, or of all if none does."""
    shown = [d for d in differences if (d.ratios(d.grid) != 1).any()] or differences
    with figure_file(path, *panels_size_in(len(shown))) as figure:
        ticker = require("matplotlib.ticker", "plot")
        figure.suptitle(plain(f"{names[1]} over {names[0]} (dotted: extrapolated)"))
        for axes, difference in zip(add_panels(figure, len(shown)), shown, strict=False):
            grid = difference.grid
            if len(grid.payloads_B) > 1:
                grid = replace(grid, n_units=spread_out(grid.n_units, MOST_CURVES))
            axes.axhline(1, color="grey", linewidth=0.8)
            draw_curves(axes, grid, difference.ratios(grid), difference.covered(grid))
            axes.yaxis.set_major_formatter(ticker.FormatStrFormatter("%g"))
            axes.yaxis.set_minor_formatter(ticker.LogFormatter(minor_thresholds=(1.5, 0.7)))
            axes.set_title(plain(difference.label), fontsize="medium")
            axes.set_ylabel("ratio")


def draw_site_differences(
    rows: Sequence[SiteDifference], names: Sequence[str], metric: str, path: StrPath
) -> None:
    with figure_file(path, 8, 1.4 + 0.45 * min(len(rows), 100)) as figure:
        axes, places = figure.add_subplot(), np.arange(len(rows))
        axes.barh(places - 0.2, [row.first for row in rows], 0.4, label=plain(names[0]))
        bars = axes.barh(places + 0.2, [row.second for row in rows], 0.4, label=plain(names[1]))
        axes.bar_label(bars, [f"{row.ratio:.2f} x" for row in rows], padding=3, fontsize="small")
        axes.set_yticks(places, [plain(f"{row.call} {row.site}") for row in rows])
        axes.invert_yaxis()
        axes.margins(x=0.12)
        axes.set_xlabel(plain(metric))
        figure.legend(loc="outside upper center", ncols=2)
