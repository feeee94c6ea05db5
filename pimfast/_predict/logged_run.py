"""Pricing the calls of a log one by one, without a behaviour model.

Alike calls are lowered together, as a model of one call whose arguments are its parameters. Their
jobs then go through the clocks in the order of the log.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pimfast._api.hardware import Hardware
from pimfast._columns.workloads import coded_columns
from pimfast._errors import InputError
from pimfast._evaluate.runner import RecordedEvent, Runner, play_jobs
from pimfast._formula.expression import Expression, Name, Number, Word
from pimfast._formula.formula import Formula, exact
from pimfast._formula.tree import Leaf
from pimfast._graph.graph import Node
from pimfast._io.notes import Note
from pimfast._io.types import Floats, Positions
from pimfast._io.units import LATENCY, QUEUED_US, SUBMIT_US
from pimfast._lower.costs import Costs, Extrapolation
from pimfast._lower.nest import Nest
from pimfast._lower.streams import queues_per_stream
from pimfast._lower.timeline import jobs_of, unless_detached
from pimfast._model.behaviour import BehaviourModel
from pimfast._model.platform import Platform
from pimfast._model.regions import Call, Parameter, Region
from pimfast._parse.traces import Site, Traces
from pimfast._predict.breakdown import COVERAGE
from pimfast._predict.caveats import extrapolation_notes
from pimfast._predict.timeline import (
    MOST_EVENTS,
    N_PARTS,
    NUDGED,
    critical_shares,
    named_events,
    nudged,
)
from pimfast._predict.timeline_plot import HOST

# Whatever a logged call differs in is a parameter with this prefix, which no log can write.
_LOGGED = "logged "
_KERNEL = " kernel"
# An extrapolation that puts less than this share of the total in doubt is not mentioned.
_LEAST_DOUBT = 0.01


@dataclass(frozen=True)
class OwnTimes:
    """The microseconds of an application's own code at each call of its log."""

    kernel_us: Floats
    # The quantiles of real over stated kernel time, as `Formula.residuals` has them.
    kernel_residuals: tuple[float, ...]
    host_us: Mapping[str, Floats]


@dataclass(frozen=True)
class PricedRun:
    # The SDK's, the kernels' and the host's part of the critical path.
    parts_us: tuple[float, float, float]
    interval: tuple[float, float]
    # For each site, in the order of their first calls: its count and the work of those three parts.
    sites: Mapping[Site, Floats]
    events: tuple[Mapping[str, Any], ...]
    notes: tuple[Note, ...]


def price_run(
    traces: Traces,
    positions: Positions,
    own: OwnTimes,
    platform: Platform | None,
    machine: Hardware,
) -> PricedRun:
    """Play the calls at these positions of a log on a platform, or at a profile's own times."""
    if platform is None:
        # Those times hold what the rules would add to a cost, or take from it.
        facts, names = replace(machine.api.machine, two_way_percent=0), machine.api.arguments
        api = replace(machine.api, machine=facts, arguments=replace(names, replayed=""))
        machine = replace(machine, api=api)
    groups = [
        _AlikeCalls(traces, each, own, platform, machine) for each in _alike(traces, positions)
    ]
    places = np.concatenate([group.places() for group in groups])
    order = np.argsort(places, kind="stable")

    def played(
        level: float | None, step: int = 0, n_events: int = 0
    ) -> tuple[float, list[RecordedEvent]]:
        jobs = np.concatenate([group.jobs(n, level, step, room) for n, group in enumerate(groups)])
        return play_jobs(jobs[order], n_queues, n_events)

    # If every call blocks, one queue stands for all.
    overlaps = any(group.costs.overlaps([group.placed]) for group in groups)
    room = max(queues_per_stream(group.costs.nest, [group.placed]) for group in groups)
    n_queues = room * machine.n_groups if overlaps else 1
    total_us, recorded = played(None, n_events=MOST_EVENTS)
    if not math.isfinite(total_us):
        raise InputError("the platform has no time for some call; choose another")
    nudged_us = [played(None, step)[0] for step in range(1, N_PARTS + 1)]
    sdk_us, kernel_us, host_us = critical_shares(np.array([total_us, *nudged_us])).tolist()
    low, high = (played((1 + side * COVERAGE) / 2)[0] for side in (-1, 1))
    sites: dict[Site, Floats] = defaultdict(lambda: np.zeros(N_PARTS + 1))
    doubts: dict[Extrapolation, float] = defaultdict(float)
    for group in groups:
        sites[group.site] += group.totals()
        for extrapolation, doubt_us in group.doubts():
            doubts[extrapolation] += doubt_us / (total_us or 1)
    events = named_events(machine.api, [group.placed for group in groups], recorded)
    if not overlaps:
        every = f"{machine.api.nouns.group}s"
        events = tuple(e if e["track"] == HOST else {**e, "track": every} for e in events)
    notes = [
        *extrapolation_notes({key: size for key, size in doubts.items() if size > _LEAST_DOUBT})
    ]
    return PricedRun((sdk_us, kernel_us, host_us), (low, high), dict(sites), events, tuple(notes))


def _alike(traces: Traces, positions: Positions) -> list[Positions]:
    """Group calls by their site, their words, the arguments that they have, and whether queued."""
    keys, queue = {"": traces.event_sites}, traces.api.arguments.queue
    for name, column in traces.arguments.items():
        kinds = column.values if column.words else (column.values != 0) & (name == queue)
        keys[name] = np.where(np.isnan(column.values), -1, kinds).astype(np.int32)
    numbers = np.unique(np.column_stack(list(keys.values())), axis=0, return_inverse=True)[1]
    numbers = numbers.ravel()[traces.call_events[positions]]
    order = np.argsort(numbers, kind="stable")
    groups = np.split(positions[order], np.flatnonzero(np.diff(numbers[order])) + 1)
    return sorted(groups, key=lambda group: group[0])


class _AlikeCalls:
    def __init__(
        self,
        traces: Traces,
        positions: Positions,
        own: OwnTimes,
        platform: Platform | None,
        machine: Hardware,
    ) -> None:
        self._positions, self._columns = positions, dict[str, Floats]()
        events = traces.call_events[positions]
        self.site = traces.sites[traces.event_sites[events[0]]]
        arguments = {
            name: exact(
                Word(column.words[int(values[0])]) if column.words else self._of(name, values)
            )
            for name, column in traces.arguments.items()
            if not np.isnan(values := column.values[events]).any()
        }
        kernel = self._of(_KERNEL, np.nan_to_num(own.kernel_us[positions]))
        call = Call(
            self.site.call,
            self.site.location,
            self.site.kernel,
            arguments,
            Formula(Leaf(kernel), "modelled", residuals=own.kernel_residuals),
            host_times={k: exact(self._of(f" {k}", t[positions])) for k, t in own.host_us.items()},
        )
        self._submit = None
        if platform is None:
            submit_us, busy_us = (traces.measurements[k][positions] for k in (SUBMIT_US, QUEUED_US))
            cost = self._of(" SDK", submit_us + busy_us)
            self._submit = exact(self._of(" submission", submit_us))
            platform = Platform("measured", {LATENCY: {call.name: exact(cost)}}, api=machine.api)
        region = Region("run", dict.fromkeys(self._columns, Parameter()), repeated=(call,))
        nest = Nest(BehaviourModel({region.name: region}, api=machine.api), machine)
        self.costs, (self.placed,) = Costs(nest, platform), nest.body

    def places(self) -> Positions:
        """Return, for each of `jobs`, the position of its call in the log."""
        return np.repeat(self._positions, len(self._job_values(0, None, 1)))

    def jobs(self, label: int, level: float | None, step: int, room: int) -> Floats:
        """Return a row for each job of these calls, with so many parts of their times nudged."""
        values = self._job_values(label, level, room)
        rows = self._run([node for job in values for node in job], step)
        return rows.T.reshape(-1, len(values[0]))

    def totals(self) -> Floats:
        costs, placed = self.costs, self.placed
        sdk = unless_detached(costs.nest, placed, costs.of_call(placed))
        parts = [costs.nest.graph.one, sdk, costs.of_kernel(placed), costs.of_host(placed)]
        return np.asarray(self._run(parts).sum(axis=1))

    def doubts(self) -> Iterator[tuple[Extrapolation, float]]:
        """Yield each range of the platform's that some call leaves, with the time in doubt."""
        for departure in self.costs.departures(self.placed):
            yield departure.extrapolation, float(np.nansum(self._run([departure.doubt])))

    def _job_values(self, label: int, level: float | None, room: int) -> list[tuple[Node, ...]]:
        nest = self.costs.nest
        times = self.costs.times_of(self.placed, level)
        if self._submit:
            submit = nest.number(self._submit, self.placed.context)
            busy = nest.graph.apply("-", self.costs.of_call(self.placed), submit)
            times = times._replace(submit=submit, busy=busy)
        times = nudged(nest.graph, times, 0)
        # A profile's own times already show which kernels ran side by side.
        placed = self.placed if self._submit else self.costs.scheduled_at(self.placed, level)
        return [job.values for job in jobs_of(nest, placed, label, times, room)]

    def _of(self, name: str, values: Floats) -> Expression:
        if not np.ptp(values):
            return Number(float(values[0]))
        self._columns[_LOGGED + name] = values
        return Name(_LOGGED + name)

    def _run(self, nodes: list[Node], step: int = 0) -> Floats:
        steps = np.full(len(self._positions), float(step))
        return Runner(nodes).run(coded_columns({**self._columns, NUDGED: steps}, {}))
