"""What a loop does to the arrays that it writes."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from pimfast._derive.algebra import add, both, subtract
from pimfast._derive.closed_forms import split
from pimfast._derive.folds import Recurrence, substituted
from pimfast._derive.memory import Place, Repeated
from pimfast._derive.state import State, Write
from pimfast._derive.terms import Term, constant, unknown, variable

IN_A_LOOP = "an array that a loop changes"
_ALL_B = 2**52


class Element(NamedTuple):
    """The element of an array that an iteration writes, from its own value or the previous one's.

    `offset` is over the loop's variables, and `previous` is a further one of those.
    """

    place: Place
    offset: Term
    size: int
    step: int
    previous: Term
    first_previous: Term

    def reveal(self, state: State, entry: State, values: Mapping[Term, Term]) -> None:
        """Let an iteration read both elements, in an array that is otherwise not known."""
        offset, previous = substituted([self.offset, self.previous], values)
        state.write(self.place, add(offset, -self.step), self.size, previous)
        state.write(
            self.place, offset, self.size, entry.contents(self.place).read(offset, self.size)
        )

    def recurrence(self, latch: State, values: Mapping[Term, Term]) -> Recurrence:
        (offset,) = substituted([self.offset], values)
        successor = latch.contents(self.place).read(offset, self.size)
        return Recurrence(self.previous, self.first_previous, successor)


def elements_in(
    writes: Sequence[Write], entry: State, values: Mapping[Term, Term], index: Term
) -> Iterator[Element]:
    """Find the updates in place and the running sums, of arrays that do not hold data."""
    for write in {(w.place, w.offset): w for w in writes if w.value.cause == IN_A_LOOP}.values():
        (offset,) = substituted([write.offset], values)
        if line := _line_of(write, offset, writes, index):
            (step, start), before = line, entry.contents(write.place)
            own, previous = (before.read(add(start, by), write.size) for by in (0, -step))
            if any(value.is_whole and not value.cause for value in (own, previous)):
                yield Element(write.place, write.offset, write.size, step, variable(""), previous)


def _line_of(
    write: Write, offset: Term, others: Sequence[Write], index: Term
) -> tuple[int, Term] | None:
    """Return a write's step and its first offset, if no two iterations write to the same bytes."""
    line = split(offset, index, index) if write.size and not offset.cause else None
    if not (line and (step := line[0].value)):
        return None
    distances = (subtract(o.offset, write.offset).value for o in others if o.place is write.place)
    return (step, line[1]) if all(d is not None and abs(d) < abs(step) for d in distances) else None


def write_all(after: State, writes: Sequence[Write], index: Term, count: Term, depth: int) -> None:
    """Make the writes of all iterations. Their paths are the loop's own from `depth` on."""
    for write in writes:
        if not (line := _line_of(write, write.offset, writes, index)):
            forget_range(after, write)
            continue
        (step, start), test = line, both(*write.path[depth:])
        below = after.contents(write.place)
        after.memory[write.place] = Repeated(
            start, write.size, write.value, below, step, index, add(count, 1), test
        )
        if after.writes is not None:
            after.writes.append(_as_range(write))


def forget_range(state: State, write: Write) -> None:
    whole = _as_range(write)
    state.forget(add(write.place.address, whole.offset), whole.length, whole.value.cause)


def _as_range(write: Write) -> Write:
    """Return a write of something unknown to all that a write may reach."""
    start = max(write.offset.low, 0)
    stop = min(write.offset.high + (write.size or write.length.high), _ALL_B)
    value = unknown(write.value.cause if write.value.operator == "unknown" else IN_A_LOOP)
    return Write(write.place, constant(start), 0, value, write.path, constant(stop - start))
