"""The ways to read a cycle of call sites as a loop.

A reading marks the calls that begin an iteration. Nothing in the order of calls says which is
right, so all plausible ones are offered, and the simplest formulas decide.
"""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from pimfast._io.types import Floats, Mask
from pimfast._learn.calls import Calls, Edge, finishing_order, neighbours
from pimfast._learn.scope import positions
from pimfast._learn.workloads import Integers

_MAX_CUTS = 12
_MAX_COPIED = 6
_MAX_UNROLLED = 8


def cuts(calls: Calls) -> Iterator[tuple[Mask, bool]]:
    """Yield readings in which some edges begin each iteration, and whether the source agrees."""
    by_source = dict.fromkeys(_spanning_cuts(calls, calls.sites))
    candidates = dict.fromkeys(
        [
            *by_source,
            *_spanning_cuts(calls, _trace_order(calls)),
            *_anchored_cuts(calls),
        ]
    )
    occurrences = set(np.bincount(calls.labels)[calls.sites].tolist())
    n_entries = int(np.count_nonzero(calls.present))

    def implausibility(cut: frozenset[Edge]) -> tuple[bool, int]:
        """Score a cut. A loop tends to have a call that it makes once in each iteration."""
        n_iterations = n_entries + sum(calls.edges[edge] for edge in cut)
        return n_iterations not in occurrences, n_iterations

    for cut in sorted(filter(None, candidates), key=implausibility)[:_MAX_CUTS]:
        yield calls.starts_after(cut), cut in by_source


def _spanning_cuts(calls: Calls, order: Sequence[int]) -> Iterator[frozenset[Edge]]:
    """Yield the sets of edges that may be a loop's own, if its body has this order.

    Those jump back over one step, which is a call or the space between two. Other backward edges
    belong to inner loops.
    """
    place = {label: 2 * number for number, label in enumerate(order)}
    backward = [(a, b) for a, b in calls.edges if place[b] <= place[a]]
    for step in sorted(
        {place[b] + between for _, b in backward for between in (0, 1)}
        | {place[a] + after for a, _ in backward for after in (0, 1, 2)}
    ):
        yield frozenset((a, b) for a, b in backward if place[b] <= step <= place[a])
    yield frozenset(backward)


def _trace_order(calls: Calls) -> list[int]:
    """Order the body without the source, which misleads where it calls functions."""
    entries = np.bincount(calls.labels[calls.firsts])
    roots = np.argsort(-entries, kind="stable")[: np.count_nonzero(entries)].tolist()
    # Taking rare edges first puts the exit of an inner loop behind its body.
    following = neighbours(sorted(calls.edges, key=calls.edges.__getitem__))
    return finishing_order(roots, following, set())[::-1]


def _anchored_cuts(calls: Calls) -> Iterator[frozenset[Edge]]:
    entries = set(np.unique(calls.labels[calls.firsts]).tolist())
    exits = set(np.unique(calls.labels[np.roll(calls.firsts, -1)]).tolist())
    yield frozenset((a, b) for a, b in calls.edges if a in exits and b in entries)
    yield frozenset((a, b) for a, b in calls.edges if b in entries)
    yield frozenset((a, b) for a, b in calls.edges if a in exits)


def iteration_counts(calls: Calls, starts: Mask) -> Integers:
    return np.bincount(calls.rows[starts], minlength=calls.n_rows)


def grouped_evenly(calls: Calls, starts: Mask, sizes: Iterable[Floats]) -> Iterator[Mask]:
    """Yield readings of a loop as two, of which the inner has one of these counts in each row."""
    counts = iteration_counts(calls, starts)
    for size in sizes:
        size = np.where(calls.present, size, 1)
        if (size >= 1).all() and not (size % 1).any() and not (counts % size).any():
            yield _thinned(starts, positions(counts) % np.repeat(size, counts) == 0)


def grouped_by_values(calls: Calls, starts: Mask, arguments: Iterable[Floats]) -> Iterator[Mask]:
    """Yield readings of a loop as two, where an argument follows the outer or the inner index."""
    iterations = np.cumsum(starts) - 1
    for by_event in arguments:
        for label in calls.sites:
            own = np.flatnonzero(calls.labels == label)
            steps = np.nan_to_num(np.diff(by_event[calls.events[own]]))
            if not steps.any():
                continue
            for begins in (steps != 0, steps < 0, steps > 0, steps <= 0, steps >= 0):
                outer = calls.firsts[starts].copy()
                outer[iterations[own[1:][begins & (np.diff(calls.rows[own]) == 0)]]] = True
                yield _thinned(starts, outer)


def _thinned(starts: Mask, kept: Mask) -> Mask:
    thinned = starts.copy()
    thinned[starts] = kept
    return thinned


def unrolled(calls: Calls, starts: Mask, spread: int) -> Calls | None:
    """Read a few iterations as straight code that reaches the same sites again.

    The rows' numbers of iterations may differ by `spread`.
    """
    counts = iteration_counts(calls, starts)
    if counts.max() > _MAX_UNROLLED or counts[calls.present].min() < counts.max() - spread:
        return None
    iteration = positions(counts)[np.cumsum(starts) - 1]
    width = calls.sites[-1] + 1
    return Calls(calls.events, iteration * width + calls.labels, calls.rows, calls.n_rows)


def inlined(calls: Calls) -> Iterator[Calls]:
    """Read some sites as a function, with one copy for each call before it, or after it."""
    place = np.arange(len(calls))
    for function in _likely_functions(calls)[:_MAX_COPIED]:
        inside = np.isin(calls.labels, function)
        before = np.maximum.accumulate(np.where(inside, 0, place))
        after = np.minimum.accumulate(np.where(inside, place[-1], place)[::-1])[::-1]
        for nearest in (before, after):
            is_caller = inside & ~inside[nearest] & (calls.rows[nearest] == calls.rows)
            copy = calls.copied(np.where(is_caller, calls.labels[nearest] + 1, 0))
            if len(copy.sites) > len(calls.sites):
                yield copy


def _likely_functions(calls: Calls) -> list[list[int]]:
    """Return ranges of the source with one way in and one way out, each used by several sites."""
    sites = calls.sites
    if len(sites) > 64:
        return []
    edges = [*calls.edges]
    edges += [(-1, label) for label in np.unique(calls.labels[calls.firsts]).tolist()]
    edges += [(label, -1) for label in np.unique(calls.labels[np.roll(calls.firsts, -1)]).tolist()]
    scored = []
    for low, first in enumerate(sites):
        for high, last in enumerate(sites[low : low + 8], low):
            entering = {(a, b) for a, b in edges if first <= b <= last and not first <= a <= last}
            leaving = {(a, b) for a, b in edges if first <= a <= last and not first <= b <= last}
            doors = len({b for _, b in entering}), len({a for a, _ in leaving})
            if len(entering) > 1 and len(leaving) > 1 and doors == (1, 1):
                is_in_middle = low > 0 and high < len(sites) - 1
                scored.append((is_in_middle, -len(entering), sites[low : high + 1]))
    return [function for *_, function in sorted(scored)]
