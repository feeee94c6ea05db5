"""Reading workloads in every form that users give them, results and files included."""

import os
import re
from collections.abc import Collection, Container, Iterator, Mapping
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pimfast._api.hardware import Hardware
from pimfast._columns.categories import Categories
from pimfast._columns.workloads import (
    REGION,
    SETTINGS,
    Columns,
    Workload,
    Workloads,
    as_columns,
    check_unused_columns,
    common_shape,
    named_columns,
)
from pimfast._errors import InputError, listed, nearest, suggest, warn
from pimfast._io.checks import checked_mapping
from pimfast._io.frames import as_numbers, label_cells
from pimfast._io.results import Result
from pimfast._io.types import StrPath, Value
from pimfast._model.notation import spelt_out
from pimfast._parse.tables import is_label
from pimfast._parse.workload_files import read_workloads

# The columns that `Predictor.tabulate` adds.
_REMARKS = ("refusal", "extrapolation")


@dataclass(frozen=True)
class WorkloadReader:
    categories: Categories
    machine: Hardware
    metrics: Collection[str]
    # What holds for every row, such as the number of repetitions.
    settings: Mapping[str, Value]

    def labelled_columns(
        self,
        workloads: Workloads,
        common: Workload | None = None,
        *,
        needed: Collection[str] = (),
        allow_gaps: bool = False,
    ) -> tuple[Columns, dict[str, Any]]:
        """Return checked columns, and their labels. An empty list has the `needed` columns."""
        source = named_workloads(workloads, self.categories)
        given: Mapping[str, Any]
        if isinstance(source, str | os.PathLike):
            given, named = self._read_file(source, allow_gaps)
        else:
            given = named_columns(source)
            named = self._parameters(
                given, "" if isinstance(source, Mapping | list) else "the frame"
            )
        if isinstance(source, list) and not source:
            named = {name: [] for name in needed}
        elif isinstance(source, list) and not allow_gaps and REGION not in named:
            _check_alike(source, named if min(map(len, source)) < len(given) else ())
        shared = (
            {}
            if common is None
            else self._parameters(named_columns(named_workloads(common, self.categories)))
        )
        if both := shared.keys() & named.keys():
            raise InputError(
                f"{min(both)} is both in the workloads and given beside them; keep one"
            )
        # With several regions, a row leaves the parameters of the other regions empty.
        allow_gaps = allow_gaps or (REGION in named and len(self.categories[REGION]) > 1)
        columns = as_columns(named | shared, self.categories, allow_gaps=allow_gaps)
        if isinstance(source, list):
            if named and columns.shape != (len(source),):
                raise InputError(
                    "a workload of the list holds several values for a parameter; give one"
                )
            columns = replace(columns, shape=(len(source),))
        return columns, {n: given[n] for n in given if n not in named and is_passed_on(n)}

    def stated_values(self, what: str, given: object) -> dict[str, Any]:
        """Return the values for a sweep or a placement, which check the names themselves."""
        stated = checked_mapping(what, named_workloads(given), '{"n": 4096}')
        kept = {
            n: v
            for n, v in stated.items()
            if n in self.categories or not is_objective(n, self.metrics)
        }
        # A sweep or a placer may use them long after the caller has changed its own.
        return {name: _copied(v) for name, v in spelt_out(kept, self.categories).items()}

    def operations(self, operations: Workloads) -> Columns:
        """Return what each operation of a sequence states. It may leave any parameter out."""
        return self.labelled_columns(operations, allow_gaps=True)[0]

    def _parameters(self, named: Mapping[str, Any], table: str = "") -> dict[str, Any]:
        """Leave out labels and results. A `table` may hold other columns too, with a warning."""
        known = spelt_out({n: v for n, v in named.items() if n in self.categories}, self.categories)
        if len(known) == len(named):
            return known
        check_unused_columns(table or "the workloads", named, known, self.settings)
        others = [n for n in named if n not in known and not self._is_harmless(n, named, known)]
        absent = self.categories.keys() - known.keys()
        if len(self.categories.get(REGION, ())) == 1:
            absent -= {REGION}
        for name in others:
            if not table or not known or nearest(name, absent):
                raise InputError(
                    f"{table}{': ' if table else ''}{self._no_parameter(name, absent)}"
                )
        if others:
            warn(f"{table}: left out {listed(map(str, others))}, which the model does not know")
        return known

    def _is_harmless(self, name: str, named: Mapping[str, Any], known: Mapping[str, Any]) -> bool:
        api = self.machine.api
        if name not in api.arguments.widths:
            return is_passed_on(name) or is_objective(name, self.metrics) or name in _REMARKS
        # A placement names both sizes of the set, where a model takes one.
        given, _ = api.other_width(name)
        if given not in known:
            return False
        sizes = {n: as_numbers(n, v) for n, v in ((given, known[given]), (name, named[name]))}
        common_shape(sizes)
        derived = self.machine.evaluate(api.other_width(given)[1], sizes)
        return bool(np.all((derived == sizes[name]) | np.isnan(derived)))

    def _no_parameter(self, name: str, absent: Collection[str]) -> str:
        api, remedy = (
            self.machine.api,
            suggest(name, absent if nearest(name, absent) else self.categories),
        )
        if name in api.arguments.widths and (other := api.other_width(name)[0]) in self.categories:
            remedy = f"give {other}, from which the machine decides {name}"
        return f"the model has no parameter {name!r}; {remedy}"

    def _read_file(self, path: StrPath, allow_gaps: bool) -> tuple[dict[str, Any], dict[str, Any]]:
        """Return all of a CSV file's columns, and those of the parameters."""
        file, categories = read_workloads(path, self.categories), self.categories
        # Of a category, only the name matters here.
        plain = {
            n: () if categories.get(n) else file.labels(n) if is_passed_on(n) else file.cells(n)
            for n in file.columns
        }
        allow_gaps = allow_gaps or REGION in plain
        names = self._parameters(plain, file.name)
        return plain, {name: file.parameter(name, categories[name], allow_gaps) for name in names}


def named_workloads(workloads: Any, known: Container[str] | None = None) -> Any:
    """Replace results by the workloads that they stand for, and a tuple by a list.

    Of a result, only `known` names are kept: a placement may have one that only its times use.
    """
    if isinstance(workloads, list | tuple):
        return [row if type(row) is dict else named_workloads(row, known) for row in workloads]
    if not isinstance(workloads, Result):
        return workloads
    found = getattr(workloads, "workload", getattr(workloads, "workloads", None))

    def kept(row: Mapping[str, Any]) -> dict[str, Any]:
        return {name: row[name] for name in row if known is None or name in known}

    if found is None:
        return workloads
    return kept(found) if isinstance(found, Mapping) else list(map(kept, found))


def labels_of(labels: Mapping[str, Any], shape: tuple[int, ...]) -> dict[str, NDArray[Any]]:
    """Return a flat copy of each label's column, with a cell for each workload."""
    flat = {}
    for name, values in labels.items():
        cells = label_cells(name, values)
        if common_shape({name: cells, "the parameters": np.empty(shape, np.bool_)}) != shape:
            raise InputError(f"{name} has more values than there are workloads; give one for each")
        flat[name] = np.broadcast_to(cells, shape).ravel()
    return flat


def is_passed_on(name: object) -> bool:
    """Tell whether a column is no parameter, but stays with its row in a result."""
    return is_label(name) or str(name).lower() in SETTINGS


def _copied(values: Any) -> Any:
    return values if isinstance(values, Iterator) else deepcopy(values)


def is_objective(name: object, metrics: Collection[str]) -> bool:
    """Tell whether a column is one that a sweep adds: a metric, or a formula that uses one."""
    return not set(metrics).isdisjoint(re.findall(r"\w+", str(name)))


def _check_alike(rows: list[Mapping[str, object]], names: Collection[str]) -> None:
    for name in names:
        for number, row in enumerate(rows, start=1):
            if name not in row:
                raise InputError(f"workload {number} of the list lacks {name}; add it")
