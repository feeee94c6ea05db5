"""Listing the calls of one workload, one by one. Predictions never need this list."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache

from pimfast._api.hardware import Hardware
from pimfast._errors import InputError
from pimfast._formula.expression import Expression, names_in
from pimfast._formula.formula import Formula
from pimfast._io.types import Value
from pimfast._limits import MAX_LISTED_STEPS
from pimfast._model.regions import Block, Branch, Call, Loop, Region

_CACHED_VALUES = 4096


@dataclass(frozen=True)
class MadeCall:
    call: Call
    # What the tracer would log: the call's own arguments, and both sizes of its set.
    arguments: Mapping[str, Value]


def unroll(
    region: Region, workload: Mapping[str, Value], machine: Hardware, block: Block | None = None
) -> Iterator[MadeCall]:
    """Yield the calls of one repetition of a region, or of one of its blocks.

    Approximate counts and sizes are rounded, and an uncertain branch takes its likelier side.
    """
    steps = region.body if block is None else block
    return _Walker(machine).walk(steps, region.defined(workload, machine))


class _CachedFormula:
    """Evaluates a formula once for each combination of the names that it uses."""

    def __init__(self, expression: Expression, machine: Hardware) -> None:
        self._expression, self._machine = expression, machine
        self._names = sorted(names_in(expression))
        self._at = lru_cache(_CACHED_VALUES)(self._evaluate)

    def __call__(self, scope: Mapping[str, Value]) -> Value:
        return self._at(*map(scope.get, self._names))

    def _evaluate(self, *values: Value | None) -> Value:
        given = {name: v for name, v in zip(self._names, values, strict=True) if v is not None}
        return self._machine.value_of(self._expression, given)


class _Walker:
    def __init__(self, machine: Hardware) -> None:
        self._machine = machine
        # By the identity of the step or formula that each stands for.
        self._formulas: dict[int, _CachedFormula] = {}
        self._steps_left = MAX_LISTED_STEPS

    def walk(self, block: Block, scope: Mapping[str, Value]) -> Iterator[MadeCall]:
        for step in block:
            match step:
                case Call():
                    yield MadeCall(step, self._arguments(step, scope))
                case Branch():
                    is_taken = self._value(step, scope)
                    yield from self.walk(step.then if is_taken else step.otherwise, scope)
                case Loop(index, _, body):
                    for iteration in range(self._count(step, scope)):
                        yield from self.walk(body, {**scope, index: iteration})

    def _count(self, loop: Loop, scope: Mapping[str, Value]) -> int:
        count = float(self._value(loop, scope))
        if not count <= self._steps_left:
            raise InputError(
                f"this workload has more than {MAX_LISTED_STEPS:,} loop iterations, too many to "
                "list one by one; ask for its totals instead"
            )
        self._steps_left -= int(count)
        return int(count)

    def _arguments(self, call: Call, scope: Mapping[str, Value]) -> dict[str, Value]:
        scope, arguments = dict(scope), {}
        for name, formula in call.arguments.items():
            value = self._value(formula, scope)
            if formula.approximate and not isinstance(value, str) and math.isfinite(value):
                value = max(round(value), 0)
            arguments[name] = scope[f"call.{name}"] = value
        api = self._machine.api
        widths = {name: arguments[name] for name in api.arguments.widths if name in arguments}
        return arguments | api.completed(widths, self._value)

    def _value(
        self, owner: Branch | Loop | Formula | Expression, scope: Mapping[str, Value]
    ) -> Value:
        if id(owner) not in self._formulas:
            self._formulas[id(owner)] = _CachedFormula(_expression_of(owner), self._machine)
        return self._formulas[id(owner)](scope)


def _expression_of(owner: Branch | Loop | Formula | Expression) -> Expression:
    if isinstance(owner, Branch):
        return owner.is_taken
    if isinstance(owner, Loop):
        return owner.iterations
    return owner.expression if isinstance(owner, Formula) else owner
