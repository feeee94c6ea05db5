"""From the bytes of a CSV file to its header and rows of cells."""

import csv
import io
import itertools
import math
import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from pimfast._errors import InputError, warn
from pimfast._io.streams import decode_table
from pimfast._io.units import differ_in_unit
from pimfast._parse._native import MAX_LINE_BYTES
from pimfast._parse.cells import decimal_marks_of

MAX_TABLE_B = 256 * 2**20
_DELIMITERS = ",;\t|\uff0c\uff1b"
_ROWS_SEARCHED = 50
_CHARACTERS_SEARCHED = 2**16
_COLOUR_CODE = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_QUOTED = re.compile(r'"((?:[^"]|"")*+)"')
# Full-width characters become ASCII, and invisible ones are dropped.
_TO_PLAIN: dict[int, int | None] = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}
_TO_PLAIN |= dict.fromkeys((0x200B, 0x2060, 0xFEFF))
_END = "\0"


class TableRow(NamedTuple):
    line: int
    # The cells as they are read, and as labels keep them.
    cells: list[str]
    verbatim: list[str]

    @property
    def is_comment(self) -> bool:
        return self.cells[0].startswith("# ") or (
            self.cells[0].startswith("#") and not any(self.cells[1:])
        )


def read_all(chunks: Iterable[bytes], file: str, limit_B: float = MAX_TABLE_B) -> bytes:
    data, line_start = io.BytesIO(), 0
    for chunk in chunks:
        first_end = chunk.find(b"\n")
        if data.tell() - line_start + (len(chunk) if first_end < 0 else first_end) > MAX_LINE_BYTES:
            line = data.getvalue().count(b"\n") + 1
            raise InputError(
                f"{file}:{line}: the line is longer than the limit of {MAX_LINE_BYTES} bytes; "
                "is this a CSV file?"
            )
        if first_end >= 0:
            line_start = data.tell() + chunk.rfind(b"\n") + 1
        data.write(chunk)
        if data.tell() > limit_B:
            raise InputError(f"{file}: is beyond the limit of {limit_B / 2**20:.0f} MiB; split it")
    return data.getvalue()


def as_plain_utf8(data: bytes, file: str) -> bytes:
    """Return a file's text without colour codes. Most files are that already."""
    if data.isascii() and b"\0" not in data and b"\x1b" not in data:
        return data
    text = decode_table(data)
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(f"{file}:{line}: holds a NUL byte; save the file as text, in CSV form")
    return _COLOUR_CODE.sub("", text).lstrip("\ufeff").encode()


def find_delimiter(text: str, file: str) -> str:
    """Choose the delimiter that gives the most headings over a row that it also splits."""
    start = text[:_CHARACTERS_SEARCHED]

    def headings(delimiter: str) -> int:
        rows = list(itertools.islice(_split(start, delimiter, file), _ROWS_SEARCHED))
        pairs = itertools.pairwise(rows + rows[-1:])
        return max((_count_headings(a) for a, b in pairs if len(b.cells) > 1), default=0)

    best = max(_DELIMITERS, key=headings)
    if headings(best) > 1:
        return best
    # The header is missing or has one heading. A comma that it lacks is then part of a number.
    lines = [line for line in start.splitlines()[:_ROWS_SEARCHED] if line.strip()]
    return next((mark for mark in ";," if all(mark in line for line in lines)), "\t")


def split_table(
    text: str, delimiter: str, known: Collection[str], file: str
) -> tuple[TableRow, list[TableRow]]:
    """Return the header, and the rows of values below it."""
    *rows, last = _split(f"{text}\n{_END}", delimiter, file)
    if last.cells != [_END]:
        raise InputError(f"{file}:{last.line}: a quote is never closed; close or remove it")
    if not rows:
        raise InputError(f"{file}: is empty; expected a header row and rows of values")
    first = _find_header(rows[:_ROWS_SEARCHED], known, file)
    header = rows[first]
    body = [row for row in rows[first + 1 :] if row.cells != header.cells]
    body = _without_comments(header, body, known)
    if body and re.fullmatch(r"(?i)(grand )?totals?:?", body[-1].cells[0]) and _adds_up(body):
        warn(f"{file}:{body.pop().line}: the row of totals is left out")
    if not body:
        raise InputError(f"{file}:{header.line}: no rows follow the header; add at least one")
    return header, body


def split_start(
    start: str, delimiter: str, known: Collection[str], file: str
) -> tuple[TableRow, list[TableRow]]:
    """Return the header and a few rows below it, from the start of a long file."""
    rows = list(itertools.islice(_split(start, delimiter, file), _ROWS_SEARCHED))
    if not rows:
        raise InputError(f"{file}: begins with no row")
    first = _find_header(rows, known, file)
    return rows[first], rows[first + 1 :]


def normalised_cells(cells: Iterable[str]) -> list[str]:
    """Return cells without the variants of characters that mean the same."""
    return [
        cell if cell.isascii() else unicodedata.normalize("NFC", cell).translate(_TO_PLAIN).strip()
        for cell in cells
    ]


def _without_comments(
    header: TableRow, body: list[TableRow], known: Collection[str]
) -> list[TableRow]:
    """Drop the rows that begin with # and cannot be data. A label may begin with it too."""
    plain = [row for row in body if not row.is_comment]
    if len(plain) == len(body):
        return body
    are_numbers = [bool(decimal_marks_of(cell)) for cell in plain[0].cells] if plain else [False]
    # A row whose first cell must be a number was commented out.
    if are_numbers[0] and match_name(header.cells[0], known) in known:
        return plain

    def is_data(row: TableRow) -> bool:
        has_numbers = any(map(decimal_marks_of, row.cells[1:])) or not any(are_numbers[1:])
        return len(row.cells) == len(header.cells) and any(row.cells[1:]) and has_numbers

    return [row for row in body if not row.is_comment or is_data(row)]


def _adds_up(body: Sequence[TableRow]) -> bool:
    """Tell a row of totals from a workload that is called "total": it has a gap or a sum."""
    for *cells, last in zip(*(row.cells[1:] for row in body), strict=False):
        try:
            if not last or math.isclose(
                sum(map(float, filter(None, cells))), float(last), rel_tol=1e-3
            ):
                return True
        except ValueError:
            if decimal_marks_of(last):
                return True  # The sum cannot be checked before the decimal mark is known.
    return len(body[-1].cells) < max(len(body[0].cells), 2)


def match_name(heading: str, known: Collection[str]) -> str:
    """Return the known name that a heading stands for, or else the heading with `_` for spaces."""
    if heading in known:
        return heading
    alike = [name for name in known if _fold(name) == _fold(heading)]
    matches = {name for name in alike if not differ_in_unit(heading, name)}
    return matches.pop() if len(matches) == 1 else "_".join(heading.removeprefix("# ").split())


def check_unit(heading: str, known: Collection[str], where: str) -> None:
    """Refuse a heading that would be a known name, if MJ were mJ."""
    alike = [name for name in known if _fold(name) == _fold(heading)]
    if alike and all(differ_in_unit(heading, name) for name in alike):
        raise InputError(
            f"{where}: the unit of {heading!r} is not that of {alike[0]}, though they differ only "
            f"in case; convert the values if need be, and name the column {alike[0]}"
        )


def _fold(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold().replace("\u03bc", "u"))


def _split(text: str, delimiter: str, file: str) -> Iterator[TableRow]:
    """Yield the rows that are not empty, each with the line on which it begins."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    line, is_ascii = 1, text.isascii()
    # Spaces around a cell are padding, unless they stand within its quotes.
    padded = {found.replace('""', '"') for found in _QUOTED.findall(text) if found != found.strip()}
    try:
        for written in reader:
            cells = verbatim = [cell.strip() for cell in written]
            if padded:
                verbatim = [cell if cell in padded else cell.strip() for cell in written]
            if not is_ascii:
                cells = normalised_cells(cells)
            if any(cells[1:]) or (any(cells) and not cells[0].startswith(("sep=", "```"))):
                yield TableRow(line, cells, verbatim)
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{file}:{line}: {error}; is a quote left open?") from error


def _count_headings(row: TableRow) -> int:
    """Count the filled cells of a row, unless there is a number among them."""
    filled = [cell for cell in row.cells if cell]
    return 0 if any(map(decimal_marks_of, filled)) else len(filled)


def _find_header(rows: Sequence[TableRow], known: Collection[str], file: str) -> int:
    """Find the row with the most known names, or else cells, above the first row of numbers."""
    widest = max((sum(map(bool, row.cells)) for row in rows if not row.is_comment), default=0)
    scores = []
    for row in rows:
        headings = _count_headings(row)
        if not headings and sum(map(bool, row.cells)) == widest and not row.is_comment:
            break
        known_names = sum(match_name(cell, known) in known for cell in row.cells) if headings else 0
        scores.append((known_names, min(headings, widest), not row.is_comment))
    if not any(headings for _, headings, _ in scores):
        raise InputError(
            f"{file}:{rows[0].line}: found no header; add a row that names the columns"
        )
    if widest == 1 and len(scores) < len(rows) and max(scores)[0] == 0:
        return len(scores) - 1  # A title looks like the heading of a single column.
    return scores.index(max(scores))
