"""The values of one parameter for which PIM wins."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from pimfast._errors import InputError
from pimfast._io.checks import checked_number, checked_text
from pimfast._io.notes import Note
from pimfast._io.results import Result, Row
from pimfast._io.types import Floats, Mask
from pimfast._io.units import format_cell
from pimfast._limits import MAX_EXACT_INTEGER
from pimfast._place.decision_program import OPERATIONS
from pimfast._place.decisions import Decisions
from pimfast._place.variations import Variations

_SAMPLES_PER_DOUBLING = 8
_SAMPLES_PER_REFINEMENT = 16
_MOST_OPERATIONS = 10**9
# How far the search goes above the workload's own value. Loops make large values slow.
_REACH, _REACH_WITH_LOOPS = 2**20, 8

Stretches = tuple[tuple[float, float], ...]
Test = Callable[[Floats], Mask]
# Whether PIM wins, may win, and clearly wins.
_VERDICTS: tuple[Callable[[Decisions], Mask], ...] = (
    lambda found: found.pim_wins,
    lambda found: found.pim_wins | found.too_close_to_call,
    lambda found: found.pim_wins & ~found.too_close_to_call,
)


@dataclass(frozen=True)
class BreakEven(Result):
    """Where PIM wins as one parameter changes. Its table has a row for each stretch.

    Attributes:
        parameter: What was varied.
        pim_wins: The first and last value of each stretch in which PIM wins.
        searched: The least and the greatest value that was tried.
        includes_kernel_time: Whether PIM's time holds that of every kernel.
        pim_may_win: The stretches in which PIM wins, or the decision is too close to call.
        pim_clearly_wins: Those in which PIM wins, and it is not too close to call.
        notes: What the decision at `value` rests on, and where it extrapolates.
    """

    parameter: str
    pim_wins: Stretches
    searched: tuple[float, float]
    includes_kernel_time: bool
    pim_may_win: Stretches = ()
    pim_clearly_wins: Stretches = ()
    notes: tuple[Note, ...] = ()
    _device: str = field(default="PIM", repr=False)

    _DERIVED = ("value", "interval")

    @property
    def value(self) -> float | None:
        """The least value at which PIM wins, or None if the search found none."""
        return self.pim_wins[0][0] if self.pim_wins else None

    @property
    def interval(self) -> tuple[float | None, float | None]:
        """The least values at which PIM may win and clearly wins; None if the search found none."""
        may, clearly = self.pim_may_win, self.pim_clearly_wins
        return may[0][0] if may else None, clearly[0][0] if clearly else None

    def __str__(self) -> str:
        low, high = map(format_cell, self.searched)
        wins = f"wins {self._worded(self.pim_wins)}" if self.pim_wins else "never wins"
        verdict = f"{self._device} {wins}"
        caveat = "" if self.includes_kernel_time else ", without kernel time"
        found = f"Break-even of {self.parameter}: {verdict} (searched {low} to {high}{caveat})."
        if self.pim_may_win == self.pim_clearly_wins:
            return found
        clearly = self._worded(self.pim_clearly_wins) or "nowhere"
        return f"{found} It may win {self._worded(self.pim_may_win)}, and clearly wins {clearly}."

    def _worded(self, stretches: Stretches) -> str:
        return " and ".join(
            f"from {format_cell(first)} "
            + ("on" if last == self.searched[1] else f"to {format_cell(last)}")
            for first, last in stretches
        )

    def _rows(self) -> Iterable[Row]:
        return [{"parameter": self.parameter, "first": a, "last": b} for a, b in self.pim_wins]

    def _summary(self) -> str:
        return str(self)


def find_break_even(
    variations: Variations, name: str, low: float | None, high: float | None
) -> BreakEven:
    """Sample on a logarithmic scale, then narrow down each change of side."""
    own, problem = variations.value_of(checked_text("parameter", name)), variations.problem
    for label, end in (("low", low), ("high", high)):
        if end is not None:
            checked_number(label, end, "a number, such as 1e6", -math.inf)
    if problem.categories.get(name):
        raise InputError(f"{name} is a category, and has no break-even; name a size")
    reach = _REACH_WITH_LOOPS if problem.model.runner.has_loops else _REACH
    whole = all(float(value).is_integer() for value in (own, low or 0, high or 0))
    if low is None:
        low = 1 if whole else own / _REACH
    if high is None:
        high = max(own, low) * reach
        high = min(max(high, _MOST_OPERATIONS) if name == OPERATIONS else high, MAX_EXACT_INTEGER)
    if not 0 < low <= high <= MAX_EXACT_INTEGER:
        raise InputError(f"cannot search {name} from {low} to {high}; keep 0 < low <= high <= 2^53")
    count = math.ceil(_SAMPLES_PER_DOUBLING * math.log2(high / low)) + 1
    samples = np.append(np.geomspace(float(low), float(high), count), np.clip(own, low, high))
    step = variations.step_of(name) if whole else 0
    samples = _on_steps(
        np.clip(samples, math.ceil(low / step) * step, None) if step else samples, step
    )
    found = variations.decide({name: samples})
    wins, may_win, clearly_wins = (
        _stretches(partial(_test, variations, name, verdict), samples, verdict(found), step)
        for verdict in _VERDICTS
    )
    notes = variations.decide({name: np.array([wins[0][0]])}).notes if wins else ()
    searched = (int(samples[0]), int(samples[-1])) if whole else (float(low), float(high))
    has_kernels = problem.costs.includes_kernel_time
    return BreakEven(
        name, wins, searched, has_kernels, may_win, clearly_wins, notes, problem.device
    )


def _test(
    variations: Variations, name: str, verdict: Callable[[Decisions], Mask], samples: Floats
) -> Mask:
    return verdict(variations.decide({name: samples}))


def _stretches(test: Test, samples: Floats, holds: Mask, step: int) -> Stretches:
    ends = [samples[0]] if holds[0] else []
    for change in np.flatnonzero(holds[:-1] != holds[1:]):
        before, after = _narrow(test, samples[change], samples[change + 1], step)
        ends.append(before if holds[change] else after)
    if holds[-1]:
        ends.append(samples[-1])
    ends = [int(value) if step else float(value) for value in ends]
    return tuple(zip(ends[::2], ends[1::2], strict=True))


def _narrow(test: Test, low: float, high: float, step: int) -> tuple[float, float]:
    """Return two neighbouring values that differ in the test, as `low` and `high` do."""
    while high - low > (step or 1e-6 * high):
        samples = _on_steps(np.linspace(low, high, _SAMPLES_PER_REFINEMENT + 1), step)
        holds = test(samples)
        change = int(np.argmax(holds != holds[0]))
        low, high = samples[change - 1], samples[change]
    return low, high


def _on_steps(samples: Floats, step: int) -> Floats:
    """Round samples to multiples of `step`, unless that is 0, and drop repeats."""
    return np.unique((samples / step).round() * step if step else samples)
