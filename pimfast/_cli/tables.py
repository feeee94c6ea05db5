"""Printing rows as aligned text, CSV or JSON."""

import json
import math
import sys
from collections.abc import Iterable, Sequence
from typing import TextIO

from pimfast._io.escaping import printable
from pimfast._io.tables import aligned_lines, write_csv


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]], align: str = "") -> None:
    """Print aligned columns. `align` has `<` or `>` for each column; the rest go left."""
    print(*aligned_lines(header, rows, align), sep="\n")


def print_notes(notes: Iterable[str], stream: TextIO) -> None:
    for note in notes:
        print(printable(note), file=stream)


def print_csv(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    write_csv(sys.stdout, header, rows)


def print_json(document: object) -> None:
    print(json.dumps(_without_nan(document), indent=2))


def _without_nan(value: object) -> object:
    """JSON has no NaN or infinity, so they become null."""
    if isinstance(value, dict):
        return {key: _without_nan(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_without_nan(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
