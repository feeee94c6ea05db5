"""Drawing one workload's cost, call by call."""

import math
import textwrap
from collections.abc import Mapping, Sequence

from pimfast._io.escaping import printable
from pimfast._io.figures import COLOURS, axis_unit, figure_file, plain
from pimfast._io.types import StrPath
from pimfast._io.units import format_cost, format_number
from pimfast._predict.call_costs import CallCost

_MOST_BARS = 20
_CHARACTER_IN = 0.08
_SDK, _KERNEL, _HOST, _ONCE = "SDK call", "kernel", "host code", "paid once, not in the total"
_COLOURS = {_SDK: COLOURS[0], _KERNEL: COLOURS[1], _HOST: COLOURS[2], _ONCE: "#AAAAAA"}

Bar = tuple[str, float, str]  # Its label, its cost and its kind.


def draw_breakdown(
    calls: Sequence[CallCost],
    total: float,
    once: Mapping[str, float],
    metric: str,
    note: str,
    path: StrPath,
) -> None:
    """Draw a bar for each call, and for each cost in `once`, which is not in the total."""
    bars = _bars(calls) + [(name, cost, _ONCE) for name, cost in once.items() if cost > 0]
    longest = max((cost for _, cost, _ in bars), default=0) or 1
    unit, scale = axis_unit(longest, metric)
    labels_in = _CHARACTER_IN * max((len(label) for label, _, _ in bars), default=0)
    with figure_file(path, max(5.5 + labels_in, 7.5), 1.9 + 0.3 * max(len(bars), 2)) as figure:
        axes = figure.subplots()
        for kind, colour in _COLOURS.items():
            rows = [row for row, bar in enumerate(bars) if bar[2] == kind]
            if rows:
                costs = [bars[row][1] for row in rows]
                drawn = axes.barh(rows, [cost / scale for cost in costs], color=colour, label=kind)
                whole = 0 if kind == _ONCE else total
                axes.bar_label(drawn, [_amount(c, whole, metric) for c in costs], padding=4)
        axes.set_yticks(range(len(bars)), [plain(printable(label)) for label, _, _ in bars])
        axes.set(xlim=(0, 1.35 * longest / scale), ylim=(len(bars) - 0.4, -0.6))
        axes.set_xlabel(plain(printable(unit)))
        overlaps = any(call.is_overlapped for call in calls)
        title = f"{'Critical path' if overlaps else 'Total'} {format_cost(total, metric)}. {note}"
        figure.suptitle(plain(printable(textwrap.shorten(title, 85))))
        if bars:
            figure.legend(loc="outside lower center", ncols=4)


def _bars(calls: Sequence[CallCost]) -> list[Bar]:
    """Return the calls' bars in their order. If there are many, the cheapest share one."""
    bars = [bar for call in calls for bar in _call_bars(call) if bar[1] > 0]
    if len(bars) > _MOST_BARS:
        kept = sorted(sorted(range(len(bars)), key=lambda row: -bars[row][1])[: _MOST_BARS - 1])
        others = [cost for row, (_, cost, _) in enumerate(bars) if row not in kept]
        bars = [*(bars[row] for row in kept), (f"{len(others)} others", math.fsum(others), _SDK)]
    return bars


def _call_bars(call: CallCost) -> list[Bar]:
    site = f" @ {call.site[-30:]}" if call.site else ""
    times = "" if call.count == 1 else f", {format_number(call.count)} times"
    return [
        (f"host code{site}{times}", call.critical_host_cost, _HOST),
        (f"{call.call[:30]}{site}{times}", call.critical_cost, _SDK),
        (f"kernel{site}{times}", call.critical_kernel_cost, _KERNEL),
    ]


def _amount(cost: float, total: float, metric: str) -> str:
    share = f" ({cost / total:.0%})" if total else ""
    return plain(printable(format_cost(cost, metric))) + share
