"""What a model's checks say of an answer: whether it is confirmed, and for which workloads."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pimfast._formula.expression import names_in
from pimfast._formula.syntax import format_expression
from pimfast._io.types import Mask
from pimfast._io.units import format_range
from pimfast._lower.costs import Extrapolation
from pimfast._lower.nest import Nest
from pimfast._model.evidence import SKIPPED_KERNELS
from pimfast._model.regions import Parameter
from pimfast._model.workloads import REGION, Columns

_Rows = dict[Extrapolation, Mask]


def doubts_on_calls(nest: Nest, columns: Columns | None) -> list[str]:
    """Say whether any row lies outside the checked domain, and whether the model is in doubt."""
    app, outside = nest.app, list(map(str, outside_domain(nest, columns))) if columns else []
    notes = [f"Outside the checked domain: {'; '.join(outside)}."] if outside else []
    if not app.confirmed:
        cause = app.notes[0] if app.evidence and app.notes else "the file has no record of checks"
        more = " `pimfast explain` has more notes." if app.evidence and app.notes[1:] else ""
        notes.append(f"Not confirmed: {cause}.{more}")
    if app.evidence and app.evidence.skipped_kernels:
        notes.append(f"Kernels skipped: {SKIPPED_KERNELS}.")
    return notes


def outside_domain(nest: Nest, columns: Columns) -> _Rows:
    """Return the rows beyond what the model was made for. Of `learn`, that is what was traced."""
    if (evidence := nest.app.evidence) is None:
        return {}
    if not evidence.domain:
        return _beyond_runs(nest, columns, "checked")
    given = _given(nest, columns)
    found = dict(_beyond(evidence.domain, given, "checked"))
    for condition in evidence.conditions:
        if names_in(condition) <= given.keys():
            message = Extrapolation("the model", f"checked where {format_expression(condition)}")
            found[message] = nest.machine.evaluate(condition, given) == 0
    return _held(found, columns)


def beyond_runs(nest: Nest, columns: Columns) -> _Rows:
    """Return the rows within the domain, but further out than any run that was affordable."""
    outside = {message.subject for message in outside_domain(nest, columns)}
    found = _beyond_runs(nest, columns, "run") if nest.app.evidence else {}
    return {message: rows for message, rows in found.items() if message.subject not in outside}


def in_region(nest: Nest, columns: Columns, name: str) -> Mask:
    if len(nest.regions) == 1:
        return np.ones(1, dtype=bool)
    return np.asarray(columns.arrays[REGION] == nest.categories[REGION].index(name))


def _beyond_runs(nest: Nest, columns: Columns, verb: str) -> _Rows:
    given, found = _given(nest, columns), {}
    for name, context in nest.regions.items():
        region = context.region
        # One size of the set follows from the other, and a fixed parameter has its own note.
        varied = {
            key: parameter
            for key, parameter in region.parameters.items()
            if parameter.low < parameter.high and key not in region.definitions
        }
        for (key, known), rows in _beyond(varied, given, verb):
            subject = f"{key} of {name}" if len(nest.regions) > 1 else key
            found[Extrapolation(subject, known)] = rows & in_region(nest, columns, name)
    return _held(found, columns)


def _beyond(
    ranges: Mapping[str, Parameter], given: Mapping[str, NDArray[Any]], verb: str
) -> Iterator[tuple[Extrapolation, Mask]]:
    for name, span in ranges.items():
        if name in given and not span.categories and given[name].dtype.kind != "U":
            known = f"{verb} for {format_range(span.low, span.high)}"
            yield Extrapolation(name, known), (given[name] < span.low) | (given[name] > span.high)


def _given(nest: Nest, columns: Columns) -> dict[str, NDArray[Any]]:
    """Return the user's columns, with words for codes, and with both sizes of the set."""
    given = {}
    for name, values in columns.arrays.items():
        if name not in columns.stand_ins:
            words = np.array([*columns.categories[name], ""])
            codes = np.nan_to_num(values, nan=-1).astype(np.intp) if len(words) > 1 else None
            given[name] = values if codes is None else words[np.clip(codes, -1, len(words) - 1)]
    widths = {name: given[name] for name in nest.api.arguments.widths if name in given}
    return nest.machine.completed(widths) | given


def _held(found: _Rows, columns: Columns) -> _Rows:
    return {
        message: np.broadcast_to(rows, columns.n_rows).reshape(columns.shape)
        for message, rows in found.items()
        if rows.any()
    }
