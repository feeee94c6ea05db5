"""Drawing a timeline: a row for the host and for each queue."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import cycle, product
from typing import TYPE_CHECKING

from pimfast._io.chrome_traces import ChromeEvent
from pimfast._io.escaping import printable
from pimfast._io.figures import COLOURS, axis_unit, figure_file, plain
from pimfast._io.types import StrPath
from pimfast._io.units import LATENCY, format_duration

if TYPE_CHECKING:
    from matplotlib.figure import Figure

HOST = "host"
_MOST_LABELS = 21
# White lines part neighbouring bars, as long as the bars are wider than the lines.
_MOST_PARTED_BARS = 150


def draw_timeline(
    spans: Sequence[ChromeEvent], tracks: Sequence[str], total_us: float, path: StrPath
) -> None:
    end_us = max((span.end_us for span in spans), default=0) or 1
    unit, unit_us = axis_unit(end_us, LATENCY)
    bars: dict[str, dict[str, list[tuple[float, float]]]] = defaultdict(lambda: defaultdict(list))
    for span in spans:
        bars[span.name][span.thread].append((span.start_us / unit_us, span.duration_us / unit_us))
    line_width = 0.4 * (len(spans) <= _MOST_PARTED_BARS * len(tracks))
    with figure_file(path, 9, min(2.2 + 0.25 * len(tracks), 9)) as figure:
        axes = figure.subplots()
        looks = cycle(product((None, "///", "..."), COLOURS))
        for (name, by_track), (hatch, colour) in zip(bars.items(), looks, strict=False):
            label = plain(printable(name[:40]))
            for track, own in by_track.items():
                place = (tracks.index(track) - 0.4, 0.8)
                style = {"facecolor": colour, "edgecolor": "white", "linewidth": line_width}
                axes.broken_barh(own, place, label=label, hatch=hatch, **style)  # type: ignore[arg-type]
                label = ""
        rows = range(0, len(tracks), -(-len(tracks) // _MOST_LABELS))
        axes.set_yticks(rows, [tracks[row] for row in rows])
        axes.set(xlim=(0, end_us / unit_us), ylim=(len(tracks) - 0.4, -0.6), xlabel=unit)
        is_cut = end_us < 0.999 * total_us
        shown = f", of which the first {format_duration(end_us)} are shown" if is_cut else ""
        figure.suptitle(f"Total {format_duration(total_us)}{shown}")
        if bars:
            _add_legend(figure)


def _add_legend(figure: "Figure") -> None:
    """Use as many columns as fit, and make the figure taller by the legend's height."""
    for n_columns in (4, 3, 2, 1):
        legend = figure.legend(loc="outside lower center", ncols=n_columns)
        extent = legend.get_window_extent()
        if extent.width <= 0.95 * figure.bbox.width or n_columns == 1:
            break
        legend.remove()
    figure.set_figheight(figure.get_figheight() + extent.height / figure.dpi)
