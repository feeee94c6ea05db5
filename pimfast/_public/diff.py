"""Comparing two platforms."""

import math
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass, field
from functools import partial
from typing import Any

from pimfast._api.description import Api
from pimfast._api.upmem.machine import MachineSource
from pimfast._columns.workloads import Workload
from pimfast._errors import InputError, option
from pimfast._io.figures import Picture
from pimfast._io.results import Report, Result, Row, TextTable
from pimfast._io.types import StrPath
from pimfast._io.units import LATENCY, format_cost, format_number
from pimfast._model.behaviour import BehaviourModel
from pimfast._model.loading import as_behaviour, as_platform
from pimfast._model.platform import Platform
from pimfast._predict.breakdown import Breakdown
from pimfast._public.predictor import Predictor
from pimfast._report.diff import CallDifference, Ratio, call_differences, site_differences
from pimfast._report.diff_plot import draw_call_differences, draw_site_differences


@dataclass(frozen=True)
class Comparison(Result):
    """Where two platforms differ. Every ratio is the second's cost over the first's.

    Attributes:
        first: The name of one platform.
        second: That of the other.
        metric: What was compared.
        calls: The rows of its table. For platforms alone, each has `call`, `settings`, the `least`,
            `median` and `greatest` ratio, whether they are `extrapolated`, and the sizes `least_at`
            and `greatest_at`. For an application: `call`, `site`, `count`, `first`, `second` and
            `ratio`, with the total last.
        notes: What only one of them has, and what is extrapolated.
    """

    first: str
    second: str
    metric: str
    calls: tuple[Mapping[str, Any], ...]
    notes: tuple[str, ...]
    _draw: Callable[[StrPath], None] = field(repr=False, compare=False)

    def plot(self, path: StrPath) -> Picture:
        """Draw the ratios of the calls that differ, or an application's costs side by side.

        Args:
            path: A .png, .svg or .pdf file.

        Returns:
            The picture.
        """
        self._draw(path)
        return Picture(path)

    def _rows(self) -> Iterable[Row]:
        return self.calls

    def _report(self, most_rows: int | None = None) -> Report:
        notes = list(self.notes)
        if "site" in self.calls[0]:
            header = ["call", "site", "count", self.first, self.second, "ratio"]
            yield TextTable(header, (_site_cells(row, self.metric) for row in self.calls), "<<>>>>")
        else:
            yield from [
                f"{self.metric} on {self.second} over {self.first}, where both were fitted",
                "",
            ]
            header = ["call", "median", "least", "at", "greatest", "at"]
            yield TextTable(header, map(_call_cells, self.calls), "<>><><")
            if any(row["extrapolated"] for row in self.calls):
                notes.append("* Extrapolated: the two were fitted on ranges that do not meet.")
        yield from ["", *notes] if notes else []


def _call_cells(row: Mapping[str, Any]) -> list[str]:
    label = f"{row['call']} {row['settings']}".strip() + ("*" if row["extrapolated"] else "")
    ends = [f"{row['least']:.2f}", row["least_at"], f"{row['greatest']:.2f}", row["greatest_at"]]
    is_constant = math.isclose(row["least"], row["greatest"], rel_tol=1e-3)
    return [label, f"{row['median']:.2f}", *([""] * len(ends) if is_constant else ends)]


def _site_cells(row: Mapping[str, Any], metric: str) -> list[str]:
    count = "" if math.isnan(row["count"]) else format_number(row["count"])
    costs = (format_cost(row[side], metric) for side in ("first", "second"))
    return [row["call"], row["site"], count, *costs, f"{row['ratio']:.2f}"]


def diff(
    first: Platform | StrPath,
    second: Platform | StrPath,
    workload: Workload | None = None,
    *,
    app: BehaviourModel | StrPath | None = None,
    machine: MachineSource = None,
    metric: str = LATENCY,
) -> Comparison:
    """Compare two platforms: each call where both were fitted, or one workload of an application.

    Args:
        first: A platform, its path or a bundled name.
        second: The platform to compare with it.
        workload: A value for each parameter of `app`.
        app: A behaviour model, or its path, to compare on its calls.
        machine: The machine on which `app` runs, as for `Predictor`.
        metric: The measurement to compare.

    Returns:
        The ratios, for each call or site.
    """
    if app is None and (workload is not None or machine is not None):
        raise InputError(
            f"a workload or machine needs its application; add {option('app', '--app MODEL')}"
        )
    one = as_platform(first)
    other = as_platform(second, one.api)
    names = one.name, other.name
    if one.name == other.name:
        names = _origin(first, "first"), _origin(second, "second")
    if app is None:
        return _compare_calls(one, other, names, metric)
    app, given = as_behaviour(app), {} if workload is None else workload
    ours, theirs = (
        Predictor(app, platform, machine=machine, metric=metric).breakdown(given)
        for platform in (one, other)
    )
    return _compare_sites(ours, theirs, names)


def _origin(platform: Platform | StrPath, place: str) -> str:
    return str(platform) if isinstance(platform, str | os.PathLike) else place


def _compare_calls(
    first: Platform, second: Platform, names: tuple[str, str], metric: str
) -> Comparison:
    differences = call_differences(first, second, metric)
    ours, theirs = set(first.costs[metric]), set(second.costs[metric])
    notes = [
        f"Only {name} has {', '.join(sorted(own))}."
        for name, own in zip(names, (ours - theirs, theirs - ours), strict=True)
        if own
    ]
    rows = tuple(_call_row(first.api, difference) for difference in differences)
    draw = partial(draw_call_differences, differences, names)
    return Comparison(*names, metric, rows, tuple(notes), draw)


def _call_row(api: Api, difference: CallDifference) -> dict[str, Any]:
    def place(ratio: Ratio) -> str:
        payload = "" if ratio.unit_B is None else f", {format_number(ratio.unit_B)} B"
        return f"{format_number(ratio.n_units)} {api.nouns.unit}s{payload}"

    least, median, greatest = difference.summary()
    return {
        "call": difference.call,
        "settings": difference.grid.words,
        "least": least.ratio,
        "median": median.ratio,
        "greatest": greatest.ratio,
        "extrapolated": difference.extrapolated,
        "least_at": place(least),
        "greatest_at": place(greatest),
    }


def _compare_sites(first: Breakdown, second: Breakdown, names: tuple[str, str]) -> Comparison:
    differences, metric = site_differences(first, second), first.metric
    once = {"Set-up": (first.setup, second.setup), "Teardown": (first.teardown, second.teardown)}
    notes = [
        f"{part}, paid once and not in the total: {format_cost(one, metric)} on {names[0]}, "
        f"{format_cost(other, metric)} on {names[1]}."
        for part, (one, other) in once.items()
        if one or other
    ]
    notes += [note for note in first.notes if note in second.notes]
    for name, own in zip(names, (first, second), strict=True):
        notes += [f"{name}: {note}" for note in own.notes if note not in notes]
    rows = tuple(asdict(difference) | {"ratio": difference.ratio} for difference in differences)
    draw = partial(draw_site_differences, differences, names, metric)
    return Comparison(*names, metric, rows, tuple(notes), draw)
