"""What consecutive operations on the device pay for: the one account that every answer uses.

Operations share an allocation while the size of the set stays the same. If the traces mark
repetitions, they also share the calls around those while these stay the same.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from enum import IntEnum
from functools import cached_property
from itertools import takewhile
from typing import NamedTuple

from pimfast._graph.graph import Node, inputs_of
from pimfast._lower.nest import Nest, PlacedCall
from pimfast._lower.paths import Repeat, nodes_of
from pimfast._lower.state import StateRules
from pimfast._model.regions import calls_in

# The cost of some calls, in time, energy or any other measure.
Price = Callable[[Sequence[PlacedCall]], Node]
# The inputs that say what an operation meets and leaves, where that is not known beforehand.
KEPT_BEFORE, KEPT_AFTER = "kept before", "kept after"


class Kept(IntEnum):
    """What one operation leaves to the next."""

    NOTHING = 0
    ALLOCATION = 1
    # The allocation, and what the calls around the repetitions have put there.
    ALL = 2
    # No operation follows.
    END = 3


class Entries(NamedTuple):
    """What one operation pays."""

    setup: Node
    work: Node
    teardown: Node


class Account:
    def __init__(self, nest: Nest) -> None:
        self._nest, self._graph = nest, nest.graph
        self.state = StateRules(nest)

    @cached_property
    def holding(self) -> list[PlacedCall]:
        """The calls with which a region gets, loads and frees the device itself."""
        nest, roles = self._nest, self._nest.api.calls
        if any(placed.call.name in roles.acquire for placed in nest.setup):
            return []
        loads = [p.context.region.name for p in nest.body if p.call.name == roles.load]
        once = [
            placed
            for placed in nest.body
            if placed.call.name in (*roles.acquire, *roles.release)
            # Programs that take turns on the device are loaded again for each operation.
            or (placed.call.name == roles.load and loads.count(placed.context.region.name) == 1)
            if not any(isinstance(step, Repeat) for step in placed.context.path)
            if self.state.flags.keys().isdisjoint(inputs_of(nodes_of(placed.context.path)))
        ]
        return once if any(placed.call.name in roles.acquire for placed in once) else []

    def calls_after(self, kept: Kept) -> list[PlacedCall]:
        """Return the calls of a region that remain to be made."""
        made = self._spared_by(kept)
        return [p for p in self._nest.body if not _among([p], made)] if made else self._nest.body

    def not_made(self, met: Kept, left: Kept) -> list[PlacedCall]:
        """Return the calls that one before an operation makes for it, or one after it."""
        body = self._nest.body
        n_opening = len(list(takewhile(lambda placed: _among([placed], self._shared), body)))
        opening, closing = body[:n_opening], body[n_opening:]
        return _among(opening, self._spared_by(met)) + _among(closing, self._spared_by(left))

    def kept(self, following: Mapping[str, Node]) -> Node:
        """Return what an operation leaves to one that has these values in place of its own."""
        graph = self._graph

        def stay(values: Sequence[Node]) -> Node:
            pairs = zip(values, graph.with_inputs(values, following), strict=True)
            return graph.all_of(graph.apply("==", a, b) for a, b in pairs if a is not b)

        has_data = graph.apply("if", stay(self._data_key), Kept.ALL, Kept.ALLOCATION)
        return graph.apply("if", stay(self._allocation_key), has_data, Kept.NOTHING)

    def leading_to(self, following: Mapping[str, Node]) -> dict[str, Node]:
        """Return the same values, but with the device empty where it is allocated anew."""
        graph = self._graph
        is_new = graph.apply("==", self.kept(following), Kept.NOTHING)
        return dict(following) | {
            name: graph.apply("if", is_new, code, following[name])
            for name, code in self.state.cold.items()
            if name in following
        }

    def entries(self, price: Price, met: Node | Kept, left: Node | Kept) -> Entries:
        """Return what an operation pays that meets `met`, and leaves `left`."""
        return Entries(
            self._by_kept(met, {Kept.NOTHING: lambda: price(self._nest.setup)}),
            self._by_kept(
                met,
                {
                    Kept.NOTHING: lambda: price(self._nest.body),
                    Kept.ALLOCATION: lambda: price(self.calls_after(Kept.ALLOCATION)),
                },
                otherwise=lambda: price(self.calls_after(Kept.ALL)),
            ),
            self._by_kept(
                left,
                {
                    Kept.NOTHING: lambda: self._clearing(price),
                    Kept.END: lambda: price(self._nest.teardown),
                },
            ),
        )

    def on_host(self, value: Node) -> Node:
        """Return a value for an operation that the application runs on the host instead."""
        if self.state.host_operation is None:
            return value
        graph, (name, code) = self._graph, self.state.host_operation
        instead = graph.with_inputs([value], {name: code})[0]
        offloading = [
            graph.with_inputs([self.state.offloads], {name: other})[0]
            for other in range(len(self._nest.categories[name]))
            if other != code
        ]
        is_only_one = all(offloads is graph.one for offloads in offloading)
        return instead if is_only_one else graph.apply("if", self.state.offloads, instead, value)

    def hand_back(self, price: Price) -> Node:
        """Return what it costs to let the CPU have the data for an operation."""
        graph, state = self._graph, self.state
        if state.host_operation is None:
            return graph.zero
        is_needed = graph.any_of([state.holds_data, graph.apply("==", state.offloads, 0)])
        return graph.apply("if", is_needed, self.on_host(price(self.calls_after(Kept.ALL))), 0)

    def after_cpu(self, following: Mapping[str, Node]) -> dict[str, Node]:
        """Return the state after an operation on the CPU, given that after it on the device.

        The device's copy of the data stays valid if it had, and would get, no changes.
        """
        graph, state = self._graph, self.state
        places = {name: following[name] for name in state.cold if name in following}
        if state.host_operation is None:
            return {**following, **{name: graph.constant(state.cold[name]) for name in places}}
        n_calls = self.hand_back(state.count_of)
        counts = n_calls, *graph.with_inputs([n_calls], places)
        only_reads = graph.all_of([state.offloads, *(graph.apply("==", n, 0) for n in counts)])
        return dict(following) | {
            name: graph.apply("if", only_reads, graph.input(name), self.on_host(value))
            for name, value in places.items()
        }

    def _clearing(self, price: Price) -> Node:
        """Return the cost of a teardown before another allocation, with changed data read back."""
        graph, nest, state = self._graph, self._nest, self.state
        teardown = price(nest.teardown)
        if any(map(nest.is_read, nest.teardown)):
            return teardown
        following = state.following(assuming=True)
        saving = graph.apply("if", state.holds_data, self.hand_back(price), 0)
        after = graph.with_inputs([saving], {name: following[name] for name in state.cold})
        return graph.apply("+", teardown, *after)

    def _spared_by(self, kept: Kept) -> list[PlacedCall]:
        if kept == Kept.ALLOCATION:
            return _among(self.holding, self._shared)
        return self._shared if kept == Kept.ALL else []

    def _by_kept(
        self,
        kept: Node | Kept,
        costs: Mapping[Kept, Callable[[], Node]],
        otherwise: Callable[[], Node] | None = None,
    ) -> Node:
        graph = self._graph
        kept = kept if isinstance(kept, Node) else graph.constant(kept)
        chosen = graph.zero if otherwise is None else otherwise()
        for code, cost in costs.items():
            if (applies := graph.apply("==", kept, code)) is not graph.zero:
                chosen = graph.apply("if", applies, cost(), chosen)
        return chosen

    @cached_property
    def _shared(self) -> list[PlacedCall]:
        region, *others = (context.region for context in self._nest.regions.values())
        has_marks = region.repeated and (region.before or region.after)
        if others or region.next_state or not has_marks:
            return self.holding
        body = self._nest.body
        last = len(body) - len(calls_in(region.after))
        return body[: len(calls_in(region.before))] + body[last:]

    @cached_property
    def _allocation_key(self) -> list[Node]:
        nest, names = self._nest, self._nest.api.arguments
        sizes = [
            placed.arguments.get(names.units)
            for placed in nest.setup
            if placed.call.name in nest.api.calls.acquire
        ]
        if self.holding:
            return self._outside_loops(n for p in self.holding for n in self.state.decisive(p))
        if not sizes:  # The traces begin after the allocation, so only the workload tells.
            sizes = [placed.arguments.get(names.units) for placed in nest.body]
            used = inputs_of(size for size in sizes if isinstance(size, Node))
            sizes = [self._graph.input(name) for name in names.widths if name in used]
        return self._outside_loops(size for size in sizes if isinstance(size, Node))

    @cached_property
    def _data_key(self) -> list[Node]:
        used = inputs_of(node for placed in self._shared for node in self.state.decisive(placed))
        return list(map(self._graph.input, used))

    def _outside_loops(self, values: Iterable[Node]) -> list[Node]:
        """Replace a value that changes within a loop by the parameters behind it."""
        parts = (map(self._graph.input, inputs_of([v])) if v.loops else [v] for v in values)
        return list(dict.fromkeys(node for part in parts for node in part))


def _among(calls: Iterable[PlacedCall], others: Sequence[PlacedCall]) -> list[PlacedCall]:
    """Return the calls that are among the others, by identity: two may be alike."""
    return [placed for placed in calls if any(placed is other for other in others)]
