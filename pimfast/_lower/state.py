"""How a model's state changes from one operation to the next, and where it says the data is."""

import math
from collections.abc import Collection, Iterable, Mapping
from functools import cached_property

from pimfast._formula.expression import Number
from pimfast._graph.graph import Node, in_order, inputs_of
from pimfast._lower.nest import Context, Nest, PlacedCall
from pimfast._lower.paths import nodes_of, total


class StateRules:
    """How state evolves from one operation to the next, and what it says of the data's place.

    A *flag* is state with few values: a category, or 0 and 1. A *location* is a flag on which
    transfers depend. Its *cold* value is the one with which the device holds nothing.
    """

    def __init__(self, nest: Nest) -> None:
        self._nest, self._graph = nest, nest.graph
        regions = [context.region for context in nest.regions.values()]
        self.names = sorted({name for region in regions for name in region.next_state})
        # The number of values of each.
        self.flags = {
            name: len(nest.categories[name]) or 2
            for region in regions
            for name, formula in sorted(region.next_state.items())
            for parameter in [region.parameters[name]]
            if parameter.categories or (parameter.low, parameter.high) == (0, 1)
            if not (isinstance(formula.expression, Number) and math.isnan(formula.expression.value))
        }

    @cached_property
    def n_launches(self) -> Node:
        return self.count_of(self._nest.launches)

    @cached_property
    def offloads(self) -> Node:
        """An operation that launches nothing does its work on the host."""
        return (
            self._graph.apply("<", 0, self.n_launches) if self._nest.launches else self._graph.one
        )

    @cached_property
    def cold(self) -> dict[str, int]:
        """For each location, the value with which the most goes to the device, and least back."""
        if not self.flags:
            return {}
        used = inputs_of(node for p in (*self.writes, *self.reads) for node in self.decisive(p))
        return {
            name: max(
                range(n_values),
                key=lambda code: (
                    self._n_possible(self.writes, {name: code}),
                    -self._n_possible(self.reads, {name: code}),
                ),
            )
            for name, n_values in self.flags.items()
            if name in used
        }

    @cached_property
    def holds_data(self) -> Node:
        apply = self._graph.apply
        return self._graph.any_of(
            apply("!=", self._graph.input(n), v) for n, v in self.cold.items()
        )

    @cached_property
    def costliest(self) -> dict[str, int]:
        """For each flag, the value with which the most calls are made."""
        calls = [*self._nest.body, *self._nest.teardown]
        return {
            name: max(range(n_values), key=lambda code: self._n_possible(calls, {name: code}))
            for name, n_values in self.flags.items()
        }

    @cached_property
    def host_operation(self) -> tuple[str, int] | None:
        """A category with which the application launches nothing, and so takes its data back."""
        if not self.cold:
            return None
        for name in inputs_of([self.offloads]):
            for code in range(0 if name in self.flags else len(self._nest.categories[name])):
                if not self._n_possible(self._nest.launches, {name: code}):
                    return name, code
        return None

    @cached_property
    def writes(self) -> list[PlacedCall]:
        return [p for p in self._nest.transfers if not self._nest.is_read(p)]

    @cached_property
    def reads(self) -> list[PlacedCall]:
        return list(filter(self._nest.is_read, self._nest.transfers))

    def count_of(self, calls: Iterable[PlacedCall]) -> Node:
        return total(self._graph, [(placed.context.path, self._graph.one) for placed in calls])

    def decisive(self, placed: PlacedCall) -> list[Node]:
        """Return the values that decide whether, how often and with what a call is made."""
        values = list(placed.arguments.values())
        words = [node for value in values if not isinstance(value, Node) for node in value.values()]
        return [*nodes_of(placed.context.path), *(v for v in values if isinstance(v, Node)), *words]

    def following(
        self, may_lack: Collection[str] = (), *, assuming: bool = False
    ) -> dict[str, Node]:
        """Return each state parameter after an operation. Inputs in `may_lack` can be NaN.

        What is not determined is NaN. When `assuming`, a flag takes its costliest value instead,
        and a number stays.
        """
        graph, following = self._graph, {}
        for name in self.names:
            unknown = graph.constant(math.nan)
            if assuming:
                is_flag = name in self.flags
                unknown = graph.constant(self.costliest[name]) if is_flag else graph.input(name)
            value = graph.input(name)
            for context in self._nest.regions.values():
                own = self._if_known(self._following_in(context, name), may_lack, unknown)
                value = graph.apply("if", graph.all_of(nodes_of(context.path)), own, value)
            following[name] = value
        return following

    def needed_for(self, names: Iterable[str], following: Mapping[str, Node]) -> list[str]:
        """Return the state among some parameters, and that on which it depends in turn."""
        needed, pending = set[str](), set(names)
        while pending := pending & following.keys() - needed:
            needed |= pending
            pending = set(inputs_of(following[name] for name in pending))
        return sorted(needed)

    def _n_possible(self, calls: Iterable[PlacedCall], values: Mapping[str, int]) -> int:
        counts = self._graph.with_inputs([self.count_of([placed]) for placed in calls], values)
        return sum(count.constant != 0 for count in counts)

    def _following_in(self, context: Context, name: str) -> Node:
        graph, formula = self._graph, context.region.next_state.get(name)
        if formula is None:
            return graph.input(name)
        value = self._nest.translator.value(formula.expression, context.scope)
        if isinstance(value, Node):
            return value
        following = graph.constant(math.nan)
        for code, word in enumerate(self._nest.categories[name]):
            following = graph.apply("if", value.get(word, 0), code, following)
        return following

    def _if_known(self, value: Node, may_lack: Collection[str], unknown: Node) -> Node:
        """Return `unknown` where a value lacks an input. A choice needs only the side it takes."""
        graph, needed = self._graph, value
        if value.operator == "if":
            needed, *sides = value.operands
            known_sides = (self._if_known(side, may_lack, unknown) for side in sides)
            value = graph.apply("if", needed, *known_sides)
        if graph.constant(math.nan) in in_order([needed]):
            return unknown
        doubtful = [graph.input(name) for name in inputs_of([needed]) if name in may_lack]
        is_known = graph.all_of(graph.apply("==", column, column) for column in doubtful)
        return graph.apply("if", is_known, value, unknown)
