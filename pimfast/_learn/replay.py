"""Running a learnt block on the training workloads, to see whether it makes their calls."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pimfast._io.types import Mask
from pimfast._learn.phases import CallRanges
from pimfast._learn.workloads import Integers, TrainingSet
from pimfast._model.regions import Block, controls_in
from pimfast._model.walker import Walker
from pimfast._parse.traces import Column, Site, Traces

_CALLS_AT_ONCE = 2**16
_IDLE_ITERATIONS = 20_000


def replays(block: Block, stretches: CallRanges, workloads: TrainingSet, traces: Traces) -> Mask:
    """Return whether the block makes the calls of each stretch, with all its exact arguments."""
    batches = np.cumsum(stretches.lengths) // _CALLS_AT_ONCE
    parts = np.split(np.arange(len(stretches)), np.flatnonzero(np.diff(batches)) + 1)
    return np.concatenate([_replays(block, stretches.select(p), workloads, traces) for p in parts])


def most_iterations(block: Block, n_calls: Integers) -> Integers:
    """Bound a walk. Loops should have few iterations beyond those that make a call."""
    return n_calls * len(controls_in(block)) + _IDLE_ITERATIONS


def _replays(block: Block, stretches: CallRanges, workloads: TrainingSet, traces: Traces) -> Mask:
    walker = Walker("expand", most_iterations(block, stretches.lengths))
    ends, agrees = stretches.start.astype(np.int64), np.ones(len(stretches), dtype=bool)
    sites = {site: number for number, site in enumerate(traces.sites)}
    for batch in walker.calls_in_order(block, workloads.arrivals(stretches.runs)):
        counts = np.bincount(np.concatenate([rows.owners for _, rows, _ in batch]), None, len(ends))
        ends += counts
        # What takes a position in the batch to one in the log.
        offsets = ends - np.cumsum(counts)
        for call, rows, positions in batch:
            places = np.minimum(offsets[rows.owners] + positions, len(traces.call_events) - 1)
            events = traces.call_events[places]
            same = traces.event_sites[events] == sites.get(Site(call.name, call.kernel, call.site))
            for name, predicted in walker.arguments(call, rows).items():
                if name in traces.arguments and not call.arguments[name].approximate:
                    same &= agrees_with_log(predicted, traces.arguments[name].take(events))
            agrees[rows.owners[~same]] = False
    return np.asarray(agrees & (ends == stretches.stop) & ~walker.gave_up)


def agrees_with_log(predicted: NDArray[Any], column: Column) -> Mask:
    logged = column.values
    if column.words:
        logged = np.array(column.words)[np.nan_to_num(logged).astype(int)]
    return np.asarray(~np.isfinite(column.values) | (predicted == logged))
