"""Values, lists and ranges as they are written on the command line."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from pimfast._errors import InputError
from pimfast._io.types import Floats, Value
from pimfast._io.units import parse_number, parse_value
from pimfast._model.axes import check_listed_length, log_range
from pimfast._model.categories import Categories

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
    return [item if item in words else parse_value(item) for item in items]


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
