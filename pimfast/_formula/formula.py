"""A tree together with what is known of its quality."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from pimfast._formula.expression import (
    Expression,
    Name,
    as_expression,
    subexpressions,
    without_coefficient,
)
from pimfast._formula.syntax import format_expression
from pimfast._formula.tree import Leaf, Tree, tree_expression, tree_names

# "derived" comes from the program's code, "exact" was learnt and reproduces every training sample,
# "fitted" is a regression, "modelled" comes from a roofline analysis, "measured" is fitted to times
# that pimfast took, and "given" is the user's own.
Origin = Literal["derived", "exact", "fitted", "modelled", "measured", "given"]
# The `spread` of a regression. docs/accuracy.md has the data behind it.
USUAL_SPREAD = 0.15


@dataclass(frozen=True)
class Formula:
    tree: Tree
    origin: Origin = "exact"
    # Median relative error on held-out configurations, and between repeats of one configuration.
    error: float | None = None
    noise: float | None = None
    # Quantiles of measured / predicted on held-out data, at evenly spaced levels from 0 to 1.
    residuals: tuple[float, ...] = ()
    # The least and greatest value of each argument in the data; beyond them it extrapolates.
    # A key may also be a quotient in the tree without its coefficient: one unit's share of work.
    ranges: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    source: str = ""
    # For some of those keys: the share of the value that grows with it, at the end of its range.
    growth: Mapping[str, float] = field(default_factory=dict)
    # By how much the power with which it grows may be off beyond its ranges: a standard deviation.
    spread: float = USUAL_SPREAD
    # Whether it failed its check or lacks a parameter, so that no interval holds it.
    is_unbounded: bool = False
    # Conditions that exclude one another, each with the `residuals` of its own measurements.
    local_residuals: Mapping[Expression, tuple[float, ...]] = field(default_factory=dict)

    @property
    def expression(self) -> Expression:
        return tree_expression(self.tree)

    @property
    def names(self) -> set[str]:
        return tree_names(self.tree)

    @property
    def approximate(self) -> bool:
        return self.origin not in ("derived", "exact")

    def quantity(self, key: str) -> Expression:
        """Return what the range under `key` is the range of."""
        parts = map(without_coefficient, subexpressions(self.expression)) if "/" in key else ()
        return next((part for part in parts if format_expression(part) == key), Name(key))

    def residual_factor(self, level: float) -> float:
        """Return the factor that takes a prediction to the quantile `level` of measurements."""
        if not self.residuals:
            return 1.0
        return float(np.interp(level, np.linspace(0, 1, len(self.residuals)), self.residuals))


def exact(expression: Expression | float) -> Formula:
    return Formula(Leaf(as_expression(expression)))


def derived(expression: Expression) -> Formula:
    return Formula(Leaf(expression), "derived")
