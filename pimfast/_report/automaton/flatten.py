"""The flat view of a region: calls as states, and guarded transitions between them.

The loop nest is laid out as a list of instructions. A transition is then a path through the list
from one state to the next, and its guard holds the tests on the way.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import starmap

from pimfast._api.description import Api
from pimfast._api.hardware import Hardware
from pimfast._errors import InputError
from pimfast._formula.expression import Expression, Name, Number, apply, negation, substitute
from pimfast._model.regions import Block, Branch, Call, Loop, Region, Step, value_in_one_run
from pimfast._report.automaton.guards import Logic

# Summed over all the partial paths that are tried.
MAX_TESTS = 30_000


@dataclass(frozen=True)
class State:
    """A call, or else a point without one: the start, the end, or the top of a loop."""

    name: str
    call: Call | None = None
    outside_region: bool = False


@dataclass(frozen=True)
class Transition:
    """Taken if all of `guard` hold, with the product of `chances`. It then sets the `indices`."""

    source: int
    target: int
    guard: tuple[Expression, ...] = ()
    chances: tuple[Expression, ...] = ()
    indices: Mapping[str, Expression] = field(default_factory=dict)


@dataclass(frozen=True)
class Automaton:
    """A region's states and transitions. The first state is the start, and the last the end."""

    api: Api
    region: Region
    states: tuple[State, ...]
    transitions: tuple[Transition, ...]


@dataclass
class _ConditionalJump:
    """Goes on if the condition holds, and otherwise jumps."""

    condition: Expression
    is_chance: bool = False
    otherwise: int = 0


@dataclass
class _Jump:
    target: int = 0


@dataclass(frozen=True)
class _SetIndex:
    index: str
    value: Expression


@dataclass(frozen=True)
class _Enter:
    state: int
    # What is known to hold there, and so need not be tested again.
    facts: tuple[Expression, ...]


def flatten(region: Region, machine: Hardware) -> Automaton:
    logic = Logic(region, machine)
    layout = _StateList(logic)
    layout.add_state(State("start"), ())
    for block, outside in ((region.setup, True), (region.body, False), (region.teardown, True)):
        layout.outside_region = outside
        layout.add_block(block, ())
    layout.add_state(State("end"), ())
    paths = list(_paths(layout, logic))
    transitions = (replace(path, guard=logic.shortened(path.guard, facts)) for path, facts in paths)
    return Automaton(machine.api, region, tuple(layout.states), tuple(transitions))


class _StateList:
    def __init__(self, logic: Logic) -> None:
        self._logic = logic
        self.code: list[_ConditionalJump | _Jump | _SetIndex | _Enter] = []
        self.states: list[State] = []
        self.outside_region = False

    def add_state(self, state: State, facts: tuple[Expression, ...]) -> None:
        self.code.append(_Enter(len(self.states), facts))
        self.states.append(state)

    def add_block(self, block: Block, facts: tuple[Expression, ...]) -> None:
        for step in block:
            match step:
                case Call():
                    self.add_state(State(step.label, step, self.outside_region), facts)
                case Branch():
                    self._add_branch(step, facts)
                case Loop():
                    self._add_loop(step, facts)

    def _add_branch(self, branch: Branch, facts: tuple[Expression, ...]) -> None:
        test, skip = _ConditionalJump(branch.guard.expression, branch.guard.approximate), _Jump()
        holds, fails = (test.condition,), (negation(test.condition),)
        self.code.append(test)
        self.add_block(branch.then, facts if test.is_chance else facts + holds)
        self.code.append(skip)
        test.otherwise = len(self.code)
        self.add_block(branch.otherwise, facts if test.is_chance else facts + fails)
        skip.target = len(self.code)

    def _add_loop(self, loop: Loop, facts: tuple[Expression, ...]) -> None:
        count, following = value_in_one_run(loop.count), apply("+", Name(loop.index), 1)
        enter, repeat = (
            _ConditionalJump(apply(">", count, 0)),
            _ConditionalJump(apply("<", following, count)),
        )
        facts += (enter.condition,)
        self.code += [enter, _SetIndex(loop.index, Number(0))]
        top = len(self.code)
        self.code += starmap(_SetIndex, loop.definitions.items())
        if not self._always_calls(loop.body):
            # Without a state here, one transition would have to skip any number of iterations.
            self.add_state(State(f"for {loop.index}"), facts)
        self.add_block(loop.body, facts)
        self.code += [repeat, _SetIndex(loop.index, following), _Jump(top)]
        enter.otherwise = repeat.otherwise = len(self.code)

    def _always_calls(self, block: Block) -> bool:
        def always(step: Step) -> bool:
            if isinstance(step, Branch):
                return self._always_calls(step.then) and self._always_calls(step.otherwise)
            if isinstance(step, Loop):
                runs = not step.count.approximate and self._logic.is_positive(step.count.expression)
                return runs and self._always_calls(step.body)
            return True

        return any(map(always, block))


def _paths(layout: _StateList, logic: Logic) -> Iterator[tuple[Transition, tuple[Expression, ...]]]:
    """Yield each possible way from one state to the next, and the facts at its source."""
    tests_left = MAX_TESTS
    for start, entered in enumerate(layout.code[:-1]):
        if not isinstance(entered, _Enter):
            continue
        pending = [(start + 1, Transition(entered.state, entered.state))]
        while pending:
            position, path = pending.pop()
            match layout.code[position]:
                case _Enter(target):
                    yield replace(path, target=target), entered.facts
                case _Jump(target):
                    pending.append((target, path))
                case _SetIndex(index, value):
                    indices = {**path.indices, index: substitute(value, path.indices)}
                    pending.append((position + 1, replace(path, indices=indices)))
                case _ConditionalJump() as test:
                    tests_left -= 1 + len(path.guard) + len(path.chances)
                    if tests_left < 0:
                        raise InputError("the automaton is too large to draw; print it as text")
                    pending += _sides(test, position, path, entered.facts, logic)


def _sides(
    test: _ConditionalJump,
    position: int,
    path: Transition,
    facts: tuple[Expression, ...],
    logic: Logic,
) -> Iterator[tuple[int, Transition]]:
    condition = substitute(test.condition, path.indices)
    if test.is_chance:
        yield test.otherwise, replace(path, chances=(*path.chances, apply("-", 1, condition)))
        yield position + 1, replace(path, chances=(*path.chances, condition))
        return
    for target, side in ((test.otherwise, negation(condition)), (position + 1, condition)):
        if not logic.implies((*facts, *path.guard), negation(side)):
            yield target, replace(path, guard=(*path.guard, side))
