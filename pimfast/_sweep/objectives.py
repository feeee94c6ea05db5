"""A sweep's objectives and constraints, as nodes beside the predictor's total."""

import math
import sys
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pimfast._errors import InputError
from pimfast._formula.expression import names_in
from pimfast._lower.graph import Node
from pimfast._lower.translate import Lowered, Scope
from pimfast._model.categories import check_words_in
from pimfast._predict.lowered import LoweredModel


class Objectives:
    def __init__(self, model: LoweredModel, where: str | Sequence[str]) -> None:
        self._costs, self._graph, self.total = model.costs, model.nest.graph, model.total
        constraints = [where] if isinstance(where, str) or not np.iterable(where) else where
        self._constraints = [self.node(text) for text in constraints]

    def node(self, text: str) -> Node:
        if not isinstance(text, str):
            raise InputError(f'got {text!r} for a formula; write it as text, like "n <= 8"')
        expression = self._costs.nest.api.parse(text)
        try:
            check_words_in(expression, self._costs.nest.categories)
            return self._costs.nest.translator.number(expression, self._scope(names_in(expression)))
        except InputError as error:
            raise InputError(f"{text!r}: {error}") from None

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

    def _scope(self, used: set[str]) -> Scope:
        """Formulas see the parameters, the model's definitions, and every metric's total."""
        costs, nest = self._costs, self._costs.nest
        scope = {
            name: nest.translator.input(name, words) for name, words in nest.categories.items()
        }
        scope |= self._common_definitions()
        for metric in costs.platform.costs:
            is_other = metric in used and metric != costs.metric
            scope[metric] = replace(costs, metric=metric).region_total() if is_other else self.total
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
