"""Choosing the runs from which the kernels' times are modelled."""

from collections.abc import Iterator, Sequence

import numpy as np

from pimfast._io.types import Floats
from pimfast._modelling.domain import Domain
from pimfast._modelling.hypothesis import Hypothesis
from pimfast._modelling.pricing import run_seconds
from pimfast._modelling.runner import Outcome
from pimfast._modelling.survey import LARGEST_SHARE_B, UNITS_SERVED
from pimfast._trace.grids import Point

_N_CANDIDATES, _N_RUNS = 4000, 14
# Counting and scheduling a kernel's instructions takes some times as long as running it.
_SLOWDOWN = 6
_SPAN_OF_SHARES = 32
# Every launch works through its data again, which no load shows.
_SECONDS_PER_BYTE = 2e-8


def kernel_runs(
    domain: Domain, hypothesis: Hypothesis, outcomes: Sequence[Outcome], seconds: float
) -> Iterator[Point]:
    """Yield affordable workloads that differ as much as they can, also in each unit's share."""
    tried = domain.batch_of([outcome.point for outcome in outcomes])
    batch = domain.draw(_N_CANDIDATES, np.random.default_rng(1))
    loads = hypothesis.loads(batch)
    prices = run_seconds(domain, batch, outcomes, (loads, hypothesis.loads(tried)))
    # Even the smallest run has to start. That is no reason to choose runs that do next to nothing.
    start_s = min(prices.min(), seconds)
    prices = _SLOWDOWN * (prices - start_s)
    prices += _SECONDS_PER_BYTE * loads[:, LARGEST_SHARE_B] * loads[:, UNITS_SERVED]
    prices[loads[:, LARGEST_SHARE_B] > max(domain.machine.api.capacities_B.values())] = np.inf
    work_s = max(seconds / _N_RUNS - start_s, seconds / _N_RUNS / 2)
    limit = max(work_s, np.sort(prices)[min(3 * _N_RUNS, len(prices)) - 1])
    rows = np.flatnonzero(prices <= limit)
    # A share too small to keep a unit busy would bend the slope on which large workloads rest.
    largest = np.sort(loads[rows, LARGEST_SHARE_B])[::-1]
    least_B = min(largest[0] / _SPAN_OF_SHARES, largest[: 3 * _N_RUNS][-1])
    rows = rows[loads[rows, LARGEST_SHARE_B] >= least_B]
    shares = np.sqrt(loads[rows, LARGEST_SHARE_B])
    columns = [2 * shares / (shares.max() or 1)]
    columns += [axis.position(batch[name][rows]) for name, axis in domain.quantities.items()]
    words = (batch[name][rows] for name, axis in domain.axes.items() if axis.words)
    columns += [2.0 * (column == word) for column in words for word in np.unique(column)]
    for row in far_apart(np.column_stack(columns), int(shares.argmax()), _N_RUNS):
        yield domain.point(batch, int(rows[row]))


def far_apart(places: Floats, first: int, wanted: int) -> Iterator[int]:
    """Yield rows, each the farthest from all before it."""
    distances, row = np.full(len(places), np.inf), first
    for _ in range(wanted):
        yield row
        distances = np.minimum(distances, np.linalg.norm(places - places[row], axis=1))
        if not distances.any():
            return
        row = int(distances.argmax())
