"""The axes of a grid, whose points are numbered with the last axis changing fastest."""

import math
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pimfast._errors import InputError
from pimfast._io.checks import checked_count, is_number
from pimfast._io.types import Floats, Value
from pimfast._limits import MAX_EXACT_INTEGER
from pimfast._model.categories import Categories
from pimfast._model.workloads import Cells, as_columns

MAX_GRID_POINTS = 10**13
# The length of an axis that is made up in memory. A `range` never is.
MAX_LISTED_VALUES = 10**7

Positions = NDArray[np.int64]
AxisValues = Cells | Set[Value] | range


@dataclass(frozen=True, eq=False)
class Axis:
    """The values of one parameter: numbers, or codes into `words`."""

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
        if self.words:
            return np.array(self.words, dtype=object)[values.astype(np.int64)]
        return values.astype(np.int64) if self.is_whole else values

    @cached_property
    def is_whole(self) -> bool:
        return isinstance(self.values, range) or not (self.values % 1).any()


def log_range(first: float, last: float, *, factor: float = 2, count: int | None = None) -> Floats:
    """Make an axis whose values lie a constant factor apart.

    If both ends are whole numbers, the values are rounded to whole numbers, without repeats.

    Args:
        first: The first value, above 0.
        last: The bound, which no value exceeds.
        factor: The ratio of each value to the one before it.
        count: The number of values from `first` to `last` inclusive, in place of `factor`.

    Returns:
        The rising values, as float64.
    """
    if not (is_number(first) and is_number(last)) or not 0 < first <= last < 1e300:
        raise InputError(f"a logarithmic range from {first!r} to {last!r} needs 0 < first <= last")
    if not is_number(factor) or not 1 < factor < math.inf:
        raise InputError(f"the factor of a logarithmic range is {factor!r}; give one above 1")
    if count is not None:
        count = checked_count("the count of a logarithmic range", count, least=2)
    low, high = float(first), float(last)
    # One value more than logarithms promise, as they are inexact. The bound decides.
    length = count or math.floor((math.log(high) - math.log(low)) / math.log(factor)) + 2
    check_listed_length("a logarithmic range", length)
    with np.errstate(over="ignore"):
        values = (
            np.geomspace(low, high, count) if count else low * float(factor) ** np.arange(length)
        )
    if low.is_integer() and high.is_integer():
        return np.unique(values.round()[values.round() <= high])
    # 0.1 * 3 lies a rounding error above 0.3, and stands for it.
    return np.minimum(values[values <= high * (1 + 1e-14)], high)


def check_listed_length(what: str, length: int) -> None:
    if length > MAX_LISTED_VALUES:
        raise InputError(
            f"{what} has {length:,} values, and the limit is {MAX_LISTED_VALUES:,}; "
            "take larger steps, or use a range of whole numbers"
        )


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


def all_values(axes: Sequence[Axis]) -> dict[str, Floats]:
    return values_at(axes, np.arange(count_points(axes)))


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
