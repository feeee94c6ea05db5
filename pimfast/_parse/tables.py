"""The one CSV reader: for calls, workloads and totals, as people and spreadsheets save them."""

import csv
import io
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pimfast._errors import InputError, suggest
from pimfast._files import StrPath
from pimfast._parse._native import MAX_LINE_BYTES
from pimfast._parse.cells import decimal_marks_of, first_with_marks, parse_cell
from pimfast._parse.streams import display_name, read_chunks
from pimfast._parse.traces import Column

MAX_TABLE_B = 256 * 2**20
_DELIMITERS = ",;\t|"
_ROWS_SEARCHED = 50

# The line on which a row ends, and its cells.
_Row = tuple[int, list[str]]


@dataclass(frozen=True, eq=False)
class Table(Mapping[str, Column]):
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
                    f"{self.where(row)}: {name} must be a number, got {cell!r}; "
                    "write it like 4096, 12.5, 1e6 or 64Mi"
                )
        return column.values


def read_table(path: StrPath, *, known: Collection[str] = ()) -> Table:
    """Read a CSV file. A header that is a `known` name but for case or spaces gets that name."""
    return parse_table(read_chunks(path), display_name(path), known=known)


def parse_table(chunks: Iterable[bytes], file: str, *, known: Collection[str] = ()) -> Table:
    text = _decode(chunks, file)
    delimiter = _find_delimiter(text, file)
    rows = list(_split(text, delimiter, file))
    if not rows:
        raise InputError(f"{file}: is empty; expected a header row and rows of values")
    first = _find_header(rows[:_ROWS_SEARCHED], known, file)
    header, body = rows[first], [row for row in rows[first + 1 :] if row[1] != rows[first][1]]
    if not body:
        raise InputError(f"{file}:{header[0]}: no rows follow the header; add at least one")
    cells = _name_columns(header, body, known, file)
    mark = _find_decimal_mark(cells, body, delimiter, file)
    columns = {name: _to_column(texts, mark) for name, texts in cells.items()}
    return Table(file, columns, np.array([line for line, _ in body], dtype=np.int64))


def match_name(header: str, known: Collection[str]) -> str:
    """Return the known name that a header stands for, or else the header with `_` for spaces."""
    matches = [name for name in known if _fold(name) == _fold(header)]
    if len(matches) == 1:
        return matches[0]
    return "_".join(header.split())


def _fold(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold().replace("\u03bc", "u"))


def _decode(chunks: Iterable[bytes], file: str) -> str:
    data = bytearray()
    line_start = 0
    for chunk in chunks:
        first_end = chunk.find(b"\n")
        if len(data) - line_start + (len(chunk) if first_end < 0 else first_end) > MAX_LINE_BYTES:
            line = data.count(b"\n") + 1
            raise InputError(
                f"{file}:{line}: the line is longer than the limit of {MAX_LINE_BYTES} bytes; "
                "is this a CSV file?"
            )
        if first_end >= 0:
            line_start = len(data) + chunk.rfind(b"\n") + 1
        data += chunk
        if len(data) > MAX_TABLE_B:
            raise InputError(f"{file}: is beyond the limit of {MAX_TABLE_B >> 20} MiB; split it")
    if b"\0" in data:
        raise InputError(f"{file}: holds binary data; save it as CSV")
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data.decode("cp1252", "replace")


def _split(text: str, delimiter: str, file: str) -> Iterator[_Row]:
    """Yield the rows that are neither empty nor comments."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            cells = [cell.strip() for cell in cells]
            if any(cells) and not cells[0].startswith(("# ", "sep=")):
                yield reader.line_num, cells
    except csv.Error as error:
        raise InputError(f"{file}:{reader.line_num}: {error}; is a quote left open?") from error


def _find_delimiter(text: str, file: str) -> str:
    """Choose the delimiter that gives the most headings over a row of the same length."""

    def headings(delimiter: str) -> int:
        rows = [cells for _, cells in _split(text[: 2**16], delimiter, file)][:_ROWS_SEARCHED]
        return max(
            (
                _count_headings(row)
                for row, below in zip(rows, [*rows[1:], rows[-1]], strict=True)
                if len(below) > 1
            )
            if rows
            else (),
            default=0,
        )

    best = max(_DELIMITERS, key=headings)
    # In a single column, a comma can only be part of a number.
    return best if headings(best) > 1 or text.count(",\n") + text.count(",\r") else ";"


def _count_headings(cells: Sequence[str]) -> int:
    """Count the filled cells of a row, unless there is a number among them."""
    filled = [cell for cell in cells if cell]
    return 0 if any(map(decimal_marks_of, filled)) else len(filled)


def _find_header(rows: Sequence[_Row], known: Collection[str], file: str) -> int:
    """Return the row with the most known names, or else the fullest, above the first numbers."""
    widest = max(sum(map(bool, cells)) for _, cells in rows)
    scores = []
    for _, cells in rows:
        headings = _count_headings(cells)
        if not headings and sum(map(bool, cells)) == widest:
            break
        known_names = sum(match_name(cell, known) in known for cell in cells) if headings else 0
        scores.append((known_names, headings))
    if not any(headings for _, headings in scores):
        raise InputError(f"{file}:{rows[0][0]}: found no header; name the columns in the first row")
    if widest == 1 and len(scores) < len(rows) and max(scores)[0] == 0:
        return len(scores) - 1
    return scores.index(max(scores))


def _name_columns(
    header: _Row, body: Sequence[_Row], known: Collection[str], file: str
) -> dict[str, list[str]]:
    header_line, headings = header
    named = {i: match_name(heading, known) for i, heading in enumerate(headings) if heading}
    width = max(named) + 1
    for line, cells in body:
        if len(cells) < width or any(cells[width:]):
            raise InputError(
                f"{file}:{line}: the row has {len(cells)} cells, but the header on line "
                f"{header_line} has {width}; is it cut short, or does a value need quotes?"
            )
    columns: dict[str, list[str]] = {}
    for index, name in named.items():
        if name in columns:
            raise InputError(f"{file}:{header_line}: two columns are named {name!r}; rename one")
        columns[name] = [cells[index] for _, cells in body]
    return columns


def _find_decimal_mark(
    columns: Mapping[str, list[str]], body: Sequence[_Row], delimiter: str, file: str
) -> str:
    found = first_with_marks(cell for cells in columns.values() for cell in dict.fromkeys(cells))

    def where(cell: str) -> str:
        return f"{file}:{next(line for line, cells in body if cell in cells)}"

    if "." in found and "," in found:
        raise InputError(
            f"{where(found[','])}: {found[',']!r} has a decimal comma, but {found['.']!r} has a "
            "decimal point; use one of them throughout"
        )
    if "." in found or "," in found:
        return "." if "." in found else ","
    doubtful = found.get(".,", "")
    if not doubtful or delimiter == "," or (delimiter != ";" and "." in doubtful):
        return "."
    raise InputError(
        f"{where(doubtful)}: {doubtful!r} may be a fraction or have a thousands separator; "
        "save the file with commas between cells, decimal points and no thousands separators"
    )


def _to_column(cells: Sequence[str], decimal_mark: str) -> Column:
    values = {cell: parse_cell(cell, decimal_mark) for cell in set(cells)}
    return Column.of([values[cell] for cell in cells])
