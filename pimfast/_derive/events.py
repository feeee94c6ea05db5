"""What a symbolic run records: its calls and loops, and what it found on the way."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from pimfast._derive.folds import substituted
from pimfast._derive.program import SourceLine
from pimfast._derive.state import Path
from pimfast._derive.terms import Term

# An argument that is a word, with the test under which it is each.
Words = tuple[tuple[Term, str], ...]


@dataclass(frozen=True)
class CallEvent:
    # The tests that it stands under, since the start of the program or of its loop's iteration.
    path: Path
    name: str
    # Its line and those of its callers, each with its function.
    lines: Sequence[tuple[SourceLine, str]]
    numbers: dict[str, Term] = field(default_factory=dict)
    words: dict[str, Words] = field(default_factory=dict)

    @property
    def own_terms(self) -> list[Term]:
        return [*self.numbers.values(), *(t for own in self.words.values() for t, _ in own)]


@dataclass(frozen=True)
class LoopEvent:
    path: Path
    index: Term
    count: Term
    body: Sequence["Event"]
    # The count if the exits that depend on what is not known are never taken.
    likely_count: Term

    @property
    def own_terms(self) -> list[Term]:
        return [self.count, self.likely_count]


Event = CallEvent | LoopEvent


def all_events(events: Sequence[Event]) -> Iterator[Event]:
    for event in events:
        yield event
        if isinstance(event, LoopEvent):
            yield from all_events(event.body)


def terms_of(events: Sequence[Event]) -> list[Term]:
    return [term for event in all_events(events) for term in (*event.path, *event.own_terms)]


def with_values(event: Event, values: Mapping[Term, Term]) -> Event:
    """Replace variables in an event."""
    path = tuple(substituted(event.path, values))
    if isinstance(event, LoopEvent):
        count, likely = substituted(event.own_terms, values)
        return LoopEvent(
            path, event.index, count, [with_values(e, values) for e in event.body], likely
        )
    numbers = dict(zip(event.numbers, substituted([*event.numbers.values()], values), strict=True))
    words = {
        name: tuple((substituted([test], values)[0], word) for test, word in cases)
        for name, cases in event.words.items()
    }
    return replace(event, path=path, numbers=numbers, words=words)


class Overflow(NamedTuple):
    """Where a value that some workloads wrap was computed, and the tests around its use."""

    line: SourceLine | None
    path: Path


@dataclass
class Findings:
    events: list[Event] = field(default_factory=list)
    # Each is a path on which the program exits with an error.
    rejections: list[Path] = field(default_factory=list)
    # Each is a path that ends, and whose last test the other paths therefore need not mention.
    dead_ends: list[Path] = field(default_factory=list)
    overflows: dict[Term, Overflow] = field(default_factory=dict)
    # The program's own name for a value.
    names: dict[Term, str] = field(default_factory=dict)
    # That of a function's parameter which it was passed as. It serves if the value needs a name.
    passed_as: dict[Term, str] = field(default_factory=dict)
    # Why the events may not be all, or not those of one whole run.
    doubts: list[str] = field(default_factory=list)
