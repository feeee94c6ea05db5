"""Running a function that calls itself in several places, as one that divides and conquers does.

Following each call would take a copy of the function for every node of the tree. So its calls of
itself are put off, and then become one loop, whose index says which of them is meant. That takes
one copy for each level.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from pimfast._derive.algebra import add, both, choose, equal
from pimfast._derive.events import Event, Findings, LoopEvent, terms_of
from pimfast._derive.loops import Context
from pimfast._derive.memory import Cells, Place, merged
from pimfast._derive.state import State, shared_start
from pimfast._derive.terms import UNDEFINED, ZERO, Term, constant, unknown, variable

# A function's result, and the state after it unless it never returns.
Return = tuple[Term, State | None]
# It stands in for a function's call of itself, or gives None if that call is to be followed.
OwnCall = Callable[[Sequence[Term], State], Return | None]

A_RECURSION = "a recursion"
_MOST_ATTEMPTS = 3


class LevelsInteract(Exception):
    """A call's result or its writes matter to the SDK's calls, so each must be followed in turn."""


class Descent(NamedTuple):
    n_events_before: int
    arguments: Sequence[Term]
    state: State


@dataclass
class Level:
    """One call of such a function. `events` is the list that it adds to outside its own loops."""

    findings: Findings
    events: list[Event]
    # What its calls of itself are taken to return.
    result: Term
    descents: list[Descent] = field(default_factory=list)

    def put_off(self, arguments: Sequence[Term], state: State) -> Return | None:
        if self.events is not self.findings.events:
            return None
        self.descents.append(Descent(len(self.events), arguments, state.passing()))
        return self.result, state


def run_level(
    context: Context,
    entry: State,
    run_body: Callable[[State, OwnCall], Return],
    descend: Callable[[Sequence[Term], State], None],
) -> Return:
    """Run the function's body, and then through `descend` all its calls of itself at once."""
    events, born = context.findings.events, variable("").serial
    start, n_before, guess = entry.passing(), len(events), ZERO
    for _ in range(_MOST_ATTEMPTS):
        del events[n_before:]
        level = Level(context.findings, events, guess)
        result, after = run_body(start.passing(), level.put_off)
        if not (level.descents and after):
            return result, after
        changed = _changed(start, after, born)
        is_as_guessed = result in (guess, UNDEFINED) or (guess.cause and result.cause)
        if is_as_guessed and not changed:
            _add_loop(context, level, descend)
            own = events[n_before:]
            if own and all(term.cause != A_RECURSION for term in terms_of(own)):
                return result, after
        if is_as_guessed and not changed:
            break
        guess = guess if is_as_guessed else unknown(result.cause or A_RECURSION)
        for place, offset, length in changed:
            start.forget(add(place.address, offset), constant(length), A_RECURSION)
    raise LevelsInteract


def _changed(before: State, after: State, born: int) -> list[tuple[Place, int, int]]:
    """Return the ranges that outlive a call, and in which it leaves other values that are known."""
    ranges = []
    for place, contents in after.memory.items():
        if place.address.serial > born or contents is (old := before.contents(place)):
            continue
        cells = contents.cells if isinstance(contents, Cells) else {}
        for offset, (size, value) in cells.items():
            if value is not (former := old.read(constant(offset), size)) and not former.cause:
                ranges.append((place, offset, size))
        below = contents.below if isinstance(contents, Cells) else contents
        is_same_below = below is (old.below if isinstance(old, Cells) else old)
        if not is_same_below and not old.read(variable(""), 1).cause:
            ranges.append((place, 0, place.size or 2**52))
    return ranges


def _add_loop(
    context: Context, level: Level, descend: Callable[[Sequence[Term], State], None]
) -> None:
    """Replace the events from the first descent to the last by a loop over the descents."""
    events, descents = level.events, level.descents
    first, last = descents[0].n_events_before, descents[-1].n_events_before
    paths = [descent.state.path for descent in descents]
    shared = shared_start([*paths, *(event.path for event in events[first:last])])
    index = variable("part", (0, len(descents) - 1))
    context.samples.add_choice(index, paths)
    is_turn = [equal(index, constant(number)) for number in range(len(descents))]
    tests = [both(*path[len(shared) :]) for path in paths]
    (*_, (_, arguments, state)), test = descents, tests[-1]
    memory = dict(state.memory)
    for number, (_, own_arguments, own) in reversed(list(enumerate(descents[:-1]))):
        turn = is_turn[number]
        arguments = [choose(turn, *pair) for pair in zip(own_arguments, arguments, strict=True)]
        test = choose(turn, tests[number], test)
        for place in own.memory.keys() | memory.keys():
            pair = own.contents(place), memory.get(place) or place.initial
            memory[place] = pair[0] if pair[0] is pair[1] else merged(turn, *pair)
    context.findings.events = inner = list[Event]()
    try:
        descend(arguments, State(shared, memory, state.writes).passing(test))
    finally:
        context.findings.events = events
    body = [replace(event, path=event.path[len(shared) :]) for event in inner]
    for turn, one, other in zip(is_turn, descents, descents[1:], strict=False):
        between = events[one.n_events_before : other.n_events_before]
        body += [replace(event, path=(turn, *event.path[len(shared) :])) for event in between]
    count = constant(len(descents))
    events[first:last] = [LoopEvent(shared, index, count, body, count)] if body else []
