"""The route through a sequence that has the least score."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class Route(NamedTuple):
    configuration: int
    # For each operation: the state before it, and its move.
    states: NDArray[np.uint32]
    moves: NDArray[np.uint32]
    time_us: float
    energy_uJ: float


# Finds the route with the least weighted sum of time and energy, if there is any.
Search = Callable[[float, float], Route | None]


def cheapest_route(weighted: Search, minimise: str) -> Route | None:
    if minimise != "product":
        return weighted(*((1, 0) if minimise == "time" else (0, 1)))
    quickest, leanest = weighted(1, 0), weighted(0, 1)
    if quickest is None or leanest is None:
        return None
    # The least product lies at a corner of the routes' convex hull, and a weighted sum finds each.
    best, edges = min(quickest, leanest, key=_product), [(quickest, leanest)]
    while edges:
        quick, lean = edges.pop()
        if quick.time_us * lean.energy_uJ >= _product(best):
            continue
        weights = quick.energy_uJ - lean.energy_uJ, lean.time_us - quick.time_us
        corner = weighted(*weights)
        if corner and _sum(corner, *weights) < _sum(quick, *weights) * (1 - 1e-12):
            best = min(best, corner, key=_product)
            edges += [(quick, corner), (corner, lean)]
    return best


def _sum(route: Route, time_weight: float, energy_weight: float) -> float:
    return route.time_us * time_weight + route.energy_uJ * energy_weight


def _product(route: Route) -> float:
    return route.time_us * route.energy_uJ
