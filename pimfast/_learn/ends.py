"""Learning how far into its memory a transfer reaches, which says what else is live below it."""

import numpy as np

from pimfast._formula.expression import Expression, Name, Number, apply, names_in
from pimfast._formula.formula import Formula, exact
from pimfast._io.types import Floats
from pimfast._learn.exact import ExactFinder
from pimfast._learn.holding_out import found_without_some
from pimfast._learn.scope import Scope
from pimfast._learn.search import Budget, Target
from pimfast._learn.workloads import Integers
from pimfast._parse.traces import Traces

# No call depends on an offset, so these formulas have a small budget of their own.
_BUDGET = 60_000_000


class EndLearner:
    def __init__(self, traces: Traces) -> None:
        self._traces, self._finder = traces, ExactFinder(Budget(_BUDGET))

    def learn(self, events: Integers, scope: Scope, length: str) -> Formula | None:
        """`length` is the call's argument with its bytes. Only a checked formula is kept."""
        columns = self._traces.arguments
        if (logged := columns.get(self._traces.api.arguments.offset)) is None or logged.words:
            return None
        offsets, lengths = logged.values[events], columns[length].values[events]
        if not np.isfinite(offsets + lengths).all():
            return None
        if (offsets == _most_in_run(scope, offsets)).all():
            offset = self._find(scope, offsets)
            own = Name(f"call.{length}")
            return offset and exact(own if offset == Number(0) else apply("+", offset, own))
        end = self._find(scope, _most_in_run(scope, offsets + lengths))
        return end and exact(end)

    def _find(self, scope: Scope, addresses: Floats) -> Expression | None:
        """A program's own variables come first in memory, and shift all else by a constant."""
        if not np.ptp(addresses):
            return Number(float(addresses[0]))
        for base in dict.fromkeys([self._base_below(addresses.min()), 0.0]):
            found = found_without_some(Target(scope, addresses - base), self._finder)
            if found and names_in(found).isdisjoint(scope.counters):
                return apply("+", Number(base), found) if base else found
        return None

    def _base_below(self, address: float) -> float:
        """Return the highest address up to this one at which some site always begins."""
        traces = self._traces
        offsets = traces.arguments[traces.api.arguments.offset].values
        least, most = np.full(len(traces.sites), np.inf), np.zeros(len(traces.sites))
        np.fmin.at(least, traces.event_sites, offsets)
        np.fmax.at(most, traces.event_sites, offsets)
        return float(most[(least == most) & (most <= address)].max(initial=0))


def _most_in_run(scope: Scope, values: Floats) -> Floats:
    most = np.zeros(scope.runs.max() + 1)
    np.maximum.at(most, scope.runs, values)
    return most[scope.runs]
