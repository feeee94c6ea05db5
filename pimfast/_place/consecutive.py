"""The total of one operation that is made again and again, while its state evolves."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property

from pimfast._lower.account import KEPT_AFTER, KEPT_BEFORE, Account, Entries, Kept
from pimfast._lower.graph import Node, inputs_of
from pimfast._lower.loops import times
from pimfast._lower.nest import Nest

# State that still changes after so many operations is held from there on.
MAX_EVOLVING_OPERATIONS = 10_000
_MAX_COMBINATIONS = 256

# What an operation pays, given what it meets and what it leaves.
Bill = Callable[[Node | Kept, Node | Kept], Entries]


class Course:
    """`following` has the state after an operation. Totals are void unless `counts` holds."""

    def __init__(
        self, nest: Nest, account: Account, following: Mapping[str, Node], counts: Node
    ) -> None:
        self._nest, self._graph, self._account = nest, nest.graph, account
        self._following, self._counts = following, counts

    @cached_property
    def changing(self) -> dict[str, Node]:
        """The state after an operation, without what never changes."""
        return {
            name: value
            for name, value in self._following.items()
            if any(first[name] is not start[name] for start, first, _ in self._two_steps)
        }

    @cached_property
    def settles(self) -> bool:
        """Whether the second operation and all after it are sure to be alike."""
        stays = all(first == second for _, first, second in self._two_steps)
        return stays and self._account.kept(self.changing).constant == Kept.ALL

    def total(self, count: Node, bill: Bill) -> Node:
        graph = self._graph
        if count is graph.one:
            return graph.added(bill(Kept.NOTHING, Kept.END))
        if not self.settles:
            return self._step_by_step(count, bill)
        first, later = bill(Kept.NOTHING, Kept.END), bill(Kept.ALL, Kept.END)
        work, teardown = graph.with_inputs([later.work, later.teardown], self.changing)
        n_later = graph.apply("-", count, 1)
        teardown = graph.apply("if", n_later, teardown, first.teardown)
        return graph.added([first.setup, teardown, first.work, times(graph, n_later, work)])

    def _step_by_step(self, count: Node, bill: Bill) -> Node:
        graph, apply, following = self._graph, self._graph.apply, self.changing
        entries = bill(graph.input(KEPT_BEFORE), graph.input(KEPT_AFTER))
        if not any(entry is not graph.zero for entry in entries):
            return graph.zero

        def step(index: Node, values: list[Node]) -> tuple[Sequence[Node], Node]:
            total, n_left, met, *state = values
            now = dict(zip(following, state, strict=True))
            left, *then = graph.with_inputs(
                [self._account.kept(following), *following.values()], now
            )
            pairs = zip([met, *state], [left, *then], strict=True)
            has_settled = graph.all_of(apply("==", a, b) for a, b in pairs)
            is_held = apply("==", index, MAX_EVOLVING_OPERATIONS - 1)
            n_alike = apply(
                "if", graph.any_of([has_settled, is_held]), n_left, apply("min", n_left, 1)
            )
            is_last = apply("==", n_alike, n_left)
            kept = {KEPT_BEFORE: met, KEPT_AFTER: apply("if", is_last, Kept.END, left)}
            setup, work, teardown = graph.with_inputs(entries, now | kept)
            cost = apply("+", apply("*", n_alike, apply("+", setup, work)), teardown)
            total = apply("+", total, apply("if", n_alike, cost, 0))
            has_ended = graph.any_of([is_last, apply("!=", total, total)])
            return [total, apply("-", n_left, n_alike), left, *then], has_ended

        first = [graph.zero, count, graph.constant(Kept.NOTHING), *map(graph.input, following)]
        return graph.recurrence(MAX_EVOLVING_OPERATIONS, first, step)

    @cached_property
    def _two_steps(self) -> list[tuple[dict[str, Node], ...]]:
        """The state before, after one and after two operations, for each kind of operation."""
        graph, following, steps = self._graph, self._following, []
        for fixed in self._combinations():
            if graph.with_inputs([self._counts], fixed)[0].constant == 0:
                continue
            states = [{name: fixed.get(name, graph.input(name)) for name in following}]
            for _ in range(2):
                values = graph.with_inputs(list(following.values()), fixed | states[-1])
                states.append(dict(zip(following, values, strict=True)))
            steps.append(tuple(states))
        return steps

    def _combinations(self) -> Iterator[dict[str, Node]]:
        """Yield all values of the categories and flags that decide the state, if they are few."""
        flags, categories = self._account.state.flags, self._nest.categories
        used = inputs_of(self._following.values())
        lengths = {name: n for name in used if (n := flags.get(name) or len(categories[name]))}
        if math.prod(lengths.values()) > _MAX_COMBINATIONS:
            lengths = {}
        for codes in itertools.product(*map(range, lengths.values())):
            yield dict(zip(lengths, map(self._graph.constant, codes), strict=True))
