"""A long column with few distinct values, which makes no Python object for each row."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class Coded:
    """Each row holds the value at its code."""

    codes: NDArray[Any]
    values: Sequence[Any]

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: slice) -> "Coded":
        return Coded(self.codes[rows], self.values)

    def tolist(self) -> list[Any]:
        cells: list[Any] = as_objects(self).tolist()
        return cells


# The columns of a table, each in one dimension.
TableColumns = Mapping[str, NDArray[Any] | Coded]


def as_objects(column: NDArray[Any] | Coded) -> NDArray[Any]:
    """Return a coded column as an array of Python's objects, and any other as it is."""
    if not isinstance(column, Coded):
        return column
    return np.array(column.values, dtype=object).take(column.codes)
