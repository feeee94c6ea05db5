"""Counting the equal calls of one workload, without listing them one by one."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pimfast._api.hardware import Hardware
from pimfast._errors import InputError
from pimfast._formula.expression import Expression
from pimfast._io.types import Floats, Value
from pimfast._limits import MAX_TALLIED_ITERATIONS
from pimfast._model.calls import call_arguments
from pimfast._model.regions import Block, Branch, Call, Loop, Region, formulas_in

_Scope = Mapping[str, NDArray[Any]]


@dataclass(frozen=True)
class Tally:
    """The calls of one place: a row of completed arguments for each, and how often it is made."""

    call: Call
    arguments: _Scope
    counts: Floats


def tally(
    region: Region, block: Block, workload: Mapping[str, Value], machine: Hardware
) -> Iterator[Tally]:
    """Count as predictions do: an estimated loop or branch counts by its expected share."""

    def values(expression: Expression, scope: _Scope, n_rows: int) -> NDArray[Any]:
        return np.broadcast_to(machine.evaluate(expression, scope), n_rows)

    def walk(block: Block, scope: _Scope, counts: Floats) -> Iterator[Tally]:
        if not counts.all():
            scope, counts = _rows(scope, counts != 0), counts[counts != 0]
        for step in block if len(counts) else ():
            match step:
                case Call():
                    yield Tally(step, arguments(step, scope, len(counts)), counts)
                case Branch(guard, then, otherwise):
                    truth = values(guard.expression, scope, len(counts))
                    share = np.clip(truth, 0, 1) if guard.approximate else truth != 0
                    yield from walk(then, scope, counts * share)
                    yield from walk(otherwise, scope, counts * (1 - share))
                case Loop(index, _, body):
                    iterations = values(step.expected_iterations, scope, len(counts))
                    if any(index in formula.names for formula in formulas_in(body)):
                        yield from walk(body, *_expanded(index, iterations, scope, counts))
                    else:
                        yield from walk(body, scope, counts * iterations)

    def arguments(call: Call, scope: _Scope, n_rows: int) -> _Scope:
        seen, logged = dict(scope), {}
        for name, formula in call.arguments.items():
            value = values(formula.expression, seen, n_rows)
            is_estimate = formula.approximate and value.dtype.kind == "f"
            logged[name] = seen[f"call.{name}"] = np.maximum(value, 0) if is_estimate else value
        completed = call_arguments(machine.api, region, scope, logged, machine.evaluate)
        return {n: np.broadcast_to(v, n_rows) for n, v in {**call.traits, **completed}.items()}

    start = {name: np.array([value]) for name, value in region.defined(workload, machine).items()}
    return walk(block, start, np.ones(1))


def _rows(scope: _Scope, chosen: NDArray[Any]) -> dict[str, NDArray[Any]]:
    """A value that all rows share stays one element."""
    return {name: value if len(value) == 1 else value[chosen] for name, value in scope.items()}


def _expanded(
    index: str, iterations: Floats, scope: _Scope, counts: Floats
) -> tuple[_Scope, Floats]:
    """Make a row of each iteration."""
    if not np.ceil(iterations).sum() <= MAX_TALLIED_ITERATIONS:
        raise InputError(
            f"loops that use their index run more than {MAX_TALLIED_ITERATIONS:,} times in this "
            "workload, or their count is undefined; time a smaller one"
        )
    sizes = np.ceil(iterations).astype(np.intp)
    outer = np.repeat(np.arange(len(sizes)), sizes)
    indices = np.arange(len(outer)) - (np.cumsum(sizes) - sizes)[outer]
    shares = np.minimum(iterations[outer] - indices, 1)
    return {**_rows(scope, outer), index: indices}, counts[outer] * shares
