"""Reading a CSV file of workloads, which may have millions of rows."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pimfast._columns.categories import Categories
from pimfast._errors import InputError
from pimfast._io.coded import Coded, as_objects
from pimfast._io.streams import display_name, read_chunks
from pimfast._io.types import StrPath
from pimfast._parse.large_tables import DistinctCells, split_if_large
from pimfast._parse.rows import as_plain_utf8, read_all
from pimfast._parse.tables import table_of_text


@dataclass(frozen=True)
class WorkloadFile:
    name: str
    # A column of nothing but plain numbers may be an array.
    columns: Mapping[str, NDArray[Any] | DistinctCells]
    lines: NDArray[Any]

    def cells(self, name: str) -> NDArray[Any]:
        if isinstance(column := self.columns[name], np.ndarray):
            return column
        return as_objects(Coded(column.rows, column.table[name].tolist()))

    def labels(self, name: str) -> NDArray[Any]:
        if isinstance(column := self.columns[name], np.ndarray):
            return column
        return as_objects(Coded(column.rows, column.table.labels(name)))

    def parameter(self, name: str, words: Sequence[str], allow_gaps: bool) -> NDArray[Any] | Coded:
        """Return a column of numbers or of a model's words. A gap is NaN."""
        found: NDArray[Any] | Coded
        if isinstance(column := self.columns[name], np.ndarray):
            found, gaps = column, np.isnan(column)
        elif words:
            cells = column.table.parameter_cells(name, words)
            found = Coded(column.rows, [math.nan if cell is None else cell for cell in cells])
            is_gap = np.array([cell is None for cell in cells])
            gaps = is_gap[column.rows] if is_gap.any() else is_gap
        else:
            gaps = np.isnan(found := column.table.numbers(name)[column.rows])
        if not allow_gaps and gaps.any():
            raise InputError(
                f"{self.name}:{self.lines[gaps.argmax()]}: {name} is empty; fill it in"
            )
        return found


def read_workloads(path: StrPath, categories: Categories) -> WorkloadFile:
    file = display_name(path)
    data = as_plain_utf8(read_all(read_chunks(path), file, math.inf), file)
    if large := split_if_large(data, file, categories):
        return WorkloadFile(file, *large)
    table = table_of_text(data.decode(), file, categories)
    each = DistinctCells(table, np.arange(len(table.lines)))
    return WorkloadFile(file, dict.fromkeys(table, each), table.lines)
