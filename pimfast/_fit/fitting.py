"""From measurements to a `Formula`: a tree, and how well its method does on held-out data."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from threadpoolctl import threadpool_limits

from pimfast._errors import InputError
from pimfast._fit.ladder import simplest_fit
from pimfast._fit.samples import Evaluator, Samples, group_rows, numbers_of
from pimfast._fit.tails import written_tree
from pimfast._fit.trees import grow_tree
from pimfast._fit.vocabulary import Grammar
from pimfast._formula.formula import Formula
from pimfast._formula.numeric import evaluate
from pimfast._formula.tree import Tree
from pimfast._io.types import Floats, Mask, NamedArrays

Method = Callable[[Samples], Tree]

_FOLDS = 5
_FEW = 50
_MANY_REPEATS, _FEWEST_HELD_OUT = 10, 4
_RESIDUAL_LEVELS = np.linspace(0, 1, 41)


def fit_time(samples: Samples, grammar: Grammar) -> Formula:
    """Fit a time, or another amount, and say how well the same method predicts held-out samples."""
    with _one_thread(samples):
        rung, grown = simplest_fit(samples, grammar)
        held_out = predict_held_out(samples, lambda part: written_tree(grow_tree(part, rung), rung))
    held_out[_known_edges(samples)] = np.nan
    formula = assessed(written_tree(grown, rung), samples, held_out, grammar.floor)
    return replace(formula, growth=growth_of(formula.tree, samples, grammar))


def fit_tree(samples: Samples, grammar: Grammar) -> Tree:
    """Return the tree of `fit_time` alone, which takes a fraction of its time."""
    with _one_thread(samples):
        grammar, grown = simplest_fit(samples, grammar)
        return written_tree(grown, grammar)


def _known_edges(samples: Samples) -> Mask:
    """Tell which configurations end a range and were measured often, if enough others remain.

    Holding one out tests an extrapolation that no answer within the range has to make.
    """
    is_edge = np.zeros(len(samples), dtype=np.bool_)
    for name, (low, high) in ranges_of(samples.columns).items():
        is_edge |= np.isin(samples.columns[name], (low, high)) & (low < high)
    is_known = is_edge & (np.array([*map(len, samples.repeats)]) >= _MANY_REPEATS)
    return is_known if np.sum(~is_known) >= _FEWEST_HELD_OUT else np.zeros_like(is_known)


def _one_thread(samples: Samples) -> AbstractContextManager[object]:
    """Keep NumPy's threads out of a large fit: on a busy machine they slow it tenfold."""
    return threadpool_limits(1) if len(samples) > _FEW else nullcontext()


def checked_samples(
    columns: Mapping[str, ArrayLike],
    values: ArrayLike,
    together: Sequence[str] = (),
    evaluator: Evaluator = evaluate,
) -> Samples:
    """Check columns of numbers or words, and gather their rows as `group_rows` does."""
    measured = np.asarray(values, dtype=np.float64)
    if measured.ndim != 1 or not len(measured) or not np.isfinite(measured).all():
        raise InputError("the values to fit must be one or more finite numbers; drop the others")
    checked = {name: _checked(name, column, len(measured)) for name, column in columns.items()}
    return group_rows(checked, measured, together, evaluator)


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


def assessed(tree: Tree, samples: Samples, held_out: Floats, floor: float = 0) -> Formula:
    """Attach errors, residuals and ranges. With nothing held out, repeats give the residuals.

    Differences well below `floor` count for little, however small the samples that have them.
    """
    ratios = _ratios(samples, held_out, floor)
    error = float(np.median(np.abs(1 / ratios - 1))) if len(ratios) else None
    if error is None and samples.noise is not None:
        ratios = _ratios(samples, samples.predict(tree), floor)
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


def growth_of(tree: Tree, samples: Samples, grammar: Grammar) -> dict[str, float]:
    """Return the share of a fit that grows with each size, at its largest samples.

    Where that share differs between those samples, it is that of the flatter ones.
    """
    payloads, shares = [name for name in grammar.payloads if name in samples.columns], {}
    for name in (*grammar.free_columns(samples.columns), *payloads):
        column = samples.columns[name]
        if column.min() < 0 or not np.ptp(column):
            continue
        edge = samples.take(column >= column.max() / 2)
        doubled = {n: 2 * edge.columns[n] for n in (payloads if name in payloads else [name])}
        with np.errstate(all="ignore"):
            gains = (
                replace(edge, columns={**edge.columns, **doubled}).predict(tree)
                / edge.predict(tree)
                - 1
            )
        share = float(np.quantile(np.nan_to_num(gains, posinf=1), 0.25))
        # A cost that falls has shown its slope too.
        shares[name] = 1.0 if share < -0.01 else round(min(abs(share), 1), 3)
    return shares


def ranges_of(columns: NamedArrays) -> dict[str, tuple[float, float]]:
    numbers = numbers_of(columns)
    return {name: (float(column.min()), float(column.max())) for name, column in numbers.items()}


def _ratios(samples: Samples, predicted: Floats, floor: float) -> Floats:
    sizes = [len(repeats) for repeats in samples.repeats]
    with np.errstate(all="ignore"):
        ratios = (np.concatenate(samples.repeats) + floor) / np.repeat(predicted + floor, sizes)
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
