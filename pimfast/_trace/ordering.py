"""Putting the lines of concurrent threads into an order that is the same in every run.

The recorder starts each line with "WHO GROUP ". WHO is `main`, `thread` or the id of a callback.
GROUP is `-` for a line of the main thread that concerns more than one group.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from pimfast._io.units import CALLBACK_US

_SUBMISSION, _CALLBACK_TIME = "# callback ", f"# {CALLBACK_US}="


class _Line(NamedTuple):
    who: str
    group: str
    text: str


def ordered_lines(recording: Path) -> Iterator[str]:
    """Yield the lines without their origins.

    The calls of a callback stand where it was submitted, group by group, and the call that
    submitted it gets the mean time of its code. Where threads work on groups side by side, their
    calls are sorted by group.
    """
    in_callback: dict[str, list[_Line]] = defaultdict(list)
    has_threads = False
    for line in _read(recording):
        has_threads |= line.who == "thread"
        if line.who not in ("main", "thread"):
            in_callback[line.who].append(line)

    def expanded(lines: Iterable[_Line]) -> Iterator[str]:
        # A stack of its own, since a callback may submit its successor any number of times.
        pending: list[tuple[Iterator[_Line], list[float]]] = [(iter(lines), [])]
        suffix = ""
        while pending:
            line = next(pending[-1][0], None)
            if line is None:
                times_us = pending.pop()[1]
                suffix = f" {CALLBACK_US}={fmean(times_us):.3f}" if times_us else ""
            elif line.text.startswith(_SUBMISSION):
                own = in_callback.pop(line.text.removeprefix(_SUBMISSION), [])
                pending.append((_by_group(own), []))
            elif line.text.startswith(_CALLBACK_TIME):
                pending[-1][1].append(float(line.text.removeprefix(_CALLBACK_TIME)))
            else:
                yield line.text + (suffix if line.text.startswith("[::]") else "")
                suffix = ""

    outside = (line for line in _read(recording) if line.who in ("main", "thread"))
    return expanded(_threads_by_group(outside) if has_threads else outside)


def _read(recording: Path) -> Iterator[_Line]:
    with recording.open(encoding="utf-8", errors="surrogateescape", newline="\n") as file:
        for line in file:
            if line.endswith("\n"):
                yield _Line(*line[:-1].split(" ", 2))


def _by_group(lines: Iterable[_Line]) -> Iterator[_Line]:
    return iter(sorted(lines, key=lambda line: int(line.group)))


def _threads_by_group(lines: Iterable[_Line]) -> Iterator[_Line]:
    for is_fixed, alike in groupby(lines, _keeps_its_place):
        stretch = list(alike)
        is_concurrent = not is_fixed and any(line.who == "thread" for line in stretch)
        yield from _by_group(stretch) if is_concurrent else stretch


def _keeps_its_place(line: _Line) -> bool:
    return line.group == "-" or line.text.startswith(("[>>]", "[--]", "[<<]", "[##]"))
