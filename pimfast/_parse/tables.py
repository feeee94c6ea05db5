"""The one CSV reader: for calls, workloads and totals, as people and spreadsheets save them."""

import contextlib
import math
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from pimfast._columns.categories import category_words
from pimfast._errors import InputError, suggest, warn
from pimfast._io.escaping import spreadsheet_safe
from pimfast._io.streams import display_name, read_chunks
from pimfast._io.types import StrPath, Value
from pimfast._io.units import parse_value
from pimfast._parse.cells import find_decimal_mark, parse_cell
from pimfast._parse.rows import (
    TableRow,
    as_plain_utf8,
    check_unit,
    find_delimiter,
    match_name,
    read_all,
    split_table,
)
from pimfast._parse.traces import Column

_TRUTHS = {"true": 1.0, "false": 0.0, "none": math.nan}


@dataclass(frozen=True, eq=False)
class CsvTable(Mapping[str, Column]):
    """Columns by name. `lines` holds each row's line in the file."""

    file: str
    columns: Mapping[str, Column]
    lines: NDArray[np.int64]
    # The cells of each column as they were written.
    texts: Mapping[str, Sequence[str]]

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

    def renamed(self, names: Mapping[str, str]) -> "CsvTable":
        columns = {names.get(name, name): column for name, column in self.columns.items()}
        texts = {names.get(name, name): cells for name, cells in self.texts.items()}
        return replace(self, columns=columns, texts=texts)

    def labels(self, name: str) -> list[Value | None]:
        """Return a column with every digit and character. Plain integers stay numbers."""
        texts = self.texts[name]
        are_integers = all(re.fullmatch(r"(?a)(0|-?[1-9]\d{0,99})?", text) for text in texts)
        return [(int(text) if are_integers else text) if text else None for text in texts]

    def numbers_if_all(self, name: str) -> Column:
        """Return a column with True and False as 1 and 0, if it then holds no words."""
        column = self.require(name)
        meanings = [_TRUTHS.get(word.lower(), parse_cell(word, ".")) for word in column.words]
        if not meanings or any(isinstance(meaning, str) for meaning in meanings):
            return column
        codes = np.nan_to_num(column.values, nan=-1).astype(np.intp)
        return Column(np.array([*meanings, math.nan])[codes])

    def numbers(self, name: str) -> NDArray[np.float64]:
        """Return a column that must exist and hold no words. Empty cells are NaN."""
        column = self.numbers_if_all(name)
        for row, cell in enumerate(column.tolist() if column.words else ()):
            is_word = isinstance(cell, str) and isinstance(parse_cell(cell, "."), str)
            if is_word and str(cell).lower() not in _TRUTHS:
                raise InputError(
                    f"{self.where(row)}: {name} must be a number, got {cell!r}; write it like "
                    f"4096, 12.5, 1e6 or 64Mi{'' if row else ', or remove a row of units'}"
                )
        return column.values

    def parameter_cells(self, name: str, words: Sequence[str]) -> list[Value | None]:
        """Return a column of numbers, or of a model's `words` or their codes. A gap is None."""
        if not words:
            return Column(self.numbers(name)).tolist()
        # pimfast's own CSV files put an apostrophe before a word such as -O2.
        meanings = {spreadsheet_safe(word): word for word in words} | {w: w for w in words}
        cells = self[name].tolist()
        for row, (text, cell) in enumerate(zip(self.texts[name], cells, strict=True)):
            try:
                if text not in meanings and cell is not None:
                    given = cell if cell in words else parse_value(str(cell))
                    meanings[text] = category_words(name, given, words).item()
            except InputError as error:
                raise InputError(f"{self.where(row)}: {error}") from None
            cells[row] = meanings.get(text)
        return cells


def read_table(path: StrPath, *, known: Collection[str] = ()) -> CsvTable:
    """Read a CSV file. A header that is a `known` name but for case or spaces gets that name."""
    return parse_table(read_chunks(path), display_name(path), known=known)


def parse_table(chunks: Iterable[bytes], file: str, *, known: Collection[str] = ()) -> CsvTable:
    return table_of_text(as_plain_utf8(read_all(chunks, file), file).decode(), file, known)


def table_of_text(text: str, file: str, known: Collection[str]) -> CsvTable:
    delimiter = find_delimiter(text, file)
    header, body = split_table(text, delimiter, known, file)
    positions = name_columns(header, body, known, file)
    cells = {name: [row.cells[n] for row in body] for name, n in positions.items()}

    def where(cell: str) -> str:
        return f"{file}:{next(row.line for row in body if cell in row.cells)}"

    columns = to_columns(cells, delimiter, known, file, where)
    texts = {name: [row.verbatim[n] for row in body] for name, n in positions.items()}
    return CsvTable(file, columns, np.array([row.line for row in body], dtype=np.int64), texts)


def to_columns(
    cells: Mapping[str, Sequence[str]],
    delimiter: str,
    known: Collection[str],
    file: str,
    where: Callable[[str], str],
) -> dict[str, Column]:
    """Read cells as numbers or words. `where` tells where a cell stands."""
    mark = "."
    if delimiter == ";" or any("," in "".join(column) for column in cells.values()):
        distinct = (
            cell for n in cells if n in known or not is_label(n) for cell in dict.fromkeys(cells[n])
        )
        mark = find_decimal_mark(distinct, delimiter, where)
    columns = {name: _to_column(texts, mark) for name, texts in cells.items()}
    for name, column in columns.items():
        if not is_label(name) and (pair := _near_duplicates(column.words)):
            warn(f"{file}: {name} holds both {pair[0]!r} and {pair[1]!r}, which count as different")
    return columns


def is_label(name: object) -> bool:
    """Tell whether a column is named as one that only tells rows apart."""
    pattern = r"(?i)(\w+_)?id|index|name|label|Unnamed: 0|__index_level_\d+__"
    return bool(re.fullmatch(pattern, str(name)))


def name_columns(
    header: TableRow, body: Sequence[TableRow], known: Collection[str], file: str
) -> dict[str, int]:
    named = {i: match_name(heading, known) for i, heading in enumerate(header.cells) if heading}
    for heading in filter(None, header.cells):
        check_unit(heading, known, f"{file}:{header.line}")
    width = max(named) + 1
    for line, cells, _ in body:
        if len(cells) < width or any(cells[width:]):
            raise InputError(
                f"{file}:{line}: expected {width} cells, like the header on line {header.line}, "
                f"got {len(cells)}; is the row cut short, or does a value need quotes?"
            )
    columns: dict[str, int] = {}
    for index, name in named.items():
        if name in columns:
            raise InputError(f"{file}:{header.line}: two columns are named {name!r}; rename one")
        columns[name] = index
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
