"""Why a prediction is NaN, and why it may be off. Asked for apart, to keep predictions fast."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from pimfast._errors import InputError, listed, option
from pimfast._evaluate.runner import Runner
from pimfast._io.notes import HOST_TIME, KERNEL_TIME, Note, as_sentence, note, weightiest_first
from pimfast._io.types import Floats
from pimfast._io.units import LATENCY, format_duration, format_size
from pimfast._limits import MAX_LOOP_ITERATIONS
from pimfast._lower.capacity import unplaced_bytes
from pimfast._lower.costs import DOUBT_POWER, Costs, Departure, Extrapolation
from pimfast._lower.graph import Graph, Node, inputs_of
from pimfast._lower.nest import Nest
from pimfast._lower.paths import Path, total
from pimfast._lower.timeline import has_queue
from pimfast._model.evidence import PROCESS, REGION_SPAN, TRANSFERS
from pimfast._model.workloads import Columns
from pimfast._predict.domain import (
    Distances,
    beyond_runs,
    doubts_on_calls,
    larger_transfers,
    never_varied,
    outside_domain,
)

_UNDEFINED = (
    f"loops that use their index run more than {MAX_LOOP_ITERATIONS:,} times, "
    "or a formula is undefined for this workload"
)


# An extrapolation that puts less than this share of the total in doubt changes nothing.
_LEAST_DOUBT = 0.01

# Exact formulas hold beyond their runs far more often than fitted times do beyond their data.
_DOUBT_OF_EXACT_FORMULAS = 0.1
# A transfer that is larger than any run's counts as a parameter would that is this far out.
_DISTANCE_OF_A_TRANSFER = 2.0

Message = TypeVar("Message")


class _Totals(Generic[Message]):
    """Adds up, for each message, its amounts over their paths."""

    def __init__(self, graph: Graph, amounts: Iterable[tuple[Message, Path, Node]]) -> None:
        terms = defaultdict(list)
        for message, path, amount in amounts:
            terms[message].append((path, amount))
        self._messages = list(terms)
        self._runner = Runner([total(graph, own) for own in terms.values()] or [graph.zero])

    def __call__(self, columns: Columns) -> dict[Message, Floats]:
        return dict(zip(self._messages, self._runner.run(columns, threads=None), strict=False))


class Caveats:
    def __init__(self, costs: Costs, runner: Runner) -> None:
        self.costs, self.runner = costs, runner

    def refusals(self, columns: Columns) -> NDArray[np.object_]:
        refused = np.isnan(self.runner.run(columns, threads=None)[0])
        reasons = np.full(columns.shape, "", dtype=object)
        if refused.any():
            reasons[refused] = _UNDEFINED
            for reason, n_failed in reversed(self._failures(columns).items()):
                reasons[refused & (n_failed > 0)] = reason
        return reasons

    def require_runnable(self, row: Columns) -> None:
        if reason := self.refusals(row).item():
            raise InputError(f"this workload cannot run: {reason}; change it, or the machine")

    def extrapolations(self, columns: Columns) -> NDArray[np.object_]:
        nest, joined = self.costs.nest, np.full(columns.shape, "", dtype=object)
        found = outside_domain(nest, columns) | self._beyond_runs(columns)
        found |= self._beyond_fits(columns) | never_varied(nest, columns)
        crowded = {f"{m} may not hold the data": rows for m, rows in self._crowded(columns)}
        for message, amounts in (*found.items(), *crowded.items()):
            rows = amounts != 0
            joined[rows & (joined != "")] += "; "
            joined[rows] += str(message)
        return joined

    def notes(
        self,
        columns: Columns | None,
        others: Iterable[Note] = (),
        *,
        with_extrapolations: bool = True,
    ) -> tuple[Note, ...]:
        """Return the notes of an answer about these rows, with the weightiest first."""
        costs, nest = self.costs, self.costs.nest
        notes = [*doubts_on_calls(nest, columns), kernel_note(costs), *_overlap_notes(costs)]
        for memory, _ in self._crowded(columns):
            capacity = format_size(nest.api.capacities_B[memory])
            notes.append(note("capacity", memory, unit=nest.api.nouns.unit, capacity=capacity))
        if columns and with_extrapolations:
            notes += extrapolation_notes(self._doubts(columns))
        if costs.includes_kernel_time:
            notes += model_notes(nest, KERNEL_TIME)
        if costs.metric == LATENCY:
            notes += [*host_notes(nest), *model_notes(nest, HOST_TIME)]
        return weightiest_first([*notes, *others])

    def _beyond_runs(self, columns: Columns) -> Distances:
        """Add the rows with too large a transfer, though the runs reached each of their values."""
        nest = self.costs.nest
        found = beyond_runs(nest, columns)
        named = (*found.values(), *outside_domain(nest, columns).values())
        is_left = ~np.any([rows != 0 for rows in (*named, np.zeros(columns.shape))], axis=0)
        for message, n_calls in self._larger_transfers(columns).items() if is_left.any() else ():
            if (rows := is_left & (n_calls > 0)).any():
                found[message], is_left = rows * _DISTANCE_OF_A_TRANSFER, is_left & ~rows
        return found

    def _beyond_fits(self, columns: Columns) -> dict[Extrapolation, Floats]:
        """Return what is at stake for each fitted range, in the rows for which that matters."""
        least = _LEAST_DOUBT * np.nan_to_num(self.runner.run(columns, threads=None)[0])
        found = {m: np.where(x > least, x, 0) for m, x in self._at_stake(columns).items()}
        return {message: amounts for message, amounts in found.items() if amounts.any()}

    def _doubts(self, columns: Columns) -> dict[Extrapolation, float]:
        """Return the greatest share of a row's total that each extrapolation puts in doubt."""
        nest, totals = self.costs.nest, self.runner.run(columns, threads=None)[0]
        doubts = {
            message: _DOUBT_OF_EXACT_FORMULAS * (float(distances.max()) ** DOUBT_POWER - 1)
            for message, distances in self._beyond_runs(columns).items()
        }
        if beyond := self._beyond_fits(columns):
            amounts, totals = self._in_doubt(columns), np.where(totals > 0, totals, np.inf)
            doubts |= {m: float(np.nan_to_num(amounts[m] / totals).max()) for m in beyond}
        return doubts | dict.fromkeys(never_varied(nest, columns), 1.0)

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

    @cached_property
    def _unplaced_bytes(self) -> dict[str, Runner]:
        most_B = unplaced_bytes(self.costs.nest, self.costs.account.state)
        return {memory: Runner([node]) for memory, node in most_B.items()}

    @cached_property
    def _failures(self) -> _Totals[str]:
        graph, checks = self.costs.nest.graph, self.costs.checks()
        return _Totals(
            graph, ((c.reason, c.path, graph.apply("!=", c.term(graph), 0)) for c in checks)
        )

    @cached_property
    def _departures(self) -> list[tuple[Path, Departure]]:
        required = set(self.runner.program.inputs)
        return [
            (placed.context.path, departure)
            for placed in self.costs.nest.body
            for departure in self.costs.departures(placed)
            if required.issuperset(inputs_of([departure.at_stake, departure.doubt]))
        ]

    @cached_property
    def _larger_transfers(self) -> _Totals[Extrapolation]:
        required = set(self.runner.program.inputs)
        tests = larger_transfers(self.costs.nest)
        return _Totals(
            self.costs.nest.graph,
            (each for each in tests if required.issuperset(inputs_of([each[2]]))),
        )

    @cached_property
    def _at_stake(self) -> _Totals[Extrapolation]:
        amounts = ((each.extrapolation, path, each.at_stake) for path, each in self._departures)
        return _Totals(self.costs.nest.graph, amounts)

    @cached_property
    def _in_doubt(self) -> _Totals[Extrapolation]:
        amounts = ((each.extrapolation, path, each.doubt) for path, each in self._departures)
        return _Totals(self.costs.nest.graph, amounts)


def extrapolation_notes(doubts: Mapping[Extrapolation, float]) -> Iterator[Note]:
    """Yield a note for each range that is left. Subjects that share a range share a note."""
    sizes: dict[str, dict[str, float]] = defaultdict(dict)
    for (subject, known), size in doubts.items():
        sizes[known][subject] = size
    for known, own in sizes.items():
        # However slight, it is a doubt and no plain fact.
        verb, size = "was" if len(own) == 1 else "were", max(sum(own.values()), 1e-9)
        yield note("extrapolated", listed(own), size=size, verb=verb, known=known)


def model_notes(nest: Nest, place: str) -> list[Note]:
    """Return the model's own notes on one time, for an answer that rests on that time."""
    return [as_sentence(own) for own in nest.app.notes if own.place == place]


def _overlap_notes(costs: Costs) -> list[Note]:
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
    return [note("overlap", listed(dict.fromkeys(unplaced)), group=nest.api.nouns.group)]


def kernel_note(costs: Costs) -> Note:
    """Say whether kernel time is in a result, and where it comes from."""
    launches = [placed.call for placed in costs.nest.launches]
    origins = ", ".join(sorted({call.kernel_time.origin for call in launches if call.kernel_time}))
    if not launches:
        return note("no kernel")
    if not origins or costs.metric != LATENCY:
        return note("no kernel time")
    missing = ", ".join(dict.fromkeys(placed.where for placed in costs.launches_without_kernel()))
    return note("some kernel time" if missing else "kernel time", missing, origins=origins)


def host_notes(nest: Nest) -> list[Note]:
    """Say over which span the host's own code is in a result, if it is."""
    evidence, has_times = nest.app.evidence, any(p.call.host_times for p in nest.body)
    return (
        [host_span_note(evidence.host_span)]
        if evidence and evidence.host_span and has_times
        else []
    )


def host_span_note(span: str) -> Note:
    words = {
        TRANSFERS: "from the first transfer to the last",
        REGION_SPAN: "over the marked region",
        PROCESS: "from start to exit",
    }
    return note("host time", words[span])


def host_decides_note(device: str, host_us: float, gaps_us: Mapping[str, float]) -> Note:
    """Say that the device loses only by its host code, and at which site most of that lies."""
    site = max(gaps_us, key=gaps_us.__getitem__)
    share, flag = gaps_us[site] / sum(gaps_us.values()), option("without_host")
    time = format_duration(host_us)
    return note("host time decides", site, device=device, time=time, share=share, option=flag)
