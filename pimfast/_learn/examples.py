"""What the values at one place tell: on what they depend, and how long a formula may be."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pimfast._io.types import Floats
from pimfast._learn.scope import Scope
from pimfast._learn.workloads import Integers

BITS_PER_COST = 1.6
_MAX_ROWS = 60_000
# A name is taken to be irrelevant if leaving it out merges this share of rows without conflict.
_MERGED_SHARE = 0.25
_LEAST_RANDOM_STEPS = 30

Keys = NDArray[np.uint64]


@dataclass(frozen=True)
class Examples:
    """The distinct rows of a scope."""

    scope: Scope
    values: Floats
    # The names that were logged in all rows, and those of them that the values seem to depend on.
    usable: tuple[str, ...]
    relevant: tuple[str, ...]
    # Whether equal rows have different values, so that no formula can fit.
    conflicting: bool


def distil(scope: Scope, values: Floats) -> Examples:
    if len(scope) > _MAX_ROWS:
        drawn = np.random.default_rng(0).integers(len(scope), size=_MAX_ROWS)
        drawn = np.unique([*drawn, values.argmin(), values.argmax()])
        scope, values = scope.select(drawn), values[drawn]
    usable = [name for name in scope.names if not np.isnan(scope.codes(name)).any()]
    rows, conflicting = first_of_each(row_keys(scope, usable), values)
    scope, values = scope.select(rows), values[rows]
    relevant = usable if conflicting else _relevant(scope, values, usable)
    return Examples(scope, values, tuple(usable), tuple(relevant), conflicting)


def row_keys(scope: Scope, names: Collection[str]) -> Keys:
    """Return a number for each row that is equal where these columns are."""
    keys = np.zeros(len(scope), dtype=np.uint64)
    for name in names:
        keys = mixed(keys, scope.codes(name))
    return keys


def mixed(keys: Keys, column: Floats) -> Keys:
    keys = keys ^ (column + 0.0).view(np.uint64)
    for shift in (32, 29):
        keys = (keys ^ (keys >> np.uint64(shift))) * np.uint64(0x9E3779B97F4A7C15)
    return keys + np.uint64(1)


def distinct_rows(scope: Scope, names: Collection[str]) -> Integers:
    return np.sort(np.unique(row_keys(scope, names), return_index=True)[1])


def information(values: Floats) -> float:
    """Return the bits that listing the values takes. A formula should take fewer."""
    levels, counts = np.unique(values, return_counts=True)
    which = -float(counts @ np.log2(counts / len(values)))
    stride = max(1, int(np.gcd.reduce(levels.astype(np.int64))))
    return which + float(np.log2(1 + np.abs(levels) / stride).sum())


def looks_random(examples: Examples) -> bool:
    """Tell whether values jump by ever different amounts from one iteration to the next.

    Arithmetic on a loop index is smooth or repeats itself, so these come from data.
    """
    scope = examples.scope
    if not scope.levels:
        return False
    follows = np.diff(scope.codes(scope.levels[-1].index)) == 1
    runs, steps = scope.runs[1:][follows], np.diff(examples.values)[follows]
    if len(steps) < _LEAST_RANDOM_STEPS:
        return False
    turns = steps[1:] * steps[:-1] < 0
    n_kinds = len(np.unique(mixed(runs.astype(np.uint64), np.abs(steps))))
    return bool(
        turns.mean() > 0.2 and n_kinds > 0.25 * len(steps) and n_kinds > 5 * len(np.unique(runs))
    )


def first_of_each(keys: Keys, values: Floats) -> tuple[Integers, bool]:
    """Return one row for each key, and whether rows with equal keys differ in their values."""
    _, firsts, groups = np.unique(keys, return_index=True, return_inverse=True)
    return np.sort(firsts), bool((values[firsts][groups] != values).any())


def _relevant(scope: Scope, values: Floats, names: list[str]) -> list[str]:
    # The sizes of the set determine each other, so they can only go together.
    machine = [name for name in scope.workloads.api.arguments.widths if name in names]
    groups = [[name] for name in reversed(names) if name not in machine] + [machine]
    for group in groups:
        others = [name for name in names if name not in group]
        rows, conflicting = first_of_each(row_keys(scope, others), values)
        if not conflicting and len(rows) <= (1 - _MERGED_SHARE) * len(scope):
            scope, values, names = scope.select(rows), values[rows], others
    return names
