"""The platform: what each SDK call costs on one machine with one SDK."""

import difflib
import math
from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pimfast._api.default import DEFAULT_API
from pimfast._api.description import Api
from pimfast._api.hardware import known_by_row
from pimfast._columns.categories import Categories, category_codes, check_codes
from pimfast._columns.workloads import Cells, common_shape, named_columns
from pimfast._errors import InputError, option, suggest
from pimfast._evaluate.formulas import evaluate_columns
from pimfast._formula.expression import Expression, Name, apply, substitute
from pimfast._formula.formula import Formula
from pimfast._formula.pieces import tree_pieces
from pimfast._formula.tree import Leaf, ThresholdSplit, map_leaves, tree_categories
from pimfast._io.checks import checked_text
from pimfast._io.files import atomic_write
from pimfast._io.frames import Frame, as_array, as_numbers
from pimfast._io.results import Table, table_of
from pimfast._io.types import Floats, Mask, NamedArrays, StrPath
from pimfast._io.units import LATENCY
from pimfast._model.calls import cost_expression, outside_test
from pimfast._model.saving import platform_text

Arguments = Mapping[str, Cells] | Frame


@dataclass(frozen=True)
class Platform:
    """A tree from arguments to cost, for each metric and call. `pimfast.calibrate` makes one.

    Attributes:
        name: What reports call it.
        description: Where it comes from, and what it must not be taken for.
        memory_B: The size of the device's memory, or 0 if that is not known.
    """

    name: str
    costs: Mapping[str, Mapping[str, Formula]]
    description: str = ""
    api: Api = DEFAULT_API
    # As for a behaviour model.
    inputs: tuple[Path, ...] = field(default=(), compare=False)
    own_file: Path | None = field(default=None, compare=False)
    memory_B: int = 0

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
        formula = cost_formula(self, call, metric)
        columns, shape = _checked_arguments(self.api, call, formula, arguments)
        try:
            costs = _by_row(self.api, formula, columns, math.prod(shape), _cost_of)
        except InputError as error:
            raise InputError(f"{call} {error}") from None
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
        formula = cost_formula(self, call, metric)
        columns, shape = _checked_arguments(self.api, call, formula, arguments)
        outside = _by_row(self.api, formula, columns, math.prod(shape), _is_outside)
        return np.asarray(outside != 0).reshape(shape)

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
        text = platform_text(self.api, self.name, self.description, self.costs, self.memory_B)
        atomic_write(path, text, (file for file in self.inputs if file != self.own_file))

    def __repr__(self) -> str:
        return f"<Platform {self.name}: {', '.join(self.costs)}>"


def metric_formulas(platform: Platform, metric: str) -> Mapping[str, Formula]:
    if not isinstance(metric, str) or metric not in platform.costs:
        raise InputError(
            f"platform {platform.name} has no metric {metric!r}; {suggest(metric, platform.costs)}"
        )
    return platform.costs[metric]


def cost_formula(
    platform: Platform, call: str, metric: str = LATENCY, arguments: Container[str] = ()
) -> Formula:
    """Return a call's cost. Its `arguments` may say that a pool or a graph serves it."""
    formula, api = _measured_formula(platform, call, metric), platform.api
    pooled, replayed = api.queue_rule_of(call).pooled, api.arguments.replayed
    if pooled in arguments and pooled not in formula.names:
        idle = _measured_formula(platform, api.calls.wait[0], metric)
        formula = replace(formula, tree=ThresholdSplit(pooled, 0, formula.tree, idle.tree))
    if replayed in arguments and metric == LATENCY:

        def without_host(leaf: Leaf) -> Leaf:
            work = (
                0
                if call == api.calls.launch
                else apply("-", leaf.expression, api.machine.submit_us)
            )
            return replace(leaf, expression=apply("max", work, api.machine.replay_us))

        in_graph = map_leaves(formula.tree, without_host)
        formula = replace(formula, tree=ThresholdSplit(replayed, 0, formula.tree, in_graph))
    return formula


def _measured_formula(platform: Platform, call: str, metric: str) -> Formula:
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


def _by_row(
    api: Api,
    formula: Formula,
    columns: NamedArrays,
    n_rows: int,
    asked: Callable[[Api, Formula, Categories], Expression],
) -> Floats:
    """Evaluate what is `asked` of a formula, with the sizes that each row's own ones imply."""
    unknown = {name: columns[name] == 0 for name in api.arguments.widths if name in columns}
    words = {name: sorted(known) for name, known in tree_categories(formula.tree).items()}
    found = np.empty(n_rows)
    for rows, known in known_by_row(columns, unknown, n_rows):
        given: dict[str, Expression] = {name: Name(name) for name in sorted(known)}
        sizes = api.completed(given, substitute)
        expression = substitute(asked(api, formula, {n: words.get(n, ()) for n in sizes}), sizes)
        values = evaluate_columns(expression, known, {n: words.get(n, ()) for n in given}, api)
        if len(values) == n_rows:
            return values
        found[rows] = values
    return found


def _cost_of(api: Api, formula: Formula, available: Categories) -> Expression:
    return cost_expression(api, formula, available, available.__getitem__)


def _is_outside(api: Api, formula: Formula, available: Categories) -> Expression:
    return outside_test(formula, available)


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
                columns[name] = category_codes(name, values, sorted(categories[name]))
                check_codes(name, columns[name], sorted(categories[name]))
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
