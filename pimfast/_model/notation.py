"""Ranges and lists of values, and how they are written on the command line."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from pimfast._columns.categories import Categories
from pimfast._errors import InputError
from pimfast._io.checks import checked_count, is_number
from pimfast._io.types import Floats, Value
from pimfast._io.units import parse_number, parse_value

# The length of an axis that is made up in memory. A `range` never is.
MAX_LISTED_VALUES = 10**7
NOTATION = (
    "1,2,8 or 1..40 or 0..1Mi:4096 (a step) or 1k..1G:x2 (a factor) or 1k..1G:log50 (a count)"
)


class Written(str):
    """A value as it was typed. Only the model knows whether `8` is a number or a category."""


def spelt_out(given: Mapping[str, Any], categories: Categories) -> dict[str, Any]:
    """Read the values that are `Written`, and leave the others."""
    return {
        name: parse_axis(name, value, categories.get(name, ())) if type(value) is Written else value
        for name, value in given.items()
    }


def parse_axis(name: str, text: str, words: Sequence[str] = ()) -> Any:
    """Read one value, a list, or a range that includes both ends. `words` are the categories."""
    values = parse_values(name, text, words)
    return values[0] if isinstance(values, list) and len(values) == 1 else values


def parse_values(name: str, text: str, words: Sequence[str] = ()) -> list[Value] | range | Floats:
    """Read a list or a range. A path such as ../data is one word."""
    if re.fullmatch(r"[-+]?\.?\d[^,/]*\.\.[^,/]*", text) and not words:
        try:
            return _parse_range(text)
        except InputError as error:
            raise InputError(f"{name}={text}: {error}") from None
    items = [item.strip() for item in text.split(",")]
    if "" in items:
        raise InputError(f"{name}={text} has an empty value; write it like {name}=1,2,4")
    truths = {"true": 1, "false": 0} if name.startswith("b_") and not words else {}
    return [
        item if item in words else truths.get(item.lower(), parse_value(item)) for item in items
    ]


def _parse_range(text: str) -> range | Floats:
    ends, _, step = text.partition(":")
    first, last = map(parse_number, ends.split("..", 1))
    if step.startswith("x"):
        return log_range(first, last, factor=parse_number(step.removeprefix("x")))
    if step.startswith("log"):
        return log_range(first, last, count=int(parse_number(step.removeprefix("log"))))
    size = parse_number(step or "1")
    if size <= 0 or last < first:
        raise InputError("a range must rise; write FIRST..LAST:STEP with a step above 0")
    if isinstance(first, int) and isinstance(size, int):
        return range(first, math.floor(last) + 1, size)
    length = math.floor((last - first) / size + 1e-9) + 1
    check_listed_length("the range", length)
    # Rounding makes the third step of 0.1 equal to the 0.3 of a constraint.
    return np.round(first + size * np.arange(length), 9 - math.floor(math.log10(size)))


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

    Examples:
        >>> pimfast.log_range(1000, 10**5, factor=10).tolist()
        [1000.0, 10000.0, 100000.0]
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
