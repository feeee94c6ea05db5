"""Cutting samples into boxes with a plane in each, which finds splits that pay only together."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from pimfast._fit import _native
from pimfast._fit.regression import Scale, fit_robustly, robust_weights
from pimfast._fit.samples import Samples, numbers_of
from pimfast._io.types import Floats, Mask, NamedArrays

_MOST_COLUMNS = 12
_MOST_CONFIGURATIONS = 6000
# A residual of so many times the median one belongs to an outlier.
_GROSS_RESIDUALS = 8
# Planes that only follow a curve meet within so many times their usual residual.
_LEAST_JUMP = 5
_BORDER_SHARE = 0.1


@dataclass(frozen=True)
class Pieces:
    """A tree of planes. It is a plane itself, or has two `sides` of a threshold."""

    plane: Floats
    name: str = ""
    threshold: float = 0
    sides: "tuple[Pieces, ...]" = ()
    # Whether the values jump at the threshold, as no leaf's terms could.
    jumps: bool = False

    def __len__(self) -> int:
        return sum(map(len, self.sides)) or 1

    def predict(self, columns: NamedArrays) -> Floats:
        if not self.sides:
            return np.asarray(self.plane @ _design(columns))
        low, high = (side.predict(columns) for side in self.sides)
        return np.where(columns[self.name] <= self.threshold, low, high)


def find_pieces(samples: Samples, scale: Scale, depth: int) -> Pieces | None:
    """Return the tree of planes that fits best, or None if the columns do not allow one."""
    samples = samples.at_most(_MOST_CONFIGURATIONS)
    columns, values = numbers_of(samples.columns), samples.values
    if not 0 < len(columns) <= _MOST_COLUMNS:
        return None

    def search(weights: Floats) -> Pieces:
        cuts = _native.partition(np.array([*columns.values()]), values, weights, depth)
        return _fitted(iter(cuts), columns, values, scale)

    pieces = search(scale.plain_weights(values))
    residuals = np.abs(scale.residuals(values, pieces.predict(columns)))
    gross = _GROSS_RESIDUALS * max(float(np.median(residuals)), 1e-6)
    if (residuals > 2 * gross).any():
        # Squared errors would spend cuts on outliers.
        return search(scale.plain_weights(values) * robust_weights(residuals, gross) ** 2)
    return pieces


def _fitted(
    cuts: Iterator[tuple[int, float]], columns: NamedArrays, values: Floats, scale: Scale
) -> Pieces:
    position, threshold = next(cuts)
    if position < 0:
        return Pieces(fit_robustly(_design(columns), values, scale)[0])
    name = list(columns)[position]
    is_low = columns[name] <= threshold
    sides = tuple(
        _fitted(cuts, _rows(columns, side), values[side], scale) for side in (is_low, ~is_low)
    )
    threshold = between(columns[name][is_low].max(), columns[name][~is_low].min())
    pieces = Pieces(np.empty(0), name, threshold, sides)
    return replace(pieces, jumps=_jumps(pieces, columns, values, scale))


def _jumps(pieces: Pieces, columns: NamedArrays, values: Floats, scale: Scale) -> bool:
    """Compare both sides at the threshold, beside the rows that lie closest to it."""
    distances = np.abs(columns[pieces.name] - pieces.threshold)
    near = distances <= np.quantile(distances, _BORDER_SHARE)
    border = _rows(columns, near) | {pieces.name: np.full(near.sum(), pieces.threshold)}
    low, high = (side.predict(border) for side in pieces.sides)
    jump = np.mean(np.abs(scale.residuals(values[near], values[near] + np.abs(high - low))))
    usual = np.mean(np.abs(scale.residuals(values, pieces.predict(columns))))
    return bool(jump > _LEAST_JUMP * usual)


def _design(columns: NamedArrays) -> Floats:
    table = list(columns.values())
    return np.array([np.ones(len(table[0])), *table])


def _rows(columns: NamedArrays, chosen: Mask) -> dict[str, Floats]:
    return {name: column[chosen] for name, column in columns.items()}


def between(low: float, high: float) -> float:
    """Return a threshold that parts two values. Sizes are measured in geometric steps."""
    middle = math.sqrt(low) * math.sqrt(high) if low > 0 else low / 2 + high / 2
    for threshold in (math.floor(middle) if low % 1 == 0 else float(f"{middle:.4g}"), middle):
        if low <= threshold < high:
            return float(threshold)
    return float(low)
