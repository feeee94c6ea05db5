"""Writing many rows as CSV with Polars, in the form that `tables.write_csv` gives a few."""

import codecs
import csv
import io
import os
import platform
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, TextIO

import numpy as np
from numpy.typing import NDArray

from pimfast._io.coded import Coded, TableColumns
from pimfast._io.escaping import spreadsheet_safe
from pimfast._io.tables import write_csv

if TYPE_CHECKING:
    import polars

# Python reads or writes so many rows in the time that importing Polars takes.
LEAST_ROWS = 10_000
_ROWS_AT_ONCE = 2**18
_MAY_NEED_ESCAPING = r'^[-=+@\t]|[",\r\n]'
_forks_with_polars: list[None] = []
os.register_at_fork(
    after_in_child=lambda: _forks_with_polars.append(None) if "polars" in sys.modules else None
)


def can_use_polars() -> bool:
    """Its usual build needs AVX2, and after a fork it would wait for its threads for ever."""
    simd = np.show_config(mode="dicts").get("SIMD Extensions", {})
    has_avx2 = not {"AVX2", "X86_V3"}.isdisjoint(
        [*simd.get("baseline", ()), *simd.get("found", ())]
    )
    return (has_avx2 or platform.machine() != "x86_64") and not _forks_with_polars


def write_columns(file: TextIO, chunks: Iterable[TableColumns]) -> None:
    """Write a header, and the rows of one chunk or more."""
    for number, chunk in enumerate(chunks):
        header, n_rows = None if number else chunk, len(next(iter(chunk.values()), ()))
        if n_rows < LEAST_ROWS or len(chunk) < 2 or not can_use_polars():
            write_csv(file, header, zip(*(c.tolist() for c in chunk.values()), strict=True))
            continue
        import polars

        write_csv(file, header, ())
        file.flush()
        # Polars would report a closed pipe as an error of its own, so only a file is left to it.
        is_file = isinstance(file, io.TextIOWrapper) and file.seekable()
        binary = file.buffer if is_file and codecs.lookup(file.encoding).name == "utf-8" else None
        for first in range(0, n_rows, _ROWS_AT_ONCE):
            parts = (column[first : first + _ROWS_AT_ONCE] for column in chunk.values())
            frame = polars.DataFrame({str(n): _as_series(part) for n, part in enumerate(parts)})
            text = frame.write_csv(
                binary, include_header=False, quote_style="never", null_value="nan"
            )
            file.write(text or "")


def _as_series(column: NDArray[Any] | Coded) -> "polars.Series":
    import polars

    if isinstance(column, Coded):
        return _as_text(list(column.values)).gather(column.codes)
    if column.dtype.kind == "b":
        return _as_text([False, True]).gather(column.view(np.uint8))
    if column.dtype.kind == "f":
        return polars.Series(column.astype(np.float64, copy=False), nan_to_null=True)
    return polars.Series(column) if column.dtype.kind in "iu" else _as_text(column.tolist())


def _as_text(cells: list[Any]) -> "polars.Series":
    import polars

    are_text = set(map(type, cells)) == {str}
    texts = polars.Series(cells if are_text else ["" if c is None else str(c) for c in cells])
    rows = texts.str.contains(_MAY_NEED_ESCAPING).arg_true()
    return texts.scatter(rows, [_escaped(cells[row]) for row in rows]) if len(rows) else texts


def _escaped(cell: object) -> str:
    csv.writer(text := io.StringIO(), lineterminator="\n").writerow([spreadsheet_safe(cell)])
    return text.getvalue()[:-1]
