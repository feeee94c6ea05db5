"""Running a function of which each call makes at most one further call of itself.

It becomes two loops. The first goes down, and runs what stands before the call. The second comes
back up, and runs what stands after it.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

from pimfast._derive.algebra import add, less, negation, subtract
from pimfast._derive.errors import Underivable
from pimfast._derive.flow import Flow
from pimfast._derive.loops import Context, Exit, LoopRun
from pimfast._derive.memory import Place
from pimfast._derive.program import Function
from pimfast._derive.state import Path, State, joined
from pimfast._derive.terms import UNDEFINED, ZERO, Term, variable
from pimfast._derive.trees import OwnCall, Return

# It runs the function on some arguments, and lets an `OwnCall` stand in for its call of itself.
RunFunction = Callable[[Sequence[Term], State, OwnCall], Return]

_WORD_B = 8


class TooDeep(Underivable):
    """A function that could run as a chain has called itself too often."""


def chained_parameters(function: Function, flow: Flow) -> list[tuple[str, int]]:
    """Return the parameters' names and sizes, or nothing if the function is no chain."""
    calls = [
        (block.label, own)
        for block in function.ir.blocks
        for raw, own in zip(block.instructions, function.blocks[block.label], strict=True)
        if function.is_own_call(raw)
    ]
    labels = {label for label, _ in calls}
    if not calls or len(labels) < len(calls) or any(labels & flow.after(x) for x in labels):
        return []
    pairs = zip(function.ir.parameters, calls[0][1].types, strict=False)
    return [(name[1:], own.size) for name, own in pairs]


class Chain:
    """`parameters` are the function's, each with its name and its size in bytes."""

    def __init__(
        self, context: Context, run_function: RunFunction, parameters: Sequence[tuple[str, int]]
    ) -> None:
        self._context, self._run_function = context, run_function
        self._slots = [(Place(name).address, size) for name, size in parameters]
        self._result, self._n_returns = Place(""), Place("")

    def run(self, arguments: Sequence[Term], entry: State) -> Return:
        self._pass_on(arguments, entry)
        descent = LoopRun(self._context, self._go_down, entry, (), ())
        exits, depth = descent.exits_in_general()
        if not exits:
            return UNDEFINED, None
        bottom = joined([state for _, state in exits])
        bottom.store(self._n_returns.address, _WORD_B, ZERO)

        def go_up(state: State) -> tuple[list[Exit], list[State]]:
            n_returns = state.load(self._n_returns.address, _WORD_B)
            goes_on = less(n_returns, depth)
            earlier = descent.state_at(subtract(add(depth, -1), n_returns))
            after = self._resume(earlier, state.passing(goes_on))
            if after:
                after.store(self._n_returns.address, _WORD_B, add(n_returns, 1))
            return [("", state.passing(negation(goes_on)))], [after] if after else []

        exits, _ = LoopRun(self._context, go_up, bottom, (), ()).exits_in_general()
        top = joined([state for _, state in exits])
        return self._result_in(top), top

    def _pass_on(self, arguments: Sequence[Term], state: State) -> None:
        for (slot, size), value in zip(self._slots, arguments, strict=True):
            state.store(slot, size, value)

    def _result_in(self, state: State) -> Term:
        return state.load(self._result.address, _WORD_B)

    def _run_level(self, state: State, own_call: OwnCall) -> State | None:
        arguments = [state.load(slot, size) for slot, size in self._slots]
        result, after = self._run_function(arguments, state, own_call)
        if after and result is not UNDEFINED:
            after.store(self._result.address, _WORD_B, result)
        return after

    def _go_down(self, state: State) -> tuple[list[Exit], list[State]]:
        latches = []

        def stop(arguments: Sequence[Term], calling: State) -> Return:
            self._pass_on(arguments, calling)
            latches.append(calling)
            return UNDEFINED, None

        after = self._run_level(state, stop)
        return [("", after)] if after else [], latches

    def _resume(self, earlier: State, now: State) -> State | None:
        """Run the rest of a level. Its start runs again first, to restore its variables."""
        events, born = self._context.findings.events, variable("").serial
        n_before, depth = len(events), len(now.path)
        _, latches = self._go_down(State(now.path, dict(earlier.memory), []))
        del events[n_before:]
        if not latches:
            return None
        # The level did call itself, so these tests hold, and need not be stated.
        passed, resumed = joined(latches).path[depth:], list[Path]()

        def come_back(_: Sequence[Term], calling: State) -> Return:
            events[n_before:] = [
                event
                for event in events[n_before:]
                if any(event.path[: len(path)] == path for path in resumed)
            ]
            resumed.append(calling.path)
            own = {p: held for p, held in calling.memory.items() if p.address.serial > born}
            return self._result_in(now), State(calling.path, now.memory | own, now.writes)

        def unstated(path: Path) -> Path:
            return (*path[:depth], *(test for test in path[depth:] if test not in passed))

        after = self._run_level(State((*now.path, *passed), dict(earlier.memory), []), come_back)
        events[n_before:] = [replace(each, path=unstated(each.path)) for each in events[n_before:]]
        return after and State(unstated(after.path), after.memory, now.writes)
