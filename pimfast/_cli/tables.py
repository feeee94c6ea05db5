"""Printing rows as aligned text, CSV or JSON."""

import csv
import json
import math
import sys
from collections.abc import Iterable, Sequence
from typing import TextIO

from pimfast._escaping import printable, spreadsheet_safe


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]], align: str = "") -> None:
    """Print aligned columns. `align` has `<` or `>` for each column; the rest go left."""
    lines = [[printable(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    sides = align.ljust(len(header), "<")
    for line in lines:
        cells = zip(line, sides, widths, strict=True)
        print("  ".join(f"{cell:{side}{width}}" for cell, side, width in cells).rstrip())


def print_notes(notes: Iterable[str], stream: TextIO) -> None:
    for note in notes:
        print(printable(note), file=stream)


def print_csv(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(map(spreadsheet_safe, header))
    writer.writerows(map(spreadsheet_safe, row) for row in rows)


def print_json(document: object) -> None:
    print(json.dumps(_without_nan(document), indent=2))


def _without_nan(value: object) -> object:
    """JSON has no NaN or infinity, so they become null."""
    if isinstance(value, dict):
        return {key: _without_nan(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_without_nan(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
