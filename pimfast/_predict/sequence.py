"""Consecutive operations, whose state parameters evolve from one to the next."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache

from pimfast._api.hardware import Hardware
from pimfast._errors import InputError
from pimfast._formula.expression import Apply, Expression, names_in
from pimfast._io.results import Result, Row
from pimfast._io.types import Floats, Value
from pimfast._io.units import LATENCY, format_cost
from pimfast._lower.costs import Costs
from pimfast._lower.graph import inputs_of
from pimfast._lower.nest import Nest
from pimfast._model.regions import Region
from pimfast._model.workloads import Columns, Workload, Workloads, as_columns
from pimfast._predict.breakdown import cost_outside_regions
from pimfast._predict.lowered import LoweredModel

# Whether the named parameter matters to a workload.
Relevance = Callable[[str, Mapping[str, Value]], bool]


@dataclass(frozen=True, eq=False)
class SequenceCost(Result):
    """The cost of consecutive operations. Its table has a row for each.

    Attributes:
        workloads: The parameters of each operation, with the state that it met.
        costs: The cost of each.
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
    notes: tuple[str, ...]
    metric: str = LATENCY

    def _rows(self) -> Iterable[Row]:
        return [
            {**w, self.metric: c} for w, c in zip(self.workloads, self.costs.tolist(), strict=True)
        ]

    def _summary(self) -> str:
        total, setup, teardown = (
            format_cost(c, self.metric) for c in (self.total, self.setup, self.teardown)
        )
        return f"Total: {total}, with set-up ({setup}) and teardown ({teardown}) paid once."


def predict_sequence(model: LoweredModel, operations: Workloads, start: Workload) -> SequenceCost:
    costs, caveats, nest, needed = model.costs, model.caveats, model.nest, model.parameters
    first_state, *others = model.reader.operations(start) or [{}]
    if others:
        raise InputError("the starting state holds several values for a parameter; give one")
    stated = model.reader.operations(operations)
    workloads = tuple(evolve(nest, stated, first_state, needed, _relevance(costs)))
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
    return SequenceCost(
        workloads, each, setup, teardown, total, caveats.ordered_notes(columns, notes), costs.metric
    )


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
        for name in sorted(
            region.parameters_of((*region.setup, *region.body)) & set(needed) - workload.keys()
        ):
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
    scope, following = region.defined(workload, nest.machine), dict(workload)
    for name, formula in region.next_state.items():
        following[name] = _value_if_known(formula.expression, scope, nest.machine)
    return _stated(following)


def _value_if_known(expression: Expression, scope: Mapping[str, Value], machine: Hardware) -> Value:
    match expression:
        case Apply("if", (test, then, otherwise)) if names_in(test) <= scope.keys():
            taken = then if machine.value_of(test, scope) else otherwise
            return _value_if_known(taken, scope, machine)
    is_known = names_in(expression) <= scope.keys()
    return machine.value_of(expression, scope) if is_known else math.nan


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
