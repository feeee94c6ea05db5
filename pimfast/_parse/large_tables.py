"""Splitting a large CSV file into columns with Polars.

The general reader looks at the start of the file, and says what each distinct cell means. If any
row is irregular, it gets the whole file instead, and names the fault or finds that there is none.
"""

import itertools
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pimfast._columns.categories import Categories
from pimfast._errors import InputError
from pimfast._io.large_tables import LEAST_ROWS, can_use_polars
from pimfast._parse.rows import TableRow, find_delimiter, normalised_cells, split_start
from pimfast._parse.tables import CsvTable, is_label, name_columns, to_columns

if TYPE_CHECKING:
    import polars

_START_B = 2**16
# The first cell of a row that the general reader may leave out.
_NO_DATA = r"(?i)^\s*(#|sep=|```|(grand )?totals?:?\s*$)|^\s+$"


class DistinctCells(NamedTuple):
    """A table with a column's cells, and for each row of the file the number of its cell there."""

    table: CsvTable
    rows: NDArray[Any]


class LargeTable(NamedTuple):
    columns: Mapping[str, NDArray[Any] | DistinctCells]
    lines: NDArray[Any]


def split_if_large(data: bytes, file: str, categories: Categories) -> LargeTable | None:
    """Return None for a small file, and for one that needs a closer look."""
    is_large = next(itertools.islice(re.finditer(b"\n", data), LEAST_ROWS, None), None)
    if is_large and can_use_polars():
        with suppress(InputError, _Irregular):
            return _Splitter(data, file, categories).table()
    return None


class _Irregular(Exception):
    """Polars may have read some row in another way than the general reader would."""


def _require(holds: object) -> None:
    if not holds:
        raise _Irregular


class _Splitter:
    def __init__(self, data: bytes, file: str, categories: Categories) -> None:
        self._data, self._file, self._categories = data, file, categories
        start = data[: data.rfind(b"\n", 0, _START_B) + 1].decode()
        self._delimiter, self._has_quotes = find_delimiter(start, file), b'"' in data
        self._header, self._first_rows = split_start(start, self._delimiter, categories, file)
        self._positions = name_columns(self._header, self._first_rows, categories, file)
        _require(self._delimiter.isascii() and not re.search("\r(?!\n)", start))
        _require(all("\n" not in cell for cell in self._header.cells))

    def table(self) -> LargeTable:
        frame, lines = self._without_blank_rows(self._frame())
        first = frame.to_series(0)
        _require(
            first.dtype.is_numeric() or not first.unique().cast(str).str.contains(_NO_DATA).any()
        )
        columns: dict[str, NDArray[Any] | DistinctCells] = {}
        texts, first_lines, rows = dict[str, list[str]](), {}, {}
        for name, position in self._positions.items():
            series = frame.drop_in_place(str(position))
            if (numbers := _as_numbers(series, self._is_label(name))) is not None:
                columns[name] = numbers
            else:
                texts[name], firsts, rows[name] = self._distinct(series, position)
                first_lines[name] = lines[firsts]
        cells = {n: normalised_cells(own) for n, own in texts.items() if not self._is_label(n)}
        meanings = to_columns(cells, self._delimiter, self._categories, self._file, lambda _: "")
        for name, own in texts.items():
            column = {name: meanings[name]} if name in meanings else {}
            table = CsvTable(self._file, column, first_lines[name], {name: own})
            columns[name] = DistinctCells(table, rows[name])
        return LargeTable({name: columns[name] for name in self._positions}, lines)

    def _is_label(self, name: str) -> bool:
        return is_label(name) and name not in self._categories

    def _frame(self) -> "polars.DataFrame":
        """Read each column in the type that its first rows suggest, or a wider one, or as text."""
        import polars

        guesses = {n: self._types_of(name, self._first_rows) for name, n in self._positions.items()}
        narrow, wide = ({n: both[k] for n, both in guesses.items()} for k in (0, 1))
        for types in (narrow, wide, {}):
            with suppress(polars.exceptions.PolarsError):
                return polars.read_csv(
                    self._data,
                    has_header=False,
                    skip_lines=self._header.line,
                    separator=self._delimiter,
                    schema={
                        str(n): types.get(n, polars.String) for n in range(len(self._header.cells))
                    },
                )
        raise _Irregular

    def _types_of(self, name: str, rows: Sequence[TableRow]) -> tuple[Any, Any]:
        """Return a narrow and a wide type for a column."""
        import polars

        cells = [row.cells[self._positions[name]] for row in rows]
        words = self._categories.get(name)
        if words and set(cells) <= set(words):
            return polars.Enum(words), polars.String
        if words is None or words:
            return polars.String, polars.String
        if re.fullmatch(r"[-0-9]*", "".join(cells)):
            are_short = max(map(len, cells), default=0) < 10
            return (polars.Int32 if are_short else polars.Int64), polars.Int64
        # Only then can no other cell make the point a separator of thousands.
        is_decimal = self._delimiter == "," and not self._has_quotes
        are_plain = is_decimal and re.fullmatch(r"[-+.0-9e]*", "".join(cells))
        return (polars.Float64 if are_plain else polars.String,) * 2

    def _without_blank_rows(
        self, frame: "polars.DataFrame"
    ) -> tuple["polars.DataFrame", NDArray[Any]]:
        """Return the rows and their lines. Polars fills a short row up, so count its cells."""
        import polars

        data, first = self._data, self._header.line + 1
        lines = np.arange(first, first + len(frame), dtype=np.min_scalar_type(first + len(frame)))
        n_gaps, width = frame.null_count().row(0), max(self._positions.values()) + 1
        _require(all(n == len(frame) for n in n_gaps[width:]))
        if all(n_gaps):
            is_filled = frame.select(polars.any_horizontal(polars.all().is_not_null())).to_series()
            frame, lines = frame.filter(is_filled), lines[is_filled.to_numpy()]
        if frame.to_series(width - 1).has_nulls():
            *_, above = itertools.islice(re.finditer(b"\n", data), self._header.line)
            n_delimiters = data.count(self._delimiter.encode(), above.end())
            _require(n_delimiters == len(frame) * (frame.width - 1))
        return frame, lines

    def _distinct(
        self, series: "polars.Series", position: int
    ) -> tuple[list[str], NDArray[Any], NDArray[Any]]:
        """Return a column's distinct texts, the first row of each, and the number of each row's."""
        import polars

        if isinstance(series.dtype, polars.Enum) and not series.has_nulls():
            # These are the model's own words, so no message will name their rows.
            words = series.dtype.categories.to_list()
            return words, np.zeros(len(words), dtype=np.intp), series.to_physical().to_numpy()
        series = series.cast(str).fill_null("")
        distinct = series.gather(firsts := series.arg_unique())
        # The general reader keeps spaces within quotes, and counts the lines within them.
        unusual = r'[\r\n]|^\s+"' + (r"|^\s|\s$" if self._has_quotes else "")
        _require(not distinct.str.contains(unusual).any())
        texts: list[str] = [text.strip() for text in distinct.to_list()]
        _require(self._header.verbatim[position] not in texts)
        if len(distinct) == len(series):
            return texts, firsts.to_numpy(), firsts.to_numpy()
        return texts, firsts.to_numpy(), series.cast(polars.Enum(distinct)).to_physical().to_numpy()


def _as_numbers(series: "polars.Series", is_label: bool) -> NDArray[Any] | None:
    """Return a column of numbers, or of labels that are integers with no digit to lose."""
    import polars

    if series.dtype == polars.String:
        if not is_label or series.has_nulls():
            return None
        whole = series.cast(polars.Int64, strict=False)
        return whole.to_numpy() if whole.cast(polars.String).equals(series) else None
    return series.to_numpy() if series.dtype.is_numeric() else None
