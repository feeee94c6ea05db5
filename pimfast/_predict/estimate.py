"""What one run would take on hardware, beside the CPU."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pimfast._io.notes import Note, caveat_lines
from pimfast._io.results import Report, Result, Row, TextTable
from pimfast._io.units import format_duration
from pimfast._predict.breakdown import COVERAGE
from pimfast._predict.timeline import Timeline

_STRIP_WIDTH = 64
# What the text timeline shows for each kind of event. Where several meet, the longest counts.
_MARKS = {"call": "s", "job": "s", "kernel": "K", "host code": "h"}
_MOST_SITES, _MOST_STRIPS = 14, 5


@dataclass(frozen=True)
class Estimate(Result):
    """What one run would take on hardware. Its table has a row for each of `sites`.

    Attributes:
        sdk_us: The time of SDK calls on the critical path, set-up and teardown included.
        kernel_us: That of kernels.
        host_us: That of the host's own code, as it ran on this machine.
        total_us: The sum of those three.
        interval: The bounds on `total_us` that should hold 90 % of measurements.
        cpu_us: The time of each CPU program, on this machine and over the same span.
        sites: For each place that made calls: its `call`, `site` and `count`, and the `sdk_us`,
            `kernel_us` and `host_us` of all its calls, whether or not they overlap.
        includes_kernel_time: Whether `kernel_us` holds the time of every launch.
        device: What the results call the device.
        notes: What is left out, approximate or extrapolated.
    """

    sdk_us: float
    kernel_us: float
    host_us: float
    total_us: float
    interval: tuple[float, float]
    cpu_us: Mapping[str, float]
    sites: tuple[Mapping[str, Any], ...]
    includes_kernel_time: bool
    device: str
    notes: tuple[Note, ...]
    _timeline: Timeline = field(repr=False, compare=False)

    _DERIVED = ("verdict",)

    @property
    def timeline(self) -> Timeline:
        """When each call, kernel and stretch of host code runs."""
        return self._timeline

    @property
    def verdict(self) -> str:
        """The faster side and its margin in a sentence, or nothing without a CPU program."""
        if not self.cpu_us:
            return ""
        name = min(self.cpu_us, key=self.cpu_us.__getitem__)
        cpu_us, (low, high) = self.cpu_us[name], self.interval
        pim, cpu = format_duration(self.total_us), format_duration(cpu_us)
        if cpu_us < low:
            factor = f" by a factor of {self.total_us / cpu_us:,.2f}" if cpu_us else ""
            return f"CPU ({name}) wins{factor}: {cpu} against {pim} for {self.device}."
        if cpu_us > high and self.includes_kernel_time:
            factor = f" by a factor of {cpu_us / self.total_us:,.2f}"
            return f"{self.device} wins{factor}: {pim} against {cpu} for CPU ({name})."
        lacking = "" if self.includes_kernel_time else ", without kernel time"
        return f"Too close to call: {pim} for {self.device} and {cpu} for CPU ({name}){lacking}."

    def _rows(self) -> Iterable[Row]:
        return self.sites

    def _report(self, most_rows: int | None = None) -> Report:
        parts = {"SDK": self.sdk_us, "kernel": self.kernel_us, "host code": self.host_us}
        yield TextTable(("call", "site", "count", *parts), self._site_rows(), "<<>>>>")
        yield ""
        yield from self._strips()
        rows = [
            (part, format_duration(t), f"{t / (self.total_us or 1):.0%}")
            for part, t in parts.items()
        ]
        rows.append((f"{self.device} in all", format_duration(self.total_us), ""))
        rows += [(f"CPU ({name})", format_duration(t), "") for name, t in self.cpu_us.items()]
        yield ""
        yield TextTable(("critical path", "time", "share"), rows, "<>>")
        yield ""
        if self.interval[0] < self.interval[1]:
            ends = " to ".join(map(format_duration, self.interval))
            yield f"{COVERAGE:.0%} interval of {self.device}'s time: {ends}."
        yield from filter(None, [self.verdict, *caveat_lines(self.notes)])

    def _site_rows(self) -> Iterable[list[str]]:
        """Yield the sites in their order. If there are many, the quickest share a row."""
        keys = ("sdk_us", "kernel_us", "host_us")
        longest = sorted(self.sites, key=lambda site: -sum(site[key] for key in keys))
        others = longest[_MOST_SITES - 1 :] if len(longest) > _MOST_SITES else []
        rest = {key: sum(site[key] for site in others) for key in ("count", *keys)}
        shown = [site for site in self.sites if site not in others]
        for site in [
            *shown,
            *([{"call": f"{len(others)} others", "site": "", **rest}] if others else []),
        ]:
            times = (format_duration(site[key]) if site[key] else "" for key in keys)
            yield [site["call"], site["site"], f"{site['count']:,}", *times]

    def _strips(self) -> Iterable[str]:
        """Yield the timeline as text: a line for the host and for each of the first queues."""
        events = self._timeline.events
        end_us = max((event["end_us"] for event in events), default=0)
        edges, marks = (
            np.linspace(0, end_us, _STRIP_WIDTH + 1),
            [" ", *dict.fromkeys(_MARKS.values())],
        )
        tracks = self._timeline._tracks()[:_MOST_STRIPS]  # noqa: SLF001
        busy_us = {track: np.zeros((len(marks), _STRIP_WIDTH)) for track in tracks}
        for event in (event for event in events if event["track"] in busy_us):
            within = np.diff(np.clip(edges, event["start_us"], event["end_us"]))
            busy_us[event["track"]][marks.index(_MARKS[event["kind"]])] += within
        width = max(map(len, tracks))
        for track, own in busy_us.items():
            own[0] = end_us / _STRIP_WIDTH - own.sum(axis=0)
            yield f"{track:{width}} |{''.join(marks[n] for n in own.argmax(axis=0))}|"
        scope = "" if end_us > 0.999 * self.total_us else "the first "
        legend = "s: in the SDK, K: kernel, h: host code"
        yield f"{'':{width}}  {scope}{format_duration(end_us)}; {legend}"
