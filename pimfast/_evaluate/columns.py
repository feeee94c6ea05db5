"""Turning a user's workloads into columns that the evaluator reads in place."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from pimfast._errors import InputError, suggest
from pimfast._evaluate import _native

# A mapping of scalars and arrays that broadcast, or a data frame.
Workloads = Any
Categories = Mapping[str, Sequence[str]]

_READ_IN_PLACE = tuple(map(np.dtype, (np.float64, np.int64, np.int32, np.int8)))


@dataclass(frozen=True)
class Columns:
    """Each array has one value, or one for each row of `shape`. Categories are codes."""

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
            codes, words = self.arrays[name], self.categories[name]
            if words and (stray := codes[(codes < 0) | (codes >= len(words))]).size:
                _refuse_code(name, stray[0], words)

    def rows(self) -> Iterator[dict[str, int | float | str]]:
        """Yield each workload as it was given, with categories as words."""
        self.check_codes(self.arrays)
        return map(self.row, range(self.n_rows))

    def row(self, number: int) -> dict[str, int | float | str]:
        workload: dict[str, int | float | str] = {}
        for name, array in self.arrays.items():
            value, words = array[number if len(array) > 1 else 0].item(), self.categories[name]
            whole = float(value).is_integer()
            workload[name] = words[value] if words else int(value) if whole else value
        return {name: value for name, value in workload.items() if name not in self.stand_ins}


def as_columns(workloads: Workloads, categories: Categories) -> Columns:
    """Check names and types. `categories` has the words of every known name; a number has none."""
    arrays = {}
    for name, values in named_columns(workloads).items():
        if name not in categories:
            raise InputError(no_parameter(name, categories))
        words = categories[name]
        arrays[name] = _codes(name, values, words) if words else _numbers(name, values)
    shape = _common_shape(arrays)
    for name, array in arrays.items():
        fits = array.size == 1 or array.shape == shape
        arrays[name] = (array if fits else np.broadcast_to(array, shape)).reshape(-1)
    return Columns(arrays, shape, categories)


def no_parameter(name: str, known: Collection[str]) -> str:
    """Say that a workload has a name which the model lacks, and what to give instead."""
    other = {"n_dpus": "n_ranks", "n_ranks": "n_dpus"}.get(name)
    instead = f"give {other}, from which the machine decides {name}"
    remedy = instead if other in known else suggest(name, known)
    return f"the model has no parameter {name!r}; {remedy}"


def _common_shape(arrays: Mapping[str, NDArray[Any]]) -> tuple[int, ...]:
    shapes = {name: array.shape for name, array in arrays.items() if array.ndim}
    distinct = set(shapes.values())
    try:
        # NumPy's broadcasting takes longer than a small batch does.
        return distinct.pop() if len(distinct) == 1 else np.broadcast_shapes((1,), *distinct)
    except ValueError:
        listed = ", ".join(f"{name} {shape}" for name, shape in shapes.items())
        raise InputError(f"the shapes {listed} do not broadcast; give equal lengths") from None


def named_columns(workloads: Workloads) -> Mapping[str, Any]:
    """Accept mappings, record arrays, and the tables of pandas, Polars and Arrow."""
    if isinstance(workloads, Mapping):
        return workloads
    for attribute in ("column_names", "columns"):
        if hasattr(type(workloads), attribute):
            names = list(getattr(workloads, attribute))
            if len(set(names)) < len(names):
                raise InputError(f"the columns {names} repeat a name; keep one of each")
            return {name: workloads[name] for name in names}
    if fields := getattr(getattr(workloads, "dtype", None), "names", None):
        return {name: workloads[name] for name in fields}
    if hasattr(workloads, "to_dict"):
        return dict(workloads.to_dict())
    raise InputError(
        f"workloads cannot be a {type(workloads).__name__}; give a data frame, or a mapping such "
        'as {"n_dpus": [64, 128]}'
    )


def _as_array(name: str, values: Any) -> NDArray[Any]:
    if hasattr(values, "mask") and np.ma.is_masked(values):
        raise InputError(f"{name} has masked values; fill them in, or drop their rows")
    try:
        return np.asarray(values)
    except ValueError:
        raise InputError(f"{name} has rows of unequal length; give a flat list") from None


def _numbers(name: str, values: Any) -> NDArray[Any]:
    array = _as_array(name, values)
    if array.dtype in _READ_IN_PLACE:
        return array if array.flags.aligned else array.copy()
    if array.dtype == np.bool_:
        return array.view(np.int8)
    if array.dtype.kind in "iuf" or not array.size:
        return array.astype(np.float64)
    for value in array.ravel().tolist():
        if not isinstance(value, int | float | np.integer | np.floating | np.bool_):
            raise InputError(f"{name} is {value!r}; give a number")
        if isinstance(value, int) and abs(value) > 1e308:
            raise InputError(f"{name} is too large; give a number of at most 2^53")
    return array.astype(np.float64)


def _codes(name: str, values: Any, words: Sequence[str]) -> NDArray[Any]:
    if hasattr(values, "factorize") and values.dtype.kind == "O":
        positions, distinct = values.factorize(use_na_sentinel=False)
        return np.asarray(_codes(name, np.asarray(distinct, dtype=object), words)[positions])
    array = _as_array(name, values)
    if array.dtype.kind in "biuf":
        codes = _numbers(name, array)
        if codes.dtype.kind == "f" and (stray := codes[~np.isin(codes, range(len(words)))]).size:
            _refuse_code(name, stray[0], words)
        return codes.astype(np.int32) if codes.dtype.kind == "f" else codes
    if array.dtype.kind == "O" and all(isinstance(v, int | np.integer) for v in array.flat):
        return _codes(name, array.astype(np.float64), words)
    text = array if array.dtype.kind == "U" else array.astype(object).astype(str)
    common = np.result_type(text, known := np.array(words, dtype=str))
    codes = _native.encode_words(np.ascontiguousarray(text, common), known.astype(common))
    if codes.size and codes.min() < 0:
        word = str(text.flat[codes.argmin()])
        raise InputError(f"the model never saw {name}={word!r}; {suggest(word, words)}")
    return codes.reshape(array.shape)


def _refuse_code(name: str, code: object, words: Sequence[str]) -> NoReturn:
    meanings = ", ".join(f"{n} for {word}" for n, word in enumerate(words))
    raise InputError(f"{name} has no category with the code {code}; use a word, or {meanings}")
