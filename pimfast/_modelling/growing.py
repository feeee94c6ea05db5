"""Choosing the runs that a time is fitted to: from small ones up to the largest affordable."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

import numpy as np

from pimfast._io.programs import Failure
from pimfast._io.types import Floats, Mask
from pimfast._modelling.domain import Batch, Domain, distinct, is_among, joined, n_rows, rows_of
from pimfast._times.factors import LARGEST_SETTING
from pimfast._trace.grids import Point

_N_CANDIDATES = 6000
# A run may take this power of its growth in each parameter, until runs have shown otherwise.
# Nothing is tried that could then take more than so many times as long as it is allowed to.
_WORST_POWER, _WORST_OVERRUN = 1.5, 8
# Runs show a higher power, up to this one, if they take so long and are not far the shortest.
_GREATEST_POWER, _LONG_RUN_S, _LONG_RUN_SPAN = 3, 0.05, 30
# How far the wall clock is off for the shortest runs.
_NOISE_S, _NOISE_SHARE = 0.001, 0.15
# A stopped run is taken to need so many times as long as it had.
_STOPPED_FACTOR = 2
# Most runs take at least this share of what they may. One in so many is free to be shorter.
_LEAST_SHARE, _SHORT_RUN_PERIOD = 0.25, 4
# A check may be so much smaller than the largest, if that makes it differ from earlier checks.
_NEARLY_LARGEST = 0.4
_MOST_FACTORS = 4
# So many round sizes lie between two powers of two.
_ROUND_STEPS = 8
# For a time that one unit decides: the places on the axis of units, and how often each is drawn.
_FEW_UNITS, _FEW_UNITS_SHARES = (0, 1, 2, 6, 66, 10**9), (0.4, 0.25, 0.15, 0.1, 0.05, 0.05)


@dataclass(frozen=True)
class Trial:
    """One run. `seconds` is its wall time without any build, and `time_us` what it measured."""

    point: Point
    seconds: float
    failure: Failure | None = None
    time_us: float = 0
    # The share of the memory that it may use, as far as that is known.
    memory_share: float = 0
    log: Path | None = None
    # The calls whose times add up to `time_us`.
    n_calls: int = 1


class RunChooser:
    """Picks workloads, by what earlier trials took.

    `is_possible` tells which workloads may be tried at all. With `few_units`, most get one or two
    units, since a kernel's time follows one unit's share and every further unit costs as much.
    With `round_sizes`, each size is a small multiple of a power of two.
    """

    def __init__(
        self,
        domain: Domain,
        build_parameters: Collection[str],
        is_possible: Callable[[Batch], Mask],
        *,
        few_units: bool = False,
        round_sizes: bool = False,
    ) -> None:
        self.domain, self.trials = domain, list[Trial]()
        self.build_parameters = [n for n in build_parameters if len(domain.axes.get(n, ())) > 1]
        self._is_possible = is_possible
        widths = [name for name in domain.machine.api.arguments.widths if name in domain.quantities]
        self._few, self._has_round_sizes = widths if few_units else [], round_sizes
        self._candidates = self._drawn(np.random.default_rng(1))

    @property
    def done(self) -> list[Trial]:
        return [trial for trial in self.trials if not trial.failure]

    def next_build(self, run_s: float) -> Point | None:
        """Return an affordable workload whose build differs most from those that were tried."""
        batch = self._varied(self._untried(None), run_s)
        if not n_rows(batch):
            return None
        tried, names = self._batch_of(self.trials), self.build_parameters
        distances = _distances(self._places(batch, names), self._places(tried, names))
        row = (distances + 0.1 * _distances(self._places(batch), self._places(tried))).argmax()
        return self.domain.point(batch, int(row))

    def narrow(self, domain: Domain) -> None:
        """Choose only workloads that this domain allows, which later runs have narrowed."""
        self.domain = domain
        self._candidates = rows_of(self._candidates, domain.allows(self._candidates))

    def spread(self, run_s: float, build: Point | None) -> Point | None:
        """Return an affordable workload that differs from those so far. The first is small."""
        if not self.done:
            return self._small_one(batch) if n_rows(batch := self._untried(None)) else None
        if not n_rows(batch := self._varied(self._untried(build), run_s)):
            return None
        tried = self._places(self._batch_of(self.trials))
        return self.domain.point(batch, int(_distances(self._places(batch), tried).argmax()))

    def _varied(self, batch: Batch, run_s: float) -> Batch:
        """Keep the affordable workloads, and for most runs only the longer ones among them."""
        batch = rows_of(batch, self._is_affordable(batch, run_s))
        if not n_rows(batch) or len(self.trials) % _SHORT_RUN_PERIOD == 0:
            return batch
        seconds = self.seconds(batch)
        return rows_of(batch, seconds >= min(_LEAST_SHARE * run_s, np.quantile(seconds, 0.8)))

    def largest(
        self,
        run_s: float,
        build: Point | None,
        amounts: Callable[[Batch], Floats],
        earlier: Sequence[Point],
    ) -> Point | None:
        """Return an affordable workload with about the greatest amount, unlike `earlier` ones."""
        batch = distinct(joined([self._on_build(self._candidates, build), self._candidates]))
        batch = rows_of(batch, self._is_affordable(batch, run_s))
        if not n_rows(batch):
            return None
        own = np.nan_to_num(amounts(batch))
        if build and self.build_parameters:
            # Another build is made only for a far larger run, as where the size is compiled in.
            is_built = is_among(batch, self.domain.batch_of([build]), self.build_parameters)
            own = np.where(is_built, own, own * _NEARLY_LARGEST)
        batch, own = (rows_of(batch, near := own >= _NEARLY_LARGEST * own.max()), own[near])
        if earlier:
            merits = _distances(self._places(batch), self._places(self.domain.batch_of(earlier)))
        else:
            # The parameter with the most values is the size, and the one that runs reach least of.
            sizes = [name for name in self.domain.quantities if name not in self._few][:1]
            merits = self._places(batch, sizes).sum(axis=1)
        return self.domain.point(batch, int((merits + 0.2 * own / (own.max() or 1)).argmax()))

    def affordable(self, batch: Batch, run_s: float) -> Batch:
        """Return those of some workloads that the domain allows, and that can be run in time."""
        batch = rows_of(batch, self.domain.allows(batch))
        batch = rows_of(batch, self._is_possible(batch))
        return rows_of(batch, self._is_affordable(batch, run_s, overrun=np.inf))

    def unreached(self, batch: Batch, wanted: Batch) -> Floats:
        """Return the logarithm of how far `wanted` lies beyond the runs after each of these."""
        reached = self._log_sizes(self._batch_of(self.done)).max(axis=0)
        beyond = self._log_sizes(wanted) - np.maximum(reached, self._log_sizes(batch))
        return np.asarray(np.maximum(beyond, 0).sum(axis=1))

    def _on_build(self, batch: Batch, build: Point | None) -> Batch:
        if build is None or not self.build_parameters:
            return batch
        present = self.domain.batch_of([build])
        fixed = {name: present[name].repeat(n_rows(batch)) for name in self.build_parameters}
        batch = self.domain.mended(batch | fixed) | fixed
        batch = rows_of(batch, self.domain.allows(batch))
        return rows_of(batch, self._is_possible(batch))

    def seconds(self, batch: Batch) -> Floats:
        """Estimate how long runs take, from those that succeeded."""
        fitted = self._fitted(batch, self.done, [trial.seconds for trial in self.done])
        return np.asarray(np.minimum(fitted, self._worst_seconds(batch, 0)))

    def _is_affordable(self, batch: Batch, run_s: float, overrun: float = _WORST_OVERRUN) -> Mask:
        if not self.done:
            return np.ones(n_rows(batch), dtype=bool)
        # Even the smallest run has to start. That is no reason to do next to nothing.
        run_s = max(run_s, 2 * min(trial.seconds for trial in self.done))
        allowed = (self.seconds(batch) <= run_s) & (
            self._worst_seconds(batch, 1 / _WORST_POWER) <= overrun * run_s
        )
        # A run's memory is sampled now and then, so only that of the larger ones is known.
        most = max(trial.memory_share for trial in self.done)
        if large := [trial for trial in self.done if trial.memory_share > most / 16]:
            allowed &= self._fitted(batch, large, [trial.memory_share for trial in large]) <= 1
        sizes, done = self._log_sizes(batch), self._log_sizes(self._batch_of(self.done))
        for trial in (trial for trial in self.trials if trial.failure):
            assert trial.failure
            failed = self._log_sizes(self._batch_of([trial]))
            least_s = np.inf
            if trial.failure.kind == "stopped":
                growth = np.exp(np.maximum(sizes - failed, 0).sum(axis=1))
                least_s = _STOPPED_FACTOR * trial.seconds * growth
            # A failure may have a cause that larger runs do not have, if a larger one succeeded.
            is_beyond = not (done >= failed).all(axis=1).any()
            if is_beyond:
                allowed &= ~((sizes >= failed - 0.2).all(axis=1) & np.greater_equal(least_s, run_s))
        return np.asarray(allowed)

    def _worst_seconds(self, batch: Batch, saving_power: float) -> Floats:
        """Return what runs take at worst, if a smaller size saves this power of its factor."""
        taken = np.array([trial.seconds for trial in self.done])
        work_s = taken - (1 - _NOISE_SHARE) * taken.min() + _NOISE_S
        growth = self._log_sizes(batch)[:, None] - self._log_sizes(self._batch_of(self.done))
        is_size = [axis.high > LARGEST_SETTING for axis in self.domain.quantities.values()]
        powers = np.where(
            growth > 0, self._worst_powers(work_s), np.multiply(is_size, saving_power)
        )
        return np.asarray(
            taken.min() + (work_s * np.exp((powers * growth).sum(axis=2))).min(axis=1)
        )

    def _worst_powers(self, work_s: Floats) -> Floats:
        """Return for each parameter the usual worst power, or a higher one that long runs show."""
        is_long = work_s > max(_LONG_RUN_S, work_s.max() / _LONG_RUN_SPAN)
        sizes = self._log_sizes(self._batch_of(self.done))[is_long]
        if len(sizes) < sizes.shape[1] + 2:
            return np.full(sizes.shape[1], _WORST_POWER)
        slopes = np.linalg.lstsq(sizes - sizes.mean(axis=0), np.log(work_s[is_long]), rcond=None)[0]
        return np.asarray(np.clip(slopes, _WORST_POWER, _GREATEST_POWER))

    def _fitted(self, batch: Batch, trials: Sequence[Trial], amounts: Sequence[float]) -> Floats:
        """Fit amounts of the trials to products of the parameters, and evaluate that."""
        from scipy.optimize import nnls  # Slow to import.

        n_axes = len(self.domain.quantities)
        groups = (g for n in range(_MOST_FACTORS) for g in combinations(range(n_axes), n))
        plain = [
            np.bincount(group, minlength=n_axes) if group else np.zeros(n_axes) for group in groups
        ]
        squared = [p + np.eye(n_axes)[axis] for p in plain for axis in np.flatnonzero(p)]
        terms = [*plain, *squared, *_GREATEST_POWER * np.eye(n_axes)]
        powers = np.array(terms).reshape(len(terms), n_axes).T
        design = np.exp(self._log_sizes(self._batch_of(trials)) @ powers) / np.c_[amounts]
        scales = design.max(axis=0)
        # A slight price on each term keeps noise from being read as steep growth.
        prices = np.diag(0.03 * powers.sum(axis=0) + 0.1 * (powers.max(axis=0, initial=0) > 1))
        wanted = np.concatenate([np.ones(len(design)), np.zeros(len(prices))])
        weights = nnls(np.vstack([design / scales, prices]), wanted, maxiter=10_000)[0]
        return np.asarray(np.exp(self._log_sizes(batch) @ powers) @ (weights / scales))

    def _small_one(self, batch: Batch) -> Point:
        """Return the smallest workload, or a larger one for each that has failed."""
        order = np.argsort(self._log_sizes(batch).sum(axis=1), kind="stable")
        return self.domain.point(batch, int(order[min(3 ** len(self.trials) - 1, len(order) - 1)]))

    def _untried(self, build: Point | None) -> Batch:
        batch = self._on_build(self._candidates, build)
        return rows_of(batch, ~is_among(batch, self._batch_of(self.trials), batch))

    def _drawn(self, random: np.random.Generator) -> Batch:
        batch = self.domain.draw(_N_CANDIDATES, random)
        size, changed = n_rows(batch), dict(batch)
        for name, axis in self.domain.quantities.items():
            if name in self._few:
                places = random.choice(_FEW_UNITS, size, p=_FEW_UNITS_SHARES)
                changed[name] = axis.at(np.minimum(places, len(axis) - 1))
            elif axis.high <= LARGEST_SETTING:
                anywhere = axis.at(random.integers(len(axis), size=size))
                changed[name] = np.where(random.random(size) < 0.5, anywhere, batch[name])
            elif self._has_round_sizes:
                step = 2 ** np.floor(np.log2(np.fmax(batch[name] / _ROUND_STEPS, 1)))
                changed[name] = axis.at_least(batch[name] // step * step)
        changed = self.domain.mended(changed)
        changed = rows_of(changed, self.domain.allows(changed))
        # The domain's conditions may leave little but what it drew itself.
        batch = distinct(changed if n_rows(changed) > size / 20 else joined([changed, batch]))
        is_possible = self._is_possible(batch)
        return rows_of(batch, is_possible) if is_possible.any() else batch

    def _places(self, batch: Batch, names: Collection[str] | None = None) -> Floats:
        """Return coordinates in which distant workloads tell different things."""
        columns = [np.zeros(n_rows(batch))]
        for name, axis in self.domain.axes.items():
            if len(axis) < 2 or (names is not None and name not in names):
                continue
            values = batch[name]
            if axis.words:
                columns += [1.0 * (values == word) for word in axis.words]
            elif name in self._few:
                steps = axis.at(np.minimum(_FEW_UNITS, len(axis) - 1))
                columns.append(0.5 * np.searchsorted(steps, values) / len(steps))
            elif axis.high <= LARGEST_SETTING:
                evenly = (values - axis.low) / (axis.high - axis.low)
                columns.append(0.6 * evenly + 0.4 * axis.position(values))
            else:
                columns.append(1.5 * axis.position(values))
        return np.column_stack(columns)

    def _log_sizes(self, batch: Batch) -> Floats:
        axes = self.domain.quantities
        columns = [np.log(np.abs(batch[n]) + (axis.low <= 0)) for n, axis in axes.items()]
        return np.array(columns).reshape(len(columns), n_rows(batch)).T

    def _batch_of(self, trials: Sequence[Trial]) -> Batch:
        return self.domain.batch_of([trial.point for trial in trials])


def _distances(places: Floats, others: Floats) -> Floats:
    """Return how far each place lies from the nearest of the others."""
    return np.asarray(np.linalg.norm(places[:, None] - others, axis=2).min(axis=1, initial=9))
