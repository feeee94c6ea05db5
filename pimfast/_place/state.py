"""How state evolves between operations, and what the model knows of moving work to the CPU."""

import math
from functools import cached_property

import numpy as np

from pimfast._evaluate.runner import Runner
from pimfast._io.types import Floats
from pimfast._lower.graph import Node
from pimfast._lower.nest import Context
from pimfast._lower.paths import total
from pimfast._place.sides import Sides, Values


class State:
    def __init__(self, sides: Sides) -> None:
        self._sides, self._nest, self._graph = sides, sides.nest, sides.graph
        contexts = self._nest.regions.values()
        names = {name for context in contexts for name in context.region.next_state}
        self._runners = {name: Runner([self._following(name)]) for name in sorted(names)}

    @cached_property
    def flags(self) -> dict[str, int]:
        """The flags that matter to the cost, and each one's number of values."""
        names = [name for name in self._sides.flags if name in self._sides.parameters]
        return {name: len(self._nest.categories[name]) or 2 for name in names}

    @cached_property
    def host_operation(self) -> tuple[str, int] | None:
        """A category with which the application launches nothing, and so works on the host."""
        graph = self._graph
        for name in self._sides.parameters if self.flags else ():
            for code in range(0 if name in self.flags else len(self._nest.categories[name])):
                chosen = {graph.input(name): graph.constant(code)}
                if graph.replace(self._sides.offloads, chosen).constant == 0:
                    return name, code
        return None

    def following(self, values: Values) -> dict[str, Floats]:
        """Return each state parameter after the operation; NaN where that is not determined."""
        columns = self._sides.columns(values)
        return {
            name: runner.run(columns)[0]
            if values.keys() >= set(runner.program.inputs)
            else np.full(columns.shape, np.nan)
            for name, runner in self._runners.items()
            if name in values
        }

    def on_host(self, values: Values) -> Values:
        if self.host_operation is None:
            return values
        name, code = self.host_operation
        return {**values, name: np.full_like(values[name], code)}

    def hand_back(self, values: Values, level: float | None = None) -> tuple[Floats, Floats]:
        """Return what it costs to let the CPU have the data, and how many calls that takes."""
        if self.host_operation is None:
            shape = self._sides.columns(values).shape
            return np.zeros((2, *shape)), np.zeros(shape)
        host = self._sides.operation(self.on_host(values), level)
        # Data that the device cannot hold is not on it.
        return np.where(np.isnan(host.own[0]), 0, host.own), host.n_calls

    def switch_note(self) -> list[str]:
        if not self.flags:
            return []
        if self.host_operation is None:
            return [
                "The traces show no operation on the host, so reading changed data back for the "
                "CPU is not included."
            ]
        name, code = self.host_operation
        word = self._nest.categories[name][code]
        return [f"Handing the data to the CPU costs the calls that {name}={word} makes."]

    def _following(self, name: str) -> Node:
        contexts = self._nest.regions.values()
        return total(self._graph, [(c.path, self._following_in(c, name)) for c in contexts])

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
