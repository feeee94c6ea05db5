"""Streaming rows to CSV and Parquet files."""

import itertools
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TextIO

import numpy as np
from numpy.typing import NDArray

from pimfast._errors import InputError
from pimfast._io.checks import checked_path
from pimfast._io.coded import Coded, TableColumns
from pimfast._io.extras import require
from pimfast._io.files import atomic_path
from pimfast._io.frames import is_missing
from pimfast._io.large_tables import write_columns
from pimfast._io.types import StrPath


def check_format(path: StrPath) -> str:
    suffix = Path(checked_path("the file to write", path)).suffix.lower()
    if suffix not in (".csv", ".parquet"):
        raise InputError(f"{path}: unknown table format; end the name in .csv or .parquet")
    if suffix == ".parquet":
        require("pyarrow.parquet", "tables")
    return suffix


def write_rows(
    path: StrPath,
    chunks: Iterable[TableColumns],
    remarks: Mapping[str, Any],
    inputs: Iterable[Path] = (),
) -> None:
    """Write one chunk of rows or more. Parquet keeps the remarks as metadata."""
    suffix = check_format(path)
    with atomic_path(path, inputs) as temporary:
        if suffix == ".csv":
            with temporary.open("w", encoding="utf-8", newline="") as file:
                write_columns(file, _written_meanwhile(file, chunks))
        else:
            _write_parquet(temporary, iter(chunks), remarks)


def _written_meanwhile(file: TextIO, chunks: Iterable[TableColumns]) -> Iterator[TableColumns]:
    """Let the disk take each chunk while the next is made, so that the last wait is short."""
    for chunk in chunks:
        yield chunk
        with suppress(AttributeError, OSError):  # Not every system or file has this advice.
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def _write_parquet(path: Path, chunks: Iterator[TableColumns], remarks: Mapping[str, Any]) -> None:
    arrow, parquet = require("pyarrow", "tables"), require("pyarrow.parquet", "tables")
    first = next(chunks)
    types = {name: _as_arrow(column).type for name, column in first.items()}
    schema = arrow.schema(types, metadata={key: str(value) for key, value in remarks.items()})
    with path.open("wb") as file, parquet.ParquetWriter(file, schema) as writer:
        for chunk in itertools.chain([first], chunks):
            columns = {name: _as_arrow(column) for name, column in chunk.items()}
            if (table := arrow.table(columns, schema=schema)).num_rows:
                writer.write_table(table)


def _as_arrow(column: NDArray[Any] | Coded) -> Any:
    """Keep the type that the cells of a label share. Otherwise, write them as text."""
    arrow = require("pyarrow", "tables")
    if isinstance(column, Coded):
        return _as_arrow(np.array(column.values, dtype=object)).take(column.codes)
    if column.dtype != object:
        return arrow.array(column)
    cells = [None if is_missing(cell) else cell for cell in column.tolist()]
    if len({type(cell) for cell in cells if cell is not None}) == 1:
        with suppress(OverflowError, arrow.ArrowException):
            return arrow.array(cells)
    return arrow.array([cell if cell is None else str(cell) for cell in cells], arrow.string())


def remarks(includes_kernel_time: bool, notes: Sequence[str]) -> dict[str, Any]:
    """Return a table's metadata, as a number and one text: netCDF has no truths or lists."""
    return {"includes_kernel_time": int(includes_kernel_time), "notes": " ".join(notes)}
