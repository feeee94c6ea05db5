"""Choosing the cheapest runs that meet the most demands."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pimfast._io.types import Floats
from pimfast._modelling.situations import Situation

_NECESSARY_WEIGHT = 4


class Demand(NamedTuple):
    """A wish for so many more runs in a situation, which some of the candidates are in."""

    situation: Situation
    missing: int = 1


@dataclass(frozen=True)
class Prices:
    seconds: Floats
    # The build that each candidate needs, with 0 for the present one, and what another takes.
    builds: NDArray[np.intp]
    build_seconds: float
    n_workers: int


@dataclass(frozen=True)
class Allowance:
    """Seconds: for a run that is merely useful, for one that settles a doubt, and for the batch."""

    useful_run: float
    necessary_run: float
    batch: float
    max_runs: int


def choose(
    demands: Sequence[Demand], prices: Prices, allowance: Allowance
) -> dict[int, list[Demand]]:
    """Return the chosen candidates, each with the demands that it serves."""
    if not demands:
        return {}
    is_necessary = np.array([demand.situation.doubt is not None for demand in demands])
    limits = np.where(is_necessary, allowance.necessary_run, allowance.useful_run)
    serves = np.array([demand.situation.holds for demand in demands])
    serves &= prices.seconds <= limits[:, None]
    table = serves.astype(np.float32)
    weights = np.where(is_necessary, _NECESSARY_WEIGHT, 1).astype(np.float32)
    missing = np.array([demand.missing for demand in demands])
    # Among runs that cost next to nothing, variety is worth more than the last millisecond.
    floor = allowance.necessary_run / 100
    is_built, left = prices.builds == 0, allowance.batch
    chosen: dict[int, list[Demand]] = {}
    while len(chosen) < allowance.max_runs and left > 0:
        seconds = prices.seconds / prices.n_workers + ~is_built * prices.build_seconds
        worth = (weights * (missing > 0)) @ table / (seconds + floor)
        if not worth.any():
            break
        best = int(worth.argmax())
        served = np.flatnonzero(serves[:, best] & (missing > 0))
        chosen[best] = [demands[place] for place in served.tolist()]
        missing[served] -= 1
        table[:, best], left = 0, left - seconds[best]
        is_built |= prices.builds == prices.builds[best]
    return chosen
