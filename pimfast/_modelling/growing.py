"""Finding the largest workloads that a program can be timed on."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from pimfast._io.programs import Failure
from pimfast._modelling.domain import Batch, Domain, distinct, joined, n_rows, rows_of
from pimfast._modelling.kernel_times import far_apart
from pimfast._trace.grids import Point

_GROWTH = 4


@dataclass(frozen=True)
class Trial:
    wall_s: float
    may_fit_in_cache: bool


Timed = TypeVar("Timed", bound=Trial)


def largest_workload(
    domain: Domain, timed: Callable[[Point], Timed | Failure], run_s: float
) -> tuple[Batch, Timed | Failure]:
    """Grow each parameter for as long as runs stay short. The widest, taken for the size, leads."""
    batch = _least(domain)
    best = timed(domain.point(batch, 0))
    for place, (key, axis) in enumerate(domain.quantities.items()):
        # The size takes a part of the time, and leaves the rest to the other parameters.
        limit_s = run_s * (1 if place or len(domain.quantities) == 1 else 0.5)
        trial = batch
        while trial[key][0] < axis.high:
            is_in_cache = not place and (isinstance(best, Failure) or best.may_fit_in_cache)
            is_first_step = trial is batch and place and batch[key][0] == _least(domain)[key][0]
            longest_s = limit_s * (2 if is_in_cache else 0.5)
            is_long = not isinstance(best, Failure) and best.wall_s > longest_s
            if is_long and not is_first_step:
                break
            factor = (
                _GROWTH if isinstance(best, Failure) or best.wall_s < limit_s / 4 or place else 2
            )
            trial = domain.mended(trial | {key: axis.at_least(np.maximum(trial[key] * factor, 2))})
            timing = timed(domain.point(trial, 0)) if domain.allows(trial).all() else None
            if isinstance(timing, Trial):
                batch, best = trial, timing
            elif timing and not isinstance(best, Failure):
                break
    return batch, best


def _least(domain: Domain) -> Batch:
    if not domain.axes:
        return {}
    lows = {n: np.array([a.words[0] if a.words else a.low]) for n, a in domain.axes.items()}
    drawn = joined([domain.mended(lows), domain.draw(1000, np.random.default_rng(0))])
    drawn = rows_of(drawn, domain.allows(drawn))
    sizes = sum(
        (axis.position(drawn[n]) for n, axis in domain.quantities.items()), np.zeros(n_rows(drawn))
    )
    return rows_of(drawn, np.argsort(sizes, kind="stable")[:1])


def workloads_below(domain: Domain, largest: Batch, wanted: int) -> list[Point]:
    """Spread workloads below the largest. The size stays within a factor of three."""
    if not domain.axes:
        return [{}]
    random = np.random.default_rng(0)
    batch = domain.draw(1000, random)
    for place, (name, axis) in enumerate(domain.quantities.items()):
        top = largest[name][0]
        bottom = axis.low if place else max(axis.low, top / 3)
        batch[name] = axis.at_least(
            np.round(random.uniform(bottom, top, n_rows(batch)), 0 if top > 1 else 9)
        )
    batch = distinct(joined([largest, domain.mended(batch)]))
    batch = rows_of(batch, domain.allows(batch))
    columns = [batch[name] / (np.ptp(batch[name]) or 1) for name in domain.quantities]
    words = [batch[name] == word for name, axis in domain.axes.items() for word in axis.words]
    places = np.column_stack([np.zeros(n_rows(batch)), *columns, *words])
    return [domain.point(batch, row) for row in far_apart(places, 0, wanted)]
