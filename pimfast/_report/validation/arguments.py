"""Tallying the errors of predicted arguments, site by site."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np

from pimfast._api.hardware import Hardware
from pimfast._formula.formula import Formula
from pimfast._io.types import Value
from pimfast._model.made_calls import MadeCall
from pimfast._model.regions import Call
from pimfast._parse.traces import Run, Traces
from pimfast._report.validation.results import ArgumentAccuracy, Mismatch, relative_error

# A stated error is itself an estimate from few runs, so new runs get room beyond it.
_STATED_ERROR_FACTOR, _STATED_ERROR_MARGIN = 2, 0.01
# An estimate that is further off says nothing, whatever error it has declared.
_MAX_ALLOWED_ERROR = 0.5
_LOGGED_DIGITS = 1e-6
_CACHED_EVENTS = 2**14


@dataclass
class _ArgumentTally:
    estimates: tuple[Formula, ...]
    errors: Counter[float] = field(default_factory=Counter)
    worst: Mismatch | None = None
    max_error: float = 0.0

    def add(self, predicted: Value | None, traced: Value, run: Run, times: int) -> None:
        error = relative_error(predicted, traced)
        if isinstance(traced, float) and error < _LOGGED_DIGITS:
            error = 0.0
        self.errors[error] += times
        if error > self.max_error:
            self.max_error, self.worst = error, Mismatch(run.file, run.line, predicted, traced)

    def median_error(self) -> float:
        errors = sorted(self.errors)
        places = np.cumsum([self.errors[error] for error in errors])
        low, high = np.searchsorted(places, [(places[-1] + 1) // 2, places[-1] // 2 + 1])
        return float(errors[low] + errors[high]) / 2

    def allowed_error(self, max_error: float, *, is_count: bool) -> float | None:
        stated = [formula.error for formula in self.estimates if formula.error is not None]
        if len(stated) < len(self.estimates):
            # The count may follow from a probability, which promises nothing about one run.
            return None if is_count else max(max_error, _MAX_ALLOWED_ERROR)
        if not stated:
            return max_error
        declared = _STATED_ERROR_FACTOR * sum(stated) + _STATED_ERROR_MARGIN
        return max(max_error, min(declared, _MAX_ALLOWED_ERROR))


class ArgumentTallies:
    def __init__(self, traces: Traces, machine: Hardware) -> None:
        self._traces, self._machine = traces, machine
        self._logged = lru_cache(_CACHED_EVENTS)(self._read_event)
        self._tallies: dict[tuple[str, str, str, bool], _ArgumentTally] = {}

    def add_call(self, made: MadeCall, event: int, run: Run, times: int) -> None:
        names = self._machine.api.arguments
        for name, traced in self._logged(event).items():
            # Logged groups can be stale, and the model need not know an address or a counter.
            is_modelled = name in (made.call.arguments if name == names.groups else made.arguments)
            if is_modelled or name in (*names.payloads, names.single_bytes):
                tally = self._tally(made.call, name, tuple(_estimates_behind(made.call, name)))
                tally.add(self._predicted(made, name), traced, run, times)

    def add_count(
        self, call: Call, estimates: tuple[Formula, ...], predicted: int, traced: int, run: Run
    ) -> None:
        self._tally(call, "count", estimates).add(predicted, traced, run, 1)

    def results(self, max_error: float) -> Iterator[ArgumentAccuracy]:
        for (call, site, argument, approximate), tally in self._tallies.items():
            median, allowed = (
                tally.median_error(),
                tally.allowed_error(max_error, is_count=argument == "count"),
            )
            judged = median if approximate else tally.max_error
            yield ArgumentAccuracy(
                call,
                site,
                argument,
                n_compared=tally.errors.total(),
                n_exact=tally.errors[0.0],
                median_error=median,
                max_error=tally.max_error,
                approximate=approximate,
                allowed_error=allowed,
                passed=allowed is None or judged <= allowed,
                worst=tally.worst,
            )

    def _tally(self, call: Call, name: str, estimates: tuple[Formula, ...]) -> _ArgumentTally:
        key = (call.label, call.site, name, bool(estimates))
        return self._tallies.get(key) or self._tallies.setdefault(key, _ArgumentTally(estimates))

    def _predicted(self, made: MadeCall, name: str) -> Value | None:
        if name in made.arguments:
            return made.arguments[name]
        return self._machine.api.completed(made.arguments, self._machine.value_of).get(name)

    def _read_event(self, event: int) -> Mapping[str, Value]:
        row = np.array([event])
        cells = {name: c.take(row).tolist()[0] for name, c in self._traces.arguments.items()}
        return {name: cell for name, cell in cells.items() if cell is not None}


def _estimates_behind(call: Call, argument: str) -> Iterator[Formula]:
    """Yield the approximate formulas that an argument depends on, its own included."""
    # A size without a formula of its own follows from the others.
    needed = {argument} if argument in call.arguments else set(call.arguments)
    for name, formula in reversed(list(call.arguments.items())):
        if name in needed:
            needed |= {n.removeprefix("call.") for n in formula.names if n.startswith("call.")}
            if formula.approximate:
                yield formula
