"""The platform: what each SDK call costs on one machine with one SDK."""

import difflib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pimfast._errors import InputError, suggest
from pimfast._files import StrPath
from pimfast._model.calls import LATENCY, SIZES, canonical_call, implied_arguments
from pimfast._model.expression import names_in
from pimfast._model.formula import Formula
from pimfast._model.numeric import evaluate
from pimfast._model.tree import tree_categories, tree_expression

Arguments = Mapping[str, ArrayLike]


@dataclass(frozen=True)
class Platform:
    """A tree from arguments to cost, for each metric and call. `pimfast.calibrate` makes one."""

    name: str
    costs: Mapping[str, Mapping[str, Formula]]
    description: str = ""

    def latency_us(self, call: str, arguments: Arguments) -> NDArray[np.float64]:
        """Predict one SDK call's latency, for arguments that broadcast."""
        return self.cost(call, arguments)

    def cost(
        self, call: str, arguments: Arguments, *, metric: str = LATENCY
    ) -> NDArray[np.float64]:
        """Predict any additive metric of one SDK call, such as `energy_uJ`."""
        formula = cost_formula(self, call, metric)
        columns, shape = _complete(call, formula, arguments)
        expression = tree_expression(formula.tree, columns)
        if missing := names_in(expression) - set(columns):
            raise InputError(f"{call} needs {', '.join(sorted(missing))}; add it to the arguments")
        return np.broadcast_to(evaluate(expression, columns), shape).copy()

    def extrapolates(
        self, call: str, arguments: Arguments, *, metric: str = LATENCY
    ) -> NDArray[np.bool_]:
        """Tell which rows lie outside the range that the call's tree was fitted on."""
        formula = cost_formula(self, call, metric)
        columns, shape = _complete(call, formula, arguments)
        outside = np.zeros(shape, dtype=np.bool_)
        for name, (low, high) in formula.ranges.items():
            if name in columns:
                outside |= (columns[name] < low) | (columns[name] > high)
        return outside

    def save(self, path: StrPath) -> None:
        from pimfast._model.saving import save_platform

        save_platform(self, path)

    def __repr__(self) -> str:
        return f"<Platform {self.name}: {', '.join(self.costs)}>"


def cost_formula(platform: Platform, call: str, metric: str = LATENCY) -> Formula:
    if metric not in platform.costs:
        raise InputError(
            f"platform {platform.name} has no metric {metric!r}; {suggest(metric, platform.costs)}"
        )
    formulas, name = platform.costs[metric], canonical_call(call)[0]
    if name not in formulas:
        raise InputError(
            f"platform {platform.name} has no {metric} for {name}, only for "
            f"{', '.join(sorted(formulas))}; calibrate it on measurements of that call, "
            "or with `--base default` to borrow the calls that it lacks"
        )
    return formulas[name]


def _complete(
    call: str, formula: Formula, arguments: Arguments
) -> tuple[dict[str, NDArray[Any]], tuple[int, ...]]:
    """Check the arguments, and add those that they imply."""
    columns = {name: np.atleast_1d(arguments[name]) for name in arguments}
    try:
        shape = np.broadcast_shapes((1,), *(column.shape for column in columns.values()))
    except ValueError:
        shapes = ", ".join(f"{name} {column.shape}" for name, column in columns.items())
        raise InputError(f"{call}: {shapes} do not broadcast; give equal lengths") from None
    categories, known = tree_categories(formula.tree), formula.names | set(SIZES)
    for name in columns.keys() - known:
        # Other arguments are welcome, unless one looks like a needed one misspelt.
        if nearest := difflib.get_close_matches(name, known - columns.keys(), n=1, cutoff=0.85):
            raise InputError(f"{call} has no argument {name!r}; did you mean {nearest[0]!r}?")
    for name in columns.keys() & known:
        if name in categories:
            columns[name] = _as_words(f"{call}: {name}", columns[name], sorted(categories[name]))
        elif columns[name].dtype.kind not in "biuf":
            raise InputError(f"{call}: {name} holds {columns[name].dtype} values; give numbers")
        elif name in SIZES and (columns[name] < 0).any():
            raise InputError(f"{call}: {name} is {columns[name].min()}; sizes cannot be negative")
    for name in ("n_dpus", "n_ranks"):
        if name in columns and not columns[name].any():
            del columns[name]  # Logs write 0 for unknown.
    for name, expression in implied_arguments(columns).items():
        columns[name] = evaluate(expression, columns)
    return columns, shape


def _as_words(what: str, column: NDArray[Any], known: list[str]) -> NDArray[np.str_]:
    """Accept words, or integer codes in sorted order of the words."""
    if column.dtype.kind in "iu" and np.isin(column, range(len(known))).all():
        return np.asarray(np.array(known)[column])
    words = column.astype(str)
    if unseen := sorted(set(words.ravel().tolist()) - set(known)):
        raise InputError(f"{what} was never measured as {unseen[0]!r}; {suggest(unseen[0], known)}")
    return words
