"""The `[==]` lines of a log: kernels and regions of an SDK's own, each with its readings."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple
from urllib.parse import unquote

from pimfast._errors import InputError
from pimfast._io.streams import as_utf8, lines_of, read_chunks

_SPAN = re.compile(r"\[==\]\s*(?P<label>[^\s|]+)\s*\|(?P<pairs>.*e_span.*)")
_PAIR = re.compile(r"(\w+)\s*=\s*([^\s|]*)")
_MARK = re.compile(rb"\[(>>|<<|==)\]")
_OPENING, _CLOSING = re.compile(r"\[>>\].*\|"), re.compile(r"\[<<\].*\|")
_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_NEEDED = ("depth", "thread", "start_us", "start_energy_uJ", "duration_us")
_OPTIONAL = ("energy_uJ", "resolution_ms", "temperature_C")
# With gaps of more than this share of their time, the counter says little about repetitions.
_MAX_GAPS = 0.5


class Span(NamedTuple):
    label: str
    # "kernel" or "region".
    kind: str
    line: int
    depth: float
    thread: float
    start_us: float
    start_energy_uJ: float
    duration_us: float
    energy_uJ: float | None = None
    resolution_ms: float | None = None
    temperature_C: float | None = None

    @property
    def end_us(self) -> float:
        return self.start_us + self.duration_us

    @property
    def track(self) -> Hashable:
        """A thread's kernels all follow one another. Its regions do so only at one depth."""
        return self.thread, self.kind, self.depth if self.kind == "region" else None


def read_spans(file: str) -> dict[int, list[Span]]:
    """Return the spans of each closed run, counted from 1. Those between runs have 0."""
    spans = defaultdict(list)
    n_closed = 0
    in_run: list[tuple[re.Match[str], int]] | None = None
    for line, text in _marked_lines(file):
        if _OPENING.search(text):
            in_run = []
        elif _CLOSING.search(text) and in_run is not None:
            n_closed += 1
            spans[n_closed] = [_span(found, file, own) for found, own in in_run]
            in_run = None
        elif found := _SPAN.search(text):
            if in_run is None:
                spans[0].append(_span(found, file, line))
            else:
                in_run.append((found, line))
    return {run: own for run, own in spans.items() if own}


def _marked_lines(file: str) -> Iterator[tuple[int, str]]:
    for line, raw in enumerate(lines_of(as_utf8(read_chunks(file))), start=1):
        if _MARK.search(raw):
            for part in raw.splitlines():
                yield line, _COLOUR.sub("", part.decode(errors="replace"))


def _span(found: re.Match[str], file: str, line: int) -> Span:
    pairs = dict(_PAIR.findall(found["pairs"]))
    numbers = {}
    for key in (*_NEEDED, *(key for key in _OPTIONAL if key in pairs)):
        if not re.fullmatch(r"[0-9]{1,20}(\.[0-9]*)?", text := pairs.get(key, "")):
            raise InputError(
                f"{file}:{line}: expected {key}=NUMBER, got {text!r}; mend or remove the line"
            )
        numbers[key] = float(text)
    return Span(unquote(found["label"]), pairs.get("e_span", ""), line, **numbers)


def repeated(spans: Iterable[Span], usual_resolution_ms: float) -> Iterator[Sequence[Span]]:
    """Gather the spans that repeat with nothing between them, in the order in which they start."""
    streaks: list[list[Span]] = []
    latest: dict[Hashable, list[Span]] = {}
    for span in sorted(spans, key=lambda span: span.start_us):
        streak = latest.get(span.track)
        period = 1000 * (span.resolution_ms or usual_resolution_ms)
        if streak and streak[-1].label == span.label and span.start_us < streak[-1].end_us + period:
            streak.append(span)
        else:
            latest[span.track] = [span]
            streaks.append(latest[span.track])
    for streak in streaks:
        busy_us = sum(span.duration_us for span in streak)
        if streak[-1].end_us - streak[0].start_us <= (1 + _MAX_GAPS) * busy_us:
            yield streak
        else:
            yield from ([span] for span in streak)
