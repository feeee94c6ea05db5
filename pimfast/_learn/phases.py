"""Dividing a log into the parts of a region: set-up, before, repeated, after and teardown."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from pimfast._io.types import Mask
from pimfast._learn.runs import Runs
from pimfast._learn.workloads import Integers
from pimfast._parse.traces import are_calls_to

_MAX_COMPARED_RUNS = 2000


@dataclass(frozen=True)
class CallRanges:
    """Ranges of calls, and the run that each belongs to."""

    runs: Integers
    start: Integers
    stop: Integers

    def __len__(self) -> int:
        return len(self.runs)

    @property
    def lengths(self) -> Integers:
        return self.stop - self.start

    def select(self, which: Mask | Integers) -> "CallRanges":
        return CallRanges(self.runs[which], self.start[which], self.stop[which])

    def __add__(self, other: "CallRanges") -> "CallRanges":
        pairs = (self.runs, other.runs), (self.start, other.start), (self.stop, other.stop)
        return CallRanges(*map(np.concatenate, pairs))


class Phases:
    """Parts runs into phases. The runs of one process are a sequence, and share their set-up."""

    def __init__(self, runs: Runs) -> None:
        self._runs = runs
        touches = runs.gap_start[1:] == runs.stop[:-1]
        # Whether nothing but calls outside regions lies between a run and the one before it.
        self._adjacent = np.append(False, touches & (runs.file_codes[1:] == runs.file_codes[:-1]))
        self._roles = roles = runs.traces.api.calls
        self._allocations = are_calls_to(runs.traces, *roles.acquire)
        self._frees = are_calls_to(runs.traces, *roles.release)

    @cached_property
    def begins_sequence(self) -> Mask:
        runs = self._runs
        renews = runs.greatest(self._allocations | self._frees, runs.gap_start, runs.start)
        return np.where(self._adjacent, renews > 0, True)

    @cached_property
    def continues_sequence(self) -> Mask:
        """Whether each run finds the device as the one before it left it."""
        runs = self._runs
        allocates = runs.greatest(self._allocations, runs.start, runs.stop) > 0
        frees = runs.greatest(self._frees, runs.start, runs.stop) > 0
        continues: Mask = ~self.begins_sequence & ~(allocates & frees)
        return continues

    def strays(self) -> Integers:
        """Return the runs that follow calls which are neither set-up nor teardown."""
        return np.flatnonzero(~self.begins_sequence & (self._runs.start > self._runs.gap_start))

    def of_region(self, own: Integers) -> dict[str, CallRanges]:
        runs = self._runs
        first, last = self._repetition_starts(own)
        after = self._after_start(own, last)
        opening = own[self.begins_sequence[own]]
        closing = own[np.append(self.begins_sequence[1:], True)[own]]
        teardown_stop = np.append(np.where(self._adjacent, self._setup_start, 0)[1:], 0)
        is_followed = np.append(self._adjacent[1:], False)
        teardown_stop = np.where(is_followed, teardown_stop, runs.gap_stop)
        return {
            "before": CallRanges(own, runs.start[own], first),
            "repeated": CallRanges(own, last, after),
            "after": CallRanges(own, after, runs.stop[own]),
            "setup": CallRanges(opening, self._setup_start[opening], runs.start[opening]),
            "teardown": CallRanges(closing, runs.stop[closing], teardown_stop[closing]),
        }

    def earlier_repetitions(self, own: Integers) -> CallRanges:
        runs = self._runs
        repeating = own[runs.first_repetition[own] < runs.last_repetition[own]]
        ranges = [
            (number, *pair)
            for number in repeating[:_MAX_COMPARED_RUNS].tolist()
            for marks in [runs.traces.runs[number].repetition_starts]
            for pair in pairwise(marks)
        ]
        return CallRanges(*np.array(ranges, dtype=np.int64).reshape(-1, 3).T)

    @cached_property
    def _setup_start(self) -> Integers:
        """Where each run's set-up begins: between sequences, at the allocation after a release."""
        runs = self._runs
        starts = runs.gap_start.copy()
        for number in np.flatnonzero(self.begins_sequence & self._adjacent).tolist():
            events = runs.traces.call_events[runs.gap_start[number] : runs.start[number]]
            allocations = np.flatnonzero(self._allocations[events])
            frees = np.flatnonzero(self._frees[events])
            if not len(allocations):
                starts[number] = runs.start[number]
            elif len(frees) and frees[0] < allocations[0]:
                starts[number] += allocations[allocations > frees[0]][0]
            else:
                starts[number] += allocations[0]
        return starts

    def _repetition_starts(self, own: Integers) -> tuple[Integers, Integers]:
        runs = self._runs
        first, last = runs.first_repetition[own], runs.last_repetition[own]
        marked = own[runs.is_marked[own]][:_MAX_COMPARED_RUNS]
        if len(marked) == 0:
            return first, last
        # Runs without marks begin their repetition where the others do.
        opening = self._sites_in(
            CallRanges(marked, runs.start[marked], runs.first_repetition[marked])
        )
        for place in np.flatnonzero(~runs.is_marked[own]).tolist():
            sites = runs.sites(runs.start[own[place]], runs.stop[own[place]])
            first[place] = last[place] = first[place] + _leading(opening[sites])
        return first, last

    def _after_start(self, own: Integers, last: Integers) -> Integers:
        """Return where each run's last repetition ends, as it has no closing mark.

        Calls at the end of a run belong to `after` if no earlier repetition reached their site.
        Without sites, it goes by how much longer the last repetition is. With only one repetition,
        a run that allocated before it frees after it.
        """
        runs, earlier = self._runs, self.earlier_repetitions(own)
        stop: Integers = runs.stop[own]
        if len(earlier):
            final = np.unique(earlier.runs)
            finals = CallRanges(final, runs.last_repetition[final], runs.stop[final])
            closing = self._sites_in(finals) & ~self._sites_in(earlier)
            surplus = np.unique(
                runs.stop[earlier.runs] - runs.last_repetition[earlier.runs] - earlier.lengths
            )
            has_sites = all(site.location for site in runs.traces.sites)
            if not has_sites and len(surplus) == 1 and surplus[0] >= 0:
                return np.where(stop - surplus[0] > last, stop - surplus[0], last)
        elif runs.greatest(self._allocations, runs.start[own], runs.first_repetition[own]).any():
            closing = np.array([site.call in self._roles.release for site in runs.traces.sites])
        else:
            return stop
        is_repeated = ~closing[runs.traces.event_sites]
        after: Integers = stop.copy()
        moving = np.flatnonzero(after > last)
        while len(moving):
            moving = moving[~is_repeated[runs.traces.call_events[after[moving] - 1]]]
            after[moving] -= 1
            moving = moving[after[moving] > last[moving]]
        return after

    def _sites_in(self, stretches: CallRanges) -> Mask:
        seen = np.zeros(len(self._runs.traces.sites), dtype=bool)
        for start, stop in zip(stretches.start.tolist(), stretches.stop.tolist(), strict=True):
            seen[self._runs.sites(start, stop)] = True
        return seen


def _leading(flags: Mask) -> int:
    return len(flags) if flags.all() else int(flags.argmin())
