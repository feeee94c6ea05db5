"""Where a symbolic run stands: the tests that it has passed, and its memory."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import combinations, takewhile
from typing import NamedTuple

from pimfast._derive.algebra import (
    add,
    assuming,
    both,
    choose,
    divisor_of,
    either,
    equal,
    linear,
    negation,
    tests_in,
)
from pimfast._derive.memory import (
    Blank,
    Choice,
    Contents,
    Copied,
    Place,
    Repeated,
    as_cells,
    merged,
    targets_of,
)
from pimfast._derive.terms import TRUE, UNDEFINED, ZERO, Term, constant, parts_of, unknown

Path = tuple[Term, ...]

_MOST_TESTS = 14
# A copy of up to so many bytes is one of a structure, and goes cell by cell.
_LONGEST_STRUCTURE = 1024
_FEW_ENTRIES = 8
LOST_POINTER = "memory that the derivation could not follow"


class Write(NamedTuple):
    """A write within a loop. One of a whole range has that `length`, and no size."""

    place: Place
    offset: Term
    size: int
    value: Term
    path: Path
    length: Term = ZERO


@dataclass(eq=False)
class State:
    path: Path
    memory: dict[Place, Contents]
    # Shared by all states of a run. It is None outside loops.
    writes: list[Write] | None = None

    def passing(self, *tests: Term) -> "State":
        added = (part for test in tests for part in tests_in(test) if part is not TRUE)
        return State((*self.path, *added), dict(self.memory), self.writes)

    def contents(self, place: Place) -> Contents:
        return self.memory.get(place) or place.initial

    def load(self, pointer: Term, size: int) -> Term:
        value = UNDEFINED
        for test, place, offset in reversed(targets_of(pointer)):
            own = self.contents(place).read(offset, size) if place else _lost(pointer)
            value = own if test is TRUE else choose(test, own, value)
        return assuming(value, self.path)

    def store(self, pointer: Term, size: int, value: Term) -> None:
        if value.operator == "packed":
            for start, own_size, part in parts_of(value):
                self.store(add(pointer, start), own_size, part)
            return
        for test, place, offset in targets_of(pointer):
            if place and not place.is_constant:
                for is_meant, own in _entries(place, offset, size):
                    holds = both(test, is_meant)
                    kept = value if holds is TRUE else self.contents(place).read(own, size)
                    self.write(place, own, size, choose(holds, value, kept))

    def write(self, place: Place, offset: Term, size: int, value: Term) -> None:
        old = self.contents(place)
        if offset.value is None:
            self.memory[place] = Repeated(offset, size, value, old)
        else:
            self.memory[place] = as_cells(old).written(offset.value, size, value)
        if self.writes is not None:
            self.writes.append(Write(place, offset, size, value, self.path))

    def copy(self, to: Term, origin: Term, length: Term) -> None:
        match targets_of(origin):
            case [(_, Place() as place, offset)]:
                source = self.contents(place)
            case [_, *_] as targets if all(place for _, place, _ in targets):
                source, offset = self._any_of(targets, length), ZERO
            case _:
                source, offset = Blank(_lost(origin)), ZERO
        cells = as_cells(source)
        is_small = length.value is not None and length.value <= _LONGEST_STRUCTURE
        if not (is_small and offset.value is not None and isinstance(cells.below, Blank)):
            self.fill(to, length, source, offset)
            return
        for start, size, value in cells.pieces(offset.value, length.value):
            if value is not UNDEFINED:
                self.store(add(to, start), size, value)

    def _any_of(self, targets: Sequence[tuple[Term, Place | None, Term]], length: Term) -> Contents:
        found: Contents = Blank(UNDEFINED)
        for test, place, offset in reversed(targets):
            assert place
            found = Choice(test, Copied(ZERO, length, self.contents(place), offset, found), found)
        return found

    def fill(self, to: Term, length: Term, source: Contents, origin: Term = ZERO) -> None:
        """Let a range hold other contents."""
        for test, place, offset in targets_of(to):
            if place and not place.is_constant:
                old = self.contents(place)
                is_all = offset is ZERO and length.low >= (place.size or 2**52)
                is_replaced = is_all and (origin is ZERO or isinstance(source, Blank))
                new = source if is_replaced else Copied(offset, length, source, origin, old)
                self.memory[place] = new if test is TRUE else Choice(test, new, old)
                if self.writes is not None:
                    value = source.value if isinstance(source, Blank) else UNDEFINED
                    self.writes.append(Write(place, offset, 0, value, self.path, length))

    def forget(self, pointer: Term, length: Term, cause: str) -> None:
        """Let a range hold what is not known."""
        self.fill(pointer, length, Blank(unknown(cause)))

    def forget_all(self, pointer: Term, cause: str) -> None:
        """Forget what an unknown function may write through a pointer.

        That is all of an array, but of a structure only the field, or all from its start.
        """
        for _, place, offset in targets_of(pointer) if pointer.has_address else ():
            if place and place.is_structure and offset is not ZERO:
                cell = as_cells(self.contents(place)).cells.get(offset.value)
                self.forget(add(place.address, offset), constant(cell[0] if cell else 8), cause)
            elif place and not place.function:
                self.forget(place.address, constant(place.size or 2**52), cause)


def _entries(place: Place, offset: Term, size: int) -> list[tuple[Term, Term]]:
    """Return the offsets that a write may reach, each with its test.

    Where comparisons pick one of a few entries, each entry stays a variable of its own.
    """
    is_few = 0 <= offset.low < offset.high < min(place.size or 0, _FEW_ENTRIES * size)
    is_picked = is_few and all(part.operator == "if" or part.is_test for part in linear(offset)[0])
    if not is_picked or divisor_of(offset) % size:
        return [(TRUE, offset)]
    starts = map(constant, range(int(offset.low), int(offset.high) + 1, size))
    return [(equal(offset, start), start) for start in starts]


def _lost(pointer: Term) -> Term:
    return unknown(pointer.cause or LOST_POINTER)


def joined(states: Sequence[State]) -> State:
    """Merge the states that meet at a block, those that parted last first."""
    waiting = list(states)
    while len(waiting) > 1:
        one, other = max(combinations(waiting, 2), key=lambda pair: _n_shared(*pair))
        waiting[waiting.index(one)] = _joined(one, other)
        waiting.remove(other)
    return waiting[0]


def shared_start(paths: Sequence[Path]) -> Path:
    alike = takewhile(lambda tests: len(set(tests)) == 1, zip(*paths, strict=False))
    return tuple(tests[0] for tests in alike)


def _n_shared(one: State, other: State) -> int:
    return len(shared_start([one.path, other.path]))


def _joined(one: State, other: State) -> State:
    n_shared = _n_shared(one, other)
    own, others = (both(*state.path[n_shared:]) for state in (one, other))
    # Either side's test tells them apart, and the shorter one reads better.
    test = min(own, negation(others), key=lambda each: (each.value is not None, each.length))
    memory = {
        place: merged(test, a, b) if a is not b else a
        for place in one.memory | other.memory
        for a, b in [(one.contents(place), other.contents(place))]
    }
    rest = either(own, others)
    state = State(one.path[:n_shared], memory, one.writes)
    return state if always_holds(rest) else state.passing(rest)


def always_holds(test: Term) -> bool:
    """Try every combination of the plain tests in a test, each as one bit of a long integer."""
    plain: list[Term] = []

    def collect(part: Term) -> None:
        if part.operator in ("and", "or"):
            for operand in part.operands:
                collect(operand)
        elif part not in plain and negation(part) not in plain:
            plain.append(part)

    if test.operator != "or" or test.length > 4000:
        return test is TRUE
    collect(test)
    if len(plain) > _MOST_TESTS:
        return False
    everything: int = 2**2 ** len(plain) - 1
    columns: dict[Term, int] = {part: everything // (2**2**n + 1) for n, part in enumerate(plain)}

    def rows_of(part: Term) -> int:
        if part.operator in ("and", "or"):
            join = int.__and__ if part.operator == "and" else int.__or__
            return reduce(join, map(rows_of, part.operands))
        return columns[part] if part in columns else everything ^ columns[negation(part)]

    return rows_of(test) == everything
