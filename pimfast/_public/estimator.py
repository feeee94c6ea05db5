"""The regression model tree as a scikit-learn estimator."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from enum import Enum
from typing import Any, ClassVar, Literal, Self

import narwhals
import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from pimfast._errors import InputError, suggest
from pimfast._fit.fitting import checked_samples, fit_tree
from pimfast._fit.tree_runner import TreeRunner
from pimfast._fit.vocabulary import Grammar
from pimfast._formula.pieces import tree_pieces
from pimfast._formula.tree import format_tree
from pimfast._io.checks import checked_count
from pimfast._io.frames import Frame, as_array, is_missing
from pimfast._io.results import Table, table_of
from pimfast._io.types import Floats


class RegressionModelTree(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """A decision tree with formulas as leaves, chosen by their error on held-out rows.

    It splits many ways on categories and two ways on numbers, and stays in float64. The columns
    of a data frame that are categorical or hold text are its categories.

    Args:
        max_depth: The most splits above a leaf.
        max_terms: The most terms that a leaf adds up.
        error: What to minimise: "relative" or "absolute" error. "auto" is relative unless a target
            is negative. With relative error, no prediction is negative.

    Attributes:
        categories_: The sorted words of each categorical column, after `fit`.

    Examples:
        >>> sizes = [[2**n] for n in range(12)]
        >>> tree = pimfast.RegressionModelTree().fit(sizes, [5 + 3 * size for (size,) in sizes])
        >>> tree.predict([[100]]).round().tolist()
        [305.0]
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

    def fit(self, X: ArrayLike | Frame, y: ArrayLike) -> Self:
        """Grow the tree.

        Args:
            X: A table of the shape (rows, columns), without gaps.
            y: The target of each row.

        Returns:
            This estimator.
        """
        self._check_parameters()
        cells = _word_columns(X)
        words = {position: sorted(set(column)) for position, column in cells.items()}
        with _as_input_error():
            table, values = validate_data(
                self,
                _encoded(X, cells, words),
                _checked_target(y),
                dtype=np.float64,
                y_numeric=True,
            )
        if self.error == "relative" and values.min() < 0:
            raise InputError('a negative target has no relative error; use error="absolute"')
        names = self._names()
        self.categories_ = {names[position]: tuple(known) for position, known in words.items()}
        columns: dict[str, Any] = dict(zip(names, table.T, strict=True))
        for name, known in self.categories_.items():
            columns[name] = np.array(known)[columns[name].astype(np.intp)]
        relative = self.error != "absolute"
        grammar = Grammar(relative=relative, max_terms=self.max_terms, max_depth=self.max_depth)
        self._tree = fit_tree(checked_samples(columns, values), grammar)
        self._runner = TreeRunner(self._tree, {n: self.categories_.get(n, ()) for n in names})
        return self

    def predict(self, X: ArrayLike | Frame) -> Floats:
        """Predict targets.

        Args:
            X: A table with the columns that `fit` was given.

        Returns:
            One float64 value for each row.
        """
        # Checking the table takes longer than predicting it, so that waits for a sign of a fault.
        if (predicted := self._unchecked(X)) is not None and not np.isnan(predicted.min()):
            return predicted
        check_is_fitted(self)
        names, cells = self._names(), _word_columns(X)
        words = {names.index(name): list(known) for name, known in self.categories_.items()}
        with _as_input_error():
            if words:
                validate_data(self, X, reset=False, skip_check_array=True)
            table = validate_data(self, _encoded(X, cells, words), dtype=np.float64, reset=False)
        predicted = self._runner.of_matrix(table)
        if not np.isfinite(predicted).all():
            raise InputError(
                f"row {np.argmin(np.isfinite(predicted))} is unlike any in training: it has a new "
                "combination of categories, or lies outside a formula's domain; fit on such rows"
            )
        return predicted

    def export_text(self, *, digits: int | None = 4) -> str:
        """Write the tree with its formulas.

        Args:
            digits: The significant digits of coefficients, or None for all.

        Returns:
            Indented lines of conditions and formulas.
        """
        check_is_fitted(self)
        return "\n".join(
            format_tree(
                self._tree, None if digits is None else checked_count("digits", digits, 0, 99)
            )
        )

    def pieces(self) -> Table:
        """Return the tree as a table, with a row for each term of each piece.

        `piece` numbers the leaves, and `condition` says where one applies. Its value there is the
        sum of its rows' `coefficient` times `term`, raised to `at_least` if that is given.
        `n_samples` counts the rows that it was fitted on.
        """
        check_is_fitted(self)
        return table_of(tree_pieces(self._tree))

    def _unchecked(self, table: Any) -> Floats | None:
        """Predict a table that plainly has the columns of `fit`. Any other gives None."""
        if not hasattr(self, "_runner"):
            return None
        words, has_names = self._runner.categories, hasattr(self, "feature_names_in_")
        if type(table) is np.ndarray and not has_names:
            fits = table.shape[1:] == (len(words),) and table.dtype.kind in "iuf" and len(table)
            return self._runner.of_matrix(table) if fits and not self.categories_ else None
        frame = narwhals.from_native(table, eager_only=True, pass_through=True)
        if not (has_names and isinstance(frame, narwhals.DataFrame) and len(frame)):
            return None
        columns = {column.name: column for column in frame.iter_columns()}
        if list(columns) != list(words) or not all(
            map(_is_alike, columns.values(), words.values())
        ):
            return None
        with suppress(InputError):
            return self._runner.of_columns(columns)
        return None

    def _names(self) -> list[str]:
        unnamed = [f"x{position}" for position in range(self.n_features_in_)]
        return list(getattr(self, "feature_names_in_", unnamed))

    def _check_parameters(self) -> None:
        for name, least in (("max_depth", 0), ("max_terms", 1)):
            checked_count(name, getattr(self, name), least)
        if not isinstance(self.error, str) or self.error not in self._ERRORS:
            raise InputError(f"error is {self.error!r}; {suggest(self.error, self._ERRORS)}")


class _CellTypeError(InputError, TypeError):
    """scikit-learn's conventions demand a `TypeError` for a cell that is no number."""


@contextmanager
def _as_input_error() -> Iterator[None]:
    """Make scikit-learn's complaints about values an `InputError`, which is a `ValueError` too."""
    try:
        yield
    except ValueError as error:
        raise InputError(str(error)) from None
    except TypeError as error:
        raise _CellTypeError(f"{error}; give a table of numbers") from None


def _is_alike(column: Any, words: tuple[str, ...]) -> bool:
    """Tell whether a column holds numbers where `fit` saw those, and text where it saw words."""
    if not words:
        return bool(column.dtype.is_numeric())
    is_text = column.dtype in (narwhals.Categorical, narwhals.Enum, narwhals.String)
    return is_text and type(column.item(0)) is str


def _checked_target(y: Any) -> Any:
    """Refuse the gaps and units that scikit-learn would drop without a word."""
    if y is not None and as_array("y", y).dtype.kind in "mM":
        raise InputError("y carries its own unit; give plain numbers, such as microseconds")
    return y


def _word_columns(table: Any) -> dict[int, list[str]]:
    """Return the categorical columns of a data frame, by position. Other tables have none."""
    frame = narwhals.from_native(table, eager_only=True, pass_through=True)
    if not isinstance(frame, narwhals.DataFrame):
        if not issparse(table) and as_array("X", table).dtype.kind in "mM":
            raise InputError("X carries its own unit; give plain numbers")
        return {}
    found = {}
    for position, column in enumerate(frame.iter_columns()):
        if column.dtype.is_temporal():
            raise InputError(f"column {column.name} carries its own unit; give plain numbers")
        cells = [] if column.dtype.is_numeric() else as_array(column.name, column).tolist()
        is_categorical = column.dtype in (narwhals.Categorical, narwhals.Enum)
        if is_categorical or any(isinstance(cell, str | Enum) for cell in cells):
            if any(map(is_missing, cells)):
                raise InputError(
                    f"column {column.name} has missing values; fill them in, or drop their rows"
                )
            found[position] = [str(cell) for cell in cells]
    return found


def _encoded(table: Any, cells: dict[int, list[str]], words: dict[int, list[str]]) -> Any:
    """Replace words by their codes, so that scikit-learn can check the rest as numbers."""
    if not words:
        return table
    frame = narwhals.from_native(table, eager_only=True, pass_through=True)
    if not isinstance(frame, narwhals.DataFrame):
        raise InputError("this tree was fitted with categories; give a data frame, as in fit")
    coded = []
    for position, known in words.items():
        name, codes = frame.columns[position], {word: code for code, word in enumerate(known)}
        column = cells.get(position) or [str(cell) for cell in frame.get_column(name).to_list()]
        if unseen := sorted(set(column) - codes.keys()):
            raise InputError(
                f"{name} was never {unseen[0]!r} in training; {suggest(unseen[0], known)}"
            )
        backend = frame.implementation
        coded.append(narwhals.new_series(name, [codes[cell] for cell in column], backend=backend))
    return frame.with_columns(coded).to_native()
