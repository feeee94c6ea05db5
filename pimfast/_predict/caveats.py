"""Why a prediction is NaN, and why it may be off. Asked for apart, to keep predictions fast."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from pimfast._errors import InputError, listed
from pimfast._evaluate.runner import Runner
from pimfast._io.types import Floats
from pimfast._io.units import LATENCY, format_number, format_size
from pimfast._limits import MAX_LOOP_ITERATIONS
from pimfast._lower.capacity import unplaced_bytes
from pimfast._lower.costs import Costs, Extrapolation
from pimfast._lower.graph import Node, inputs_of
from pimfast._lower.paths import Path, total
from pimfast._lower.timeline import has_queue
from pimfast._model.workloads import Columns
from pimfast._predict.standing import beyond_runs, doubts_on_calls, in_region, outside_domain

_UNDEFINED = (
    f"loops that use their index run more than {MAX_LOOP_ITERATIONS:,} times, "
    "or a formula is undefined for this workload"
)


# An extrapolation that puts less than this share of the total in doubt changes nothing.
_LEAST_DOUBT = 0.01

Message = TypeVar("Message")


class _Conditions(Generic[Message]):
    """Counts, for each message, how often its conditions hold on their paths."""

    def __init__(self, costs: Costs, conditions: Mapping[Message, list[tuple[Path, Node]]]) -> None:
        graph = costs.nest.graph
        self._messages = list(conditions)
        self._runner = Runner(
            [total(graph, terms) for terms in conditions.values()] or [graph.zero]
        )

    def holding(
        self, columns: Columns, least: Floats | float = 0
    ) -> dict[Message, NDArray[np.bool_]]:
        counts = self._runner.run(columns, threads=None)
        return {
            message: count > least for message, count in zip(self._messages, counts, strict=False)
        }


class Caveats:
    def __init__(self, costs: Costs, runner: Runner) -> None:
        self.costs, self.runner = costs, runner

    def refusals(self, columns: Columns) -> NDArray[np.object_]:
        refused = np.isnan(self.runner.run(columns, threads=None)[0])
        reasons = np.full(columns.shape, "", dtype=object)
        if refused.any():
            reasons[refused] = _UNDEFINED
            for reason, failed in reversed(self._failures.holding(columns).items()):
                reasons[refused & failed] = reason
        return reasons

    def require_runnable(self, row: Columns) -> None:
        if reason := self.refusals(row).item():
            raise InputError(f"this workload cannot run: {reason}; change it, or the machine")

    def extrapolations(self, columns: Columns) -> NDArray[np.object_]:
        joined = np.full(columns.shape, "", dtype=object)
        outside = outside_domain(self.costs.nest, columns)
        found = {**outside, **self.each_extrapolation(columns)}
        crowded = {
            f"{memory} may not hold the data": rows for memory, rows in self._crowded(columns)
        }
        for message, rows in (*found.items(), *crowded.items()):
            joined[rows & (joined != "")] += "; "
            joined[rows] += str(message)
        return joined

    def ordered_notes(self, columns: Columns | None, others: Iterable[str] = ()) -> tuple[str, ...]:
        """Return the notes of an answer about these rows, with the weightiest first.

        A wrong call outweighs a wrong time. That an old file has no checks says least.
        """
        doubts = doubts_on_calls(self.costs.nest, columns)
        crowded = [self._capacity_note(memory) for memory, _ in self._crowded(columns)]
        notes = [kernel_note(self.costs), *crowded, *_overlap_notes(self.costs), *others]
        notes = [*doubts, *notes] if self.costs.nest.app.evidence else [*notes, *doubts]
        return tuple(dict.fromkeys(notes))

    def extrapolation_notes(self, columns: Columns) -> list[str]:
        """Return a sentence for each range that any row leaves."""
        return as_notes(self.each_extrapolation(columns))

    def each_extrapolation(self, columns: Columns) -> dict[Extrapolation, NDArray[np.bool_]]:
        """Return the rows for which each message holds, if there are any."""
        columns.require(self.runner.program.inputs)
        least = _LEAST_DOUBT * np.nan_to_num(self.runner.run(columns, threads=None)[0])
        found = beyond_runs(self.costs.nest, columns) | self._beyond_ranges.holding(columns, least)
        found |= self._never_varied(columns)
        return {message: rows for message, rows in found.items() if rows.any()}

    def _crowded(self, columns: Columns | None) -> Iterator[tuple[str, NDArray[np.bool_]]]:
        """Yield each memory that may be overfilled, with the rows for which it may."""
        if columns is None or not columns.arrays.keys() >= set(self.runner.program.inputs):
            return
        for memory, runner in self._unplaced_bytes.items():
            if columns.arrays.keys() >= set(runner.program.inputs):
                rows = (
                    runner.run(columns, threads=None)[0] > self.costs.nest.api.capacities_B[memory]
                )
                # A workload that is refused needs no warning.
                if rows.any() and (rows := rows & ~np.isnan(self.runner.run(columns)[0])).any():
                    yield memory, rows

    def _capacity_note(self, memory: str) -> str:
        api = self.costs.nest.api
        return (
            f"{memory} may not hold the data. The transfers to and from one {api.nouns.unit} add "
            f"up to more than its {format_size(api.capacities_B[memory])}, and the model has no "
            "offsets to tell which of them are live together."
        )

    @cached_property
    def _unplaced_bytes(self) -> dict[str, Runner]:
        most_B = unplaced_bytes(self.costs.nest, self.costs.account.state)
        return {memory: Runner([node]) for memory, node in most_B.items()}

    @cached_property
    def _failures(self) -> _Conditions[str]:
        graph, failures = self.costs.nest.graph, defaultdict(list)
        for check in self.costs.checks():
            failures[check.reason].append((check.path, graph.apply("!=", check.term(graph), 0)))
        return _Conditions(self.costs, failures)

    @cached_property
    def _beyond_ranges(self) -> _Conditions[Extrapolation]:
        conditions, required = defaultdict(list), set(self.runner.program.inputs)
        for placed in self.costs.nest.body:
            for message, outside in self.costs.extrapolations(placed):
                if required.issuperset(inputs_of([outside])):
                    conditions[message].append((placed.context.path, outside))
        return _Conditions(self.costs, conditions)

    def _never_varied(self, columns: Columns) -> dict[Extrapolation, NDArray[np.bool_]]:
        nest, found = self.costs.nest, {}
        given = columns.arrays.keys() - columns.stand_ins
        for name, context in nest.regions.items():
            for key, parameter in context.region.parameters.items():
                is_unknown = key in nest.api.arguments.widths and parameter.high == 0
                is_fixed = not parameter.categories and parameter.low == parameter.high
                if key in given and is_fixed and not is_unknown:
                    rows = in_region(nest, columns, name) & (columns.arrays[key] != parameter.low)
                    message = Extrapolation(
                        name, f"traced with {key} {format_number(parameter.low)} only"
                    )
                    found[message] = np.broadcast_to(rows, columns.n_rows).reshape(columns.shape)
        return found


def as_notes(extrapolations: Iterable[Extrapolation]) -> list[str]:
    """Subjects that share a range share a sentence."""
    subjects = defaultdict(list)
    for subject, known in dict.fromkeys(extrapolations):
        subjects[known].append(subject)
    return [
        f"Extrapolated: {listed(names)} {'was' if len(names) == 1 else 'were'} {known}."
        for known, names in subjects.items()
    ]


def _overlap_notes(costs: Costs) -> list[str]:
    nest = costs.nest
    unplaced = [
        placed.where
        for placed in nest.body
        if placed.arguments.get(nest.api.arguments.asynchronous, nest.graph.zero)
        is not nest.graph.zero
        and not has_queue(nest, placed)
    ]
    if not unplaced or costs.metric != LATENCY:
        return []
    return [
        f"Overlap is not credited for {listed(dict.fromkeys(unplaced))}: their "
        f"{nest.api.nouns.group}s were not traced, or follow no formula."
    ]


def kernel_note(costs: Costs) -> str:
    """Say whether kernel time is in a result, and where it comes from."""
    launches = [placed.call for placed in costs.nest.launches]
    origins = sorted({call.kernel_time.origin for call in launches if call.kernel_time})
    if not launches:
        return "The model launches no kernel."
    if not origins or costs.metric != LATENCY:
        return "Kernel time is not included."
    note = f"Kernel time is included ({', '.join(origins)})"
    if missing := dict.fromkeys(placed.where for placed in costs.launches_without_kernel()):
        return f"{note}, except for {', '.join(missing)}."
    return f"{note}."
