"""The regression model tree as a scikit-learn estimator."""

from numbers import Integral
from typing import Any, ClassVar, Literal, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from pimfast._calibrate.fitting import checked_samples
from pimfast._calibrate.samples import Floats
from pimfast._calibrate.trees import grow_tree
from pimfast._calibrate.vocabulary import Grammar
from pimfast._errors import InputError, suggest
from pimfast._evaluate.runner import evaluate_columns
from pimfast._model.tree import format_tree, tree_expression


class RegressionModelTree(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """A decision tree with formulas as leaves, chosen by their error on held-out rows.

    It splits many ways on categories and two ways on numbers, and stays in float64. The columns
    of a data frame that are categorical or hold text are its categories.

    Parameters
    ----------
    max_depth : int, default=4
        The most splits above a leaf.
    max_terms : int, default=8
        The most terms that a leaf adds up.
    error : {"auto", "relative", "absolute"}, default="auto"
        What to minimise. "auto" is "relative" unless a target is negative. With relative error,
        no prediction is negative.

    Attributes
    ----------
    categories_ : dict
        The sorted words of each categorical column.
    """

    _ERRORS: ClassVar = ("auto", "relative", "absolute")

    def __init__(
        self,
        *,
        max_depth: int = Grammar.max_depth,
        max_terms: int = Grammar.max_terms,
        error: Literal["auto", "relative", "absolute"] = "auto",
    ) -> None:
        self.max_depth = max_depth
        self.max_terms = max_terms
        self.error = error

    def fit(self, X: Any, y: Any) -> Self:
        self._check_parameters()
        words = {position: sorted(set(_words(X, position))) for position in _word_positions(X)}
        table, values = validate_data(self, _encoded(X, words), y, dtype=np.float64, y_numeric=True)
        if self.error == "relative" and values.min() < 0:
            raise InputError('a negative target has no relative error; use error="absolute"')
        names = self._names()
        self.categories_ = {names[position]: tuple(known) for position, known in words.items()}
        columns: dict[str, Any] = dict(zip(names, table.T, strict=True))
        for name, known in self.categories_.items():
            columns[name] = np.array(known)[columns[name].astype(np.intp)]
        relative = self.error != "absolute" and bool(values.min() >= 0)
        grammar = Grammar(relative=relative, max_terms=self.max_terms, max_depth=self.max_depth)
        self._tree = grow_tree(checked_samples(columns, values), grammar)
        return self

    def predict(self, X: Any) -> Floats:
        check_is_fitted(self)
        names = self._names()
        words = {names.index(name): list(known) for name, known in self.categories_.items()}
        if words:
            validate_data(self, X, reset=False, skip_check_array=True)
        table = validate_data(self, _encoded(X, words), dtype=np.float64, reset=False)
        columns = dict(zip(names, np.ascontiguousarray(table.T), strict=True))
        categories = {name: self.categories_.get(name, ()) for name in names}
        predicted = evaluate_columns(tree_expression(self._tree), columns, categories)
        if not np.isfinite(predicted).all():
            raise InputError(
                f"row {np.argmin(np.isfinite(predicted))} is unlike any in training: it has a new "
                "combination of categories, or lies outside a formula's domain; fit on such rows"
            )
        return predicted

    def export_text(self, *, digits: int | None = 4) -> str:
        """Return the tree with its formulas. `digits=None` writes coefficients in full."""
        check_is_fitted(self)
        return "\n".join(format_tree(self._tree, digits))

    def _names(self) -> list[str]:
        unnamed = [f"x{position}" for position in range(self.n_features_in_)]
        return list(getattr(self, "feature_names_in_", unnamed))

    def _check_parameters(self) -> None:
        for name, least in (("max_depth", 0), ("max_terms", 1)):
            if not isinstance(value := getattr(self, name), Integral) or int(value) < least:
                raise InputError(f"{name} is {value!r}; give a whole number of at least {least}")
        if self.error not in self._ERRORS:
            raise InputError(f"error is {self.error!r}; {suggest(self.error, self._ERRORS)}")


def _word_positions(table: Any) -> list[int]:
    """Find the categorical columns of a pandas data frame; other tables have none."""
    if not hasattr(table, "iloc") or table.ndim != 2:
        return []
    return [
        position
        for position, dtype in enumerate(table.dtypes)
        if dtype.name == "category"
        or (dtype.kind in "OU" and any(isinstance(cell, str) for cell in table.iloc[:, position]))
    ]


def _words(frame: Any, position: int) -> list[str]:
    column = frame.iloc[:, position]
    if column.isna().any():
        raise InputError(
            f"column {column.name} has missing values; fill them in, or drop their rows"
        )
    return [str(cell) for cell in column]


def _encoded(frame: Any, words: dict[int, list[str]]) -> Any:
    """Replace words by their codes, so that scikit-learn can check the rest as numbers."""
    if not words:
        return frame
    if not hasattr(frame, "iloc"):
        raise InputError("this tree was fitted with categories; give a data frame, as in fit")
    encoded = frame.copy(deep=False)
    for position, known in words.items():
        codes, cells = {word: code for code, word in enumerate(known)}, _words(frame, position)
        if unseen := sorted(set(cells) - codes.keys()):
            raise InputError(
                f"{frame.columns[position]} was never {unseen[0]!r} in training; "
                f"{suggest(unseen[0], known)}"
            )
        encoded.isetitem(position, [codes[cell] for cell in cells])
    return encoded
