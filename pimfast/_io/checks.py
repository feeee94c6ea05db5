"""Checking the plain arguments of public functions, so that a mistake gets a remedy."""

import math
import os
from collections.abc import Iterable, Mapping
from numbers import Integral, Real
from typing import TypeGuard, TypeVar

import numpy as np

from pimfast._errors import InputError
from pimfast._limits import MAX_EXACT_INTEGER

Item = TypeVar("Item")


def is_number(value: object) -> bool:
    """Tell whether a value is a plain number, and not one of NumPy's durations."""
    return isinstance(value, Real) and not isinstance(value, np.timedelta64)


def is_integer(value: object) -> TypeGuard[Integral]:
    return is_number(value) and isinstance(value, Integral)


def checked_count(name: str, value: object, least: int = 1, most: int = MAX_EXACT_INTEGER) -> int:
    if not (is_integer(value) and least <= int(value) <= most):
        wanted = (
            f"of at least {least}" if most == MAX_EXACT_INTEGER else f"from {least} to {most:,}"
        )
        raise InputError(f"{name} is {value!r:.60}; give a whole number {wanted}")
    return int(value)


def checked_number(
    name: str, value: object, wanted: str, low: float = 0, high: float = math.inf
) -> float:
    """Return a number from `low` to `high`. `wanted` ends the sentence "give ..."."""
    if not (is_number(value) and isinstance(value, Real) and low <= float(value) <= high):
        raise InputError(f"{name} is {value!r:.60}; give {wanted}")
    return float(value)


def checked_positive(name: str, value: object) -> float:
    return checked_number(name, value, "a positive number", 1e-300, 1e300)


def checked_coverage(value: object) -> float:
    wanted = "a share between 0 and 1, such as 0.9"
    return checked_number("coverage", value, wanted, math.ulp(0), math.nextafter(1, 0))


def checked_text(name: str, value: object) -> str:
    if not isinstance(value, str) or "\0" in value:
        raise InputError(f"{name} is {value!r:.60}; give text")
    return value


def checked_path(name: str, value: object) -> str:
    path = os.fspath(value) if isinstance(value, os.PathLike) else value
    if not isinstance(path, str) or "\0" in path:
        raise InputError(f"{name} is {value!r:.60}; give a path")
    return path


def checked_list(name: str, values: Iterable[Item]) -> list[Item]:
    if isinstance(values, str | bytes | Mapping) or not np.iterable(values):
        raise InputError(f"{name} is {values!r:.60}; give a list")
    return list(values)


def checked_names(name: str, values: str | Iterable[str] | None) -> list[str]:
    """Accept one name, several, or None for none."""
    if values is None:
        return []
    listed = [values] if isinstance(values, str) else checked_list(name, values)
    return [checked_text(f"an item of {name}", value) for value in listed]


def checked_mapping(name: str, value: Mapping[str, Item] | None, example: str) -> dict[str, Item]:
    """Accept a mapping from names, or None for an empty one."""
    if value is None:
        return {}
    if not isinstance(value, Mapping) or not all(isinstance(key, str) for key in value):
        raise InputError(f"{name} is {value!r:.60}; give a mapping such as {example}")
    return dict(value)
