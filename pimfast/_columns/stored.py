"""Columns of frames that the evaluator reads as they are stored, without a NumPy array."""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pimfast._columns.categories import codes_of_numbers
from pimfast._io.types import NamedArrays

# Below so many rows, converting a column takes less time than handing it over.
_LEAST_ROWS = 256


@dataclass(frozen=True)
class Stored:
    # A NumPy array, or whatever has `__arrow_c_stream__`.
    values: Any
    # Unless this is empty, the values are positions in it.
    dictionary: NDArray[np.int32]
    # Makes the plain array, and names what is wrong with the column if anything is.
    convert: Callable[[], NDArray[Any]]
    is_float: bool = False

    @property
    def shape(self) -> tuple[int]:
        return (len(self.values),)

    @cached_property
    def array(self) -> NDArray[Any]:
        return self.convert()


class Arrays(Mapping[str, NDArray[Any]]):
    """Arrays by name, of which some are made only when they are asked for."""

    def __init__(self, columns: Mapping[str, NDArray[Any] | Stored]) -> None:
        self.columns = columns

    def __getitem__(self, name: str) -> NDArray[Any]:
        column = self.columns[name]
        return column.array if isinstance(column, Stored) else column

    def __contains__(self, name: object) -> bool:
        return name in self.columns

    def __iter__(self) -> Iterator[str]:
        return iter(self.columns)

    def __len__(self) -> int:
        return len(self.columns)

    def __reduce__(self) -> tuple[object, ...]:
        return dict, (dict(self),)


def as_stored(
    values: Any, words: Sequence[str], convert: Callable[[], NDArray[Any]]
) -> Stored | None:
    """Recognise a column of pandas, Polars or Arrow that NumPy could not hold without a copy."""
    if "narwhals" not in sys.modules and not hasattr(values, "__arrow_c_stream__"):
        return None
    # The evaluator would take any number or truth value for a code.
    if codes_of_numbers(tuple(words)) or {"true", "false"} & {word.lower() for word in words}:
        return None
    import narwhals

    arrow = sys.modules.get("pyarrow")
    if arrow and isinstance(values, arrow.Array):
        values = arrow.chunked_array([values])
    series = narwhals.from_native(values, allow_series=True, pass_through=True)
    if not isinstance(series, narwhals.Series) or len(series) < _LEAST_ROWS:
        return None
    native, kind = series.to_native(), series.dtype
    is_coded, is_pandas = kind in (narwhals.Categorical, narwhals.Enum), hasattr(native, "iloc")
    categories = getattr(getattr(native, "dtype", None), "categories", None)
    if is_pandas and categories is not None:
        dictionary = _dictionary(categories.tolist(), words)
        return None if dictionary is None else Stored(native.array.codes, dictionary, convert)
    # Polars would look at every row to hand over a categorical.
    if is_coded and categories is not None and hasattr(type(categories), "physical"):
        dictionary = _dictionary(categories.to_series().to_list(), words)
        return None if dictionary is None else Stored(native.to_physical(), dictionary, convert)
    is_whole = kind.is_integer() or kind == narwhals.Boolean
    fits = is_coded or is_whole or (kind == narwhals.String if words else kind.is_float())
    is_arrow = not is_pandas or getattr(native.dtype, "storage", "") == "pyarrow"
    if fits and is_arrow and hasattr(native, "__arrow_c_stream__"):
        return Stored(native, np.zeros(0, np.int32), convert, kind.is_float())
    return None


def _dictionary(entries: Sequence[object], words: Sequence[str]) -> NDArray[np.int32] | None:
    """Return each entry's code. An unknown word gets -1, which is an error only if it is used."""
    if words and all(isinstance(entry, str) for entry in entries):
        code_of = {word: code for code, word in enumerate(words)}
        entries = [code_of.get(str(entry), -1) for entry in entries]
    if entries and all(type(entry) is int and abs(entry) < 2**31 for entry in entries):
        return np.array(entries, dtype=np.int32)
    return None


def float_arrays(arrays: NamedArrays) -> Iterator[tuple[str, NDArray[Any]]]:
    """Yield views of the memory from which the evaluator would read each column's floats."""
    for name, column in (arrays.columns if isinstance(arrays, Arrays) else arrays).items():
        if not isinstance(column, Stored):
            yield name, column
        elif column.is_float:
            values = column.values
            chunks = values.get_chunks() if hasattr(values, "get_chunks") else [values]
            yield from ((name, np.asarray(chunk)) for chunk in getattr(values, "chunks", chunks))
