"""Just enough logic to leave impossible transitions and needless tests out of an automaton."""

import itertools
import math
from collections.abc import Iterable
from functools import cache, reduce

import numpy as np
from numpy.typing import NDArray

from pimfast._api.hardware import Hardware
from pimfast._formula.expression import (
    Apply,
    Expression,
    Name,
    Number,
    Word,
    apply,
    names_in,
    negation,
    operands_of,
)
from pimfast._formula.operators import COMPARISONS, OPERATORS
from pimfast._model.regions import Region, controls_in, is_flag, loops_among

_MAX_COMBINATIONS = 4096


class Logic:
    """Decides tests on categories and `b_` flags by truth table, and others by their spelling.

    A parameter that was always positive in training is taken to stay so.
    """

    def __init__(self, region: Region, machine: Hardware) -> None:
        self._machine = machine
        domains: dict[str, tuple[str, ...] | tuple[int, int]] = {}
        for name, parameter in region.parameters.items():
            values = parameter.categories or (0, 1)
            fits = len(values) * math.prod(map(len, domains.values())) <= _MAX_COMBINATIONS
            is_discrete = parameter.categories or is_flag(name, parameter)
            if is_discrete and fits and name not in region.definitions:
                domains[name] = values
        columns = zip(*itertools.product(*domains.values()), strict=True)
        self._table = dict(zip(domains, map(np.array, columns), strict=True))
        self._indices = {loop.index for loop in loops_among(controls_in(region.all_steps))}
        self._positive = {name for name, p in region.parameters.items() if p.low > 0}
        for name, definition in region.definitions.items():
            is_positive = self.is_positive(definition)
            self._positive = self._positive | {name} if is_positive else self._positive - {name}
        self._positive -= self._indices
        self._truth = cache(self._compute_truth)

    def implies(self, facts: Iterable[Expression], claim: Expression) -> bool:
        """Return True only if the claim is certain to hold where all the facts do."""
        known = list(operands_of("and", facts))
        if claim in known:
            return True
        if (claimed := self._truth(claim)) is not None:
            counterexamples = ~claimed
            for truth in map(self._truth, known):
                counterexamples = counterexamples & (True if truth is None else truth)
            return not counterexamples.any()
        match claim:
            case Apply("and", operands):
                return all(self.implies(known, operand) for operand in operands)
            case Apply("or", operands):
                return any(self.implies(known, operand) for operand in operands)
        return False

    def is_positive(self, expression: Expression) -> bool:
        match expression:
            case Number(value):
                return value > 0
            case Name(name):
                return name in self._positive
            case Apply("+", (Name(index), step)) if index in self._indices:
                return self.is_positive(step)
            case Apply(operator, operands) if (
                operator not in OPERATORS or OPERATORS[operator].keeps_positive
            ):
                return all(map(self.is_positive, operands))
        return False

    def shortened(
        self, guard: Iterable[Expression], facts: tuple[Expression, ...]
    ) -> tuple[Expression, ...]:
        """Drop the tests, and the alternatives, that the facts and the other tests decide."""
        undecided, kept = list(operands_of("and", guard)), list[Expression]()
        undecided += self._settled_categories(facts, undecided)
        while undecided:
            test = undecided.pop(0)
            others = (*facts, *kept, *undecided)
            if not self.implies(others, test):
                possible = [
                    t for t in operands_of("or", [test]) if not self.implies(others, negation(t))
                ]
                kept.append(reduce(lambda a, b: apply("or", a, b), possible) if possible else test)
        return tuple(kept)

    def _settled_categories(
        self, facts: tuple[Expression, ...], tests: list[Expression]
    ) -> list[Expression]:
        """Return `name == word` where the tests exclude all other words."""
        equations = (
            apply("==", Name(name), Word(word))
            for name in sorted(
                {name for test in tests for name in names_in(test)} & self._table.keys()
            )
            for word in np.unique(self._table[name]).tolist()
            if isinstance(word, str)
        )
        return [e for e in equations if e not in tests and self.implies((*facts, *tests), e)]

    def _compute_truth(self, condition: Expression) -> NDArray[np.bool_] | None:
        match condition:
            case Apply(operator, (left, Number(0))) if operator in COMPARISONS:
                condition = apply(operator, 1, 0) if self.is_positive(left) else condition
        if not names_in(condition) <= self._table.keys():
            return None
        return np.asarray(self._machine.evaluate(condition, self._table) != 0)
