"""Learning one phase of a region from a bounded sample of its runs, and replaying all of them."""

from dataclasses import dataclass
from functools import cached_property
from zlib import adler32, crc32

import numpy as np

from pimfast._learn.arguments import ArgumentLearner
from pimfast._learn.calls import Calls
from pimfast._learn.exact import ExactFinder
from pimfast._learn.examples import mixed, row_keys
from pimfast._learn.fits import Fitter
from pimfast._learn.hints import Outline
from pimfast._learn.learnt import Learnt
from pimfast._learn.outlined import learn_outlined
from pimfast._learn.parts import Part
from pimfast._learn.phases import CallRanges
from pimfast._learn.replay import replays
from pimfast._learn.scope import Scope
from pimfast._learn.structure import BlockLearner
from pimfast._learn.workloads import Integers, TrainingSet
from pimfast._model.sites import file_and_line, frames_of
from pimfast._parse.traces import Site, Traces

_MAX_RUNS, _MAX_CALLS = 3000, 200_000
# Where all runs are long, the sample takes this many all the same, up to the second limit.
_LEAST_RUNS, _MAX_CALLS_OF_LONG_RUNS = 40, 1_500_000
_MAX_ROUNDS = 3
_MAX_PASSES = 3


@dataclass(frozen=True)
class Trained:
    learnt: Learnt
    # The runs that the steps do not reproduce.
    failed: Integers


@dataclass(frozen=True)
class Trainer:
    traces: Traces
    workloads: TrainingSet
    finder: ExactFinder
    outline: Outline | None = None

    def train(self, stretches: CallRanges, known: list[Part]) -> Trained:
        if not stretches.lengths.any():
            return Trained(Learnt(), stretches.runs[:0])
        _, firsts, kinds = np.unique(
            self._signatures(stretches), return_index=True, return_inverse=True
        )
        order = np.argsort(firsts)
        distinct, weights = stretches.select(firsts[order]), np.bincount(kinds)[order]
        sample = _sample(distinct.lengths, np.arange(len(distinct)))
        sample = np.union1d(sample, self._with_other_sites(distinct, sample))
        for _ in range(_MAX_ROUNDS):
            learnt = self._learn(distinct.select(sample), weights[sample], known)
            agrees = replays(learnt.steps, distinct, self.workloads, self.traces)
            surprises = np.setdiff1d(np.flatnonzero(~agrees), sample)
            if not len(surprises) or not learnt.has_exact_sequence:
                break
            sample = np.union1d(sample, _sample(distinct.lengths, surprises))
        return Trained(learnt, stretches.runs[~agrees[np.argsort(order)][kinds]])

    def count_distinct(self, stretches: CallRanges) -> int:
        return len(np.unique(self._signatures(stretches)))

    def _signatures(self, stretches: CallRanges) -> np.typing.NDArray[np.uint64]:
        """Return numbers that are equal for equal workloads with equal calls."""
        keys = row_keys(Scope(self.workloads, stretches.runs), self.workloads.columns)
        events = np.ascontiguousarray(self.traces.call_events).data
        for checksum in (crc32, adler32):
            sums = (
                checksum(events[a:b]) for a, b in zip(stretches.start, stretches.stop, strict=True)
            )
            keys = mixed(keys, np.fromiter(sums, np.float64, len(stretches)))
        return keys

    def _with_other_sites(self, stretches: CallRanges, sample: Integers) -> Integers:
        """Return a few short stretches that hold the sites which the sample lacks."""
        seen = np.zeros(len(self.traces.sites), dtype=bool)
        rest = np.setdiff1d(np.arange(len(stretches)), sample)
        if not len(rest):
            return rest
        added = []
        for place in (*sample, *rest[np.argsort(stretches.lengths[rest], kind="stable")]):
            events = self.traces.call_events[stretches.start[place] : stretches.stop[place]]
            if not seen[sites := self.traces.event_sites[events]].all():
                seen[sites] = True
                added.append(place)
        return np.array(added, dtype=np.int64)

    def _learn(self, sample: CallRanges, weights: Integers, known: list[Part]) -> Learnt:
        """Learn again while long or missing formulas may gain from those found elsewhere."""
        pieces = zip(sample.start.tolist(), sample.stop.tolist(), strict=True)
        events = np.concatenate([self.traces.call_events[start:stop] for start, stop in pieces])
        rows = np.repeat(np.arange(len(sample), dtype=np.int32), sample.lengths)
        calls = Calls(events, self._labels[events], rows, len(sample))
        run_weights = np.ones(sample.runs.max() + 1)
        run_weights[sample.runs] = weights
        runs = sample.runs.astype(np.int32)
        scope = Scope(self.workloads, runs, probes=self.workloads.probes, run_weights=run_weights)
        learner = BlockLearner(
            ArgumentLearner.of(self.traces, calls), Fitter(self.finder, thorough=True)
        )
        scope = scope.knowing(known)
        outlined = self.outline and learn_outlined(self.outline, learner, calls, scope)
        if outlined and replays(outlined.steps, sample, self.workloads, self.traces).all():
            return outlined
        best = learner.learn(calls, scope)
        assert best is not None
        for _ in range(_MAX_PASSES - 1):
            wiser = scope.knowing(best.parts)
            if (
                best.is_plain
                or set(wiser.known) <= set(scope.known)
                or not self.finder.budget.is_ample
            ):
                break
            scope = wiser
            better = learner.learn(calls, scope, best.cost + 1)
            if better is None or better.length >= best.length:
                break
            best = better
        return best

    @cached_property
    def _labels(self) -> Integers:
        """Each event's place in the source."""
        sites = self.traces.sites
        order = sorted(range(len(sites)), key=lambda number: _source_position(sites[number]))
        return np.argsort(order).astype(np.int32)[self.traces.event_sites]


def _source_position(site: Site) -> list[tuple[str, int]]:
    return [file_and_line(frame) for frame in reversed(frames_of(site.location))]


def _sample(lengths: Integers, among: Integers) -> Integers:
    if len(among) <= _MAX_RUNS and lengths[among].sum() <= _MAX_CALLS:
        return among
    shuffled = np.random.default_rng(0).permutation(among)
    short = shuffled[lengths[shuffled] <= _MAX_CALLS // _LEAST_RUNS][:_MAX_RUNS]
    short = short[np.cumsum(lengths[short]) <= _MAX_CALLS]
    shortest = shuffled[np.argsort(lengths[shuffled], kind="stable")][:_LEAST_RUNS]
    affordable = np.count_nonzero(np.cumsum(lengths[shortest]) <= _MAX_CALLS_OF_LONG_RUNS)
    return np.union1d(short, shortest[: max(1, affordable)])
