"""Consecutive operations, whose state parameters evolve from one to the next."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from pimfast._errors import InputError
from pimfast._evaluate.columns import Columns, Workloads, as_columns
from pimfast._lower.costs import Costs
from pimfast._lower.graph import inputs_of
from pimfast._lower.nest import Nest
from pimfast._model.behaviour import Region, formulas_in
from pimfast._model.expression import Apply, Expression, names_in
from pimfast._model.machine import Machine
from pimfast._model.unroll import Value, defined, value_of
from pimfast._predict.breakdown import cost_outside_regions
from pimfast._predict.caveats import Caveats, kernel_note

# A mapping for each operation, or columns with a row for each.
Operations = Sequence[Mapping[str, Value]] | Workloads
# Whether the named parameter matters to a workload.
Relevance = Callable[[str, Mapping[str, Value]], bool]


@dataclass(frozen=True, eq=False)
class SequenceCost:
    """Costs are in the predictor's metric. `total` includes set-up and teardown."""

    workloads: tuple[Mapping[str, Value], ...]
    costs: NDArray[np.float64]
    setup: float
    teardown: float
    total: float
    notes: tuple[str, ...]


def predict_sequence(
    costs: Costs, caveats: Caveats, operations: Operations, start: Mapping[str, Value]
) -> SequenceCost:
    nest, needed = costs.nest, caveats.runner.program.inputs
    stated = as_operations(nest, operations)
    workloads = tuple(evolve(nest, stated, checked_row(nest, start), needed, _relevance(costs)))
    if not workloads:
        raise InputError("the sequence is empty; give at least one operation")
    columns = _as_batch(nest, workloads, needed)
    for number, reason in enumerate(caveats.refusals(columns), start=1):
        if reason:
            raise InputError(f"operation {number} cannot run: {reason}; change it, or the machine")
    each = caveats.runner.run(columns)[0]
    first = _as_batch(nest, workloads[:1], needed)
    setup, setup_notes = cost_outside_regions(costs, nest.setup, first)
    teardown, teardown_notes = _teardown(costs, workloads[-1], needed)
    notes = [
        kernel_note(costs),
        *caveats.extrapolation_notes(columns),
        *(
            f"Approximate: {name} after an operation of {context.region.name}."
            for context in nest.regions.values()
            for name, formula in context.region.next_state.items()
            if formula.approximate
        ),
        *setup_notes,
        *teardown_notes,
    ]
    total = setup + float(each.sum()) + teardown
    return SequenceCost(workloads, each, setup, teardown, total, tuple(dict.fromkeys(notes)))


def _teardown(
    costs: Costs, last: Mapping[str, Value], needed: Sequence[str]
) -> tuple[float, list[str]]:
    """Where state is not determined, take the value that costs most."""
    nest = costs.nest
    parameters = nest.region_of(last).parameters
    workload, notes = dict(last), []

    def cost_with(values: Mapping[str, Value]) -> tuple[float, list[str]]:
        row = _as_batch(nest, [{**workload, **values}], needed)
        return cost_outside_regions(costs, nest.teardown, row)

    for name in sorted(parameters.keys() & set(needed) - last.keys()):
        found = {cost_with({name: value})[0]: value for value in parameters[name].extremes}
        workload[name] = found[max(found)]
        if max(found) > min(found):
            notes.append(f"The traces do not determine {name}; teardown takes its costlier value.")
    teardown, unknown = cost_with({})
    return teardown, notes + unknown


def as_operations(nest: Nest, operations: Operations) -> list[dict[str, Value]]:
    if isinstance(operations, list | tuple):
        return [checked_row(nest, operation) for operation in operations]
    return [_stated(row) for row in as_columns(operations, nest.categories).rows()]


def checked_row(nest: Nest, workload: Mapping[str, Value]) -> dict[str, Value]:
    """Return one workload with its names checked, and its categories as words."""
    columns = as_columns(workload, nest.categories)
    if columns.n_rows != 1:
        raise InputError(f"{workload} holds several values for a parameter; give one")
    return _stated(next(columns.rows()))


def evolve(
    nest: Nest,
    operations: Sequence[Mapping[str, Value]],
    start: Mapping[str, Value],
    needed: Sequence[str],
    matters: Relevance = lambda name, workload: True,
) -> Iterator[dict[str, Value]]:
    """Yield the workload of each operation. State may stay undetermined until it matters."""
    state, undetermined = dict(start), set[str]()
    for number, operation in enumerate(operations, start=1):
        workload = state | dict(operation)
        region = nest.region_of(workload)
        for name in sorted(_used_by(region) & set(needed) - workload.keys()):
            if name not in undetermined:
                raise InputError(
                    f"operation {number} lacks {name}; give it there, or in the starting state"
                )
            if matters(name, workload):
                raise InputError(
                    f"operation {number}: the traces do not determine {name} after the operations "
                    "before it; give it with this one (on the command line, in a CSV file)"
                )
        yield workload
        state = _next_state(nest, region, workload)
        undetermined |= workload.keys() - state.keys()


def _next_state(nest: Nest, region: Region, workload: Mapping[str, Value]) -> dict[str, Value]:
    """Return the parameters after an operation, without those that are not determined."""
    scope, following = defined(region, workload, nest.machine), dict(workload)
    for name, formula in region.next_state.items():
        following[name] = _value_if_known(formula.expression, scope, nest.machine)
    return _stated(following)


def _value_if_known(expression: Expression, scope: Mapping[str, Value], machine: Machine) -> Value:
    match expression:
        case Apply("if", (test, then, otherwise)) if names_in(test) <= scope.keys():
            taken = then if value_of(test, scope, machine) else otherwise
            return _value_if_known(taken, scope, machine)
    is_known = names_in(expression) <= scope.keys()
    return value_of(expression, scope, machine) if is_known else math.nan


def _relevance(costs: Costs) -> Relevance:
    """A parameter matters if the cost still depends on it once the categories are fixed."""
    graph, categories = costs.nest.graph, costs.nest.categories

    @cache
    def names_given(words: tuple[tuple[str, str], ...]) -> list[str]:
        codes = {graph.input(n): graph.constant(categories[n].index(word)) for n, word in words}
        return inputs_of([graph.replace(costs.total_of(costs.nest.body), codes)])

    return lambda name, workload: (
        name
        in names_given(
            tuple(sorted((n, value) for n, value in workload.items() if isinstance(value, str)))
        )
    )


def _stated(workload: Mapping[str, Value]) -> dict[str, Value]:
    """Drop what is NaN: an empty cell, or `unknown`, which becomes "nan" beside words."""
    return {name: value for name, value in workload.items() if str(value) != "nan"}


def _used_by(region: Region) -> set[str]:
    formulas = formulas_in((*region.setup, *region.body))
    return region.parameters_behind({name for formula in formulas for name in formula.names})


def _as_batch(
    nest: Nest, workloads: Sequence[Mapping[str, Value]], needed: Sequence[str]
) -> Columns:
    """An operation may lack parameters that do not matter to it; any value can stand in."""
    in_all = set.intersection(*(set(workload) for workload in workloads))
    stand_ins = set(needed) - in_all
    arrays = {}
    for name in sorted(in_all | stand_ins):
        stand_in = nest.categories[name][0] if nest.categories[name] else 0
        arrays[name] = [workload.get(name, stand_in) for workload in workloads]
    columns = as_columns(arrays, nest.categories)
    return Columns(columns.arrays, (len(workloads),), nest.categories, frozenset(stand_ins))
