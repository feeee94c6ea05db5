"""The total of one operation that is made again and again, while its state evolves."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, cached_property

from pimfast._graph.graph import Node, inputs_of
from pimfast._graph.terms import add_up, times
from pimfast._lower.account import KEPT_AFTER, KEPT_BEFORE, Account, Entries, Kept
from pimfast._lower.nest import Nest

# State that still changes after so many operations is held from there on.
MAX_EVOLVING_OPERATIONS = 10_000
_MAX_COMBINATIONS = 256

# What an operation pays, given what it meets and what it leaves.
EntriesOf = Callable[[Node | Kept, Node | Kept], Entries]
StateNodes = dict[str, Node]


class RepeatedOperation:
    """The cost of N equal operations while their state evolves.

    `following` has the state after one. The totals only need to be right where `counts` holds.
    """

    def __init__(
        self, nest: Nest, account: Account, following: Mapping[str, Node], counts: Node
    ) -> None:
        self._nest, self._graph, self._account = nest, nest.graph, account
        self._following, self._counts = following, counts
        self._index = self._graph.new_index()
        self.vanishes_after_first = cache(self._vanishes)
        self._recurrences: dict[tuple[Node, Entries], Node] = {}

    @cached_property
    def changing(self) -> StateNodes:
        """The state after an operation, without what never changes."""
        return {
            name: value
            for name, value in self._following.items()
            if any(second[name] is not first[name] for first, second, _ in self._kinds)
        }

    def total(self, count: Node, entries_of: EntriesOf) -> Node:
        """Take the cheapest of three ways that give the same: a product, a sum, or a recurrence."""
        graph, first = self._graph, entries_of(Kept.NOTHING, Kept.END)
        if count is graph.one:
            return add_up(graph, first)
        later = entries_of(Kept.ALL, Kept.END)
        keeps_all = first == later or self._kept.constant == Kept.ALL
        settles = keeps_all and all(map(self._settles, (later.work, later.teardown)))
        if not settles and not (keeps_all and self._strides):
            entries = entries_of(graph.input(KEPT_BEFORE), graph.input(KEPT_AFTER))
            if (count, entries) not in self._recurrences:
                self._recurrences[count, entries] = self._step_by_step(count, entries)
            return self._recurrences[count, entries]
        n_alike, growing, last = graph.apply("-", count, 1), graph.zero, self.changing
        if not settles:
            moves = graph.any_of(graph.apply("!=", stride, 0) for stride in self._strides.values())
            n_evolving = graph.apply("min", count, MAX_EVOLVING_OPERATIONS)
            n_growing = graph.apply(
                "if", moves, graph.apply("max", graph.apply("-", n_evolving, 2), 0), 0
            )
            (term,) = graph.with_inputs([later.work], self._after_strides(self._index))
            growing, last = graph.sum(n_growing, self._index, term), self._after_strides(n_growing)
            n_alike = graph.apply("-", n_alike, n_growing)
        work, teardown = graph.with_inputs([later.work, later.teardown], last)
        teardown = graph.apply("if", n_alike, teardown, first.teardown)
        if work is first.work:
            return add_up(graph, [first.setup, teardown, graph.apply("*", count, work)])
        return add_up(
            graph, [first.setup, teardown, first.work, growing, times(graph, n_alike, work)]
        )

    def _vanishes(self, value: Node) -> bool:
        """Tell whether a value is sure to be zero from the second operation on."""
        for _, second, third in self._kinds:
            known = {n: v for n, v in second.items() if v.constant is not None and v is third[n]}
            needed = self._account.state.needed_for(known, self._following)
            if not known.keys() >= set(needed):
                return False
            if self._graph.with_inputs([value], known)[0] is not self._graph.zero:
                return False
        return True

    @cached_property
    def _strides(self) -> StateNodes:
        """What each number gains from the second operation on, if nothing else changes then."""
        graph, flags = self._graph, self._account.state.flags
        numbers = {name: value for name, value in self.changing.items() if name not in flags}
        for _, second, third in self._kinds:
            known = {n: v for n, v in second.items() if n not in numbers and v.constant is not None}
            if any(second[name] is not third[name] for name in self.changing if name in flags):
                return {}
            for name, value in zip(
                numbers, graph.with_inputs([*numbers.values()], known), strict=True
            ):
                varying = [operand for operand in value.operands if operand.constant is None]
                adds = value.operator == "+" and varying == [graph.input(name)]
                if not adds and value is not graph.input(name):
                    return {}
        from_zero = graph.with_inputs(
            [*numbers.values()], self.changing | dict.fromkeys(numbers, graph.zero)
        )
        return dict(zip(numbers, from_zero, strict=True))

    def _after_strides(self, n_strides: Node) -> StateNodes:
        """Return the state that the second operation meets, moved on by so many more."""
        apply = self._graph.apply
        return self.changing | {
            name: apply("+", self.changing[name], apply("*", n_strides, stride))
            for name, stride in self._strides.items()
        }

    @cached_property
    def _kept(self) -> Node:
        return self._account.kept(self.changing)

    def _settles(self, cost: Node) -> bool:
        """Tell whether the second operation and all after it are sure to cost the same."""
        graph, rules = self._graph, self._account.state
        for _, second, third in self._kinds:
            moving = [name for name in self.changing if second[name] is not third[name]]
            if not moving:
                continue
            # What is left of the cost, once all else is known, must not see the state that moves.
            known = {name: value for name, value in second.items() if value.constant is not None}
            known = {name: value for name, value in known.items() if name not in moving}
            nodes = graph.with_inputs([cost, *self.changing.values()], known)
            following = dict(zip(self.changing, nodes[1:], strict=True))
            if set(moving).intersection(
                rules.needed_for([*inputs_of(nodes[:1]), *known], following)
            ):
                return False
        return True

    def _step_by_step(self, count: Node, entries: Entries) -> Node:
        graph, apply, used = self._graph, self._graph.apply, inputs_of(entries)
        following = dict(self.changing)
        if KEPT_BEFORE in used or KEPT_AFTER in used:
            following[KEPT_BEFORE] = self._kept
            used.append(KEPT_BEFORE)
        names = self._account.state.needed_for(used, following)

        def step(index: Node, values: list[Node]) -> tuple[Sequence[Node], Node]:
            total, n_left, *state = values
            now = dict(zip(names, state, strict=True))
            left, *then = graph.with_inputs([self._kept, *(following[n] for n in names)], now)
            has_settled = graph.all_of(apply("==", a, b) for a, b in zip(state, then, strict=True))
            rests = graph.any_of([has_settled, apply("==", index, MAX_EVOLVING_OPERATIONS - 1)])
            n_alike = apply("if", rests, n_left, apply("min", n_left, 1))
            is_last = apply("==", n_alike, n_left)
            now[KEPT_AFTER] = apply("if", is_last, Kept.END, left)
            setup, work, teardown = graph.with_inputs(entries, now)
            cost = apply("+", apply("*", n_alike, apply("+", setup, work)), teardown)
            total = apply("+", total, apply("if", n_alike, cost, 0))
            return [total, apply("-", n_left, n_alike), *then], is_last

        first = graph.with_inputs(list(map(graph.input, names)), {KEPT_BEFORE: Kept.NOTHING})
        return graph.recurrence(MAX_EVOLVING_OPERATIONS, [graph.zero, count, *first], step)

    @cached_property
    def _kinds(self) -> list[tuple[StateNodes, ...]]:
        """For each kind of workload, what its first three operations meet."""
        graph, following, kinds = self._graph, self._following, []
        for fixed in self._combinations():
            if graph.with_inputs([self._counts], fixed)[0].constant == 0:
                continue
            states = [{name: graph.input(name) for name in following} | fixed]
            for _ in range(2):
                values = graph.with_inputs(list(following.values()), states[-1])
                states.append(fixed | dict(zip(following, values, strict=True)))
            kinds.append(tuple(states))
        return kinds

    def _combinations(self) -> Iterator[StateNodes]:
        """Yield all values of the categories and flags that decide the state, if they are few."""
        flags, categories = self._account.state.flags, self._nest.categories
        used = inputs_of(self._following.values())
        lengths = {name: n for name in used if (n := flags.get(name) or len(categories[name]))}
        if math.prod(lengths.values()) > _MAX_COMBINATIONS:
            lengths = {}
        for codes in itertools.product(*map(range, lengths.values())):
            yield dict(zip(lengths, map(self._graph.constant, codes), strict=True))
