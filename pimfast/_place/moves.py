"""What each operation of a sequence costs in each state, for one configuration of PIM."""

from collections.abc import Collection, Hashable, Iterator
from functools import cached_property
from typing import NamedTuple, cast

import numpy as np

from pimfast._io.types import Floats
from pimfast._model.axes import Axis, Positions, all_values, point_strides
from pimfast._place.assignment import Move
from pimfast._place.problem import Problem
from pimfast._place.sides import Values

PIM = -1  # Stands in the place of the number of a way to use the CPU.


class Situation(NamedTuple):
    flags: int  # The number of a combination of the flags' values.
    has_set_up: bool


class Choice(NamedTuple):
    """The label of a move."""

    way: int
    flags: int  # As they were before it.
    sets_up: bool


class MoveTable:
    """Arrays end in two axes: the operations, and the combinations of the flags."""

    def __init__(self, problem: Problem, operations: Values, level: float | None = None) -> None:
        self._state = state = problem.state
        self._axes = [Axis(name, range(length)) for name, length in state.flags.items()]
        self._values = {name: column[:, np.newaxis] for name, column in operations.items()}
        self._values |= all_values(self._axes)
        self._operation = operation = problem.sides.operation(self._values, level)
        hand_back, self._hand_back_calls = state.hand_back(self._values, level)
        self._pim = np.where(operation.offloads, operation.region, np.nan)
        self._cpu = operation.cpu + hand_back[:, np.newaxis]
        self._set_up = operation.setup + operation.teardown[:, -1:]

    def number_of(self, flags: Values) -> int:
        return sum(int(flags[n][0]) * stride for n, stride in point_strides(self._axes).items())

    def flags_of(self, numbers: Positions) -> dict[str, Floats]:
        return {name: values[numbers] for name, values in all_values(self._axes).items()}

    def moves(self, step: int, situation: Hashable, ways: Collection[int]) -> Iterator[Move]:
        """Yield a move for each of these ways to run the operation."""
        flags, has_set_up = cast(Situation, situation)
        for way in ways:
            label = Choice(way, flags, sets_up=way == PIM and not has_set_up)
            following = (self._after_pim if way == PIM else self._after_cpu).item(step, flags)
            time_us, energy_uJ = self.cost(step, label).tolist()
            yield Move(time_us, energy_uJ, Situation(following, has_set_up or way == PIM), label)

    def cost(self, step: int, label: Choice) -> Floats:
        way, flags, sets_up = label
        if way != PIM:
            return self._cpu[:, way, step, flags]
        pim = self._pim[:, step, flags]
        return pim + self._set_up[:, step, flags] if sets_up else pim

    def switch_us(self, step: int, label: Choice) -> float:
        """Return the time that a move spends on setting up, or on handing the data to the CPU."""
        way, flags, _ = label
        plain = self._pim[0] if way == PIM else self._operation.cpu[0, way]
        return float(self.cost(step, label)[0] - plain[step, flags])

    def is_host_operation(self, step: int, flags: int) -> bool:
        return not self._operation.offloads[step, flags]

    @cached_property
    def undetermined(self) -> list[str]:
        following = self._state.following(self._values)
        return [axis.name for axis in self._axes if np.isnan(following[axis.name]).any()]

    @cached_property
    def _after_pim(self) -> Positions:
        return self._following(self._values)

    @cached_property
    def _after_cpu(self) -> Positions:
        """The CPU leaves the device's copy of the data valid if it had, and makes, no changes."""
        if self._state.host_operation is None:
            return np.zeros_like(self._after_pim)
        calls = self._hand_back_calls
        only_reads = (calls == 0) & (np.take_along_axis(calls, self._after_pim, axis=1) == 0)
        stays = only_reads & (self._operation.offloads != 0)
        after_host = self._following(self._state.on_host(self._values))
        return np.where(stays, np.arange(calls.shape[1]), after_host)

    def _following(self, values: Values) -> Positions:
        """Where a flag is not determined, assume what takes the most calls to hand back."""
        following, calls = self._state.following(values), self._hand_back_calls
        flags = all_values(self._axes)
        best = np.zeros(calls.shape, dtype=np.int64)
        best_merit = np.full(calls.shape, -np.inf)
        for number in range(calls.shape[1]):
            merit = np.broadcast_to(calls[:, [number]] * (len(flags) + 1), calls.shape)
            for name, before in flags.items():
                after, value = following[name], before[number]
                fits = np.isnan(after) | (after.round() == value)
                merit = np.where(fits, merit + (before == value), -np.inf)
            best, best_merit = (
                np.where(merit > best_merit, number, best),
                np.fmax(merit, best_merit),
            )
        return best
