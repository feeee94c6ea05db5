"""Reading the columns of data frames and arrays, without losing their gaps or their units."""

import math
import os
import sys
from collections.abc import Mapping
from datetime import timedelta
from decimal import Decimal
from enum import Enum
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from pimfast._errors import InputError
from pimfast._io.checks import is_number
from pimfast._io.types import Floats, Value

_PLAIN_CONTAINERS = (np.ndarray, list, tuple, range, int, float, str)


class Frame(Protocol):
    """A data frame of pandas, Polars, Arrow, or another library that narwhals reads."""

    @property
    def columns(self) -> object: ...


class Series(Protocol):
    """An array, or one column of a frame."""

    def __array__(self) -> NDArray[Any]: ...


def frame_columns(source: object) -> Mapping[str, Any] | None:
    """Return the columns of a frame or a record array by name, or None for anything else."""
    import narwhals

    try:
        frame = narwhals.from_native(source, pass_through=True)
        if isinstance(frame, narwhals.LazyFrame):
            frame = frame.collect()
        if isinstance(frame, narwhals.DataFrame):
            return {name: frame.get_column(name) for name in frame.columns}
    except narwhals.exceptions.DuplicateError:
        raise InputError("the columns of the frame repeat a name; keep one of each") from None
    table: Any = source
    names = getattr(getattr(table, "dtype", None), "names", None)
    names = names or getattr(table, "column_names", None)
    return {name: table[name] for name in names} if names else None


def as_array(name: str, values: Any, *, keep_objects: bool = False) -> NDArray[Any]:
    """Return a column with NaN, NaT or None in its gaps.

    `keep_objects` leaves Python's values as they are, where NumPy would turn an enum or a mixed
    list into something else.
    """
    if type(values) not in _PLAIN_CONTAINERS:
        if np.ma.is_masked(values):
            raise InputError(f"{name} has masked values; fill them in, or drop their rows")
        if _has_unit(values):
            raise InputError(f"{name} carries its own unit; give plain numbers in that of its name")
        if (array := _from_series(values)) is not None:
            return array
    try:
        is_python = keep_objects and isinstance(values, list | tuple | Enum)
        array = np.asarray(values, dtype=object if is_python else None)
    except (TypeError, ValueError):
        raise InputError(f"{name} has rows of unequal length or kind; give a flat list") from None
    if isinstance(values, list | tuple) and array.ndim > 1:
        # NumPy stacks rows without their masks and units, so each is checked alone.
        for row in values:
            as_array(name, row, keep_objects=keep_objects)
    return array


def as_numbers(name: str, values: Any) -> NDArray[Any]:
    """Return a column of booleans, integers or floats, in place where it is one already."""
    array = as_array(name, values)
    if array.dtype.kind in "biuf":
        return array
    if array.dtype.kind in "mM":
        kind = "durations" if array.dtype.kind == "m" else "dates"
        raise InputError(f"{name} holds {kind}, which carry their own unit; give plain numbers")
    # NumPy may have turned numbers into text, to match a word among them.
    cells = np.asarray(values if isinstance(values, list | tuple) else array, dtype=object)
    numbers = [_as_number(name, cell) for cell in cells.flat]
    return np.array(numbers, dtype=np.float64).reshape(cells.shape)


def durations_us(name: str, values: Any) -> Floats | None:
    """Return a column of durations in microseconds, or None if it holds anything else."""
    array = as_array(name, values)
    if array.dtype.kind == "O" and any(isinstance(cell, timedelta) for cell in array.flat):
        if not all(isinstance(cell, timedelta) or is_missing(cell) for cell in array.flat):
            raise InputError(f"{name} mixes durations with other values; give one kind")
        microsecond = timedelta(microseconds=1)
        cells = [np.nan if is_missing(cell) else cell / microsecond for cell in array.flat]
        return np.array(cells, dtype=np.float64).reshape(array.shape)
    if array.dtype.kind != "m":
        return None
    if np.datetime_data(array.dtype)[0] in ("generic", "Y", "M"):
        raise InputError(
            f"{name} holds durations of no fixed length; give seconds or smaller units"
        )
    return np.asarray(array / np.timedelta64(1, "us"))


def is_missing(cell: object) -> bool:
    """Tell whether a value is None, NaN, NaT, masked or pandas' NA."""
    if cell is None or cell is np.ma.masked or type(cell).__name__ in ("NAType", "NaTType"):
        return True
    if isinstance(cell, Decimal):
        return cell.is_nan()
    return isinstance(cell, float | np.floating | np.timedelta64) and bool(np.isnan(cell))


def plain_cell(name: str, cell: Any) -> Value | None:
    """Return a cell as an int, a float or a word, or None for a gap. True is 1."""
    if isinstance(cell, Enum):
        cell = cell.value
    if is_missing(cell):
        return None
    if isinstance(cell, str | os.PathLike):
        return str(os.fspath(cell))
    if not (is_number(cell) or isinstance(cell, np.bool_ | Decimal)):
        raise InputError(f"{name} is {cell!r:.60}; give a number or a word")
    if sys.float_info.max < abs(cell) < math.inf:
        raise InputError(f"{name} is too large; give a number of at most 2^53")
    return int(cell) if abs(cell) < math.inf and cell == int(cell) else float(cell)


def label_cells(name: str, values: Any) -> NDArray[Any]:
    """Return a copy of a column that is only passed on, such as ids, with each cell as it is."""
    if type(values) is np.ndarray:
        return values.copy()
    import narwhals

    series = narwhals.from_native(values, allow_series=True, pass_through=True)
    are_numbers = isinstance(series, narwhals.Series) and series.dtype.is_numeric()
    # NumPy would make floats of decimals, and of integers beside gaps.
    if are_numbers and (series.dtype == narwhals.Decimal or series.null_count()):
        values = [None if is_missing(cell) else cell for cell in series.to_list()]
    return as_array(name, values, keep_objects=True).copy()


def _as_number(name: str, cell: Any) -> float:
    if isinstance(value := plain_cell(name, cell), str):
        raise InputError(f"{name} is {cell!r:.60}; give a number")
    return math.nan if value is None else float(value)


def _has_unit(values: object) -> bool:
    """Recognise the quantities of Pint, Astropy and unyt. Durations are dealt with apart."""
    if isinstance(values, timedelta):
        return False
    is_quantity = hasattr(type(values), "units") or hasattr(type(values), "unit")
    return is_quantity or (isinstance(values, np.ndarray) and hasattr(values, "units"))


def _from_series(values: Any) -> NDArray[Any] | None:
    if isinstance(values, (*_PLAIN_CONTAINERS, np.generic)):
        return None
    import narwhals

    arrow = sys.modules.get("pyarrow")
    if arrow and isinstance(values, arrow.Array):
        values = arrow.chunked_array([values])
    series = narwhals.from_native(values, allow_series=True, pass_through=True)
    if not isinstance(series, narwhals.Series):
        return None
    own_type = getattr(series.to_native(), "dtype", None)
    if isinstance(own_type, np.dtype) and own_type.kind in "biuf":
        return np.asarray(series.to_native())
    if series.dtype == narwhals.Decimal or (
        series.dtype == narwhals.Boolean and series.null_count()
    ):
        series = series.cast(narwhals.Float64)
    array: NDArray[Any] = series.to_numpy()
    if series.dtype.is_numeric() or array.dtype.kind in "mM" or not series.null_count():
        return array
    # Some libraries fill a gap with another value, such as a dictionary's first.
    gap: Any = np.nan if array.dtype.kind in "biuf" else None
    return np.where(series.is_null().to_numpy(), gap, array)
