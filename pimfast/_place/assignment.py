"""The cheapest path through the states that a sequence of operations can take."""

import math
from collections.abc import Callable, Hashable, Iterable
from typing import Any, NamedTuple

import numpy as np

from pimfast._io.types import Floats


class Move(NamedTuple):
    """One way to run one operation."""

    time_us: float
    energy_uJ: float
    following: Hashable
    # What the caller needs to tell the moves apart.
    label: Any


class Route(NamedTuple):
    moves: tuple[Move, ...]
    time_us: float
    energy_uJ: float

    @property
    def cost(self) -> Floats:
        return np.array([self.time_us, self.energy_uJ])


# The moves from a state, for the operation of that number.
Moves = Callable[[int, Hashable], Iterable[Move]]


def cheapest_route(moves: Moves, start: Hashable, n_steps: int, minimise: str) -> Route | None:
    """Return None if some operation can run nowhere. Of equal moves, the first one wins."""

    def weighted(time_weight: float, energy_weight: float) -> Route | None:
        return _shortest(moves, start, n_steps, time_weight, energy_weight)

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


def _shortest(moves: Moves, start: Hashable, n_steps: int, *weights: float) -> Route | None:
    costs: dict[Hashable, float] = {start: 0.0}
    arrivals: list[dict[Hashable, tuple[Hashable, Move]]] = []
    for step in range(n_steps):
        reached: dict[Hashable, float] = {}
        arrivals.append({})
        for state, cost in costs.items():
            for move in moves(step, state):
                # A move that cannot run costs NaN, and so is never less.
                if (total := cost + _sum(move, *weights)) < reached.get(move.following, math.inf):
                    reached[move.following] = total
                    arrivals[step][move.following] = state, move
        costs = reached
    if not costs:
        return None
    state, taken = min(costs, key=costs.__getitem__), []
    for arrival in reversed(arrivals):
        state, move = arrival[state]
        taken.append(move)
    time_us = math.fsum(move.time_us for move in taken)
    return Route(tuple(reversed(taken)), time_us, math.fsum(move.energy_uJ for move in taken))


def _sum(cost: Move | Route, time_weight: float, energy_weight: float) -> float:
    return cost.time_us * time_weight + cost.energy_uJ * energy_weight


def _product(route: Route) -> float:
    return route.time_us * route.energy_uJ
