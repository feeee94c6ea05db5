"""The functions through which an SDK's stand-in reports its calls. aspects/derivation has them."""

from collections.abc import Callable, Mapping
from functools import partial

from pimfast._api.hardware import Hardware
from pimfast._derive.algebra import choose, either, negation
from pimfast._derive.errors import Underivable
from pimfast._derive.events import CallEvent
from pimfast._derive.execution import Execution, Invocation
from pimfast._derive.memory import Blank, Place, targets_of
from pimfast._derive.state import State
from pimfast._derive.terms import UNDEFINED, ZERO, Term, constant, made, unknown
from pimfast._derive.texts import Texts
from pimfast._learn.hints import HOLE, THE_DEVICE

_MOST_CALLS = 1500


class StandIns:
    """`widths` has the parameters that size a set, by their names."""

    def __init__(self, texts: Texts, machine: Hardware, widths: Mapping[str, Term]) -> None:
        self._texts, self._machine, self._widths = texts, machine, widths
        self._shadows: dict[tuple[Place, Place | None], Place] = {}
        self.execution: Execution

    @property
    def functions(self) -> dict[str, Callable[[Invocation, State], Term]]:
        return {
            "pimfast_call": self._call,
            "pimfast_number": self._number,
            "pimfast_word": self._word,
            "pimfast_token": partial(self._word, prefix=HOLE),
            "pimfast_machine": self._of_machine,
            "pimfast_all_units": self._all_units,
            "pimfast_overwrite": self._overwrite,
            "pimfast_is_null": self._is_null,
            "pimfast_shadow": self._shadow,
            "pimfast_send": self._mark,
            "pimfast_doubt": self._doubt,
        }

    def _text(self, pointer: Term, state: State) -> str:
        return self._texts.read(pointer, state)[0][1] or ""

    @property
    def _event(self) -> CallEvent:
        event = self.execution.findings.events[-1]
        assert isinstance(event, CallEvent)
        return event

    def _call(self, call: Invocation, state: State) -> Term:
        events = self.execution.findings.events
        if len(events) >= _MOST_CALLS:
            raise Underivable(f"it has more than {_MOST_CALLS} calls outside loops")
        name = self._text(call.arguments[0], state)
        events.append(CallEvent(state.path, name, self.execution.source_lines()))
        return UNDEFINED

    def _number(self, call: Invocation, state: State) -> Term:
        name, value = call.arguments
        is_number = value.is_whole and value.operator != "packed" and not value.has_address
        self._event.numbers[self._text(name, state)] = (
            value if is_number else unknown(value.cause or "an address")
        )
        return UNDEFINED

    def _word(self, call: Invocation, state: State, prefix: str = "") -> Term:
        cases = self._texts.read(call.arguments[1], state)
        if all(text and not test.cause for test, text in cases):
            words = tuple((test, f"{prefix}{text}") for test, text in cases)
            self._event.words[self._text(call.arguments[0], state)] = words
        return UNDEFINED

    def _of_machine(self, call: Invocation, state: State) -> Term:
        name, facts = self._text(call.arguments[0], state), self._machine.api.machine
        is_of_one = name in (facts.units_function, facts.groups_function)
        return self._applied(name, *call.arguments[1 : 2 if is_of_one else 3])

    def _applied(self, function: str, *operands: Term) -> Term:
        machine, facts, first = self._machine, self._machine.api.machine, operands[0]
        if function == facts.groups_function and first.operator == facts.units_function:
            return first.operands[0]
        if function in (facts.units_function, facts.groups_function):
            convert = (
                machine.units_in_groups
                if function == facts.units_function
                else machine.groups_for_units
            )
            ends = convert([min(max(end, 0), 2**40) for end in (first.low, first.high)])
            return made(function, operands, (int(ends[0]), int(ends[1])))
        most = max(machine.group_sizes) if function == facts.share_function else first.high
        return made(function, operands, (0, most))

    def _all_units(self, call: Invocation, state: State) -> Term:
        """Return what a program gets that takes the whole machine."""
        names, facts = self._machine.api.arguments, self._machine.api.machine
        if names.groups in self._widths and names.units not in self._widths:
            return self._applied(facts.units_function, self._widths[names.groups])
        return self._widths.get(names.units) or constant(self._machine.n_units)

    def _overwrite(self, call: Invocation, state: State) -> Term:
        state.forget_all(call.arguments[0], THE_DEVICE)
        for _, place, _ in targets_of(call.arguments[0]):
            for other in place.stands_for if place else ():
                state.forget_all(other.address, THE_DEVICE)
        return UNDEFINED

    def _is_null(self, call: Invocation, state: State) -> Term:
        is_null = negation(either(*(test for test, *_ in targets_of(call.arguments[0]))))
        return ZERO if is_null.cause else is_null

    def _shadow(self, call: Invocation, state: State) -> Term:
        """Return memory, zero at first, that belongs to a table and to the place of a pointer."""
        pointer, table = call.arguments
        found = UNDEFINED
        for test, place, _ in reversed(targets_of(pointer) or [(ZERO, None, ZERO)]):
            key = table.detail, place
            if place is None and pointer.value is None:
                return unknown(pointer.cause or "a handle that the derivation could not follow")
            if key not in self._shadows:
                self._shadows[key] = Place("", lambda: Blank(ZERO))
                # A loop must see it as old as its place, or as its table.
                self._shadows[key].address.serial = (place or table.detail).address.serial
            found = (
                choose(test, self._shadows[key].address, found)
                if found is not UNDEFINED
                else self._shadows[key].address
            )
        return found

    def _doubt(self, call: Invocation, state: State) -> Term:
        self.execution.findings.doubts.append(self._text(call.arguments[0], state))
        return UNDEFINED

    def _mark(self, call: Invocation, state: State) -> Term:
        self.execution.findings.doubts.append("it marks regions, repetitions or kernels")
        return UNDEFINED
