"""Workloads and sequences of operations, from CSV files or the command line."""

import argparse
import math
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from pimfast._cli.arguments import split_pairs
from pimfast._errors import InputError, listed, nearest, suggest, warn
from pimfast._evaluate.columns import Categories, no_parameter
from pimfast._parse.tables import Table, read_table
from pimfast._units import parse_value


def add_operations(parser: "argparse._ActionsContainer") -> None:
    parser.add_argument(
        "--sequence",
        metavar="FILE_OR_LIST",
        help="consecutive operations, as a CSV file or as KEY=FIRST,SECOND,...; "
        "what an operation leaves out follows from the one before",
    )


def read_workloads(path: str, common: Mapping[str, Any], categories: Categories) -> dict[str, Any]:
    """Return the file's columns, and the `common` values beside them."""
    table = _read_parameters(path, categories)
    if both := sorted(common.keys() & table.keys()):
        raise InputError(f"{both[0]} is both in {path} and on the command line; keep one")
    columns = {name: _cells(table, name, categories) for name in table}
    for name, cells in columns.items():
        # With several regions, a row leaves the numbers of the other regions empty.
        if None in cells and (categories[name] or "region" not in table):
            raise InputError(f"{table.where(cells.index(None))}: {name} is empty; fill it in")
        columns[name] = [math.nan if cell is None else cell for cell in cells]
    return {**columns, **common}


def read_operations(source: str, categories: Categories) -> list[dict[str, Any]]:
    if "=" in source and not Path(source).exists():
        ((name, values),) = split_pairs([source]).items()
        return [{name: parse_value(value)} for value in values.split(",")]
    table = _read_parameters(source, categories)
    rows = zip(*(_cells(table, name, categories) for name in table), strict=True)
    return [
        {n: cell for n, cell in zip(table, row, strict=True) if cell is not None} for row in rows
    ]


def _read_parameters(path: str, categories: Categories) -> Table:
    """Leave out columns such as remarks, but refuse one that looks like a misspelt parameter."""
    table = read_table(path, known=categories)
    known = {name: column for name, column in table.items() if name in categories}
    others, absent = [name for name in table if name not in known], categories.keys() - known
    for name in others:
        if nearest(name, absent) or not known:
            raise InputError(f"{table.file}: {no_parameter(name, absent)}")
    if others:
        warn(f"{table.file}: left out {listed(others)}, which the model does not know")
    return replace(table, columns=known)


def _cells(table: Table, name: str, categories: Categories) -> list[Any]:
    """Return a column with None for empty cells, after checking it against the model."""
    cells, words = list(table[name].tolist()), categories[name]
    if not words:
        table.numbers(name)
    by_code = {str(code): word for code, word in enumerate(words)}
    for row, cell in enumerate(cells if words else ()):
        if str(cell) in words:
            cells[row] = str(cell)
        elif str(cell) in by_code:
            cells[row] = by_code[str(cell)]
        elif cell is not None:
            raise InputError(
                f"{table.where(row)}: the model never saw {name}={cell!r}; {suggest(cell, words)}"
            )
    return cells
