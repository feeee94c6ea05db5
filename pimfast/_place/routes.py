"""The cheapest route through a sequence, over each side and each state of its operations."""

import math
from collections.abc import Callable, Sequence
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pimfast._columns.workloads import Columns
from pimfast._errors import InputError
from pimfast._evaluate.runner import Runner, thread_count
from pimfast._graph.graph import Node
from pimfast._io.types import Floats, NamedArrays
from pimfast._lower.account import KEPT_BEFORE, Kept
from pimfast._model.axes import Axis, all_values, point_strides
from pimfast._place import _native
from pimfast._place.problem import ENERGY, TIME, Measure, Problem
from pimfast._predict.operations import of_next

MAX_FLAG_COMBINATIONS = 256
_IS_LAST = "is last"


class Route(NamedTuple):
    configuration: int
    # For each operation: the state before it, and its move.
    states: NDArray[np.uint32]
    moves: NDArray[np.uint32]
    time_us: float
    energy_uJ: float


# Finds the route with the least weighted sum of time and energy, if there is any.
Search = Callable[[float, float], Route | None]


class Move(NamedTuple):
    """One way to run an operation."""

    # A way to use the CPU, or None for PIM.
    way: str | None
    # Whether it is only for an operation that launches no kernel.
    is_forced: bool = False


class MoveTable:
    """What each operation costs on each side, in each state that it may meet.

    A state is a combination of the flags, and of what the operation before has left.

    `met` has what each operation meets whichever side runs it, and `stated` what it says itself.
    With `lenient`, data that a configuration cannot hold is taken not to be on the device.
    """

    def __init__(
        self, problem: Problem, met: Columns, stated: NamedArrays, *, lenient: bool
    ) -> None:
        self._problem, self._graph = problem, problem.graph
        self.given = met.arrays.keys() - met.stand_ins - problem.choices.values.keys()
        self._allows = problem.allows(self.given)
        self._lenient, self._n_steps = lenient, met.n_rows
        self._costs, self._teardowns = cache(self._new_costs), cache(self._new_teardowns)
        self._runner, self._hand_back = cache(self._new_runner), cache(self._new_hand_back)
        ways, lengths = self._problem.ways, self._problem.state.flags
        self.moves = [*map(Move, ways), Move(None), *(Move(way, is_forced=True) for way in ways)]
        self._flags = {name: lengths[name] for name in problem.following if name in lengths}
        if math.prod(self._flags.values()) > MAX_FLAG_COMBINATIONS:
            raise InputError(
                f"the state ({', '.join(self._flags)}) has more than {MAX_FLAG_COMBINATIONS} "
                "combinations; learn the model from traces that log fewer flags"
            )
        axes = [Axis(name, range(n)) for name, n in {**self._flags, KEPT_BEFORE: Kept.END}.items()]
        self._states, self._strides = all_values(axes), point_strides(axes)
        self._first_state = sum(int(met.arrays[n][0]) * self._strides[n] for n in self._flags)
        self._stated = {
            n: stated[n] for n in self._flags if n in stated and not np.isnan(stated[n][1:]).all()
        }
        self._steps = {
            name: column if np.ptp(column) else column[:1]
            for name, column in met.arrays.items()
            if name not in self._flags and name not in problem.choices.values
        }
        self._varying = [name for name, column in self._steps.items() if len(column) > 1]
        self._steps |= {of_next(n): np.append(self._steps[n][1:], 0) for n in self._varying}
        self._steps |= {_stated(name): column for name, column in self._stated.items()}
        self._steps[_IS_LAST] = np.append(np.zeros(self._n_steps - 1), 1)

    def cheapest(
        self, allowed: Sequence[Sequence[int]], weights: tuple[float, float]
    ) -> list[Route | None]:
        """Return the route with the least weighted time and energy, for each set of moves."""
        choices, by = self._problem.choices, _native.By
        sources = {by.step: self._steps, by.state: self._states, by.configuration: choices.values}
        inputs = {n: (kind, v) for kind, values in sources.items() for n, v in values.items()}
        found = _native.cheapest_routes(
            self._search.schedule,
            [inputs[name] for name in self._search.program.inputs],
            (self._n_steps, len(self._states[KEPT_BEFORE]), len(choices)),
            self._first_state,
            allowed,
            weights,
            thread_count(None),
        )
        routes = [Route(*path, 0, 0) if path else None for path in found]
        return [route and self._totalled(route) for route in routes]

    def costs(self, route: Route, level: float | None = None) -> Floats:
        """Return the microseconds, then the microjoules, of each operation."""
        costs = np.zeros((2, self._n_steps))
        for is_energy in (False, True) if self._problem.goal.has_energy else (False,):
            measure = Measure(is_energy, level)
            costs[int(is_energy)] = self._with_teardown(route, measure, self._costs(measure))
        return costs

    def switches_us(self, route: Route) -> Floats:
        """Return what each operation spends beyond one that finds all in place on its side."""
        graph, handing = self._graph, self._hand_back(TIME)
        first = self._problem.on_pim(TIME, graph.input(KEPT_BEFORE), Kept.ALL)
        later = self._problem.on_pim(TIME, Kept.ALL, Kept.ALL)
        setting_up = graph.apply("+", first.setup, graph.apply("-", first.work, later.work))
        return self._with_teardown(
            route, TIME, [handing if m.way else setting_up for m in self.moves]
        )

    def flags_met(self, route: Route) -> dict[str, Floats]:
        flags = {name: self._states[name][route.states] for name in self._flags}
        return flags | {n: np.where(np.isnan(v), flags[n], v) for n, v in self._stated.items()}

    def left(self, route: Route) -> Floats:
        """Return what each operation leaves to the next, and ALL where PIM has nothing to leave."""
        apply, unused = self._graph.apply, self._graph.constant(Kept.ALL)
        on_cpu = apply("if", self._graph.input(KEPT_BEFORE), self._left, unused)
        return self._along(route, [on_cpu if move.way else self._left for move in self.moves])

    def _totalled(self, route: Route) -> Route:
        time_us, energy_uJ = self.costs(route).sum(axis=1).tolist()
        return route._replace(time_us=time_us, energy_uJ=energy_uJ)

    def _with_teardown(self, route: Route, measure: Measure, costs: list[Node]) -> Floats:
        """Return each operation's cost, with a teardown booked on the one that set up."""
        on_pim = np.array([move.way is None for move in self.moves])[route.moves]
        sets_up = on_pim & (self._states[KEPT_BEFORE][route.states] == Kept.NOTHING)
        payers = np.maximum.accumulate(np.where(sets_up, np.arange(self._n_steps), 0))
        teardowns = np.bincount(payers, self._along(route, self._teardowns(measure)), self._n_steps)
        return self._along(route, costs) + teardowns

    def _along(self, route: Route, values: list[Node]) -> Floats:
        """Return, for each operation, the value of the move that it makes."""
        states = {name: column[route.states] for name, column in self._states.items()}
        arrays = self._steps | states | self._problem.choices.one(route.configuration)
        columns = Columns(arrays, (self._n_steps,), dict.fromkeys(arrays, ()))
        return np.asarray(self._runner(*values).run(columns)[route.moves, np.arange(self._n_steps)])

    @cached_property
    def _search(self) -> Runner:
        time, energy = (
            map(self._graph.added, zip(self._costs(measure), self._teardowns(measure), strict=True))
            for measure in (TIME, ENERGY)
        )
        moves = zip(time, energy, map(self._following, self.moves), strict=True)
        return self._runner(*(node for outputs in moves for node in outputs))

    def _new_runner(self, *outputs: Node) -> Runner:
        graph = self._graph
        flags = {n: graph.or_else(graph.input(_stated(n)), graph.input(n)) for n in self._stated}
        return Runner(graph.with_inputs(outputs, flags))

    def _new_costs(self, measure: Measure) -> list[Node]:
        """Return the cost of each move, without any teardown."""
        problem, apply, offloads = self._problem, self._graph.apply, self._problem.state.offloads
        setup, work, _ = problem.on_pim(measure, self._graph.input(KEPT_BEFORE), Kept.ALL)

        def cost(move: Move) -> Node:
            if move.way is None:
                may_run = self._graph.all_of([offloads, self._allows])
                return apply("if", may_run, apply("+", setup, work), math.nan)
            on_cpu = apply("+", problem.on_cpu(measure, move.way), self._hand_back(measure))
            return apply("if", offloads, math.nan, on_cpu) if move.is_forced else on_cpu

        return list(map(cost, self.moves))

    def _new_teardowns(self, measure: Measure) -> list[Node]:
        problem, graph, apply = self._problem, self._graph, self._graph.apply
        ends = graph.any_of(apply("==", self._left, kept) for kept in (Kept.NOTHING, Kept.END))
        frees = graph.all_of([ends, apply("!=", graph.input(KEPT_BEFORE), Kept.NOTHING)])
        on_host = problem.account.on_host(problem.price(measure)(problem.nest.teardown))
        after_pim = problem.on_pim(measure, Kept.ALL, self._left).teardown
        return [apply("if", frees, on_host, 0) if move.way else after_pim for move in self.moves]

    def _new_hand_back(self, measure: Measure) -> Node:
        cost = self._problem.hand_back(measure)
        return self._graph.or_else(cost, 0) if self._lenient else cost

    def _following(self, move: Move) -> Node:
        graph, apply, account = self._graph, self._graph.apply, self._problem.account
        after = {name: self._problem.following[name] for name in self._flags}
        after = account.leading_to(self._next | (account.after_cpu(after) if move.way else after))
        kept = apply("min", self._left, graph.input(KEPT_BEFORE) if move.way else Kept.ALL)
        return graph.added([kept, *(apply("*", self._strides[n], after[n]) for n in self._flags)])

    @cached_property
    def _next(self) -> dict[str, Node]:
        return {name: self._graph.input(of_next(name)) for name in self._varying}

    @cached_property
    def _left(self) -> Node:
        kept = self._problem.account.kept(self._next)
        return self._graph.apply("if", self._graph.input(_IS_LAST), Kept.END, kept)


def _stated(name: str) -> str:
    return f"stated {name}"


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
