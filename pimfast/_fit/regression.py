"""Robust linear regression of many small designs at once.

A design has the shape (designs, terms, configurations). Rows of zeros pad the shorter ones.
"""

from dataclasses import dataclass

import numpy as np

from pimfast._fit.samples import Indices
from pimfast._io.types import Floats, Mask

# Residuals beyond this count by their size and not by their square.
_USUAL_RESIDUAL = 0.1
# Residuals beyond this add ever less to a loss, so that no outlier decides a choice.
_GROSS_RESIDUAL = 0.5
_FURTHEST_RATIO = 1e3
_RIDGE = 1e-11
# A gross outlier lies so many median residuals away, and at least this far.
_OUTLIER_SPREADS, _LEAST_OUTLIER = 3, 1.0


@dataclass(frozen=True)
class Scale:
    """How errors are measured: as log ratios, or else as differences over `unit`."""

    relative: bool
    # For log ratios: what is added to both sides, so that a zero has a ratio.
    unit: float

    @staticmethod
    def of(values: Floats, *, relative: bool) -> "Scale":
        if not relative:
            return Scale(False, float(np.mean(np.abs(values - np.median(values)))) or 1.0)
        positive = values[values > 0]
        if len(positive) == len(values):
            return Scale(True, 0.0)
        return Scale(True, float(np.quantile(positive, 0.1)) if len(positive) else 1.0)

    def residuals(self, values: Floats, predicted: Floats) -> Floats:
        if not self.relative:
            return (values - predicted) / self.unit
        with np.errstate(over="ignore"):
            ratios = (predicted + self.unit) / (values + self.unit)
        return np.asarray(-np.log(np.clip(ratios, 1 / _FURTHEST_RATIO, _FURTHEST_RATIO)))

    def losses(self, values: Floats, predicted: Floats) -> Floats:
        sizes = np.abs(self.residuals(values, predicted))
        return np.asarray(_GROSS_RESIDUAL * np.log1p(sizes / _GROSS_RESIDUAL))

    def plain_weights(self, values: Floats) -> Floats:
        return 1 / (values + self.unit) ** 2 if self.relative else np.ones_like(values)

    def weights(self, values: Floats, predicted: Floats, usual: float = _USUAL_RESIDUAL) -> Floats:
        """Return the least-squares weights whose fixed point minimises a Huber loss."""
        residuals = self.residuals(values, predicted)
        weights = self.plain_weights(values) * robust_weights(residuals, usual)
        # Without this, dividing by the measurement would favour predicting too little.
        return weights * np.exp(1.5 * np.clip(residuals, -2, 2)) if self.relative else weights


def robust_weights(residuals: Floats, usual: float) -> Floats:
    return np.asarray(1 / np.sqrt(1 + (residuals / usual) ** 2))


def solve(designs: Floats, values: Floats, weights: Floats) -> Floats:
    """Return weighted least-squares coefficients. A term that is not determined gets 0."""
    weighted = designs * weights[..., None, :]
    gram = weighted @ designs.swapaxes(-1, -2)
    norms = np.sqrt(np.diagonal(gram, axis1=-1, axis2=-2))
    norms = np.where(norms > 0, norms, 1.0)
    scaled = gram / norms[..., None] / norms[..., None, :] + _RIDGE * np.eye(gram.shape[-1])
    return np.asarray(
        np.linalg.solve(scaled, (weighted @ values / norms)[..., None])[..., 0] / norms
    )


def combine(coefficients: Floats, designs: Floats) -> Floats:
    return np.asarray((coefficients[..., None, :] @ designs)[..., 0, :])


def fit_robustly(
    designs: Floats, values: Floats, scale: Scale, used: Mask | bool = True
) -> tuple[Floats, Floats]:
    """Return coefficients good enough to compare designs by, and the weights behind them."""
    weights = scale.plain_weights(values) * used
    for _ in range(4):
        predicted = combine(solve(designs, values, weights), designs)
        weights = scale.weights(values, predicted) * used
    return solve(designs, values, weights), weights


def polish(design: Floats, values: Floats, scale: Scale) -> Floats:
    """Fit one design to convergence, judging outliers by the spread that is really there."""
    coefficients, weights = fit_robustly(design, values, scale)
    for _ in range(20):
        predicted = coefficients @ design
        residuals = scale.residuals(values, predicted)
        spread = float(np.median(np.abs(residuals)))
        wanted = scale.weights(values, predicted, max(2 * spread, 1e-4))
        # A gross outlier loses its pull altogether.
        wanted *= robust_weights(residuals, max(_OUTLIER_SPREADS * spread, _LEAST_OUTLIER)) ** 2
        weights = np.sqrt(weights * wanted)
        coefficients = solve(design, values, weights)
    # One step of refinement takes out the ridge's bias.
    return coefficients + solve(design, values - coefficients @ design, weights)


def predict_held_out(designs: Floats, values: Floats, weights: Floats, folds: Indices) -> Floats:
    """Predict each configuration with coefficients fitted to the other folds."""
    training = folds != np.arange(folds.max() + 1)[:, None]
    coefficients = solve(designs[:, None], values, weights[:, None] * training)
    return np.asarray(np.einsum("dct,dtc->dc", coefficients[:, folds], designs))
