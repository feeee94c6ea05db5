"""The axes of a grid, whose points are numbered with the last axis changing fastest."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from pimfast._columns.categories import Categories
from pimfast._columns.workloads import Cells, as_columns
from pimfast._errors import InputError
from pimfast._io.checks import is_number
from pimfast._io.coded import Coded, as_objects
from pimfast._io.frames import as_array, plain_cell
from pimfast._io.types import Floats, Positions, Value
from pimfast._limits import MAX_EXACT_INTEGER
from pimfast._model.notation import Written, parse_values

MAX_GRID_POINTS = 10**13

AxisValues = Cells | Set[Value] | range


@dataclass(frozen=True, eq=False)
class Axis:
    """The values of one parameter: numbers, or codes into `words`.

    Grids of runs, the domain of `model`, sweeps and placements all use it. The methods that search
    or move along an axis need its values to be `rising`.
    """

    name: str
    values: range | Floats
    words: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.values)

    def at(self, positions: Positions) -> Floats:
        if isinstance(self.values, range):
            return (self.values.start + self.values.step * positions).astype(np.float64)
        return self.values[positions]

    def listed(self) -> Floats:
        return self.at(np.arange(len(self)))

    def shown(self, values: Floats) -> NDArray[Any]:
        """Return some of the axis's values as words, whole numbers or fractions."""
        return as_objects(self.column_of(values))

    def column_of(self, values: Floats) -> NDArray[Any] | Coded:
        if self.words:
            return Coded(values.astype(np.int64), self.words)
        return values.astype(np.int64) if self.is_whole else values

    @cached_property
    def is_whole(self) -> bool:
        return isinstance(self.values, range) or not (self.values % 1).any()

    @property
    def low(self) -> float:
        return float(self.values[0])

    @property
    def high(self) -> float:
        return float(self.values[-1])

    def rising(self) -> Self:
        """Return the axis with its values in rising order, and each only once."""
        if isinstance(self.values, range):
            return self if self.values.step > 0 else replace(self, values=self.values[::-1])
        return replace(self, values=np.unique(self.values))

    def at_least(self, wanted: Floats) -> Floats:
        """Return the least values that are not below the wanted ones, or else the greatest."""
        return self.moved(wanted, 0)

    def moved(self, values: Floats, steps: int) -> Floats:
        """Return the values so many places further on, as far as there are any."""
        if isinstance(self.values, range):
            places = np.ceil((values - self.low) / self.values.step)
        else:
            places = np.searchsorted(self.values, values)
        return self.at(np.clip(places + steps, 0, len(self) - 1))

    def position(self, values: Floats) -> Floats:
        """Return 0 for the least value and 1 for the greatest, on a logarithmic scale."""
        shift, start, span = self._scale
        return np.asarray(np.log(np.maximum(values + shift, 1e-300) / start) / span)

    def value_at(self, positions: Floats) -> Floats:
        """Return the values at such positions."""
        shift, start, span = self._scale
        wanted = start * np.exp(positions * span) - shift
        return self.at_least(np.round(wanted) if isinstance(self.values, range) else wanted)

    @cached_property
    def _scale(self) -> tuple[float, float, float]:
        shift = 0 if self.low > 0 else 1 - self.low
        return shift, self.low + shift, math.log((self.high + shift) / (self.low + shift)) or 1


def as_axes(given: Mapping[str, AxisValues], categories: Categories) -> tuple[Axis, ...]:
    """Check names and values. `categories` has the words of every known name."""
    if not isinstance(given, Mapping):
        raise InputError(
            f"the parameters cannot be a {type(given).__name__}; give a mapping such as "
            '{"n": range(1, 41), "e_op": "count"}'
        )
    axes = tuple(_as_axis(name, values, categories) for name, values in given.items())
    if (n_points := count_points(axes)) > MAX_GRID_POINTS:
        lengths = ", ".join(f"{axis.name} {len(axis):,}" for axis in axes if len(axis) > 1)
        raise InputError(
            f"the grid has {n_points:,} points ({lengths}), and the limit is "
            f"{MAX_GRID_POINTS:,}; take larger steps, or logarithmic ranges"
        )
    return axes


def count_points(axes: Sequence[Axis]) -> int:
    return math.prod(map(len, axes))


def point_strides(axes: Sequence[Axis]) -> dict[str, int]:
    """Return how far one step along each axis takes a point's number."""
    return {axis.name: count_points(axes[n + 1 :]) for n, axis in enumerate(axes)}


def values_at(axes: Sequence[Axis], points: Positions) -> dict[str, Floats]:
    strides = point_strides(axes)
    return {axis.name: axis.at(points // strides[axis.name] % len(axis)) for axis in axes}


def values_between(axes: Sequence[Axis], first: int, stop: int) -> dict[str, Floats]:
    """Return the values of consecutive points, without a division for each."""
    values = {}
    for axis, stride in zip(axes, point_strides(axes).values(), strict=True):
        start, n_steps = first // stride, (stop - 1) // stride - first // stride + 1
        cycle = axis.at(np.arange(start, start + min(n_steps, len(axis))) % len(axis))
        own = np.tile(cycle, math.ceil(n_steps / len(cycle)))[:n_steps]
        if 1 < stride < stop - first:
            own = own.repeat(stride)[first % stride :][: stop - first]
        elif stride > 1:
            lengths = np.full(n_steps, stride)
            lengths[0] -= first % stride
            lengths[-1] -= -stop % stride
            own = own.repeat(lengths)
        values[axis.name] = own
    return values


def all_values(axes: Sequence[Axis]) -> dict[str, Floats]:
    return values_at(axes, np.arange(count_points(axes)))


def axis_of(name: str, given: Any) -> Axis:
    """Return the axis of a parameter that no model knows yet, so that its values give its kind."""
    if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
        raise InputError(f"{name!r} cannot name a parameter; use letters, digits and _")
    values = parse_values(name, given) if isinstance(given, Written) else given
    if isinstance(values, range) and values:
        return _as_axis(name, values, {name: ()})
    cells = [plain_cell(name, cell) for cell in as_array(name, values, keep_objects=True).flat]
    if not cells:
        raise InputError(f"{name} has no value; give at least one")
    for cell in cells:
        if cell in (None, "", math.inf, -math.inf) or "\0" in str(cell):
            raise InputError(f"{name} is {cell!r:.60}; give numbers or words")
    # A number that float64 cannot hold, such as a seed, keeps its digits as a word.
    if any(isinstance(cell, str) or abs(cell or 0) > MAX_EXACT_INTEGER for cell in cells):
        cells = list(map(str, cells))
    words = sorted({cell for cell in cells if isinstance(cell, str)})
    return _as_axis(name, list(dict.fromkeys(cells)), {name: words})


def _as_axis(name: str, values: Any, categories: Categories) -> Axis:
    if isinstance(values, range) and values:
        if max(abs(values[0]), abs(values[-1])) > MAX_EXACT_INTEGER:
            raise InputError(f"{name} goes beyond 2^53, where numbers are inexact; stop earlier")
        ends = _as_axis(name, [values[0], values[-1]][: len(values)], categories)
        if len(values) > 2 and not ends.words:
            return Axis(name, values)
    if isinstance(values, Iterator):
        raise InputError(f"{name} is an iterator; give a list or a range")
    columns = as_columns(
        {name: sorted(values, key=_set_order) if isinstance(values, Set) else values}, categories
    )
    columns.check_codes([name])
    if len(columns.shape) > 1 or not columns.n_rows:
        raise InputError(f"{name} has the shape {columns.shape}; give a flat list with a value")
    numbers = columns.arrays[name].astype(np.float64)
    if (stray := numbers[~(np.abs(numbers) <= MAX_EXACT_INTEGER)]).size:
        raise InputError(f"{name} holds {stray[0]}; give numbers of at most 2^53")
    return Axis(name, numbers, tuple(categories[name]))


def _set_order(value: Any) -> tuple[float, str]:
    return (float(value), "") if is_number(value) else (0, str(value))
