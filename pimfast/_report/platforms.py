"""A platform as text: each call's formula, how far to trust it, and what follows from it."""

import textwrap
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from pimfast._api.description import Api
from pimfast._formula.formula import Formula
from pimfast._formula.syntax import format_expression
from pimfast._formula.tree import format_tree
from pimfast._io.escaping import printable
from pimfast._io.units import LATENCY, format_cost, format_range
from pimfast._model.platform import Platform
from pimfast._report.platforms_grid import TransferGrid, grids

_WIDTH = 100


def platform_lines(platform: Platform) -> list[str]:
    lines = [f"Platform {platform.name}", *textwrap.wrap(platform.description, _WIDTH)]
    for metric, formulas in platform.costs.items():
        shown: dict[str, Formula] = {}
        for call, formula in formulas.items():
            lines += ["", f"{call}: {metric}"]
            if twin := next((c for c, other in shown.items() if _same(formula, other)), None):
                lines += _labelled("formula", f"that of {twin}") + _labelled(
                    "source", formula.source
                )
                continue
            shown[call] = formula
            lines += [wrapped for line in format_tree(formula.tree) for wrapped in _by_term(line)]
            lines += [
                line for fact in _facts(platform.api, formula, metric) for line in _labelled(*fact)
            ]
    return [printable(line) for line in lines]


def _same(first: Formula, second: Formula) -> bool:
    return first.origin == "fitted" and (first.tree, first.ranges) == (second.tree, second.ranges)


def _by_term(line: str) -> list[str]:
    """Indent a line of a tree, and break a long sum between its terms."""
    indent = " " * (4 + len(line) - len(line.lstrip()))
    first, *terms = line.lstrip().split(" + ")
    lines = [indent + first]
    for term in terms:
        if len(f"{lines[-1]} + {term}") > _WIDTH:
            lines.append(f"{indent}   ")
        lines[-1] += f" + {term}"
    return lines


def _labelled(label: str, text: str) -> list[str]:
    return textwrap.wrap(text, _WIDTH, initial_indent=f"  {label:11}", subsequent_indent=" " * 13)


def _facts(api: Api, formula: Formula, metric: str) -> Iterator[tuple[str, str]]:
    if formula.origin == "fitted":
        error = "unknown" if formula.error is None else f"{formula.error:.1%}"
        noise = "unknown" if formula.noise is None else f"{formula.noise:.1%}"
        yield "error", f"{error} on held-out configurations; noise between repeats {noise}"
    if formula.residuals:
        low, high = (formula.residual_factor(level) for level in (0.05, 0.95))
        yield "interval", f"90% of measurements are {low:.2f} to {high:.2f} times the prediction"
    for test, residuals in formula.local_residuals.items():
        own = replace(formula, residuals=residuals)
        low, high = (own.residual_factor(level) for level in (0.05, 0.95))
        yield "interval", f"{low:.2f} to {high:.2f} times where {format_expression(test)}"
    yield (
        "fitted on",
        "; ".join(f"{name} {format_range(*span)}" for name, span in formula.ranges.items()),
    )
    if formula.origin == "fitted":
        for grid in grids(api, [formula]):
            figures = "; ".join(_derived(grid, formula, metric))
            yield "derived", f"{grid.words}: {figures}" if grid.words and figures else figures
    yield "source", formula.source


def _derived(grid: TransferGrid, formula: Formula, metric: str) -> Iterator[str]:
    """Yield figures from the points of the grid that lie within the fitted ranges."""
    costs = np.where(grid.within(formula), grid.costs(formula), np.nan)
    if np.isnan(costs).all():
        return
    yield f"at least {format_cost(float(np.nanmin(costs)), metric)} per call"
    groups, smallest = grid.machine.groups_for_units(grid.n_units), costs[:, 0]
    first = np.flatnonzero(groups == groups[0])[-1]
    if groups[-1] > groups[0] and (rise := smallest[-1] - smallest[first]) > 0:
        each = format_cost(rise / (groups[-1] - groups[0]), metric)
        yield f"{each} per further {grid.machine.api.nouns.group}"
    moves_data = len(grid.payloads_B) > 1 and grid.bytes_name in grid.machine.api.arguments.payloads
    if moves_data and metric == LATENCY and np.nanmin(costs) > 0:
        rates_MBps = np.outer(grid.n_units, grid.payloads_B) / costs
        row, _ = np.unravel_index(np.nanargmax(rates_MBps), costs.shape)
        units = f"{grid.n_units[row]:g} {grid.machine.api.nouns.unit}s"
        where = f" on {units}" if grid.machine.api.arguments.widths else ""
        yield f"peak bandwidth {np.nanmax(rates_MBps) / 1000:.3g} GB/s{where}"
