"""Consecutive operations, whose state parameters evolve from one to the next."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pimfast._errors import InputError
from pimfast._evaluate.columns import Columns, Workloads, as_columns
from pimfast._lower.costs import Costs
from pimfast._lower.nest import Nest
from pimfast._model.behaviour import Region, formulas_in
from pimfast._model.unroll import Value, defined, value_of
from pimfast._predict.breakdown import cost_outside_regions
from pimfast._predict.caveats import Caveats, kernel_note

# A mapping for each operation, or columns with a row for each.
Operations = Sequence[Mapping[str, Value]] | Workloads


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
    workloads = tuple(
        evolve(nest, as_operations(nest, operations), checked_row(nest, start), needed)
    )
    if not workloads:
        raise InputError("the sequence is empty; give at least one operation")
    columns = _as_batch(nest, workloads, needed)
    for number, reason in enumerate(caveats.refusals(columns), start=1):
        if reason:
            raise InputError(f"operation {number} cannot run: {reason}; change it, or the machine")
    each = caveats.runner.run(columns)[0]
    first, last = (_as_batch(nest, [workloads[end]], needed) for end in (0, -1))
    setup, setup_notes = cost_outside_regions(costs, nest.setup, first)
    teardown, teardown_notes = cost_outside_regions(costs, nest.teardown, last)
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
) -> Iterator[dict[str, Value]]:
    """Yield the whole workload of each operation."""
    state, undetermined = dict(start), set[str]()
    for number, operation in enumerate(operations, start=1):
        workload = state | dict(operation)
        region = nest.region_of(workload)
        for name in sorted(_used_by(region) & set(needed) - workload.keys()):
            raise InputError(
                f"operation {number}: the traces do not determine {name} after the operations "
                "before it; give it with this one"
                if name in undetermined
                else f"operation {number} lacks {name}; give it there, or in the starting state"
            )
        yield workload
        state = next_state(nest, region, workload)
        undetermined |= workload.keys() - state.keys()


def next_state(nest: Nest, region: Region, workload: Mapping[str, Value]) -> dict[str, Value]:
    """Return the parameters after an operation, without those that are not determined."""
    scope, following = defined(region, workload, nest.machine), dict(workload)
    for name, formula in region.next_state.items():
        known = formula.names <= scope.keys()
        following[name] = value_of(formula.expression, scope, nest.machine) if known else math.nan
    return _stated(following)


def _stated(workload: Mapping[str, Value]) -> dict[str, Value]:
    """Drop what is NaN: an empty cell, or `unknown`, which becomes "nan" beside words."""
    return {name: value for name, value in workload.items() if str(value) != "nan"}


def _used_by(region: Region) -> set[str]:
    formulas = formulas_in((*region.setup, *region.body))
    return region.parameters_behind({name for formula in formulas for name in formula.names})


def _as_batch(
    nest: Nest, workloads: Sequence[Mapping[str, Value]], needed: Sequence[str]
) -> Columns:
    """An operation may lack the parameters of other regions; any value can stand in for them."""
    in_all = set.intersection(*(set(workload) for workload in workloads))
    stand_ins = set(needed) - in_all if len(nest.regions) > 1 else set()
    arrays = {}
    for name in sorted(in_all | stand_ins):
        stand_in = nest.categories[name][0] if nest.categories[name] else 0
        arrays[name] = [workload.get(name, stand_in) for workload in workloads]
    columns = as_columns(arrays, nest.categories)
    return Columns(columns.arrays, (len(workloads),), nest.categories, frozenset(stand_ins))
