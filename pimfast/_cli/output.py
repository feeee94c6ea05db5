"""Printing a result as its own report, as CSV or as JSON."""

import json
import math
import sys
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path

import pimfast
from pimfast._io.escaping import printable
from pimfast._io.large_tables import write_columns
from pimfast._io.results import Report, Result, Row, arrays_of, report_lines, table_of
from pimfast._io.tables import write_csv


def show(
    result: Result,
    output_format: str = "table",
    document: Callable[[], object] | None = None,
    rows: Iterable[Row] | None = None,
) -> None:
    """Print a result. Its JSON is its dict, and its CSV its table, unless others are given."""
    if output_format == "json":
        print_json((document or result.to_dict)())
    elif output_format == "csv":
        if arrays := arrays_of(result if rows is None else rows):
            write_columns(sys.stdout, [arrays])
        else:
            table = table_of(result._rows() if rows is None else rows)  # noqa: SLF001
            write_csv(sys.stdout, table.columns, zip(*table.columns.values(), strict=True))
        print_notes(getattr(result, "notes", ()))
    else:
        print_report(result._report())  # noqa: SLF001


def print_report(report: Report) -> None:
    print_lines(report_lines(report))


def print_lines(lines: Iterator[str]) -> None:
    """Print many lines with each write, even where Python is told not to buffer."""
    while some := list(islice(lines, 1024)):
        sys.stdout.write("\n".join(some) + "\n")


def print_notes(notes: Iterable[str]) -> None:
    """Print all notes on standard error, beside output that is meant for a program."""
    for line in notes:
        print(printable(line), file=sys.stderr)


def print_json(document: object) -> None:
    print(json.dumps(_without_nan(document), indent=2))


def _without_nan(value: object) -> object:
    """Replace NaN and infinity, which JSON lacks, by null."""
    if isinstance(value, dict):
        return {key: _without_nan(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_without_nan(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def write_timeline(timeline: "pimfast.Timeline", path: str) -> None:
    """Draw a timeline, or export it if the file's name asks for JSON."""
    is_json = ".json" in Path(path.lower()).suffixes
    (timeline.export if is_json else timeline.plot)(path)
