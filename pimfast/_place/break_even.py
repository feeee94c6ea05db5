"""The values of one parameter for which PIM wins."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from pimfast._errors import InputError
from pimfast._io.checks import checked_number, checked_text
from pimfast._io.results import Result, Row
from pimfast._io.units import format_cell
from pimfast._limits import MAX_EXACT_INTEGER
from pimfast._place.contest import OPERATIONS, Contest

_SAMPLES_PER_DOUBLING = 8
_SAMPLES_PER_REFINEMENT = 16
_MOST_OPERATIONS = 10**9
# How far the search goes above the workload's own value. Loops make large values slow.
_REACH, _REACH_WITH_LOOPS = 2**20, 8


@dataclass(frozen=True)
class BreakEven(Result):
    """Where PIM wins as one parameter changes. Its table has a row for each stretch.

    Attributes:
        parameter: What was varied.
        pim_wins: The first and last value of each stretch in which PIM wins.
        searched: The least and the greatest value that was tried.
        includes_kernel_time: Whether PIM's time holds that of every kernel.
    """

    parameter: str
    pim_wins: tuple[tuple[float, float], ...]
    searched: tuple[float, float]
    includes_kernel_time: bool

    _DERIVED = ("value",)

    @property
    def value(self) -> float | None:
        """The least value at which PIM wins, or None if the search found none."""
        return self.pim_wins[0][0] if self.pim_wins else None

    def __str__(self) -> str:
        low, high = map(format_cell, self.searched)
        stretches = " and ".join(
            f"from {format_cell(first)} "
            + ("on" if last == self.searched[1] else f"to {format_cell(last)}")
            for first, last in self.pim_wins
        )
        verdict = f"PIM wins {stretches}" if stretches else "PIM never wins"
        caveat = "" if self.includes_kernel_time else ", without kernel time"
        return f"Break-even of {self.parameter}: {verdict} (searched {low} to {high}{caveat})."

    def _rows(self) -> Iterable[Row]:
        return [{"parameter": self.parameter, "first": a, "last": b} for a, b in self.pim_wins]

    def _summary(self) -> str:
        return str(self)


def find_break_even(
    contest: Contest, name: str, low: float | None, high: float | None
) -> BreakEven:
    """Sample on a logarithmic scale, then narrow down each change of side."""
    own, sides = contest.value_of(checked_text("parameter", name)), contest.problem.sides
    for label, end in (("low", low), ("high", high)):
        if end is not None:
            checked_number(label, end, "a number, such as 1e6", -math.inf)
    if sides.nest.categories.get(name):
        raise InputError(f"{name} is a category, and has no break-even; name a size")
    reach = _REACH_WITH_LOOPS if sides.has_loops else _REACH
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
    samples = np.unique(samples.round() if whole else samples)
    wins = contest.scores({name: samples}).pim_wins
    ends = [samples[0]] if wins[0] else []
    for change in np.flatnonzero(wins[:-1] != wins[1:]):
        before, after = _narrow(contest, name, samples[change], samples[change + 1], whole)
        ends.append(before if wins[change] else after)
    ends += [samples[-1]] if wins[-1] else []
    low, high, *ends = (int(value) if whole else float(value) for value in (low, high, *ends))
    stretches = tuple(zip(ends[::2], ends[1::2], strict=True))
    return BreakEven(name, stretches, (low, high), contest.problem.includes_kernel_time)


def _narrow(
    contest: Contest, name: str, low: float, high: float, whole: bool
) -> tuple[float, float]:
    """Return two neighbouring values that differ in their winner, as `low` and `high` do."""
    while high - low > (1 if whole else 1e-6 * high):
        samples = np.linspace(low, high, _SAMPLES_PER_REFINEMENT + 1)
        samples = np.unique(samples.round()) if whole else samples
        wins = contest.scores({name: samples}).pim_wins
        change = int(np.argmax(wins != wins[0]))
        low, high = samples[change - 1], samples[change]
    return low, high
