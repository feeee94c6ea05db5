"""The calls that each row of a scope made, and the graph of which follows which."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pimfast._io.types import Mask
from pimfast._learn.workloads import Integers

Edge = tuple[int, int]


@dataclass(frozen=True, eq=False)
class Calls:
    """Traced calls, labelled by their site or by one copy of it. Labels rise in source order."""

    events: Integers
    labels: Integers
    rows: Integers
    n_rows: int

    def __len__(self) -> int:
        return len(self.events)

    @cached_property
    def counts(self) -> Integers:
        return np.bincount(self.rows, minlength=self.n_rows)

    @cached_property
    def present(self) -> Mask:
        return self.counts > 0

    @cached_property
    def firsts(self) -> Mask:
        """Whether each call is the first of its row."""
        return np.concatenate([[True], self.rows[1:] != self.rows[:-1]])[: len(self)]

    @cached_property
    def sites(self) -> list[int]:
        return [int(label) for label in np.flatnonzero(np.bincount(self.labels))]

    @cached_property
    def _transitions(self) -> tuple[dict[Edge, int], Integers]:
        width = self.sites[-1] + 1
        labels = self.labels if width**2 < 2**31 else self.labels.astype(np.int64)
        codes = np.roll(labels, 1) * width + labels
        codes[self.firsts] = -1
        distinct, counts = np.unique(codes, return_counts=True)
        pairs = zip(distinct.tolist()[1:], counts.tolist()[1:], strict=True)
        return {divmod(code, width): count for code, count in pairs}, codes

    @property
    def edges(self) -> dict[Edge, int]:
        """How often each label directly follows each other."""
        return self._transitions[0]

    @property
    def is_loop(self) -> bool:
        return len(self) > int(np.count_nonzero(self.present))

    def starts_after(self, cut: Iterable[Edge]) -> Mask:
        """Mark the calls that begin a row or are reached by one of these edges."""
        width = self.sites[-1] + 1
        codes = [-1, *(a * width + b for a, b in cut)]
        if width**2 > len(self):
            return np.isin(self._transitions[1], codes)
        table = np.zeros(width**2 + 1, dtype=bool)
        table[codes] = True
        return table[self._transitions[1]]

    def select(self, calls: Mask | Integers) -> "Calls":
        return Calls(self.events[calls], self.labels[calls], self.rows[calls], self.n_rows)

    def within(self, rows: Mask) -> "Calls":
        """Keep the calls of these rows, and number the rows anew."""
        kept = self.select(rows[self.rows])
        numbers = np.cumsum(rows, dtype=np.int32) - 1
        return replace(kept, rows=numbers[kept.rows], n_rows=int(np.count_nonzero(rows)))

    def iterations(self, starts: Mask) -> "Calls":
        """Make a row of each iteration."""
        rows = np.cumsum(starts, dtype=np.int32) - 1
        return Calls(self.events, self.labels, rows, int(np.count_nonzero(starts)))

    def copied(self, contexts: Integers) -> "Calls":
        """Give a site a label of its own for each context."""
        combined = self.labels.astype(np.int64) * (int(contexts.max()) + 1) + contexts
        return replace(self, labels=np.unique(combined, return_inverse=True)[1].astype(np.int32))


def components(calls: Calls) -> list[Calls]:
    """Split calls by strongly connected component, in the order in which rows pass through them."""
    if len(calls) == 0 or len(calls.sites) == 1:
        return [calls] if len(calls) else []
    groups = _in_program_order(_strongly_connected(calls.sites, calls.edges), calls)
    place = np.zeros(calls.sites[-1] + 1, dtype=np.int32)
    for number, group in enumerate(groups):
        place[group] = number
    if len(groups) == 1:
        return [calls]
    places = place[calls.labels]
    order = np.argsort(places, kind="stable").astype(np.int32)
    return [calls.select(part) for part in np.split(order, np.cumsum(np.bincount(places))[:-1])]


def neighbours(edges: Iterable[Edge]) -> defaultdict[int, list[int]]:
    following = defaultdict(list)
    for source, destination in edges:
        following[source].append(destination)
    return following


def finishing_order(
    roots: Iterable[int], following: Mapping[int, Sequence[int]], seen: set[int]
) -> list[int]:
    """Search depth first, past the nodes already `seen`, and list nodes as they are finished."""
    finished, stack = [], [(-1, iter(roots))]
    while stack:
        node = next((other for other in stack[-1][1] if other not in seen), None)
        if node is None:
            finished.append(stack.pop()[0])
        else:
            seen.add(node)
            stack.append((node, iter(following[node])))
    return finished[:-1]


def _strongly_connected(nodes: list[int], edges: Mapping[Edge, int]) -> list[list[int]]:
    """Return the strongly connected components, by Kosaraju's algorithm."""
    preceding = neighbours((b, a) for a, b in edges)
    seen: set[int] = set()
    order = reversed(finishing_order(nodes, neighbours(edges), set()))
    return [group for node in order if (group := finishing_order([node], preceding, seen))]


def _in_program_order(groups: list[list[int]], calls: Calls) -> list[list[int]]:
    """Sort topologically. Where there is a choice, finish one branch first, in source order."""
    group_of = {node: min(group) for group in groups for node in group}
    members = {min(group): group for group in groups}
    links = {(group_of[a], group_of[b]) for a, b in calls.edges if group_of[a] != group_of[b]}
    following = neighbours(sorted(links, reverse=True))
    waiting = np.bincount([b for _, b in links], minlength=calls.sites[-1] + 1)
    ready = sorted((leader for leader in members if not waiting[leader]), reverse=True)
    ordered = []
    while ready:
        ordered.append(members[leader := ready.pop()])
        for other in following[leader]:
            waiting[other] -= 1
            if not waiting[other]:
                ready.append(other)
    return ordered
