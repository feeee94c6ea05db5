"""Streaming rows to CSV and Parquet files."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from pimfast._errors import InputError
from pimfast._io.checks import checked_path
from pimfast._io.extras import require
from pimfast._io.files import atomic_path
from pimfast._io.tables import write_csv
from pimfast._io.types import StrPath

Rows = Mapping[str, NDArray[Any]]


def check_format(path: StrPath) -> str:
    suffix = Path(checked_path("the file to write", path)).suffix.lower()
    if suffix not in (".csv", ".parquet"):
        raise InputError(f"{path}: unknown table format; end the name in .csv or .parquet")
    if suffix == ".parquet":
        require("pyarrow.parquet", "tables")
    return suffix


def write_rows(path: StrPath, chunks: Iterable[Rows], remarks: Mapping[str, Any]) -> None:
    """There is at least one chunk. Parquet keeps the remarks as metadata."""
    suffix = check_format(path)
    with atomic_path(path) as temporary:
        remaining = iter(chunks)
        first = next(remaining)
        if suffix == ".csv":
            _write_csv(temporary, first, itertools.chain([first], remaining))
        else:
            _write_parquet(temporary, first, itertools.chain([first], remaining), remarks)


def _write_csv(path: Path, header: Iterable[str], chunks: Iterable[Rows]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        tables = (
            zip(*(column.tolist() for column in chunk.values()), strict=True) for chunk in chunks
        )
        write_csv(file, header, itertools.chain.from_iterable(tables))


def _write_parquet(
    path: Path, first: Rows, chunks: Iterable[Rows], remarks: Mapping[str, Any]
) -> None:
    arrow, parquet = require("pyarrow", "tables"), require("pyarrow.parquet", "tables")
    types = {
        name: arrow.string() if column.dtype == object else arrow.from_numpy_dtype(column.dtype)
        for name, column in first.items()
    }
    schema = arrow.schema(types, metadata={key: str(value) for key, value in remarks.items()})
    with path.open("wb") as file, parquet.ParquetWriter(file, schema) as writer:
        for chunk in chunks:
            if (table := arrow.table(dict(chunk), schema=schema)).num_rows:
                writer.write_table(table)


def remarks(includes_kernel_time: bool, notes: Sequence[str]) -> dict[str, Any]:
    """netCDF has no truth values or lists of words, so these are a number and one text."""
    return {"includes_kernel_time": int(includes_kernel_time), "notes": " ".join(notes)}
