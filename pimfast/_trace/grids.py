"""The workloads that a program is run with."""

import itertools
import math
import os
import re
from collections.abc import Mapping, Sequence, Sized
from enum import Enum
from typing import Any

import numpy as np

from pimfast._errors import InputError
from pimfast._io.checks import checked_mapping, checked_path, is_integer, is_number
from pimfast._io.frames import as_array
from pimfast._io.types import StrPath, Value
from pimfast._io.units import plain_number
from pimfast._model.notation import Written, parse_values
from pimfast._model.workloads import Cells
from pimfast._parse.lines import as_word
from pimfast._trace.commands import mentioned

MAX_RUNS = 100_000
Point = Mapping[str, Value]
Grid = Mapping[str, Cells | StrPath | range]


def grid_points(grid: Grid | None, builds: Sequence[Sequence[str]] = ()) -> list[Point]:
    """List every combination, with the parameters of the builds changing least often."""
    given = checked_mapping("parameters", grid, '{"n": [1000, 2001]}')
    levels = {key: distinct_values(checked_key(key), values) for key, values in given.items()}
    if (n_runs := math.prod(map(len, levels.values()))) > MAX_RUNS:
        raise InputError(f"the grid has {n_runs:,} runs; give at most {MAX_RUNS:,}")
    in_builds = mentioned_in_builds(builds)
    keys = sorted(levels, key=lambda key: key not in in_builds)
    combinations = itertools.product(*(levels[key] for key in keys))
    return [{key: values[keys.index(key)] for key in levels} for values in combinations]


def mentioned_in_builds(builds: Sequence[Sequence[str]]) -> set[str]:
    return mentioned([word for build in builds for word in build])


def as_pairs(point: Point) -> str:
    return " ".join(f"{key}={as_word(value)}" for key, value in point.items())


def checked_key(key: str) -> str:
    if not re.fullmatch(r"[A-Za-z_]\w*", key, re.ASCII):
        raise InputError(f"{key!r} cannot name a parameter; use letters, digits and _")
    return key


def distinct_values(key: str, given: Any) -> list[Value]:
    values = parse_values(key, given) if isinstance(given, Written) else given
    if isinstance(values, Sized) and np.iterable(values) and len(values) > MAX_RUNS:
        raise InputError(f"{key} has {len(values):,} values; give at most {MAX_RUNS:,}")
    cells = list(as_array(key, values, keep_objects=True).flat)
    if not cells:
        raise InputError(f"{key} has no value; give at least one")
    return list(dict.fromkeys(_value(key, cell) for cell in cells))


def _value(key: str, cell: Any) -> Value:
    value = cell.value if isinstance(cell, Enum) else cell
    if is_integer(value) or isinstance(value, np.bool_):
        return int(value)
    if is_number(value) and math.isfinite(value):
        return plain_number(float(value))
    if isinstance(value, str | os.PathLike) and (text := checked_path(key, value)):
        return str(text)
    raise InputError(f"{key} is {cell!r:.60}; give numbers or words")
