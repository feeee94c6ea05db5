"""Where two platforms differ: for each call, and for one workload of an application."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pimfast._errors import InputError
from pimfast._formula.formula import Formula
from pimfast._io.types import Floats
from pimfast._model.platform import Platform, metric_formulas
from pimfast._predict.breakdown import Breakdown
from pimfast._report.platforms_grid import TransferGrid, grids


@dataclass(frozen=True)
class Ratio:
    """The second platform's cost over the first's, at one set of sizes."""

    ratio: float
    n_units: float
    unit_B: float | None


@dataclass(frozen=True)
class CallDifference:
    call: str
    formulas: tuple[Formula, Formula]
    grid: TransferGrid

    @property
    def label(self) -> str:
        return f"{self.call} {self.grid.words}".strip()

    @property
    def extrapolated(self) -> bool:
        """Whether the two were fitted on ranges that do not meet."""
        return not self.covered(self.grid).any()

    def covered(self, grid: TransferGrid) -> NDArray[np.bool_]:
        return grid.within(self.formulas[0]) & grid.within(self.formulas[1])

    def ratios(self, grid: TransferGrid) -> Floats:
        first, second = (grid.costs(formula) for formula in self.formulas)
        with np.errstate(all="ignore"):
            return np.where(first == second, 1.0, second / first)

    def summary(self) -> tuple[Ratio, Ratio, Ratio]:
        """Return the least, the median and the greatest ratio over the sizes that both cover."""
        grid = self.grid
        ratios, compared = self.ratios(grid), self.covered(grid) | self.extrapolated
        payloads = grid.payloads_B.tolist() or [None]
        points = [
            Ratio(float(ratios[row, column]), float(grid.n_units[row]), payloads[column])
            for row, column in np.argwhere(compared)
        ]
        points.sort(key=lambda point: point.ratio)
        return points[0], points[len(points) // 2], points[-1]


@dataclass(frozen=True)
class SiteDifference:
    call: str
    site: str
    count: float
    first: float
    second: float

    @property
    def ratio(self) -> float:
        if self.first == self.second:
            return 1.0
        return self.second / self.first if self.first else np.inf


def call_differences(first: Platform, second: Platform, metric: str) -> list[CallDifference]:
    ours, theirs = metric_formulas(first, metric), metric_formulas(second, metric)
    pairs = {call: (formula, theirs[call]) for call, formula in ours.items() if call in theirs}
    if not pairs:
        raise InputError(f"{first.name} and {second.name} have no call in common; compare others")
    return [
        CallDifference(c, pair, grid)
        for c, pair in pairs.items()
        for grid in grids(first.api, pair)
    ]


def site_differences(first: Breakdown, second: Breakdown) -> list[SiteDifference]:
    """Pair the critical paths of one workload, and end with kernels, host code and the total."""
    rows = [
        SiteDifference(one.call, one.site, one.count, one.critical_cost, other.critical_cost)
        for one, other in zip(first.calls, second.calls, strict=True)
    ]
    kernels = [sum(call.critical_kernel_cost for call in each.calls) for each in (first, second)]
    if any(kernels):
        rows.append(SiteDifference("kernels", "", np.nan, *kernels))
    if first.host or second.host:
        rows.append(SiteDifference("host code", "", np.nan, first.host, second.host))
    return [*rows, SiteDifference("total", "", np.nan, first.total, second.total)]
