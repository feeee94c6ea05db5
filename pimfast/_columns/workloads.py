"""Turning a user's workloads into columns that the evaluator reads in place."""

import itertools
import math
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from functools import partial
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from pimfast._columns.categories import Categories, category_codes, check_codes
from pimfast._columns.stored import Arrays, Stored, as_stored
from pimfast._errors import InputError, suggest
from pimfast._io.coded import Coded, as_objects
from pimfast._io.frames import Frame, Series, as_array, as_numbers, frame_columns, is_missing
from pimfast._io.results import Result, Table
from pimfast._io.types import NamedArrays, StrPath, Value
from pimfast._io.units import parse_value, plain_cells, whole_if_possible

# The workload parameter that says which region runs, if a model has several.
REGION = "region"
# One value, or a list, array or series of them.
Cells = Value | Enum | Sequence[Value | Enum | None] | np.generic | Series
# One workload, or a result that stands for one.
Workload = Mapping[str, Cells] | Result
# A mapping whose values broadcast, a list of workloads, a data frame, or the path of a CSV file.
Workloads = Workload | Sequence[Workload] | Frame | StrPath

# Columns that name something which holds for a whole answer, each with the remedy if it does not.
SETTINGS = dict.fromkeys(("app", "program", "model"), "give each program's rows with its own model")
SETTINGS |= dict.fromkeys(("machine", "platform", "metric"), "give the rows of each separately")
SETTINGS |= dict.fromkeys(("repetitions", "operations"), "give rows of that count alone")

_READ_IN_PLACE = frozenset(
    map(np.dtype, ("f8", "f4", "i8", "i4", "i2", "i1", "u8", "u4", "u2", "u1"))
)


@dataclass(frozen=True)
class Columns:
    """Workloads as arrays, each with one value or one for each row. Categories are codes."""

    arrays: Mapping[str, NDArray[Any]]
    shape: tuple[int, ...]
    categories: Categories
    # The names that the user left out, and that no row needs.
    stand_ins: frozenset[str] = frozenset()

    @property
    def n_rows(self) -> int:
        return math.prod(self.shape)

    def require(self, names: Iterable[str]) -> None:
        if missing := [name for name in names if name not in self.arrays]:
            words = self.categories[missing[0]]
            example = f"{missing[0]}={'|'.join(words) if words else 'NUMBER'}"
            remedy = f"add {'it' if len(missing) == 1 else 'them'}, as in {example}"
            raise InputError(f"the workload lacks {', '.join(missing)}; {remedy}")

    def check_codes(self, names: Iterable[str]) -> None:
        for name in names:
            if words := self.categories[name]:
                check_codes(name, self.arrays[name], words)

    def copied(self) -> "Columns":
        """Return columns that no later change to the user's arrays can reach."""
        return replace(self, arrays={name: np.array(own) for name, own in self.arrays.items()})

    def part(self, first: int, stop: int) -> "Columns":
        """Return some consecutive rows, in one dimension."""
        arrays = {n: own[first:stop] if len(own) > 1 else own for n, own in self.arrays.items()}
        return replace(self, arrays=arrays, shape=(min(stop, self.n_rows) - first,))

    def extended(self, arrays: Mapping[str, NDArray[Any]]) -> "Columns":
        """Add or replace arrays. A name that is no parameter is that of a number."""
        categories = {**dict.fromkeys(arrays, ()), **self.categories}
        return replace(self, arrays={**self.arrays, **arrays}, categories=categories)

    def rows(self, *, without_gaps: bool = False) -> Iterator[dict[str, Value]]:
        """Yield each workload as it was given, with categories as words."""
        self.check_codes(self.arrays)
        cells = {n: self._cells(n, a) for n, a in self.arrays.items() if n not in self.stand_ins}
        whole = (column * self.n_rows if len(column) == 1 else column for column in cells.values())
        rows = (dict(zip(cells, row, strict=True)) for row in zip(*whole, strict=True))
        if without_gaps and any(np.isnan(array).any() for array in self.arrays.values()):
            return ({name: cell for name, cell in row.items() if cell == cell} for row in rows)
        return rows if cells else ({} for _ in range(self.n_rows))

    def row(self, number: int) -> dict[str, Value]:
        return {
            name: self._cells(name, array[[number if len(array) > 1 else 0]])[0]
            for name, array in self.arrays.items()
            if name not in self.stand_ins
        }

    def table(self) -> dict[str, NDArray[Any] | Coded]:
        """Return a full column for each given name: words, or whole numbers where all are."""
        self.check_codes(self.arrays)
        given = (name for name in self.arrays if name not in self.stand_ins)
        return {n: self._shown(n, np.broadcast_to(self.arrays[n], self.n_rows)) for n in given}

    def _shown(self, name: str, array: NDArray[Any]) -> NDArray[Any] | Coded:
        if (words := self.categories[name]) and array.dtype.kind == "f":
            return Coded(np.nan_to_num(array, nan=len(words)).astype(np.intp), [*words, math.nan])
        if words:
            return Coded(array, words)
        return whole_if_possible(array)

    def _cells(self, name: str, array: NDArray[Any]) -> list[Value]:
        return plain_cells(as_objects(self._shown(name, array)))


def as_columns(
    named: Mapping[str, Any], categories: Categories, *, allow_gaps: bool = False
) -> Columns:
    """Check names and types. Numbers may always be NaN; categories only with `allow_gaps`."""
    arrays: dict[str, NDArray[Any] | Stored] = {}
    for name, values in named.items():
        if name not in categories:
            raise InputError(f"the model has no parameter {name!r}; {suggest(name, categories)}")
        convert = partial(_as_array, name, values, categories[name], allow_gaps)
        is_plain = allow_gaps or isinstance(values, np.ndarray | list | int | float | str | Coded)
        arrays[name] = (
            None if is_plain else as_stored(values, categories[name], convert)
        ) or convert()
    shape, plain = common_shape(arrays), {}
    for name, column in arrays.items():
        if not isinstance(column, Stored) or column.shape != shape:
            array = column.array if isinstance(column, Stored) else column
            fits = array.size == 1 or array.shape == shape
            plain[name] = (array if fits else np.broadcast_to(array, shape)).reshape(-1)
    return Columns(
        plain if len(plain) == len(arrays) else Arrays(arrays | plain), shape, categories
    )


def coded_columns(arrays: NamedArrays, categories: Categories) -> Columns:
    """Wrap pimfast's own arrays, whose categories are codes. Other names are those of numbers."""
    numbers = dict.fromkeys(arrays, ())
    return replace(as_columns(arrays, numbers), categories={**numbers, **categories})


def _as_array(name: str, values: Any, words: Sequence[str], allow_gaps: bool) -> NDArray[Any]:
    if isinstance(values, Coded):
        codes = _as_array(name, list(values.values), words, allow_gaps)
        is_same = np.array_equal(codes, np.arange(len(codes)))
        return values.codes if is_same else codes.take(values.codes)
    if words:
        return _evaluable(category_codes(name, values, words, allow_gaps=allow_gaps), np.int64)
    if values is None and not allow_gaps:
        raise InputError(f"{name} is None; give a number, or a column of them")
    return _evaluable(as_numbers(name, values), np.float64)


def common_shape(arrays: Mapping[str, NDArray[Any] | Stored]) -> tuple[int, ...]:
    shapes = {name: array.shape for name, array in arrays.items() if array.shape}
    distinct = set(shapes.values())
    try:
        # NumPy's broadcasting takes longer than a small batch does.
        return distinct.pop() if len(distinct) == 1 else np.broadcast_shapes((1,), *distinct)
    except ValueError:
        listed = ", ".join(f"{name} {shape}" for name, shape in shapes.items())
        raise InputError(f"the shapes {listed} do not broadcast; give equal lengths") from None


def named_columns(source: object) -> Mapping[str, Any]:
    """Accept a mapping, a list of mappings, a data frame, a row of one, or a record array."""
    if isinstance(source, Mapping):
        return source
    if isinstance(source, Table):
        return source.columns
    kinds = set(map(type, source)) if isinstance(source, list | tuple) else {object}
    if isinstance(source, list | tuple) and all(issubclass(kind, Mapping) for kind in kinds):
        names = dict.fromkeys(itertools.chain.from_iterable(source))
        return {name: [row.get(name, math.nan) for row in source] for name in names}
    if (columns := frame_columns(source)) is not None:
        return columns
    if hasattr(type(source), "to_dict") and not isinstance(source, Result):
        return dict(cast(Any, source).to_dict())
    raise InputError(
        f"cannot read columns from a {type(source).__name__}; give a data frame, a list of dicts, "
        'or a mapping such as {"n": [64, 128]}'
    )


def _evaluable(array: NDArray[Any], wider: type) -> NDArray[Any]:
    """Return an array of a type that the evaluator reads, without a copy if it is one."""
    if array.dtype in _READ_IN_PLACE:
        return array if array.flags.aligned else array.copy()
    return array.view(np.int8) if array.dtype == np.bool_ else array.astype(wider)


def check_unused_columns(
    where: str,
    columns: Mapping[str, Any],
    used: Container[str],
    settings: Mapping[str, Value] | None = None,
) -> None:
    """Refuse a column that would change the answer, if the answer cannot follow it.

    Such a column must hold one value throughout: that of `settings`, if it has one.
    """
    for name in columns:
        setting = str(name).lower()
        if setting not in SETTINGS or name in used:
            continue
        cells = dict.fromkeys(as_array(name, columns[name], keep_objects=True).ravel().tolist())
        values = list(
            dict.fromkeys(parse_value(str(c)) for c in cells if not is_missing(c) and c != "")
        )
        wanted = (settings or {}).get(setting, values[0] if values else "")
        if others := [value for value in values if value != wanted]:
            raise InputError(
                f"{where}: the column {name} holds {others[0]!r}, but all rows are taken for "
                f"{name}={wanted}; {SETTINGS[setting]}, or drop the column"
            )
