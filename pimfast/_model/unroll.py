"""Listing the calls of one workload, one by one. Predictions never need this list."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache

from pimfast._errors import InputError
from pimfast._model.behaviour import Block, Branch, Call, Loop, Region
from pimfast._model.calls import implied_arguments
from pimfast._model.expression import Expression, names_in
from pimfast._model.formula import Formula
from pimfast._model.limits import MAX_LISTED_STEPS
from pimfast._model.machine import DEFAULT_MACHINE, Machine
from pimfast._model.numeric import evaluate

Value = int | float | str
_CACHED_VALUES = 4096


@dataclass(frozen=True)
class MadeCall:
    call: Call
    arguments: Mapping[str, Value]


def unroll(
    region: Region,
    workload: Mapping[str, Value],
    machine: Machine = DEFAULT_MACHINE,
    block: Block | None = None,
) -> Iterator[MadeCall]:
    """Yield the calls of one repetition of a region, or of one of its blocks.

    Approximate counts and sizes are rounded, and an uncertain branch takes its likelier side.
    """
    walker = _Walker(machine)
    return walker.walk(region.body if block is None else block, defined(region, workload, machine))


def defined(region: Region, workload: Mapping[str, Value], machine: Machine) -> dict[str, Value]:
    """Return the workload together with those of the region's definitions that it determines."""
    scope = dict(workload)
    for name, expression in region.definitions.items():
        if names_in(expression) <= scope.keys():
            scope[name] = value_of(expression, scope, machine)
    return scope


def value_of(expression: Expression, scope: Mapping[str, Value], machine: Machine) -> Value:
    value: float | str = evaluate(expression, scope, machine).item()
    return int(value) if isinstance(value, float) and value.is_integer() else value


class _CachedFormula:
    """Evaluates a formula once for each combination of the names that it uses."""

    def __init__(self, expression: Expression, machine: Machine) -> None:
        self._expression, self._machine = expression, machine
        self._names = sorted(names_in(expression))
        self._at = lru_cache(_CACHED_VALUES)(self._evaluate)

    def __call__(self, scope: Mapping[str, Value]) -> Value:
        return self._at(*map(scope.get, self._names))

    def _evaluate(self, *values: Value | None) -> Value:
        given = {name: v for name, v in zip(self._names, values, strict=True) if v is not None}
        return value_of(self._expression, given, self._machine)


class _Walker:
    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._formulas: dict[int, _CachedFormula] = {}
        self._implied: dict[int, dict[str, _CachedFormula]] = {}
        self._steps_left = MAX_LISTED_STEPS

    def walk(self, block: Block, scope: Mapping[str, Value]) -> Iterator[MadeCall]:
        for step in block:
            match step:
                case Call():
                    yield MadeCall(step, self._arguments(step, scope))
                case Branch(guard, then, otherwise):
                    truth = self._number(guard, scope)
                    taken = truth >= 0.5 if guard.approximate else truth != 0
                    yield from self.walk(then if taken else otherwise, scope)
                case Loop(index, count, body):
                    for iteration in range(self._count(count, scope)):
                        yield from self.walk(body, {**scope, index: iteration})

    def _count(self, formula: Formula, scope: Mapping[str, Value]) -> int:
        count = max(self._number(formula, scope), 0)
        if not count <= self._steps_left:
            raise InputError(
                f"this workload has more than {MAX_LISTED_STEPS:,} loop iterations, too many to "
                "list one by one; ask for its totals instead"
            )
        whole = round(count) if formula.approximate else math.ceil(count)
        self._steps_left -= whole
        return whole

    def _arguments(self, call: Call, scope: Mapping[str, Value]) -> dict[str, Value]:
        scope, arguments = dict(scope), {}
        for name, formula in call.arguments.items():
            value = self._value(formula, scope)
            if formula.approximate and not isinstance(value, str) and math.isfinite(value):
                value = max(round(value), 0)
            arguments[name] = scope[f"call.{name}"] = value
        for name, implied in self._set_sizes(call).items():
            arguments[name] = implied(arguments)
        return arguments

    def _set_sizes(self, call: Call) -> dict[str, _CachedFormula]:
        """The machine decides whichever of n_dpus and n_ranks a call on a set leaves out."""
        if id(call) not in self._implied:
            implied = implied_arguments(call.arguments.keys() & {"n_dpus", "n_ranks"})
            self._implied[id(call)] = {
                name: _CachedFormula(expression, self._machine)
                for name, expression in implied.items()
            }
        return self._implied[id(call)]

    def _number(self, formula: Formula, scope: Mapping[str, Value]) -> float:
        value = self._value(formula, scope)
        if isinstance(value, str):
            raise InputError(f"a guard or count is the word {value!r}; learn the model again")
        return value

    def _value(self, formula: Formula, scope: Mapping[str, Value]) -> Value:
        if id(formula) not in self._formulas:
            self._formulas[id(formula)] = _CachedFormula(formula.expression, self._machine)
        return self._formulas[id(formula)](scope)
