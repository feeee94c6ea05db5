"""Chrome's trace format, in which profilers write calls and which Perfetto shows."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from pimfast._errors import InputError, warn
from pimfast._io.document import Field
from pimfast._io.files import atomic_write
from pimfast._io.types import StrPath

_START = re.compile(rb'\s*(\{.*"traceEvents"|\[\s*\{.*"ph")', re.DOTALL)


class ChromeEvent(NamedTuple):
    name: str
    thread: str
    start_us: float
    duration_us: float
    arguments: Mapping[str, object]

    @property
    def end_us(self) -> float:
        return self.start_us + self.duration_us


def is_chrome_trace(start: bytes) -> bool:
    return bool(_START.match(start, 0, 2**14))


def read_spans(document: Field) -> list[ChromeEvent]:
    """Return the complete events, and the pairs of a beginning and an end, by their start."""
    events = document if isinstance(document.value, list) else document["traceEvents"]
    timed = [e for e in events.elements() if e.get("ph", "").text() in ("B", "E", "X")]
    spans, n_unpaired = list[ChromeEvent](), 0
    begun: dict[str, list[ChromeEvent]] = defaultdict(list)
    for event in sorted(timed, key=lambda event: event["ts"].number()):
        thread, time_us = str(event.get("tid", "").value), event["ts"].number()
        if (kind := event["ph"].text()) != "E":
            arguments = {name: entry.value for name, entry in event.get("args", {}).entries()}
            duration_us = event.get("dur", 0).number(least=0)
            span = ChromeEvent(event["name"].text(), thread, time_us, duration_us, arguments)
            (begun[thread] if kind == "B" else spans).append(span)
        elif begun[thread]:
            span = begun[thread].pop()
            spans.append(span._replace(duration_us=time_us - span.start_us))
        else:
            n_unpaired += 1
    if n_unpaired := n_unpaired + sum(map(len, begun.values())):
        warn(f"{document.file}: left out {n_unpaired} events that lack their beginning or end")
    if not spans:
        raise InputError(f"{document.file}: holds no timed call; record the profile again")
    return sorted(spans, key=lambda span: span.start_us)


def write_spans(
    path: StrPath, spans: Iterable[ChromeEvent], threads: Iterable[str], inputs: Iterable[Path] = ()
) -> None:
    """Write spans as a trace, with its tracks in the order of `threads`."""
    numbers = {thread: number for number, thread in enumerate(threads, start=1)}
    events: list[dict[str, object]] = [
        {"ph": "M", "pid": 1, "tid": number, "name": key, "args": value}
        for thread, number in numbers.items()
        for key, value in (
            ("thread_name", {"name": thread}),
            ("thread_sort_index", {"sort_index": number}),
        )
    ]
    for span in spans:
        # Perfetto rounds the start and the duration apart, which would make neighbours cross.
        start_ns, end_ns = round(1000 * span.start_us), round(1000 * span.end_us)
        times = {"ts": start_ns / 1000, "dur": (end_ns - start_ns) / 1000}
        place = {"ph": "X", "pid": 1, "tid": numbers[span.thread]}
        events.append({**place, "name": span.name, **times, "args": span.arguments})
    atomic_write(path, json.dumps({"traceEvents": events}, allow_nan=False) + "\n", inputs)
