"""Putting the lines of concurrent threads into an order that is the same in every run.

The recorder starts each line with "WHO RANK ". WHO is `main`, `thread` or the id of a callback.
RANK is `-` for a line of the main thread that concerns more than one rank.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

_SUBMISSION = "# callback "


class _Line(NamedTuple):
    who: str
    rank: str
    text: str


def ordered_lines(recording: Path) -> Iterator[str]:
    """Yield the lines without their origins.

    The calls of a callback stand where it was submitted, rank by rank. Where threads work on
    ranks side by side, their calls are sorted by rank.
    """
    in_callback: dict[str, list[_Line]] = defaultdict(list)
    has_threads = False
    for line in _read(recording):
        has_threads |= line.who == "thread"
        if line.who not in ("main", "thread"):
            in_callback[line.who].append(line)

    def expanded(lines: Iterable[_Line]) -> Iterator[str]:
        # A stack of its own, since a callback may submit its successor any number of times.
        pending = [iter(lines)]
        while pending:
            line = next(pending[-1], None)
            if line is None:
                pending.pop()
            elif line.text.startswith(_SUBMISSION):
                pending.append(_by_rank(in_callback.pop(line.text.removeprefix(_SUBMISSION), [])))
            else:
                yield line.text

    outside = (line for line in _read(recording) if line.who in ("main", "thread"))
    return expanded(_threads_by_rank(outside) if has_threads else outside)


def _read(recording: Path) -> Iterator[_Line]:
    with recording.open(encoding="utf-8", errors="surrogateescape", newline="\n") as file:
        for line in file:
            if line.endswith("\n"):
                yield _Line(*line[:-1].split(" ", 2))


def _by_rank(lines: Iterable[_Line]) -> Iterator[_Line]:
    return iter(sorted(lines, key=lambda line: int(line.rank)))


def _threads_by_rank(lines: Iterable[_Line]) -> Iterator[_Line]:
    for is_fixed, group in groupby(lines, _keeps_its_place):
        stretch = list(group)
        is_concurrent = not is_fixed and any(line.who == "thread" for line in stretch)
        yield from _by_rank(stretch) if is_concurrent else stretch


def _keeps_its_place(line: _Line) -> bool:
    return line.rank == "-" or line.text.startswith(("[>>]", "[--]", "[<<]"))
