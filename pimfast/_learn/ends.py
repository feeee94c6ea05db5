"""Learning how far into its memory a transfer reaches, which says what else is live below it."""

from dataclasses import replace

import numpy as np

from pimfast._formula.expression import Expression, Name, Number, apply, names_in
from pimfast._formula.formula import Formula, exact
from pimfast._formula.tree import Leaf
from pimfast._io.types import Floats
from pimfast._learn.exact import ExactFinder
from pimfast._learn.holding_out import found_without_some
from pimfast._learn.scope import Scope
from pimfast._learn.search import Budget, Wanted
from pimfast._learn.workloads import Integers
from pimfast._parse.traces import Traces

# No call depends on an offset, so these formulas have a small budget of their own.
_BUDGET = 60_000_000


class EndLearner:
    def __init__(self, traces: Traces) -> None:
        self._traces, self._finder = traces, ExactFinder(Budget(_BUDGET))

    def learn(self, events: Integers, scope: Scope, length: str) -> Formula | None:
        """Learn where a transfer of the argument `length` ends. Only a checked formula is kept."""
        columns = self._traces.arguments
        if (logged := columns.get(self._traces.api.arguments.offset)) is None or logged.words:
            return None
        offsets, lengths = logged.values[events], columns[length].values[events]
        if not np.isfinite(offsets + lengths).all():
            return None
        base = self._base_below(events[0], offsets.min()) if np.ptp(offsets) else 0
        if (offsets != _most_in_run(scope, offsets)).any():
            end = self._find(scope, _most_in_run(scope, offsets + lengths), base)
            return exact(end) if end else None
        offset, own = self._find(scope, offsets, base), Name(f"call.{length}")
        return exact(apply("+", offset, own) if offset != Number(0) else own) if offset else None

    def shifted(
        self, end: Formula, values: Floats, events: Integers, scope: Scope, length: str
    ) -> Formula | None:
        """Add the address of its symbol to an end that the code states, if the runs then agree."""
        columns = self._traces.arguments
        if (logged := columns.get(self._traces.api.arguments.offset)) is None or logged.words:
            return None
        ends = logged.values[events] + columns[length].values[events]
        bases = _most_in_run(scope, np.nan_to_num(ends)) - _most_in_run(scope, values)
        if np.ptp(bases) != 0:
            return None
        return (
            replace(end, tree=Leaf(apply("+", float(bases[0]), end.expression)))
            if bases[0]
            else end
        )

    def _find(self, scope: Scope, addresses: Floats, likely_base: float) -> Expression | None:
        if not np.ptp(addresses):
            return Number(float(addresses[0]))
        for base in dict.fromkeys([likely_base, 0.0]):
            found = found_without_some(Wanted(scope, addresses - base), self._finder)
            if found and names_in(found).isdisjoint(scope.counters):
                return apply("+", Number(base), found) if base else found
        return None

    def _base_below(self, event: int, address: float) -> float:
        """Return the highest address up to this one at which some site always begins.

        A program's own variables come first in memory, and shift all else by that constant.
        """
        traces, names = self._traces, self._traces.api.arguments
        offsets = traces.arguments[names.offset].values
        if memories := traces.arguments.get(names.memory):
            offsets = np.where(memories.values == memories.values[event], offsets, np.nan)
        least, most = np.full(len(traces.sites), np.inf), np.zeros(len(traces.sites))
        np.fmin.at(least, traces.event_sites, offsets)
        np.fmax.at(most, traces.event_sites, offsets)
        return float(most[(least == most) & (most <= address)].max(initial=0))


def _most_in_run(scope: Scope, values: Floats) -> Floats:
    most = np.zeros(scope.runs.max() + 1)
    np.maximum.at(most, scope.runs, values)
    return most[scope.runs]
