"""The memory of a symbolic run: places, and what each of them holds.

A place's contents are layers, the latest on top. A write makes a new layer or replaces the top
one, and changes none, so that both sides of a branch can share them.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from pimfast._derive.algebra import (
    add,
    both,
    choose,
    divide,
    divisor_of,
    from_linear,
    less,
    linear,
    negation,
    subtract,
    total,
    zero,
)
from pimfast._derive.folds import substituted
from pimfast._derive.terms import (
    TRUE,
    UNDEFINED,
    ZERO,
    Term,
    address_of,
    constant,
    packed,
    parts_of,
    unknown,
)

# A table with more entries is data.
_MOST_ENTRIES = 300
_MOST_ALTERNATIVES = 200
OVERLAP = "memory that is read otherwise than it was written"


class Contents(ABC):
    @abstractmethod
    def read(self, offset: Term, size: int) -> Term: ...


@dataclass(frozen=True, eq=False)
class Blank(Contents):
    """The same everywhere: zero, undefined, or unknown."""

    value: Term

    def read(self, offset: Term, size: int) -> Term:
        return unknown(self.value.detail) if self.value.operator == "unknown" else self.value


UNWRITTEN = Blank(UNDEFINED)


@dataclass(frozen=True, eq=False)
class Cells(Contents):
    """Values at constant offsets, each with its size."""

    cells: Mapping[int, tuple[int, Term]]
    below: Contents

    def read(self, offset: Term, size: int) -> Term:
        if offset.value is None:
            return self._entry(offset, size)
        if (cell := self.cells.get(offset.value)) and cell[0] == size:
            return cell[1]
        pieces = list(self.pieces(offset.value, size))
        return pieces[0][2] if len(pieces) == 1 else packed(pieces)

    def pieces(self, start: int, length: int) -> Iterator[tuple[int, int, Term]]:
        """Yield the offset within a range, the size and the value of all that it holds."""
        done, stop = start, start + length
        for offset in sorted(self._overlapping(start, length)):
            size, value = self.cells[offset]
            if offset > done:
                yield done - start, offset - done, self.below.read(constant(done), offset - done)
            first, done = max(offset, start), min(offset + size, stop)
            yield first - start, done - first, part_of(value, size, first - offset, done - first)
        if done < stop:
            yield done - start, stop - done, self.below.read(constant(done), stop - done)

    def written(self, start: int, size: int, value: Term) -> "Cells":
        cells = dict(self.cells)
        if start not in cells or cells[start][0] != size:
            for offset in self._overlapping(start, size):
                length, old = cells.pop(offset)
                for first, stop in ((offset, start), (start + size, offset + length)):
                    if first < stop:
                        cells[first] = (
                            stop - first,
                            part_of(old, length, first - offset, stop - first),
                        )
        cells[start] = size, value
        return Cells(cells, self.below)

    def _overlapping(self, start: int, length: int) -> list[int]:
        return [at for at, (size, _) in self.cells.items() if start - size < at < start + length]

    def _entry(self, offset: Term, size: int) -> Term:
        """Choose among the cells that a computed offset may name."""
        parts, first = linear(offset)
        step = math.gcd(*parts.values())
        near = [
            (at, cell)
            for at, cell in sorted(self.cells.items())
            if offset.low - cell[0] < at < offset.high + size
            and not _are_apart(first - at, step, size, cell[0])
        ]
        if offset.cause or len(near) > _MOST_ENTRIES:
            return unknown(offset.cause or "a large table")
        # One cell holds a whole entry of zeros, such as ends a table.
        near = [
            entry
            for at, (length, value) in near
            for entry in (
                [(own, (size, ZERO)) for own in range(at + (first - at) % step, at + length, step)]
                if value is ZERO and size < length <= _MOST_ENTRIES * step
                else [(at, (length, value))]
            )
            if offset.low - entry[1][0] < entry[0] < offset.high + size
        ]
        if any(cell[0] != size or (at - first) % step for at, cell in near):
            return unknown(OVERLAP)
        is_full = len(near) > (offset.high - offset.low) / step
        value = UNDEFINED if is_full else self.below.read(offset, size)
        for at, (_, entry) in reversed(near):
            value = choose(zero(add(offset, -at)), entry, value)
        return value


def _are_apart(distance: int, step: int, size: int, other_size: int) -> bool:
    """Tell whether two accesses never overlap, if they lie `distance` plus any steps apart."""
    if not step:
        return not -size < distance < other_size
    return other_size <= distance % step <= step - size


def part_of(value: Term, size: int, start: int, length: int) -> Term:
    """Return some of a value's bytes."""
    if length == size or value is UNDEFINED:
        return value
    if isinstance(value.value, int):
        return constant(value.value >> 8 * start & 256**length - 1)
    if value.operator == "packed":
        cells = {offset: (own, part) for offset, own, part in parts_of(value)}
        return Cells(cells, UNWRITTEN).read(constant(start), length)
    # An integer's low bytes are its value modulo their range, as any register's term is.
    return value if start == 0 and value.is_whole else unknown(value.cause or OVERLAP)


@dataclass(frozen=True, eq=False)
class Repeated(Contents):
    """What a loop wrote to every `step` bytes from `start`, in those iterations that pass `test`.

    With a step of 0, it is a single write to a computed offset.
    """

    start: Term
    size: int
    value: Term
    below: Contents
    step: int = 0
    index: Term = ZERO
    count: Term = TRUE
    test: Term = TRUE

    def read(self, offset: Term, size: int) -> Term:
        distance = subtract(offset, self.start)
        parts, first = linear(distance)
        reach = sorted((0, self.step * (self.count.high - 1) if self.step else 0))
        is_outside = distance.high + size <= reach[0] or distance.low >= reach[1] + self.size
        step = math.gcd(self.step, *parts.values())
        if is_outside or _are_apart(first, step, size, self.size):
            return self.below.read(offset, size)
        if distance is ZERO and not self.step and size <= self.size:
            return part_of(self.value, self.size, 0, size)
        if size != self.size or divisor_of(distance) % (self.step or size) or distance.cause:
            return unknown(distance.cause or self.value.cause or OVERLAP)
        if not self.step:
            return choose(zero(distance), self.value, self.below.read(offset, size))
        index = divide(total((1 if self.step > 0 else -1, distance)), constant(abs(self.step)))
        test, value = substituted([self.test, self.value], {self.index: index})
        was_written = both(negation(less(index, ZERO)), less(index, self.count), test)
        return choose(was_written, value, self.below.read(offset, size))


@dataclass(frozen=True, eq=False)
class Copied(Contents):
    """A range that holds what some other contents have from `origin` on."""

    start: Term
    length: Term
    source: Contents
    origin: Term
    below: Contents

    def read(self, offset: Term, size: int) -> Term:
        distance = subtract(offset, self.start)
        is_inside = both(negation(less(distance, ZERO)), less(distance, self.length))
        if is_inside is ZERO:
            return self.below.read(offset, size)
        value = self.source.read(add(self.origin, distance), size)
        if is_inside is TRUE or value.operator == "unknown":
            return value
        return choose(is_inside, value, self.below.read(offset, size))


@dataclass(frozen=True, eq=False)
class Choice(Contents):
    test: Term
    then: Contents
    otherwise: Contents
    # Both sides share their lower layers, which would be read ever more often without this.
    _known: dict[tuple[Term, int], Term] = field(default_factory=dict)

    def read(self, offset: Term, size: int) -> Term:
        if (offset, size) not in self._known:
            sides = (side.read(offset, size) for side in (self.then, self.otherwise))
            self._known[offset, size] = choose(self.test, *sides)
        return self._known[offset, size]


def as_cells(contents: Contents) -> Cells:
    return contents if isinstance(contents, Cells) else Cells({}, contents)


def merged(test: Term, then: Contents, otherwise: Contents) -> Contents:
    """Return the contents after a branch."""
    one, other = as_cells(then), as_cells(otherwise)
    layout = {at: size for side in (other, one) for at, (size, _) in side.cells.items()}
    are_alike = all(layout[at] == size for at, (size, _) in other.cells.items())
    if not are_alike:
        return Choice(test, then, otherwise)
    cells = {
        at: (size, choose(test, one.read(constant(at), size), other.read(constant(at), size)))
        for at, size in layout.items()
    }
    return Cells(
        cells, one.below if one.below is other.below else Choice(test, one.below, other.below)
    )


@dataclass(eq=False)
class Place:
    """A variable, a block on the heap, or a function."""

    name: str
    initialise: Callable[[], Contents] = lambda: UNWRITTEN
    size: int | None = None
    is_structure: bool = False
    is_constant: bool = False
    # What the symbol names, if it is a function that the program defines or declares.
    function: object = None
    # Of a block from a first look at a loop: all that the same call allocates.
    stands_for: Sequence["Place"] = ()
    address: Term = field(init=False)

    def __post_init__(self) -> None:
        self.address = address_of(self)

    @cached_property
    def initial(self) -> Contents:
        return self.initialise()


def distance_between(one: Term, other: Term) -> Term:
    """Subtract pointers that may each lead to several places, or be null."""
    distance, others = ZERO, targets_of(other)
    for test, place, offset in targets_of(one):
        for other_test, other_place, other_offset in others:
            if place is None or other_place is None:
                return subtract(one, other)
            if place is other_place:
                distance = choose(both(test, other_test), subtract(offset, other_offset), distance)
    return distance


def targets_of(pointer: Term) -> list[tuple[Term, Place | None, Term]]:
    """Return where a pointer may lead: under which test, to which place, and at which offset.

    The place is None where that is not known. Sides on which it is null are left out.
    """
    if pointer.operator == "address":
        return [(TRUE, pointer.detail, ZERO)]
    found, waiting = list[tuple[Term, Place | None, Term]](), [(TRUE, pointer)]
    for _ in range(_MOST_ALTERNATIVES):
        holds, own = waiting.pop()
        parts, offset = linear(own)
        leading = [part for part in parts if part.has_address]
        if len(leading) == 1 and leading[0].operator == "address" and parts[leading[0]] == 1:
            found.append((holds, leading[0].detail, from_linear({**parts, leading[0]: 0}, offset)))
        elif choice := next((part for part in leading if part.operator == "if"), None):
            test, then, otherwise = choice.operands
            for inner, side in (
                (both(holds, negation(test)), otherwise),
                (both(holds, test), then),
            ):
                if inner is not ZERO:
                    moved = total((1, own), (-parts[choice], choice), (parts[choice], side))
                    waiting.append((inner, moved))
        elif own.value is None:
            found.append((holds, None, own))
        if not waiting:
            return found
    return [(TRUE, None, pointer)]
