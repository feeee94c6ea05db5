"""Choosing how a recursion is run, and how deep: call by call, as a chain, or level by level."""

from collections.abc import Callable, Sequence
from contextlib import suppress

from pimfast._derive.chains import TooDeep, chained_parameters
from pimfast._derive.events import terms_of
from pimfast._derive.flow import Flow
from pimfast._derive.loops import Context
from pimfast._derive.program import Function
from pimfast._derive.state import Path, State
from pimfast._derive.terms import UNDEFINED
from pimfast._derive.trees import A_RECURSION, LevelsInteract, Return
from pimfast._learn.hints import DATA

# A recursion is followed to so many levels beyond the deepest sample: a chain, and a tree.
_FURTHER_LEVELS, _FURTHER_BRANCHINGS, _MOST_LEVELS = 6, 2, 48
# A chain of more levels becomes loops.
_SHORT_CHAIN = 6


class Recursions:
    """With `unrolls`, a function that calls itself in several places is followed call by call."""

    def __init__(
        self, context: Context, flow_of: Callable[[Function], Flow], *, unrolls: bool
    ) -> None:
        self._context, self._flow_of, self._unrolls = context, flow_of, unrolls
        # The functions whose calls must be followed one by one.
        self._unrolled = set[Function]()
        # Those whose loops down and up left values unknown.
        self._unchained = set[Function]()

    def runs_by_levels(self, function: Function) -> bool:
        return function.n_own_calls > 1 and not (self._unrolls or function in self._unrolled)

    def follow(
        self,
        function: Function,
        state: State,
        downward: Callable[[State], Return],
        as_chain: Callable[[State], Return],
    ) -> Return:
        """Run a recursion from its outermost call, in the first way that suits it."""
        events, writes = self._context.findings.events, [] if state.writes is None else state.writes
        n_events, n_writes = len(events), len(writes)
        with suppress(TooDeep, LevelsInteract):
            return downward(state.passing())
        del events[n_events:], writes[n_writes:]
        if self._may_chain(function):
            result, after = as_chain(state.passing())
            terms = terms_of(events[n_events:]) + ([] if result is UNDEFINED else [result])
            if all(term.cause in ("", *DATA) for term in terms):
                return result, after
            del events[n_events:], writes[n_writes:]
            self._unchained.add(function)
        else:
            self._unrolled.add(function)
        return self.follow(function, state, downward, as_chain)

    def obstacle(self, function: Function, are_sampled: Sequence[bool], tests: Path) -> str:
        """Say why a further level cannot be followed, if it cannot.

        `are_sampled` tells for each level, this one too, whether any sample gets there. `tests`
        lead to it from the level above.
        """
        n_above = len(are_sampled) - 1
        if n_above > 1 and (cause := next((test.cause for test in tests if test.cause), "")):
            return cause
        lacks_samples = n_above > 1 and not all(map(self._context.samples.knows, tests))
        is_long = are_sampled[-1] and n_above > _SHORT_CHAIN
        if (lacks_samples or is_long) and self._may_chain(function):
            raise TooDeep(f"{function.ir.symbol} calls itself too deeply")
        if lacks_samples:
            return A_RECURSION
        is_deep = n_above >= _MOST_LEVELS and not self.is_beyond_reach(function, are_sampled)
        return "a deep recursion" if is_deep else ""

    def is_beyond_reach(self, function: Function, are_sampled: Sequence[bool]) -> bool:
        """Tell whether a level lies so far below the deepest sample that no workload gets there."""
        if self.runs_by_levels(function):
            return are_sampled.count(False) > _FURTHER_BRANCHINGS
        is_tree = function.n_own_calls > 1 or function in self._unrolled
        return are_sampled.count(False) > (0 if is_tree else _FURTHER_LEVELS)

    def _may_chain(self, function: Function) -> bool:
        flow = self._flow_of(function)
        return function not in self._unchained and bool(chained_parameters(function, flow))
