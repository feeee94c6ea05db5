"""Measurements, with the repeats of each configuration reduced to their median."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pimfast._formula.expression import Expression
from pimfast._formula.numeric import evaluate
from pimfast._formula.tree import Tree, tree_expression
from pimfast._io.types import Floats, Mask, NamedArrays

Indices = NDArray[np.intp]

Evaluator = Callable[[Expression, NamedArrays], NDArray[Any]]

_FEWEST_GROUPS = 4
_CORRELATION_OF_TWINS = 0.98


@dataclass(frozen=True, eq=False)
class Samples:
    """The data of a fit. Each value sums parts: a timed call has one, and a phase several."""

    # For each part: its arguments, the configuration that it belongs to (ascending), its count.
    columns: NamedArrays
    owners: Indices
    counts: Floats
    # For each configuration: the median, all repeats, and a label. Equal labels are held out
    # together.
    values: Floats
    repeats: tuple[Floats, ...]
    labels: Indices
    # Computes a formula on columns. A caller's terms may use functions of its own.
    evaluate: Evaluator

    def __len__(self) -> int:
        return len(self.values)

    @property
    def n_measurements(self) -> int:
        return sum(map(len, self.repeats))

    @cached_property
    def noise(self) -> float | None:
        """The median relative difference of a repeat from the median of its fellows."""
        spreads = [_spread(values) for values in self.repeats if len(values) > 1]
        found = np.concatenate([np.empty(0), *spreads])
        found = found[np.isfinite(found)]
        return float(np.median(found)) if len(found) else None

    def take(self, chosen: Mask) -> "Samples":
        parts = chosen[self.owners]
        return Samples(
            {name: column[parts] for name, column in self.columns.items()},
            (np.cumsum(chosen) - 1)[self.owners[parts]],
            self.counts[parts],
            self.values[chosen],
            tuple(self.repeats[index] for index in np.flatnonzero(chosen)),
            self.labels[chosen],
            self.evaluate,
        )

    def at_most(self, size: int) -> "Samples":
        if len(self) <= size:
            return self
        return self.take(np.random.default_rng(0).permutation(len(self)) < size)

    def total(self, per_part: Floats) -> Floats:
        """Sum the last axis over each configuration's parts."""
        weighted = per_part * self.counts
        if len(self.owners) == len(self):
            return weighted
        return np.add.reduceat(weighted, np.searchsorted(self.owners, range(len(self))), axis=-1)

    def predict(self, tree: Tree) -> Floats:
        return self.total(self.evaluate(tree_expression(tree, self.columns), self.columns))

    def folds(self, most: int) -> Indices:
        """Number each configuration's fold. Neighbouring labels go to different folds."""
        distinct, positions = np.unique(self.labels, return_inverse=True)
        return (positions if len(distinct) > 2 else np.arange(len(self))) % most


def is_words(column: NDArray[Any]) -> bool:
    return column.dtype.kind == "U"


def numbers_of(columns: NamedArrays) -> dict[str, Floats]:
    return {name: column for name, column in columns.items() if not is_words(column)}


def configuration_numbers(columns: NamedArrays, n_rows: int) -> Indices:
    """Number the distinct rows from 0, in sorted order."""
    numbers = np.zeros(n_rows, dtype=np.intp)
    for column in columns.values():
        distinct, codes = np.unique(column, return_inverse=True)
        numbers = np.unique(numbers * len(distinct) + codes, return_inverse=True)[1]
    return numbers


def group_rows(
    columns: NamedArrays,
    values: Floats,
    together: Sequence[str] = (),
    evaluator: Evaluator = evaluate,
) -> Samples:
    """Gather rows with equal columns as the repeats of one configuration.

    `together` names columns as `held_out_labels` takes them.
    """
    numbers = configuration_numbers(columns, len(values))
    order = np.argsort(numbers, kind="stable")
    starts = np.flatnonzero(np.diff(numbers[order], prepend=-1))
    distinct = {name: column[order[starts]] for name, column in columns.items()}
    return Samples(
        distinct,
        np.arange(len(starts)),
        np.ones(len(starts)),
        group_medians(numbers, values),
        tuple(np.split(values[order], starts[1:])),
        held_out_labels(together, distinct, len(starts)),
        evaluator,
    )


def group_medians(numbers: Indices, values: Floats) -> Floats:
    ordered = values[np.lexsort((values, numbers))]
    sizes = np.bincount(numbers)
    starts = np.cumsum(sizes) - sizes
    return np.asarray((ordered[starts + (sizes - 1) // 2] + ordered[starts + sizes // 2]) / 2)


def held_out_labels(together: Sequence[str], columns: NamedArrays, n_rows: int) -> Indices:
    """Label rows by the last of some columns that varies enough, as errors go together there."""
    for name in reversed(together):
        if name in columns:
            distinct, labels = np.unique(columns[name], return_inverse=True)
            if len(distinct) >= _FEWEST_GROUPS:
                return labels
    return np.random.default_rng(0).permutation(n_rows)


def _spread(values: Floats) -> Floats:
    """Compare each repeat with the median of the others."""
    ordered, positions = np.sort(values), np.arange(len(values))
    middles = ((len(values) - 2) // 2, (len(values) - 1) // 2)
    low, high = (ordered[middle + (middle >= positions)] for middle in middles)
    with np.errstate(all="ignore"):
        return np.asarray(np.abs((low + high) / 2 / ordered - 1))


def places_of(column: Floats | Indices) -> Indices:
    """Return each value's place among the sorted distinct values."""
    return np.unique(column, return_inverse=True)[1]


def order_correlation(first: Floats | Indices, second: Floats) -> float:
    return (
        abs(float(np.corrcoef(places_of(first), places_of(second))[0, 1]))
        if np.ptp(second)
        else 0.0
    )


def are_twins(first: Floats, second: Floats) -> bool:
    """Tell whether two columns change together, so that no fit can tell their effects apart."""
    return bool(np.ptp(first)) and order_correlation(first, second) > _CORRELATION_OF_TWINS
