"""Consecutive operations on the device."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from pimfast._columns.workloads import Columns, Workload, Workloads, as_columns
from pimfast._errors import InputError, counted
from pimfast._evaluate.runner import Runner
from pimfast._graph.graph import Node, inputs_of
from pimfast._io.notes import Note, note
from pimfast._io.results import Result, Row
from pimfast._io.types import Floats, Value
from pimfast._io.units import LATENCY, format_cost
from pimfast._lower.account import KEPT_AFTER, KEPT_BEFORE, Kept
from pimfast._lower.costs import Costs
from pimfast._lower.nest import PlacedCall
from pimfast._predict.breakdown import cost_outside_regions
from pimfast._predict.lowered import LoweredModel
from pimfast._predict.operations import (
    as_batch,
    evolve,
    kept_between,
    require_determined,
    stated_values,
)


@dataclass(frozen=True, eq=False)
class SequenceCost(Result):
    """The cost of consecutive operations. Its table has a row for each.

    Attributes:
        workloads: The parameters of each operation, with the state that it met.
        costs: The cost of each. One that needs another allocation pays for that too.
        setup: The cost of the calls before the first.
        teardown: That of the calls after the last.
        total: All of these together.
        notes: Whether kernel time is included, and what is approximate or extrapolated.
        metric: What the costs measure, such as "latency_us".
    """

    workloads: tuple[Mapping[str, Value], ...]
    costs: Floats
    setup: float
    teardown: float
    total: float
    notes: tuple[Note, ...]
    metric: str = LATENCY
    # What each operation met of the calls that operations share.
    _kept: tuple[Kept, ...] = field(default=(), repr=False)

    def _rows(self) -> Iterable[Row]:
        return [
            {**w, self.metric: c} for w, c in zip(self.workloads, self.costs.tolist(), strict=True)
        ]

    def _summary(self) -> str:
        total, setup, teardown = (
            format_cost(c, self.metric) for c in (self.total, self.setup, self.teardown)
        )
        return f"Total: {total}, with set-up ({setup}) and teardown ({teardown}) paid once."


def with_kept(sequence: SequenceCost) -> Iterator[tuple[Mapping[str, Value], Kept, Kept]]:
    """Yield each operation with what it meets, and what it leaves."""
    met = sequence._kept or (Kept.NOTHING,) * len(sequence.workloads)  # noqa: SLF001
    return zip(sequence.workloads, met, (*met[1:], Kept.END), strict=True)


def predict_sequence(model: LoweredModel, operations: Workloads, start: Workload) -> SequenceCost:
    costs, caveats, nest = model.costs, model.caveats, model.nest
    first, given = model.reader.operations(start), model.reader.operations(operations)
    if first.n_rows > 1:
        raise InputError("the starting state holds several values for a parameter; give one")
    if not given.n_rows:
        raise InputError("the sequence is empty; give at least one operation")
    first.check_codes(first.arrays)
    stated = stated_values(given, first.arrays)
    met = evolve(nest, costs.account, stated, given.n_rows)
    columns = _runnable(model, met, given.n_rows)
    left = kept_between(
        nest, costs.account, as_batch(nest, met, given.n_rows, list(nest.categories))
    )
    _check_emptied(costs, stated, left)
    kept = np.append(Kept.NOTHING, left[:-1])
    workloads = tuple(Columns(met, (given.n_rows,), nest.categories).rows(without_gaps=True))
    each = _each_operation(model, columns.extended({KEPT_BEFORE: kept, KEPT_AFTER: left}))
    setup, setup_notes = cost_outside_regions(costs, nest.setup, _row(model, workloads[0]))
    teardown, teardown_notes = _teardown(model, workloads[-1])
    notes = [
        *(
            note("approximate", f"{name} after an operation of {context.region.name}")
            for context in nest.regions.values()
            for name, formula in context.region.next_state.items()
            if formula.approximate
        ),
        *sharing_notes(costs, left),
        *setup_notes,
        *teardown_notes,
    ]
    return SequenceCost(
        workloads,
        each,
        setup,
        teardown,
        setup + float(each.sum()) + teardown,
        caveats.notes(columns, notes),
        costs.metric,
        tuple(map(Kept, kept.astype(int).tolist())),
    )


def sharing_notes(costs: Costs, left: Floats) -> list[Note]:
    """Say what operations share of their regions, and how often they cannot."""
    nest, account, notes = costs.nest, costs.account, []
    if n_times := int((left == Kept.NOTHING).sum()):
        unit = nest.api.nouns.unit
        notes.append(note("allocated anew", unit=unit, times=counted(n_times, "time")))
    if any(account.calls_after(Kept(k)) is not nest.body for k in set(left[:-1].tolist())):
        notes.append(note("shared calls"))
    return notes


def _runnable(model: LoweredModel, met: Mapping[str, Floats], n_operations: int) -> Columns:
    costs, nest = model.costs, model.nest
    body = costs.total_of(nest.body)

    def matters(name: str, codes: Mapping[str, int]) -> bool:
        return name in inputs_of(nest.graph.with_inputs([body], codes))

    require_determined(nest, met, n_operations, model.parameters, matters)
    columns = as_batch(nest, met, n_operations, model.parameters)
    reasons = model.caveats.refusals(columns)
    for row in np.flatnonzero(reasons != "")[:1]:
        raise InputError(
            f"operation {row + 1} cannot run: {reasons[row]}; change it, or the machine"
        )
    return columns


def _check_emptied(costs: Costs, stated: Mapping[str, Floats], left: Floats) -> None:
    for name, cold in costs.account.state.cold.items():
        given = stated.get(name, np.full(len(left), np.nan))[1:]
        if (wrong := (left[:-1] == Kept.NOTHING) & (given == given) & (given != cold)).any():
            words, units = costs.nest.categories[name], f"{costs.nest.api.nouns.unit}s"
            raise InputError(
                f"operation {wrong.argmax() + 2} needs other {units}, which hold no data yet; "
                f"give {name}={words[cold] if words else cold} there, or leave it out"
            )


def _each_operation(model: LoweredModel, columns: Columns) -> Floats:
    """Return each operation's cost, with what lies between it and the one before."""
    nest, graph = model.nest, model.nest.graph

    def price(calls: Sequence[PlacedCall]) -> Node:
        try:
            return model.total if calls is nest.body else model.costs.total_of(calls)
        except InputError:  # A platform may lack the calls outside regions, and a note says so.
            return graph.constant(math.nan)

    runner = Runner(
        model.costs.account.entries(price, graph.input(KEPT_BEFORE), graph.input(KEPT_AFTER))
    )
    lacking = {name: np.zeros(1) for name in runner.program.inputs if name not in columns.arrays}
    setup, work, teardown = runner.run(columns.extended(lacking))
    work[1:] += setup[1:] + teardown[:-1]
    return np.asarray(work)


def _teardown(model: LoweredModel, last: Mapping[str, Value]) -> tuple[float, list[Note]]:
    """Return the cost of teardown. State that is not determined takes its costliest value."""
    costs, nest = model.costs, model.nest
    parameters = nest.region_of(last).parameters
    workload, notes = dict(last), []

    def cost_with(values: Mapping[str, Value]) -> tuple[float, list[Note]]:
        return cost_outside_regions(costs, nest.teardown, _row(model, {**workload, **values}))

    for name in sorted(parameters.keys() & set(model.parameters) - last.keys()):
        found = {cost_with({name: value})[0]: value for value in parameters[name].extremes}
        workload[name] = found[max(found)]
        if max(found) > min(found):
            assumed = "teardown takes its costlier value"
            notes.append(note("undetermined state", name, assumed=assumed))
    teardown, unknown = cost_with({})
    return teardown, notes + unknown


def _row(model: LoweredModel, workload: Mapping[str, Value]) -> Columns:
    nest = model.nest
    return as_batch(nest, as_columns(workload, nest.categories).arrays, 1, model.parameters)
