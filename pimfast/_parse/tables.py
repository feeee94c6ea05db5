"""The one CSV reader: for calls, workloads and totals, as people and spreadsheets save them."""

import contextlib
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pimfast._errors import InputError, suggest, warn
from pimfast._io.streams import display_name, read_chunks
from pimfast._io.types import StrPath, Value
from pimfast._model.categories import checked_word
from pimfast._parse.cells import find_decimal_mark, parse_cell
from pimfast._parse.rows import Row, check_unit, decode, find_delimiter, match_name, split_table
from pimfast._parse.traces import Column


@dataclass(frozen=True, eq=False)
class CsvTable(Mapping[str, Column]):
    """Columns by name. `lines` holds each row's line in the file."""

    file: str
    columns: Mapping[str, Column]
    lines: NDArray[np.int64]

    def __getitem__(self, name: str) -> Column:
        return self.columns[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.columns)

    def __len__(self) -> int:
        return len(self.columns)

    def where(self, row: int) -> str:
        """Return `FILE:LINE`, with which a message about that row begins."""
        return f"{self.file}:{self.lines[row]}"

    def require(self, name: str) -> Column:
        if name not in self.columns:
            raise InputError(f"{self.file}: has no column {name!r}; {suggest(name, self.columns)}")
        return self.columns[name]

    def numbers(self, name: str) -> NDArray[np.float64]:
        """Return a column that must exist and hold no words. Empty cells are NaN."""
        column = self.require(name)
        for row, cell in enumerate(column.tolist() if column.words else ()):
            if isinstance(cell, str) and isinstance(parse_cell(cell, "."), str):
                raise InputError(
                    f"{self.where(row)}: {name} must be a number, got {cell!r}; write it like "
                    f"4096, 12.5, 1e6 or 64Mi{'' if row else ', or remove a row of units'}"
                )
        return column.values

    def parameter_cells(self, name: str, words: Sequence[str]) -> list[Value | None]:
        """Return a column of numbers, or of a model's `words` or their codes. A gap is None."""
        if not words:
            self.numbers(name)
            return self[name].tolist()
        cells = self[name].tolist()
        meanings = {str(code): word for code, word in enumerate(words)} | {w: w for w in words}
        for row, cell in enumerate(cells):
            if cell is not None:
                try:
                    cells[row] = meanings.get(str(cell)) or checked_word(name, cell, words)
                except InputError as error:
                    raise InputError(f"{self.where(row)}: {error}") from None
        return cells


def read_table(path: StrPath, *, known: Collection[str] = ()) -> CsvTable:
    """Read a CSV file. A header that is a `known` name but for case or spaces gets that name."""
    return parse_table(read_chunks(path), display_name(path), known=known)


def parse_table(chunks: Iterable[bytes], file: str, *, known: Collection[str] = ()) -> CsvTable:
    text = decode(chunks, file)
    delimiter = find_delimiter(text, file)
    header, body = split_table(text, delimiter, known, file)
    cells = _name_columns(header, body, known, file)

    def where(cell: str) -> str:
        return f"{file}:{next(row.line for row in body if cell in row.cells)}"

    mark = "."
    if delimiter == ";" or any("," in "".join(column) for column in cells.values()):
        distinct = (cell for column in cells.values() for cell in dict.fromkeys(column))
        mark = find_decimal_mark(distinct, delimiter, where)
    columns = {name: _to_column(texts, mark) for name, texts in cells.items()}
    for name, column in columns.items():
        if pair := _near_duplicates(column.words):
            warn(f"{file}: {name} holds both {pair[0]!r} and {pair[1]!r}, which count as different")
    return CsvTable(file, columns, np.array([row.line for row in body], dtype=np.int64))


def _name_columns(
    header: Row, body: Sequence[Row], known: Collection[str], file: str
) -> dict[str, list[str]]:
    named = {i: match_name(heading, known) for i, heading in enumerate(header.cells) if heading}
    for heading in filter(None, header.cells):
        check_unit(heading, known, f"{file}:{header.line}")
    width = max(named) + 1
    for line, cells in body:
        if len(cells) < width or any(cells[width:]):
            raise InputError(
                f"{file}:{line}: expected {width} cells, like the header on line {header.line}, "
                f"got {len(cells)}; is the row cut short, or does a value need quotes?"
            )
    columns: dict[str, list[str]] = {}
    for index, name in named.items():
        if name in columns:
            raise InputError(f"{file}:{header.line}: two columns are named {name!r}; rename one")
        columns[name] = [cells[index] for _, cells in body]
    return columns


def _to_column(cells: Sequence[str], decimal_mark: str) -> Column:
    if decimal_mark == ".":
        with contextlib.suppress(ValueError):  # Plain numbers need no look at each cell.
            return Column(np.array(cells, dtype=np.float64))
    values = {cell: parse_cell(cell, decimal_mark) for cell in set(cells)}
    return Column.of([values[cell] for cell in cells])


def _near_duplicates(words: Iterable[str]) -> tuple[str, str] | None:
    """Find two words that differ only in case or in a full stop, which is mostly a slip."""
    seen: dict[str, str] = {}
    for word in words:
        if (first := seen.setdefault(word.casefold().rstrip("."), word)) != word:
            return first, word
    return None
