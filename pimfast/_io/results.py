"""What every result can do: become a dict or a data frame, print, and show in a notebook."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, is_dataclass
from itertools import chain, islice
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pimfast._errors import InputError, suggest
from pimfast._io.coded import TableColumns, as_objects
from pimfast._io.escaping import printable
from pimfast._io.extras import require
from pimfast._io.notes import Note, caveat_lines
from pimfast._io.tables import aligned_lines, html_table, html_text
from pimfast._io.units import format_number
from pimfast._limits import MAX_EXACT_INTEGER

if TYPE_CHECKING:
    import pandas

Row = Mapping[str, object]
_ROWS_SHOWN, _ROWS_AT_ONCE = 60, 4096


class TextTable(NamedTuple):
    header: Sequence[str]
    rows: Iterable[Sequence[str]]
    # `<` or `>` for each column; the rest go left.
    align: str = ""


# What a result prints: lines and tables.
Report = Iterable[str | TextTable]


class Result:
    """What every result is: it can be pickled, turned into a dict or a frame, and printed."""

    # A subclass is a dataclass. It gives `_rows` if it is a table, and may give a `_summary`, or
    # a whole `_report` of its own. The command line prints that report too.

    # The properties that `to_dict` gives beside the fields.
    _DERIVED: ClassVar[tuple[str, ...]] = ()

    def to_dict(self) -> dict[str, Any]:
        """Return every field, as nested dicts and lists of numbers and text."""
        assert is_dataclass(self)
        names = [field.name for field in fields(self) if not field.name.startswith("_")]
        return {name: plain_data(getattr(self, name)) for name in (*names, *self._DERIVED)}

    def to_pandas(self) -> "pandas.DataFrame":
        """Return the result's table as a data frame, with any notes in its `attrs`."""
        frame = data_frame(table_of(self._rows()).columns)
        frame.attrs["notes"] = " ".join(getattr(self, "notes", ()))
        return frame

    def __str__(self) -> str:
        return "\n".join(report_lines(_shortened(self._report(_ROWS_SHOWN + 1))))

    def _repr_html_(self) -> str:
        return "".join(
            f"<p>{html_text(part)}</p>" if isinstance(part, str) else html_table(*part[:2])
            for part in _shortened(self._report(_ROWS_SHOWN + 1))
            if part
        )

    def _rows(self) -> Iterable[Row]:
        return [flat_row(self.to_dict())]

    def _cell_text(self, cell: Any) -> str:
        return cell_text(cell)

    def _summary(self) -> str:
        return ""

    def _report(self, most_rows: int | None = None) -> Report:
        """Return the table, the summary and the caveats. It may leave out rows past `most_rows`."""
        rows = list(islice(self._rows(), most_rows))
        names = dict.fromkeys(name for row in rows for name in row if row[name] not in (None, ""))
        align = "".join("<" if isinstance(rows[0].get(name), str) else ">" for name in names)
        cells = ([self._cell_text(row.get(name)) for name in names] for row in rows)
        below = [*filter(None, [self._summary()]), *caveat_lines(getattr(self, "notes", ()))]
        return [TextTable(list(names), cells, align), *(["", *below] if below else [])]


def report_lines(report: Report) -> Iterator[str]:
    for part in report:
        yield from [printable(part)] if isinstance(part, str) else aligned_lines(*part)


def _shortened(report: Report) -> Report:
    for part in report:
        if isinstance(part, str):
            yield part
        elif rows := list(islice(part.rows, _ROWS_SHOWN + 1)):
            yield part._replace(rows=rows[:_ROWS_SHOWN])
            if len(rows) > _ROWS_SHOWN:
                yield f"The first {_ROWS_SHOWN} rows are shown."


@dataclass(frozen=True, repr=False)
class Table(Result):
    """Rows with named columns. It has a length, and iterating gives each row as a dict.

    Attributes:
        columns: The values of each column, by its name.
        notes: Sentences on what is left out, approximate or extrapolated.
    """

    columns: Mapping[str, Sequence[Any]]
    notes: tuple[Note, ...] = ()

    # A long table is held as arrays, and makes the lists of `columns` only when they are asked for.
    _arrays: ClassVar[TableColumns | None] = None

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            if name != "columns" or self._arrays is None:
                raise AttributeError(f"a table has no attribute {name!r}")
            lists = {name: column.tolist() for name, column in self._arrays.items()}
            return vars(self).setdefault("columns", lists)

    def __len__(self) -> int:
        return len(next(iter((self._arrays or self.columns).values()), ()))

    def __iter__(self) -> Iterator[dict[str, Any]]:
        if self._arrays is None:
            rows = zip(*self.columns.values(), strict=True)
            return (dict(zip(self.columns, row, strict=True)) for row in rows)
        arrays, parts = self._arrays.items(), range(0, len(self), _ROWS_AT_ONCE)
        return chain.from_iterable(
            Table({n: own[first : first + _ROWS_AT_ONCE].tolist() for n, own in arrays})
            for first in parts
        )

    def __getitem__(self, column: str) -> Sequence[Any]:
        if not isinstance(column, str) or column not in self.columns:
            raise InputError(f"the table has no column {column!r}; {suggest(column, self.columns)}")
        return self.columns[column]

    def __repr__(self) -> str:
        return str(self)

    def to_pandas(self) -> "pandas.DataFrame":
        """Return the table as a data frame, with any notes in its `attrs`."""
        if self._arrays is None:
            return super().to_pandas()
        arrays = {name: as_objects(column) for name, column in self._arrays.items()}
        # Users compute with the frame, and narrow integers would overflow.
        narrow = {n: a for n, a in arrays.items() if a.dtype.kind in "iu" and a.itemsize < 8}
        frame = data_frame(arrays | {name: own.astype(np.int64) for name, own in narrow.items()})
        frame.attrs["notes"] = " ".join(self.notes)
        return frame

    def _rows(self) -> Iterable[Row]:
        return iter(self)


def table_of_arrays(arrays: TableColumns, notes: tuple[Note, ...] = ()) -> Table:
    table = object.__new__(Table)
    vars(table).update(_arrays=arrays, notes=notes)
    return table


def arrays_of(rows: object) -> TableColumns | None:
    """Return the arrays of a table that is held as such."""
    return vars(rows).get("_arrays") if isinstance(rows, Table) else None


def table_of(rows: Iterable[Row]) -> Table:
    """Gather rows, with None where one lacks a column."""
    listed = list(rows)
    names = dict.fromkeys(name for row in listed for name in row)
    return Table({name: [row.get(name) for row in listed] for name in names})


def data_frame(columns: Mapping[str, Sequence[Any] | NDArray[Any]]) -> "pandas.DataFrame":
    """Make a pandas frame. Long ids beside gaps stay objects, since floats would round them."""
    pandas = require("pandas", "tables")

    def column(cells: Sequence[Any] | NDArray[Any]) -> Any:
        if isinstance(cells, np.ndarray) and cells.dtype != object:
            return cells
        inferred = pandas.Series(cells.tolist() if isinstance(cells, np.ndarray) else list(cells))
        is_rounded = inferred.dtype.kind == "f" and (inferred.abs() >= MAX_EXACT_INTEGER).any()
        return pandas.Series(list(cells), dtype=object) if is_rounded else inferred

    return pandas.DataFrame({name: column(cells) for name, cells in columns.items()})


def plain_data(value: object) -> Any:
    """Return a value as what JSON can hold."""
    if isinstance(value, Result):
        return value.to_dict()
    if is_dataclass(value):
        return {field.name: plain_data(getattr(value, field.name)) for field in fields(value)}
    if isinstance(value, Mapping):
        return {str(key): plain_data(item) for key, item in value.items()}
    if isinstance(value, np.ndarray | np.generic):
        return plain_data(value.tolist()) if value.dtype == object else value.tolist()
    if isinstance(value, list | tuple):
        return [plain_data(item) for item in value]
    return str(value) if isinstance(value, Note) else value


def flat_row(record: Mapping[str, object]) -> dict[str, object]:
    """Give the entries of nested mappings columns of their own, after the plain fields."""
    row = {name: value for name, value in record.items() if not isinstance(value, Mapping)}
    row.pop("notes", None)
    for outer, nested in record.items():
        if isinstance(nested, Mapping):
            for name, value in nested.items():
                if row.setdefault(name, value) != value:
                    row[f"{outer}.{name}"] = value
    return row


def cell_text(cell: object) -> str:
    """Write a value without separators, so that it can be typed again."""
    if isinstance(cell, list | tuple):
        return ", ".join(map(cell_text, cell))
    if isinstance(cell, float):
        return f"{cell:.1f}" if abs(cell) >= 1000 and cell % 1 > 0 else format_number(cell)
    return "" if cell is None else str(cell)
