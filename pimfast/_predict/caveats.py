"""Why a prediction is NaN, and why it may be off. Asked for apart, to keep predictions fast."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from pimfast._api.description import Api
from pimfast._columns.workloads import Columns
from pimfast._errors import InputError, listed, option
from pimfast._evaluate.runner import Runner
from pimfast._graph.graph import Graph, Node, inputs_of
from pimfast._graph.powers import with_idle_powers
from pimfast._io.coded import Coded, as_objects
from pimfast._io.notes import HOST_TIME, KERNEL_TIME, Note, as_sentence, note, weightiest_first
from pimfast._io.types import Floats, Mask
from pimfast._io.units import LATENCY, format_duration, format_size
from pimfast._limits import MAX_LOOP_ITERATIONS
from pimfast._lower.capacity import unplaced_bytes
from pimfast._lower.costs import DOUBT_POWER, Costs, Departure, Extrapolation
from pimfast._lower.nest import Nest
from pimfast._lower.paths import Path, total
from pimfast._lower.timeline import has_unknown_overlap
from pimfast._model.evidence import PROCESS, REGION_SPAN, TRANSFERS
from pimfast._predict.domain import (
    Distances,
    beyond_runs,
    doubts_on_calls,
    larger_transfers,
    never_varied,
    outside_domain,
)
from pimfast._predict.row_conditions import Conditions, Message, joined_sentences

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


def _totals(graph: Graph, amounts: Iterable[tuple[Message, Path, Node]]) -> dict[Message, Node]:
    """Add up, for each message, its amounts over their paths."""
    terms = defaultdict(list)
    for message, path, amount in amounts:
        terms[message].append((path, amount))
    return {message: total(graph, own) for message, own in terms.items()}


class Caveats:
    def __init__(self, costs: Costs, runner: Runner) -> None:
        self.costs, self.runner = costs, runner

    def refusals(self, columns: Columns) -> NDArray[np.object_]:
        return as_objects(self.coded_refusals(columns)).reshape(columns.shape)

    def coded_refusals(self, columns: Columns, totals: Floats | None = None) -> Coded:
        """Return each row's reason. The code 0 stands for none."""
        totals = self.runner.run(columns, threads=None)[0] if totals is None else totals
        refused = np.isnan(totals).ravel()
        failures = self._failures(columns) if refused.any() else {}
        codes = refused.astype(np.min_scalar_type(len(failures) + 1))
        for code, rows in reversed(list(enumerate(failures.values(), start=2))):
            codes[refused & rows] = code
        return Coded(codes, ["", _UNDEFINED, *failures])

    def require_runnable(self, row: Columns) -> None:
        if reason := self.refusals(row).item():
            raise InputError(f"this workload cannot run: {reason}; change it, or the machine")

    def extrapolations(self, columns: Columns) -> NDArray[np.object_]:
        coded = self._coded_extrapolations(columns, dict(self._crowded(columns)))
        return as_objects(coded).reshape(columns.shape)

    def of_table(self, columns: Columns) -> tuple[Coded, tuple[Note, ...]]:
        """Return the extrapolations of each row, and the other notes, which all rows share."""
        crowded = dict(self._crowded(columns))
        notes = weightiest_first(self._notes(columns, crowded, ()))
        return self._coded_extrapolations(columns, crowded), notes

    def _coded_extrapolations(self, columns: Columns, crowded: Mapping[str, Mask]) -> Coded:
        nest = self.costs.nest
        found = outside_domain(nest, columns) | self._beyond_runs(columns)
        rows: dict[object, Mask] = {m: distances.ravel() != 0 for m, distances in found.items()}
        rows.update(self._beyond_fits(columns).items())
        rows.update((m, own.ravel() != 0) for m, own in never_varied(nest, columns).items())
        rows.update((f"{m} may not hold the data", own.ravel()) for m, own in crowded.items())
        return joined_sentences(rows, columns.n_rows)

    def notes(self, columns: Columns | None, others: Iterable[Note] = ()) -> tuple[Note, ...]:
        """Return the notes of an answer about these rows, with the weightiest first."""
        doubts = self._doubts(columns) if columns else {}
        own = self._notes(columns, dict(self._crowded(columns)), extrapolation_notes(doubts))
        return weightiest_first([*own, *others])

    def _notes(
        self, columns: Columns | None, crowded: Iterable[str], extrapolations: Iterable[Note]
    ) -> list[Note]:
        costs, nest = self.costs, self.costs.nest
        notes = [*doubts_on_calls(nest, columns), kernel_note(costs), *_overlap_notes(costs)]
        for memory in crowded:
            capacity = format_size(nest.api.capacities_B[memory])
            notes.append(note("capacity", memory, unit=nest.api.nouns.unit, capacity=capacity))
        notes += [*extrapolations, *setup_notes(nest.api)]
        if costs.includes_kernel_time:
            notes += model_notes(nest, KERNEL_TIME)
        if costs.metric == LATENCY:
            notes += [*host_notes(nest), *model_notes(nest, HOST_TIME)]
        return notes

    def _beyond_runs(self, columns: Columns) -> Distances:
        """Add the rows with too large a transfer, though the runs reached each of their values."""
        nest = self.costs.nest
        found = beyond_runs(nest, columns)
        larger = self._larger_transfers(columns)
        outside = outside_domain(nest, columns) if larger else {}
        for message, rows in larger.items():
            rows = rows.reshape(columns.shape)
            for other in (*outside.values(), *found.values()):
                rows = rows & (other == 0)
            if rows.any():
                found[message] = np.where(rows, _DISTANCE_OF_A_TRANSFER, 0)
        return found

    def _doubts(self, columns: Columns) -> dict[Extrapolation, float]:
        """Return the greatest share of a row's total that each extrapolation puts in doubt."""
        nest, totals = self.costs.nest, self.runner.run(columns, threads=None)[0]
        doubts = {
            message: _DOUBT_OF_EXACT_FORMULAS * (float(distances.max()) ** DOUBT_POWER - 1)
            for message, distances in self._beyond_runs(columns).items()
        }
        if beyond := self._beyond_fits(columns):
            messages, runner = self._in_doubt
            amounts = dict(zip(messages, runner.run(columns, threads=None), strict=True))
            totals = np.where(totals > 0, totals, np.inf)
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
    def _failures(self) -> Conditions[str]:
        graph, checks = self.costs.nest.graph, self.costs.checks
        counts = ((c.reason, c.path, graph.apply("!=", c.term(graph), 0)) for c in checks)
        return Conditions(
            graph, {m: graph.apply("<", 0, n) for m, n in _totals(graph, counts).items()}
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
    def _larger_transfers(self) -> Conditions[Extrapolation]:
        required, graph = set(self.runner.program.inputs), self.costs.nest.graph
        tests = larger_transfers(self.costs.nest)
        counts = _totals(
            graph, (each for each in tests if required.issuperset(inputs_of([each[2]])))
        )
        return Conditions(graph, {message: graph.apply("<", 0, n) for message, n in counts.items()})

    @cached_property
    def _beyond_fits(self) -> Conditions[Extrapolation]:
        """The rows that leave each fitted range, with enough at stake for that to matter."""
        graph = self.costs.nest.graph
        least = graph.apply("*", _LEAST_DOUBT, graph.or_else(self.runner.outputs[0], 0))
        amounts = ((each.extrapolation, path, each.at_stake) for path, each in self._departures)
        at_stake = _totals(graph, amounts).items()
        return Conditions(graph, {m: graph.apply("<", least, amount) for m, amount in at_stake})

    @cached_property
    def _in_doubt(self) -> tuple[list[Extrapolation], Runner]:
        amounts = ((each.extrapolation, path, each.doubt) for path, each in self._departures)
        totals = _totals(self.costs.nest.graph, amounts)
        return list(totals), Runner(with_idle_powers(self.costs.nest.graph, list(totals.values())))


def extrapolation_notes(doubts: Mapping[Extrapolation, float]) -> Iterator[Note]:
    """Yield a note for each range that is left. Subjects that share a range share a note."""
    sizes: dict[str, dict[str, float]] = defaultdict(dict)
    for (subject, known), size in doubts.items():
        sizes[known][subject] = size
    for known, own in sizes.items():
        # However slight, it is a doubt and no plain fact.
        verb, size = "was" if len(own) == 1 else "were", max(sum(own.values()), 1e-9)
        yield note("extrapolated", listed(own), size=size, verb=verb, known=known)


def setup_notes(api: Api) -> list[Note]:
    return [note("uncounted set-up", api.uncounted_setup)] if api.uncounted_setup else []


def model_notes(nest: Nest, place: str) -> list[Note]:
    """Return the model's own notes on one time, for an answer that rests on that time."""
    return [as_sentence(own) for own in nest.app.notes if own.place == place]


def _overlap_notes(costs: Costs) -> list[Note]:
    nest = costs.nest
    unplaced = [placed.where for placed in nest.body if has_unknown_overlap(nest, placed)]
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
    evidence, has_times = nest.app.evidence, nest.has_host_times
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
