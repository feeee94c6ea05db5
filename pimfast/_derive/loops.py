"""Running a loop once, for any index.

A first look finds the cells that an iteration changes, gives each a fresh variable, and so sees how
each changes. From that come their values at any index, and the count. The body then runs again with
those values, which also checks them. A short loop without calls is simply run through.
"""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from pimfast._derive.algebra import add, both, less, negation, subtract
from pimfast._derive.arithmetic import Arithmetic
from pimfast._derive.arrays import IN_A_LOOP, Element, elements_in, forget_range, write_all
from pimfast._derive.closed_forms import Solution, always_assigned, count_while, solved
from pimfast._derive.events import Event, Findings, LoopEvent, terms_of, with_values
from pimfast._derive.folds import Recurrence, at, substituted
from pimfast._derive.integers import wrapped
from pimfast._derive.memory import OVERLAP, Blank, Place, targets_of
from pimfast._derive.samples import Samples
from pimfast._derive.state import Path, State, Write, joined
from pimfast._derive.terms import (
    FALSE,
    TRUE,
    UNDEFINED,
    ZERO,
    Term,
    constant,
    unknown,
    variable,
    within,
)
from pimfast._learn.hints import DATA

# A state that leaves a region, with the block that it goes to.
Exit = tuple[str, State]
Cell = tuple[Place, int, int]

# The iterations that a loop is run through for: without calls, and with calls that need it.
_MOST_PLAIN_ITERATIONS, _MOST_CALLING_ITERATIONS = 200, 32
_SHORT_COUNT = 24
_MOST_LOOKS = 6
_POINTER_B = 8


class Pass(NamedTuple):
    """What one run of a loop's body did."""

    exits: list[Exit]
    # The state in which the next iteration begins, if one does.
    latch: State | None
    events: list[Event]
    writes: list[Write]
    rejections: list[Path]


@dataclass
class Context:
    """What all loops of a run share."""

    findings: Findings
    samples: Samples
    arithmetic: Arithmetic
    # Whether some loop around is only being looked at.
    is_looking: bool = False


class LoopRun:
    """`run_body` runs one iteration. `stored` are cells that the body is known to write.

    No iteration reads what an earlier one left in the `dead` places.
    """

    def __init__(
        self,
        context: Context,
        run_body: Callable[[State], tuple[list[Exit], list[State]]],
        entry: State,
        stored: Iterable[Cell],
        dead: Collection[Place],
    ) -> None:
        self._context, self._run_body, self._entry = context, run_body, entry
        self._depth, self._index = len(entry.path), variable("i", (0, float("inf")))
        # Places that are newer than this belong to one iteration.
        self._born = self._index.serial
        self._variables: dict[Cell, Term] = {}
        self._values: Mapping[Term, Term] = {}
        self._arrays: list[Write] = []
        self._elements: list[Element] = []
        # The variables that outgrow exact numbers unless each step wraps them, as a hash does.
        self._wrapping = set[Term]()
        self._dead, self._has_guessed = dead, False
        for cell in stored:
            self._add_variable(cell, UNDEFINED)

    def exits(self, *, seems_single: bool) -> list[Exit]:
        if seems_single and (exits := self._run_through(2, may_branch=True)) is not None:
            return exits
        look, solution = self._look()
        count = self._count(look, solution)
        if not look.events and (exits := self._run_plainly(count, solution)) is not None:
            return exits
        self._elements = [*elements_in(self._arrays, self._entry, solution.values, self._index)]
        if self._elements:
            look, solution = self._look()
            count = self._count(look, solution)
        last, index, count = self._for_any_index(look, solution, count)
        if (
            last.events
            and (_has_unknown(last.events) or count.cause)
            and not self._context.is_looking
        ):
            may_end = count.high <= _SHORT_COUNT or count.cause not in ("", *DATA)
            exits = self._run_through(_MOST_CALLING_ITERATIONS, may_branch=may_end)
            if exits is not None:
                return exits
        return self._leave(last, index, count)

    def exits_in_general(self) -> tuple[list[Exit], Term]:
        """Never run through the loop, so that `state_at` can follow. Also return its count."""
        look, solution = self._look()
        last, self._index, count = self._for_any_index(look, solution, self._count(look, solution))
        return self._leave(last, self._index, count), count

    def state_at(self, index: Term) -> State:
        """Return the state in which an iteration began."""
        values = substituted([*self._values.values()], {self._index: index})
        return self._start(dict(zip(self._values, values, strict=True)), self._arrays)

    def _run_plainly(self, count: Term, solution: Solution) -> list[Exit] | None:
        """Run through a loop without calls, if it is short or its count has no closed form."""
        atoms = (atom for value in solution.values.values() for atom in value.atoms)
        makes_a_list = any(a.operator == "address" and a.serial > self._born for a in atoms)
        is_short = count.high <= _SHORT_COUNT and (count.value is not None or makes_a_list)
        if not (is_short or count.cause or count.has_address or count.operator == "repeat"):
            return None
        return self._run_through(_MOST_PLAIN_ITERATIONS, may_branch=is_short, may_call=False)

    def _pass(self, state: State) -> Pass:
        findings = self._context.findings
        outer = findings.events, findings.rejections
        findings.events, findings.rejections, state.writes = [], [], []
        writes = state.writes
        try:
            exits, latches = self._run_body(state)
            own = [write for write in writes if write.place.address.serial < self._born]
            latch = joined(latches) if latches else None
            return Pass(exits, latch, findings.events, own, findings.rejections)
        finally:
            findings.events, findings.rejections = outer

    def _run_through(
        self, most_iterations: int, *, may_branch: bool, may_call: bool = True
    ) -> list[Exit] | None:
        """Run each iteration in turn, or return None if they are too many or still not known."""
        passes, state = list[Pass](), self._entry.passing()
        for _ in range(most_iterations):
            # Whatever earlier iterations made outlives them, so their writes count too.
            self._born, born = variable("").serial, self._born
            passes.append(own := self._pass(state))
            self._born = born
            is_useless = most_iterations > 2 and _has_unknown(own.events)
            has_branched = own.latch and own.exits
            if is_useless or (has_branched and not may_branch) or (own.events and not may_call):
                return None
            if own.latch is None:
                break
            state = own.latch
        else:
            return None
        for own in passes:
            self._context.findings.events += own.events
            self._context.findings.rejections += own.rejections
            if self._entry.writes is not None:
                self._entry.writes += own.writes
        exits = [each for own in passes for each in own.exits]
        return [(label, replace(state, writes=self._entry.writes)) for label, state in exits]

    def _add_variable(self, cell: Cell, stored: Term) -> bool:
        """Give a cell a variable, unless it has a fitting one. Tell whether it got one."""
        if cell[0] in self._dead:
            return False
        is_whole = stored.is_whole and self._value_in(self._entry, cell).is_whole
        if cell in self._variables and (is_whole or not self._variables[cell].is_whole):
            return False
        name = cell[0].name if not cell[1] and not cell[0].is_structure else ""
        self._variables[cell] = variable(name, is_whole=is_whole)
        return True

    def _value_in(self, state: State, cell: Cell) -> Term:
        return state.contents(cell[0]).read(constant(cell[1]), cell[2])

    def _base_of(self, cell: Cell) -> Term:
        """Return the address that a pointer starts from. Its variable is then its offset."""
        match targets_of(first := self._value_in(self._entry, cell)):
            case [(_, Place() as place, _)] if first.has_address:
                return place.address
        return ZERO

    def _start(self, values: Mapping[Term, Term], arrays: Iterable[Write]) -> State:
        state = replace(self._entry.passing(), writes=None)
        for write in arrays:
            forget_range(state, write)
        for element in self._elements:
            element.reveal(state, self._entry, values)
        for cell, own in self._variables.items():
            value, base = values.get(own, own), self._base_of(cell)
            state.write(
                cell[0], constant(cell[1]), cell[2], value if base is ZERO else add(base, value)
            )
        return state

    def _look(self, *, is_hopeful: bool = True, may_guess: bool = True) -> tuple[Pass, Solution]:
        """Run the body with variables in all cells that it changes, and solve for those."""
        context = self._context
        outer = context.is_looking, context.arithmetic.is_hopeful
        context.is_looking, context.arithmetic.is_hopeful = True, is_hopeful
        try:
            for _ in range(_MOST_LOOKS):
                # An array's other fields may bound the loop, so a look keeps what is in its cells.
                arrays = (
                    w
                    for w in self._arrays
                    if not w.place.is_structure or w.offset.value is not None
                )
                look = self._pass(self._start({}, arrays))
                if not self._note_writes(look):
                    break
        finally:
            context.is_looking, context.arithmetic.is_hopeful = outer
        recurrences = [*self._recurrences(look, {})]
        guessed = always_assigned(recurrences) if may_guess and look.events else recurrences
        self._has_guessed = guessed != recurrences
        return look, solved(guessed, self._index)

    def _note_writes(self, look: Pass) -> bool:
        """Take in what an iteration wrote, and tell whether any of it was new."""
        known = {write.place for write in self._arrays}
        self._arrays = [write for write in look.writes if not _is_to_cell(write)]
        arrays = {write.place for write in self._arrays}
        cells = [(_cell_of(write), write.value) for write in look.writes if _is_to_cell(write)]
        changed = (pair for pair in cells if pair[1] is not self._value_in(self._entry, pair[0]))
        are_new = [self._add_variable(cell, value) for cell, value in changed]
        # An array's first element looks like a variable until its index has become one.
        elements = {cell for cell in self._variables if cell[0] in arrays} - dict(cells).keys()
        for cell in elements:
            del self._variables[cell]
        return any(are_new) or bool(elements) or not arrays <= known

    def _recurrences(self, look: Pass, values: Mapping[Term, Term]) -> Iterable[Recurrence]:
        latch = look.latch or self._entry
        for cell, own in self._variables.items():
            ends, base = (
                [self._value_in(s, cell) for s in (self._entry, latch)],
                self._base_of(cell),
            )
            first, successor = (end if base is ZERO else subtract(end, base) for end in ends)
            if first is UNDEFINED and own in successor.atoms:
                first = ZERO  # A program does not rely on what it has not written yet.
            if own in self._context.arithmetic.unsigned and isinstance(first.value, int):
                first = wrapped(first, 8 * cell[2], False)
            if own in self._wrapping:
                successor = wrapped(successor, 8 * cell[2], False)
            yield Recurrence(own, first, successor)
        yield from (element.recurrence(latch, values) for element in self._elements)

    def _count(self, look: Pass, solution: Solution) -> Term:
        """Return the index of the iteration in which the loop is left."""
        if not look.latch:
            return ZERO
        tests, samples = look.latch.path[self._depth :], self._context.samples
        count = count_while(tests, self._index, solution)
        if not any(part.operator == "repeat" for part in within([count])):
            return count
        entered = [
            test
            for test in self._entry.path
            if not (test.cause or test.has_address) and samples.may_guard(test, count)
        ]
        return count_while(tests, self._index, solution, entered)

    def _for_any_index(
        self, look: Pass, solution: Solution, count: Term
    ) -> tuple[Pass, Term, Term]:
        """Return a pass in which only the index is a variable, that index, and its last value."""
        if self._context.is_looking:
            self._values = solution.values
            return _with_values(look, solution.values, self._variables), self._index, count
        is_hopeful = True
        for _ in range(_MOST_LOOKS):
            index = variable(self._name_of_index(solution), (0, max(count.high, 1)))
            self._context.samples.add_index(index, count)
            own = substituted([*solution.values.values()], {self._index: index})
            self._values = dict(zip(solution.values, own, strict=True))
            arrays = _with_values(look._replace(exits=[]), self._values, ()).writes
            last = self._pass(self._start(self._values, (w for w in arrays if not _is_to_cell(w))))
            wrong = self._refuted(last, index)
            has_count = self._confirms(last, index, count)
            if not wrong and has_count:
                break
            if is_hopeful:
                # First the guess goes, if there was one, and then the hope that nothing wraps.
                is_hopeful = self._has_guessed
                look, solution = self._look(is_hopeful=is_hopeful, may_guess=False)
                count = self._count(look, solution)
            else:
                solution.values.update({own: unknown(IN_A_LOOP) for own in wrong})
                count = count if has_count else unknown(IN_A_LOOP)
        return last, index, count

    def _name_of_index(self, solution: Solution) -> str:
        return str(
            next((v.detail for v, value in solution.values.items() if value is self._index), "")
        )

    def _refuted(self, last: Pass, index: Term) -> list[Term]:
        """Return the variables whose next value is not the one that their solution gives."""
        if last.latch is None:
            return []
        samples, path = self._context.samples, last.latch.path
        actual = {each.variable: each.successor for each in self._recurrences(last, self._values)}
        stated = substituted([self._values[own] for own in actual], {index: add(index, 1)})
        outgrown = [
            own
            for (_, _, size), own in self._variables.items()
            if size < _POINTER_B and own.is_whole and samples.is_inexact(self._values[own], path)
        ]
        self._wrapping.update(outgrown)
        return outgrown + [
            own
            for (own, one), other in zip(actual.items(), stated, strict=True)
            if not other.cause and not (one.has_address or other.has_address or one is UNDEFINED)
            if samples.differ(one, other, path)
        ]

    def _confirms(self, last: Pass, index: Term, count: Term) -> bool:
        """Tell whether the loop goes on just while its index is below the count."""
        goes_on = both(*last.latch.path[self._depth :]) if last.latch else FALSE
        samples, is_below = self._context.samples, less(index, count)
        return bool(count.cause) or not samples.differ(goes_on, is_below, self._entry.path)

    def _leave(self, last: Pass, index: Term, count: Term) -> list[Exit]:
        findings = self._context.findings
        if last.events:
            findings.events.append(self._event(last, index, count))
        findings.rejections += [(*substituted(path, {index: ZERO}),) for path in last.rejections]
        if not self._context.is_looking:
            for own, value in self._values.items():
                findings.names.setdefault(value, own.detail) if own.detail else None
        exits, not_earlier = [], list[Term]()
        for number, (label, state) in enumerate(last.exits):
            test = at(both(*state.path[self._depth :]), index, count)
            is_taken = TRUE if number == len(last.exits) - 1 else test
            if is_taken is not FALSE and FALSE not in not_earlier:
                after = self._entry.passing(*not_earlier, is_taken)
                self._fill_in(after, state, last, index, count)
                exits.append((label, after))
            not_earlier.append(negation(test))
        return exits

    def _fill_in(self, after: State, leaving: State, last: Pass, index: Term, count: Term) -> None:
        """Write what all iterations have left into the state after the loop."""
        for place in leaving.memory.keys() - after.memory.keys():
            if place.address.serial > self._born:
                after.memory[place] = Blank(unknown(IN_A_LOOP))
        arrays = [write for write in last.writes if not _is_to_cell(write)]
        write_all(after, arrays, index, count, self._depth)
        cells = dict.fromkeys([*self._variables, *map(_cell_of, filter(_is_to_cell, last.writes))])
        values = substituted([self._value_in(leaving, cell) for cell in cells], {index: count})
        for cell, value in zip(cells, values, strict=True):
            if value is UNDEFINED and cell[0] in self._dead:
                continue
            after.write(cell[0], constant(cell[1]), cell[2], value)
            if (
                cell in self._variables
                and self._variables[cell].detail
                and not self._context.is_looking
            ):
                self._context.findings.names.setdefault(value, self._variables[cell].detail)

    def _event(self, last: Pass, index: Term, count: Term) -> LoopEvent:
        """Return the loop of the iterations that make calls, without the tests that it implies."""
        paths = [event.path[self._depth :] for event in last.events]
        going_on = last.latch.path[self._depth :] if last.latch else ()
        first = [test for test in going_on if all(test in path for path in paths)]
        later = [test for test in going_on if test not in first]

        def n_calling(first: Sequence[Term], later: Sequence[Term]) -> Term:
            passes_first = at(both(*first), index, count)
            return add(count, passes_first) if later or not last.latch else count

        likely = n_calling(first, later)
        if count.cause:
            known = [test for test in going_on if not test.cause]
            bound = count_while(known, index, Solution({}, []))
            likely = bound if all(test in first for test in known) else add(bound, 1)
        body = [
            replace(event, path=tuple(test for test in path if test not in first))
            for event, path in zip(last.events, paths, strict=True)
        ]
        return LoopEvent(self._entry.path, index, n_calling(first, later), body, likely)


def _is_to_cell(write: Write) -> bool:
    return bool(write.size) and write.offset.value is not None


def _cell_of(write: Write) -> Cell:
    return write.place, write.offset.value, write.size


def _has_unknown(events: Sequence[Event]) -> bool:
    return any(term.cause in (IN_A_LOOP, OVERLAP) for term in terms_of(events))


def _with_values(look: Pass, values: Mapping[Term, Term], held: Iterable[Cell]) -> Pass:
    """Replace the variables in a pass, as far as leaving the loop reads them.

    `held` are the cells that were given the variables.
    """

    def changed(state: State) -> State:
        new = State((*substituted(state.path, values),), dict(state.memory))
        for place, offset, size in cells:
            value = state.contents(place).read(constant(offset), size)
            new.write(place, constant(offset), size, substituted([value], values)[0])
        return new

    def changed_write(write: Write) -> Write:
        offset, value, length, *path = substituted(
            [write.offset, write.value, write.length, *write.path], values
        )
        return Write(write.place, offset, write.size, value, (*path,), length)

    cells = dict.fromkeys([*held, *map(_cell_of, filter(_is_to_cell, look.writes))])
    writes = [write if _is_to_cell(write) else changed_write(write) for write in look.writes]
    events = [with_values(event, values) for event in look.events]
    exits = [(label, changed(state)) for label, state in look.exits]
    return Pass(exits, look.latch and changed(look.latch), events, writes, [])
