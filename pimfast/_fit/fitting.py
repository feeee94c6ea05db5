"""From measurements to a `Formula`: a tree, and how well its method does on held-out data."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pimfast._api.hardware import Hardware
from pimfast._errors import InputError
from pimfast._fit.samples import Samples, group_rows, is_words
from pimfast._fit.trees import grow_tree
from pimfast._fit.vocabulary import Grammar
from pimfast._formula.expression import Expression
from pimfast._formula.formula import Formula
from pimfast._formula.tree import Tree
from pimfast._io.types import Floats, NamedArrays

Method = Callable[[Samples], Tree]

_FOLDS = 5
_RESIDUAL_LEVELS = np.linspace(0, 1, 41)


def fit_formula(
    columns: Mapping[str, ArrayLike],
    values: ArrayLike,
    machine: Hardware,
    *,
    terms: Sequence[Expression] = (),
) -> Formula:
    """Fit a tree to values, over columns of numbers or words. `terms` adds candidates for leaves.

    It minimises relative error and never predicts below 0, unless a value is negative.
    """
    samples = checked_samples(columns, values, machine)
    grammar = Grammar(relative=bool(samples.values.min() >= 0), extra_terms=terms)
    return assessed_fit(samples, lambda training: grow_tree(training, grammar))


def checked_samples(
    columns: Mapping[str, ArrayLike], values: ArrayLike, machine: Hardware
) -> Samples:
    measured = np.asarray(values, dtype=np.float64)
    if measured.ndim != 1 or not len(measured) or not np.isfinite(measured).all():
        raise InputError("the values to fit must be one or more finite numbers; drop the others")
    checked = {name: _checked(name, column, len(measured)) for name, column in columns.items()}
    return group_rows(checked, measured, machine)


def assessed_fit(samples: Samples, method: Method) -> Formula:
    return assessed(method(samples), samples, predict_held_out(samples, method))


def predict_held_out(samples: Samples, method: Method) -> Floats:
    """Run the whole method, choice of terms included, without each fold. NaN marks no answer."""
    predicted = np.full(len(samples), np.nan)
    if len(samples) <= 2:
        return predicted
    folds = samples.folds(_FOLDS)
    for fold in np.unique(folds):
        held_out = folds == fold
        predicted[held_out] = samples.take(held_out).predict(method(samples.take(~held_out)))
    return predicted


def assessed(tree: Tree, samples: Samples, held_out: Floats) -> Formula:
    """Attach errors, residuals and ranges. With nothing held out, repeats give the residuals."""
    ratios = _ratios(samples, held_out)
    error = float(np.median(np.abs(1 / ratios - 1))) if len(ratios) else None
    if error is None and samples.noise is not None:
        ratios = _ratios(samples, samples.predict(tree))
    # Weibull's positions make a quantile hold for the next sample, however few there are.
    residuals = np.quantile(ratios, _RESIDUAL_LEVELS, method="weibull") if len(ratios) else ()
    return Formula(
        tree,
        "fitted",
        error=error,
        noise=samples.noise,
        residuals=tuple(float(f"{ratio:.4g}") for ratio in residuals),
        ranges=ranges_of(samples.columns),
    )


def ranges_of(columns: NamedArrays) -> dict[str, tuple[float, float]]:
    numbers = {name: column for name, column in columns.items() if not is_words(column)}
    return {name: (float(column.min()), float(column.max())) for name, column in numbers.items()}


def _ratios(samples: Samples, predicted: Floats) -> Floats:
    sizes = [len(repeats) for repeats in samples.repeats]
    with np.errstate(all="ignore"):
        ratios = np.concatenate(samples.repeats) / np.repeat(predicted, sizes)
    return np.asarray(ratios[np.isfinite(ratios) & (ratios > 0)])


def _checked(name: str, values: ArrayLike, n_rows: int) -> NDArray[Any]:
    column = np.asarray(values)
    if column.shape != (n_rows,):
        raise InputError(
            f"column {name} has shape {column.shape}; give one value for each of {n_rows} rows"
        )
    if column.dtype.kind not in "biuf":
        return np.array(column.tolist(), dtype=str)
    if not np.isfinite(column).all():
        raise InputError(f"column {name} has missing or infinite values; drop those rows")
    return column.astype(np.float64)
