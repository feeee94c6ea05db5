"""The platform: what each SDK call costs on one machine with one SDK."""

import difflib
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pimfast._api.default import DEFAULT_API
from pimfast._api.description import Api
from pimfast._api.hardware import Hardware, default_hardware
from pimfast._errors import InputError, option, suggest
from pimfast._formula.formula import Formula
from pimfast._formula.pieces import tree_pieces
from pimfast._formula.tree import tree_categories
from pimfast._io.checks import checked_text
from pimfast._io.files import atomic_write
from pimfast._io.frames import Frame, as_array, as_numbers
from pimfast._io.results import Table, table_of
from pimfast._io.types import Floats, Mask, StrPath
from pimfast._io.units import LATENCY
from pimfast._model.calls import lies_outside, numeric_cost
from pimfast._model.categories import category_words
from pimfast._model.saving import platform_text
from pimfast._model.workloads import Cells, common_shape, named_columns

Arguments = Mapping[str, Cells] | Frame


@dataclass(frozen=True)
class Platform:
    """A tree from arguments to cost, for each metric and call. `pimfast.calibrate` makes one.

    Attributes:
        name: What reports call it.
        description: Where it comes from, and what it must not be taken for.
    """

    name: str
    costs: Mapping[str, Mapping[str, Formula]]
    description: str = ""
    api: Api = DEFAULT_API
    # As for a behaviour model.
    inputs: tuple[Path, ...] = field(default=(), compare=False)
    own_file: Path | None = field(default=None, compare=False)

    def latency_us(self, call: str, arguments: Arguments) -> Floats:
        """Predict one SDK call's latency.

        Args:
            call: The call's name, as in a trace.
            arguments: As for `cost`.

        Returns:
            Microseconds, as float64 in the arguments' shape, with one dimension at least.
        """
        return self.cost(call, arguments)

    def cost(self, call: str, arguments: Arguments, *, metric: str = LATENCY) -> Floats:
        """Predict any additive metric of one SDK call.

        Args:
            call: The call's name, as in a trace.
            arguments: A data frame, or a mapping of scalars and arrays that broadcast. Sizes that
                are left out follow from the others, on the default machine. A set's size of 0
                means unknown.
            metric: The measurement, such as "energy_uJ".

        Returns:
            The cost, as float64 in the arguments' shape, with one dimension at least.
        """
        formula, machine = cost_formula(self, call, metric), default_hardware(self.api)
        columns, shape = _checked_arguments(self.api, call, formula, arguments)
        costs = np.empty(math.prod(shape))
        for rows, known in _completed(machine, columns, len(costs)):
            costs[rows] = numeric_cost(machine, formula, known, call)
        # A threshold would take a gap for a large value.
        for name in columns.keys() & {*formula.names, *self.api.arguments.sizes}:
            if columns[name].dtype.kind == "f":
                costs[np.isnan(columns[name])] = np.nan
        return costs.reshape(shape)

    def extrapolates(self, call: str, arguments: Arguments, *, metric: str = LATENCY) -> Mask:
        """Tell which arguments lie outside the range that the call's tree was fitted on.

        Args:
            call: The call's name, as in a trace.
            arguments: As for `cost`.
            metric: The measurement, such as "energy_uJ".

        Returns:
            Booleans in the arguments' shape, with one dimension at least.
        """
        formula, machine = cost_formula(self, call, metric), default_hardware(self.api)
        columns, shape = _checked_arguments(self.api, call, formula, arguments)
        outside = np.empty(math.prod(shape), dtype=np.bool_)
        for rows, known in _completed(machine, columns, len(outside)):
            outside[rows] = lies_outside(machine, formula, known)
        return outside.reshape(shape)

    def pieces(self, *, metric: str = LATENCY) -> Table:
        """List the pieces and coefficients of every call's tree.

        Args:
            metric: The measurement, such as "energy_uJ".

        Returns:
            A table with the column `call`, and those of `RegressionModelTree.pieces`.
        """
        return table_of(
            {"call": call, **row}
            for call, formula in metric_formulas(self, metric).items()
            for row in tree_pieces(formula.tree)
        )

    def save(self, path: StrPath) -> None:
        """Write the platform as JSON, for `pimfast.load`.

        Args:
            path: The file. A name that ends in .gz, .xz, .bz2 or .zst makes it compressed.
        """
        text = platform_text(self.api, self.name, self.description, self.costs)
        atomic_write(path, text, (file for file in self.inputs if file != self.own_file))

    def __repr__(self) -> str:
        return f"<Platform {self.name}: {', '.join(self.costs)}>"


def metric_formulas(platform: Platform, metric: str) -> Mapping[str, Formula]:
    if not isinstance(metric, str) or metric not in platform.costs:
        raise InputError(
            f"platform {platform.name} has no metric {metric!r}; {suggest(metric, platform.costs)}"
        )
    return platform.costs[metric]


def cost_formula(platform: Platform, call: str, metric: str = LATENCY) -> Formula:
    formulas = metric_formulas(platform, metric)
    name, _ = platform.api.canonical_call(checked_text("call", call))
    if name not in formulas:
        base = platform.api.default_platform
        raise InputError(
            f"platform {platform.name} has no {metric} for {name}, only for "
            f"{', '.join(sorted(formulas))}; calibrate it on measurements of that call"
            + (
                f", or with {option('base')} {base} to borrow the calls that it lacks"
                if base
                else ""
            )
        )
    return formulas[name]


def _completed(
    machine: Hardware, columns: Mapping[str, NDArray[Any]], n_rows: int
) -> Iterator[tuple[Mask, dict[str, NDArray[Any]]]]:
    unknown = {name: columns[name] == 0 for name in machine.api.arguments.widths if name in columns}
    return machine.completed_by_row(columns, unknown, n_rows)


def _checked_arguments(
    api: Api, call: str, formula: Formula, arguments: Arguments
) -> tuple[dict[str, NDArray[Any]], tuple[int, ...]]:
    """Return a flat column for each argument that the formula may use, and the arguments' shape."""
    given, sizes = named_columns(arguments), api.arguments.sizes
    categories, known = tree_categories(formula.tree), {*formula.names, *formula.ranges, *sizes}
    columns: dict[str, NDArray[Any]] = {}
    try:
        for name, values in given.items():
            if name in categories:
                columns[name] = category_words(name, values, sorted(categories[name]))
            elif name in known:
                columns[name] = as_numbers(name, values)
            # Other arguments are welcome, unless one looks like a needed one misspelt.
            elif near := difflib.get_close_matches(str(name), known - given.keys(), 1, 0.85):
                raise InputError(f"there is no argument {name!r}; did you mean {near[0]!r}?")
            else:
                columns[name] = as_array(name, values)
            if name in sizes and (columns[name] < 0).any():
                raise InputError(f"{name} is {np.nanmin(columns[name])}; sizes cannot be negative")
        shape = common_shape(columns)
    except InputError as error:
        raise InputError(f"{call}: {error}") from None
    used = known.intersection(columns)
    return {name: np.broadcast_to(columns[name], shape).ravel() for name in used}, shape
