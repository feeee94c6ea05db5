"""Creating and saving plots, without pyplot's global state."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from pimfast._errors import InputError
from pimfast._io.checks import checked_path
from pimfast._io.extras import require
from pimfast._io.files import atomic_path
from pimfast._io.types import StrPath
from pimfast._io.units import LATENCY

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_FORMATS = ("png", "svg", "pdf")
# The palette of Okabe and Ito, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9", "#F0E442", "#555555")


@dataclass(frozen=True)
class Picture:
    """A plot that was written to a file. A notebook shows it, unless it is a PDF.

    Attributes:
        path: The file.
    """

    path: StrPath

    def _repr_png_(self) -> bytes | None:
        return Path(self.path).read_bytes() if self._has_suffix(".png") else None

    def _repr_svg_(self) -> str | None:
        return Path(self.path).read_text("utf-8") if self._has_suffix(".svg") else None

    def _has_suffix(self, suffix: str) -> bool:
        return Path(self.path).suffix.lower() == suffix


def label_log_axes(axes: "Axes", x_label: str, y_label: str) -> None:
    axes.set(xscale="log", yscale="log", xlabel=x_label, ylabel=y_label)
    axes.grid(alpha=0.25)


def plain(name: str) -> str:
    """Escape a name from a trace, which matplotlib would otherwise read as mathematics."""
    return name.replace("$", r"\$")


@contextmanager
def figure_file(path: StrPath, width_in: float = 7.5, height_in: float = 4.5) -> Iterator["Figure"]:
    """Yield an empty figure, and save it when the block ends."""
    file_format = Path(checked_path("the picture", path)).suffix.lower().removeprefix(".")
    if file_format not in _FORMATS:
        raise InputError(f"{path}: unknown picture format; end the name in .png, .svg or .pdf")
    matplotlib = require("matplotlib", "plot")
    style = {
        "axes.prop_cycle": matplotlib.cycler(color=COLOURS),
        "axes.spines.right": False,
        "axes.spines.top": False,
        "legend.frameon": False,
    }
    with matplotlib.rc_context(style):
        figure = require("matplotlib.figure", "plot").Figure(
            figsize=(width_in, height_in), layout="constrained"
        )
        yield figure
        with atomic_path(path) as temporary:
            figure.savefig(temporary, format=file_format, dpi=130)


def axis_unit(longest: float, metric: str) -> tuple[str, float]:
    if metric != LATENCY:
        return metric, 1
    unit, unit_us = ("s", 1e6) if longest >= 1e6 else ("ms", 1e3) if longest >= 1e3 else ("µs", 1)
    return f"time ({unit})", unit_us
