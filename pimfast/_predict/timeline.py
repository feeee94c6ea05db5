"""One workload's calls on the clocks of the host and of each queue."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from pimfast._api.description import Api
from pimfast._columns.workloads import Columns
from pimfast._errors import InputError
from pimfast._evaluate.runner import RecordedEvent, Runner
from pimfast._graph.graph import Graph, Node, inputs_of
from pimfast._io.chrome_traces import ChromeEvent, write_spans
from pimfast._io.figures import Picture
from pimfast._io.notes import Note, note
from pimfast._io.results import Result, Row
from pimfast._io.types import Floats, StrPath
from pimfast._io.units import LATENCY, format_duration
from pimfast._lower.costs import Costs
from pimfast._lower.nest import PlacedCall
from pimfast._lower.timeline import CallTimes, timeline
from pimfast._predict.lowered import LoweredModel
from pimfast._predict.timeline_plot import HOST, draw_timeline

MOST_EVENTS = 20_000
_KINDS, _HOST_CODE = ("call", "job", "kernel"), "host code"
# By this share a call is made longer, to see what that does to the total.
_NUDGE = 2.0**-14
# No parameter can have this name.
NUDGED = " nudged"
# A call's time has three parts: the SDK's, its kernel's and its host code's.
N_PARTS = 3


@dataclass(frozen=True)
class Timeline(Result):
    """When each call of one workload runs. Its table has a row for each of `events`.

    Attributes:
        events: Each has `track` (the host, or a queue), `call`, `site`, `kind`, `start_us` and
            `end_us`. A "call" is the host's time in the SDK, a "job" is the work that it queued,
            a "kernel" runs after a launch's job, and "host code" is the application's own, next to
            that call. A copy also has its `direction`, if logged.
        total_us: When all work is done, as `predict` gives it.
        notes: What is left out, approximate or extrapolated.
    """

    events: tuple[Mapping[str, Any], ...]
    total_us: float
    notes: tuple[Note, ...]
    _inputs: tuple[Path, ...] = field(default=(), repr=False, compare=False)
    _has_setup: bool = field(default=False, repr=False, compare=False)

    def plot(self, path: StrPath) -> Picture:
        """Draw a row for the host and for each queue.

        Args:
            path: A .png, .svg or .pdf file.

        Returns:
            The picture.
        """
        draw_timeline(self._spans(), self._tracks(), self.total_us, path)
        return Picture(path)

    def export(self, path: StrPath) -> None:
        """Write the events in Chrome's trace format, which Perfetto opens.

        Args:
            path: The JSON file.
        """
        spans = self._spans()
        # A job may run beside its queue's kernel, which one track cannot show.
        crossed = {
            kernel.thread
            for kernel, job in pairwise(sorted(spans, key=lambda s: (s.thread, s.start_us)))
            if kernel.thread == job.thread and job.start_us < kernel.end_us * (1 - 1e-9)
        }
        spans = [
            span._replace(thread=f"{span.thread}, kernel")
            if span.thread in crossed and span.name.startswith("kernel")
            else span
            for span in spans
        ]
        used = {span.thread for span in spans}
        tracks = (name for track in self._tracks() for name in (track, f"{track}, kernel"))
        write_spans(path, spans, filter(used.__contains__, tracks), self._inputs)

    def _tracks(self) -> list[str]:
        queues = {str(event["track"]) for event in self.events} - {HOST}
        return [HOST, *sorted(queues, key=lambda track: (len(track), track))]

    def _spans(self) -> list[ChromeEvent]:
        return [
            ChromeEvent(
                f"kernel of {e['call']}"
                if e["kind"] == "kernel"
                else _HOST_CODE
                if e["kind"] == _HOST_CODE
                else f"{e['call']} {e.get('direction', '')}".strip(),
                str(e["track"]),
                e["start_us"],
                e["end_us"] - e["start_us"],
                {"site": e["site"]},
            )
            for e in self.events
        ]

    def _rows(self) -> Iterable[Row]:
        return self.events

    def _summary(self) -> str:
        scope = "with" if self._has_setup else "without"
        return f"Total: {format_duration(self.total_us)}, {scope} set-up and teardown."


def list_events(model: LoweredModel, row: Columns) -> Timeline:
    costs, caveats, calls = model.costs, model.caveats, model.nest.body
    if costs.metric != LATENCY:
        raise InputError(f"a timeline shows {LATENCY}, not {costs.metric}; leave the metric out")
    caveats.require_runnable(row)
    whole = timeline(model.nest, calls, costs.times_of)
    found = Runner([whole]).record(_with_stand_ins(row, whole), MOST_EVENTS)
    events = named_events(model.nest.api, calls, found)
    cut = [note("cut short", count=len(events))] if len(events) >= MOST_EVENTS else []
    total_us = float(model.runner.run(row).item())
    return Timeline(events, total_us, caveats.notes(row, cut), model.inputs)


def named_events(
    api: Api, calls: Sequence[PlacedCall], recorded: Iterable[RecordedEvent]
) -> tuple[dict[str, Any], ...]:
    """Return the events of `Timeline`, for those that the jobs of these calls left."""
    return tuple(
        {
            "track": f"{api.nouns.group} {queue}" if kind else HOST,
            "call": calls[label // 2].call.label,
            "site": calls[label // 2].call.site,
            "kind": _HOST_CODE if label % 2 else _KINDS[kind],
            "start_us": start_us,
            "end_us": end_us,
            **({} if label % 2 else _direction_of(api, calls[label // 2])),
        }
        for kind, label, queue, start_us, end_us in recorded
    )


def _direction_of(api: Api, placed: PlacedCall) -> dict[str, str]:
    words = placed.arguments.get(api.arguments.direction)
    return (
        {"direction": next(iter(words))} if isinstance(words, Mapping) and len(words) == 1 else {}
    )


def critical_times(costs: Costs, calls: Sequence[PlacedCall], row: Columns) -> list[list[float]]:
    """Return each call's time on the critical path, its kernel's, and its host code's."""
    graph = costs.nest.graph
    positions = {id(placed): position for position, placed in enumerate(calls)}

    def times_of(placed: PlacedCall) -> CallTimes:
        return nudged(graph, costs.times_of(placed), N_PARTS * positions[id(placed)])

    whole, steps = timeline(costs.nest, calls, times_of), np.arange(N_PARTS * len(calls) + 1.0)
    row = _with_stand_ins(row, whole)
    rows = Columns({**row.arrays, NUDGED: steps}, steps.shape, {**row.categories, NUDGED: ()})
    return list(critical_shares(Runner([whole]).run(rows)[0]).reshape(-1, N_PARTS).tolist())


def nudged(graph: Graph, times: CallTimes, first_step: int) -> CallTimes:
    """Make the SDK's time longer once the input `NUDGED` is past `first_step`, then the others."""
    factors = [
        graph.apply("if", graph.apply("<", first_step + part, graph.input(NUDGED)), 1 + _NUDGE, 1)
        for part in (0, 0, 1, 2, 2, 2)
    ]
    pairs = zip(times, factors, strict=True)
    return CallTimes(*(t if t is graph.zero else graph.apply("*", t, by) for t, by in pairs))


def critical_shares(totals: Floats) -> Floats:
    """Return each part's time on the critical path, from the total as each is nudged in turn.

    That is what the total gains if the part takes longer. Each stays longer while the next is
    tried, so that equally long paths are not counted twice.
    """
    gains = np.diff(totals) / _NUDGE
    gains[gains < 1e-9 * totals[0]] = 0
    return np.asarray(gains * totals[0] / (gains.sum() or 1))


def _with_stand_ins(row: Columns, root: Node) -> Columns:
    """Stand in for parameters that the total does not need, but that a free call may."""
    missing = dict.fromkeys(set(inputs_of([root])) - {NUDGED} - row.arrays.keys(), np.zeros(1))
    return replace(row, arrays={**row.arrays, **missing})
