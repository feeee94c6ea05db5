"""The arguments at which reports sample a call's cost."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice, product

import numpy as np
from numpy.typing import NDArray

from pimfast._model.calls import SIZES, implied_arguments
from pimfast._model.formula import Formula
from pimfast._model.machine import WRAM_B
from pimfast._model.numeric import evaluate
from pimfast._model.tree import tree_categories, tree_expression

Floats = NDArray[np.float64]
Settings = Mapping[str, float | str]

_MOST_VARIANTS = 12
_MOST_STEPS = 64
_USUAL_SPANS = {"n_dpus": (1.0, 2048.0), "dpu_payload_B": (8.0, 2.0**20)}
_PAYLOADS = {"dpu_payload_B", "total_payload_B", "payload_B"}


@dataclass(frozen=True)
class Grid:
    """Every DPU count against every payload, with all other arguments fixed."""

    settings: Settings
    n_dpus: Floats
    # Empty for a call that moves no data.
    payloads_B: Floats

    @property
    def words(self) -> str:
        return " ".join(f"{name}={v}" for name, v in self.settings.items() if isinstance(v, str))

    @property
    def arguments(self) -> dict[str, NDArray[np.generic]]:
        """Columns that broadcast to a row for each DPU count and a column for each payload."""
        columns: dict[str, NDArray[np.generic]] = {n: np.array(v) for n, v in self.settings.items()}
        columns["n_dpus"] = self.n_dpus[:, None]
        if len(self.payloads_B):
            columns["dpu_payload_B"] = self.payloads_B[None, :]
        for name, expression in implied_arguments(columns).items():
            columns[name] = evaluate(expression, columns)
        return columns

    def costs(self, formula: Formula) -> Floats:
        arguments = self.arguments
        values = evaluate(tree_expression(formula.tree, arguments), arguments)
        return np.broadcast_to(values, (len(self.n_dpus), max(len(self.payloads_B), 1)))

    def within(self, formula: Formula) -> NDArray[np.bool_]:
        """Tell which points lie in the ranges that the formula was fitted on."""
        arguments, inside = self.arguments, np.isfinite(self.costs(formula))
        for name in formula.ranges.keys() & arguments.keys():
            low, high = formula.ranges[name]
            values = arguments[name].astype(np.float64)
            inside &= (low <= values) & (values <= high)
        return inside


def grids(formulas: Sequence[Formula]) -> Iterator[Grid]:
    """Yield a grid for each combination of words, over the sizes that all formulas cover."""
    categories: dict[str, set[str]] = {}
    for formula in formulas:
        for name, words in tree_categories(formula.tree).items():
            categories[name] = categories.get(name, words) & words
    names = {name for formula in formulas for name in (*formula.names, *formula.ranges)}
    numbers = {name: _span(formulas, name)[0] for name in sorted(names - {*SIZES, *categories})}
    n_dpus = doublings(*_span(formulas, "n_dpus"))
    payloads_B = doublings(*_span(formulas, "dpu_payload_B")) if names & _PAYLOADS else np.empty(0)
    for chosen in islice(product(*map(sorted, categories.values())), _MOST_VARIANTS):
        settings: Settings = {**numbers, **dict(zip(categories, chosen, strict=True))}
        grid = Grid(settings, n_dpus, payloads_B)
        if settings.get("memory") == "WRAM" and len(payloads_B):
            fitting = payloads_B[payloads_B <= max(WRAM_B, payloads_B[0])]
            grid = Grid(settings, n_dpus, fitting)
        yield grid


def doublings(low: float, high: float) -> Floats:
    """Return both ends, and the powers of two between them."""
    low, high = max(low, 1), max(high, 1)
    powers = 2.0 ** np.arange(_MOST_STEPS)
    return np.unique([low, *powers[(low < powers) & (powers < high)], high])


def spread_out(values: Floats, most: int) -> Floats:
    return values[np.unique(np.linspace(0, len(values) - 1, most).round().astype(np.intp))]


def _span(formulas: Sequence[Formula], name: str) -> tuple[float, float]:
    """Return the overlap of the fitted ranges, or else the gap between them."""
    spans = [formula.ranges[name] for formula in formulas if name in formula.ranges]
    if not spans:
        return _USUAL_SPANS.get(name, (1.0, 1.0))
    low, high = sorted([max(span[0] for span in spans), min(span[1] for span in spans)])
    return low, high
