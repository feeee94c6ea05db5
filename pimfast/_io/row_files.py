"""Streaming rows to CSV and Parquet files."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from pimfast._errors import InputError
from pimfast._io.checks import checked_path
from pimfast._io.extras import require
from pimfast._io.files import atomic_path
from pimfast._io.frames import is_missing
from pimfast._io.tables import write_csv
from pimfast._io.types import NamedArrays, StrPath


def check_format(path: StrPath) -> str:
    suffix = Path(checked_path("the file to write", path)).suffix.lower()
    if suffix not in (".csv", ".parquet"):
        raise InputError(f"{path}: unknown table format; end the name in .csv or .parquet")
    if suffix == ".parquet":
        require("pyarrow.parquet", "tables")
    return suffix


def write_rows(
    path: StrPath,
    chunks: Iterable[NamedArrays],
    remarks: Mapping[str, Any],
    inputs: Iterable[Path] = (),
) -> None:
    """Write one chunk of rows or more. Parquet keeps the remarks as metadata."""
    suffix = check_format(path)
    with atomic_path(path, inputs) as temporary:
        remaining = iter(chunks)
        first = next(remaining)
        if suffix == ".csv":
            _write_csv(temporary, first, itertools.chain([first], remaining))
        else:
            _write_parquet(temporary, first, itertools.chain([first], remaining), remarks)


def _write_csv(path: Path, header: Iterable[str], chunks: Iterable[NamedArrays]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        tables = (
            zip(*(column.tolist() for column in chunk.values()), strict=True) for chunk in chunks
        )
        write_csv(file, header, itertools.chain.from_iterable(tables))


def _write_parquet(
    path: Path, first: NamedArrays, chunks: Iterable[NamedArrays], remarks: Mapping[str, Any]
) -> None:
    arrow, parquet = require("pyarrow", "tables"), require("pyarrow.parquet", "tables")
    types = {name: _as_arrow(column).type for name, column in first.items()}
    schema = arrow.schema(types, metadata={key: str(value) for key, value in remarks.items()})
    with path.open("wb") as file, parquet.ParquetWriter(file, schema) as writer:
        for chunk in chunks:
            columns = {name: _as_arrow(column) for name, column in chunk.items()}
            if (table := arrow.table(columns, schema=schema)).num_rows:
                writer.write_table(table)


def _as_arrow(column: NDArray[Any]) -> Any:
    """Keep the type that the cells of a label share. Otherwise, write them as text."""
    arrow = require("pyarrow", "tables")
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
