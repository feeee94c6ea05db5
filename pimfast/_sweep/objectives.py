"""A sweep's objectives and constraints, as nodes beside the predictor's total."""

import math
import sys
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from pimfast._columns.categories import check_words_in
from pimfast._errors import InputError
from pimfast._formula.expression import Expression, names_in
from pimfast._graph.graph import Node
from pimfast._graph.translate import Bindings, Lowered
from pimfast._lower.conditions import is_allowed, restrictions_on
from pimfast._model.axes import Axis
from pimfast._predict.lowered import LoweredModel
from pimfast._sweep.definedness import Definedness


class Objectives:
    """Lowers a sweep's formulas. `axes` has the names that the grid gives values of."""

    def __init__(
        self, model: LoweredModel, where: str | Sequence[str], axes: Collection[str]
    ) -> None:
        self._costs, self._graph = model.costs, model.nest.graph
        self._widths = [name for name in model.nest.api.arguments.widths if name in axes]
        self.derived = _derived_width(model, axes)
        self._replaced = {n: node for n, node in self.derived.items() if n in model.parameters}
        self._own_total, self.total = model.total, self._with_widths(model.total)
        constraints = [where] if isinstance(where, str) or not np.iterable(where) else where
        self._constraints = [*map(self._holds, constraints), *self._widths_agree()]
        self.restrictions: list[Expression] = []

    def restrict(self, axes: Sequence[Axis]) -> None:
        """Add the model's own conditions on the axes that leave a choice."""
        nest, chosen = self._costs.nest, {axis.name for axis in axes if len(axis) > 1}
        # Traces write 0 for a size of the set that they do not know.
        unknown = {a.name for a in axes if a.name in self._widths and len(a) == 1 and not a.low}
        known = {axis.name for axis in axes} - unknown
        if restrictions := restrictions_on(nest, chosen, known):
            self.restrictions = restrictions
            self._constraints.append(is_allowed(nest, restrictions, known))

    def node(self, text: str) -> Node:
        """Return a formula's value, which is NaN if anything that it rests on is."""
        if not isinstance(text, str):
            raise InputError(f'got {text!r} for a formula; write it as text, like "n <= 8"')
        nest = self._costs.nest
        expression = nest.api.parse(text)
        try:
            check_words_in(expression, nest.categories)
            scope = self._scope(names_in(expression))
            value = nest.translator.number(expression, scope)
        except InputError as error:
            raise InputError(f"{text!r}: {error}") from None
        rule = Definedness(
            self._graph, partial(nest.translator.value, scope=scope), self._own_total
        )
        return self._with_widths(
            self._graph.apply("if", rule.hides_none(expression), value, math.nan)
        )

    def finite(self, text: str) -> Node:
        """Return a formula's value, with NaN in place of an infinite one."""
        apply, value = self._graph.apply, self.node(text)
        if value is self.total:
            return value
        return apply("check_size", value, apply("abs", value), sys.float_info.max)

    def constrained(self, text: str) -> Node:
        """Return a formula's value where the point counts, and NaN elsewhere."""
        apply, value = self._graph.apply, self.finite(text)
        if value is not self.total:
            value = apply("if", apply("==", self.total, self.total), value, math.nan)
        for constraint in self._constraints:
            value = apply("if", constraint, value, math.nan)
        return value

    def _holds(self, constraint: str) -> Node:
        truth = self.node(constraint)
        return (
            truth if truth.is_truth else self._graph.apply("<", 0, self._graph.apply("abs", truth))
        )

    def _widths_agree(self) -> list[Node]:
        """Return the constraints that both sizes of the set agree, where the grid gives both."""
        apply, widths = self._graph.apply, self._widths
        given = [(self._graph.input(n), node) for n, node in self.derived.items() if n in widths]
        # Traces write 0 for unknown.
        return [self._graph.any_of([apply("==", a, b), apply("==", a, 0)]) for a, b in given]

    def _with_widths(self, node: Node) -> Node:
        return self._graph.with_inputs([node], self._replaced)[0] if self._replaced else node

    def _scope(self, used: set[str]) -> Bindings:
        """Return what formulas see: the parameters, the definitions, and every metric's total."""
        costs, nest = self._costs, self._costs.nest
        scope = {
            name: nest.translator.input(name, words) for name, words in nest.categories.items()
        }
        scope |= {name: self._graph.input(name) for name in self._widths}
        scope |= self.derived | self._common_definitions()
        for metric in costs.platform.costs:
            is_other = metric in used and metric != costs.metric
            scope[metric] = (
                replace(costs, metric=metric).region_total() if is_other else self._own_total
            )
        for name, calls in (("setup", nest.setup), ("teardown", nest.teardown)):
            scope.setdefault(name, costs.total_of(calls if name in used else ()))
        return scope

    def _common_definitions(self) -> dict[str, Lowered]:
        contexts = list(self._costs.nest.regions.values())
        return {
            name: context.scope[name]
            for context in contexts
            for name in context.region.definitions
            if all(other.scope.get(name) in (None, context.scope[name]) for other in contexts)
        }


def _derived_width(model: LoweredModel, axes: Collection[str]) -> dict[str, Node]:
    """Return the size of the set that follows from the other, if the model takes only one."""
    nest, widths = model.nest, model.nest.api.arguments.widths
    taken = [name for name in widths if name in model.parameters]
    if len(widths) != 2 or len(taken) != 1:
        return {}
    other = nest.api.other_width(taken[0])[0]
    source = other if other in axes and taken[0] not in axes else taken[0]
    name, formula = nest.api.other_width(source)
    return {name: nest.translator.number(formula, {source: nest.graph.input(source)})}
