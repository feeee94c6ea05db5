"""What a model's checks say of an answer: whether it is confirmed, and for which workloads."""

from collections.abc import Iterator, Mapping, Set
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pimfast._columns.workloads import REGION, Columns
from pimfast._formula.expression import names_in
from pimfast._formula.syntax import format_expression
from pimfast._graph.graph import Node
from pimfast._io.notes import OMISSIONS, Note, as_sentence, note
from pimfast._io.types import Floats, Mask
from pimfast._io.units import format_number, format_range, format_size
from pimfast._lower.costs import Extrapolation
from pimfast._lower.nest import Nest
from pimfast._lower.paths import Path
from pimfast._model.evidence import avoiding
from pimfast._model.regions import Parameter
from pimfast._parse.lines import pairs_field

# For each row, by what factor it lies beyond a range. Within the range, that is 0.
Distances = dict[Extrapolation, Floats]


def doubts_on_calls(nest: Nest, columns: Columns | None) -> list[Note]:
    """Say whether any row lies outside the checked domain, and whether the model is in doubt."""
    app, notes = nest.app, []
    if columns and (outside := outside_domain(nest, columns)):
        notes.append(note("outside the checked domain", "; ".join(map(str, outside))))
    if app.evidence is None:
        return [*notes, note("no checks")]
    notes += [as_sentence(own) for own in app.notes[1:] if own.kind in OMISSIONS]
    if not app.confirmed:
        more = " `pimfast explain` has more notes." if app.notes[1:] else ""
        cause = app.notes[0] if app.notes else "the file does not say why"
        notes.append(note("not confirmed", cause=cause, more=more))
    if app.evidence.skipped_kernels:
        notes.append(note("kernels skipped", cause=note("null device")))
    return notes


def outside_domain(nest: Nest, columns: Columns) -> Distances:
    """Return the rows beyond what the model was made for. Of `learn`, that is what was traced."""
    if (evidence := nest.app.evidence) is None:
        return {}
    if not evidence.domain:
        return _beyond_runs(nest, columns, "checked")
    tests = {f"checked where {format_expression(test)}": test for test in evidence.restrictions}
    tests |= {f"seen to fail for {pairs_field(f)}": avoiding(f) for f in evidence.failures if f}
    given = _given(nest, columns, _numbers(evidence.domain).union(*map(names_in, tests.values())))
    found = dict(_beyond(evidence.domain, given, "checked"))
    for known, test in tests.items():
        if names_in(test) <= given.keys():
            fails = nest.machine.evaluate(test, given) == 0
            found[Extrapolation("the model", known)] = fails.astype(np.float64)
    return _held(found, columns)


def never_varied(nest: Nest, columns: Columns) -> Distances:
    """Return the rows that give a parameter another value than the only one that was traced."""
    found, given = {}, columns.arrays.keys() - columns.stand_ins
    for name, context in nest.regions.items():
        for key, parameter in context.region.parameters.items():
            is_unknown = key in nest.api.arguments.widths and parameter.high == 0
            is_fixed = not parameter.categories and parameter.low == parameter.high
            if key in given and is_fixed and not is_unknown:
                rows = _in_region(nest, columns, name) & (columns.arrays[key] != parameter.low)
                known = f"traced with {key} {format_number(parameter.low)} only"
                found[Extrapolation(name, known)] = rows.astype(np.float64)
    return _held(found, columns)


def beyond_runs(nest: Nest, columns: Columns) -> Distances:
    """Return the rows within the domain, but further out than any run that was affordable."""
    if nest.app.derived:
        return {}
    found = _beyond_runs(nest, columns, "run") if nest.app.evidence else {}
    outside = {message.subject for message in outside_domain(nest, columns)} if found else set()
    return {message: rows for message, rows in found.items() if message.subject not in outside}


def larger_transfers(nest: Nest) -> Iterator[tuple[Extrapolation, Path, Node]]:
    """Yield for each learnt size the test that it is larger than any that a run had."""
    largest_B = nest.app.evidence.largest_B if nest.app.evidence and not nest.app.derived else {}
    for name, most_B in largest_B.items():
        message = Extrapolation(name, f"at most {format_size(int(most_B))} in the runs")
        for placed in nest.body:
            formula, size = placed.call.arguments.get(name), placed.arguments.get(name)
            if formula and formula.origin == "exact" and isinstance(size, Node):
                yield message, placed.context.path, nest.graph.apply("<", most_B, size)


def _in_region(nest: Nest, columns: Columns, name: str) -> Mask:
    if len(nest.regions) == 1:
        return np.ones(1, dtype=bool)
    return np.asarray(columns.arrays[REGION] == nest.categories[REGION].index(name))


def _beyond_runs(nest: Nest, columns: Columns, verb: str) -> Distances:
    found = {}
    for name, context in nest.regions.items():
        region = context.region
        # One size of the set follows from the other, and a fixed parameter has its own note.
        varied = {
            key: parameter
            for key, parameter in region.parameters.items()
            if parameter.low < parameter.high and key not in region.definitions
        }
        for (key, known), rows in _beyond(varied, _given(nest, columns, _numbers(varied)), verb):
            subject = f"{key} of {name}" if len(nest.regions) > 1 else key
            found[Extrapolation(subject, known)] = rows * _in_region(nest, columns, name)
    return _held(found, columns)


def _beyond(
    ranges: Mapping[str, Parameter], given: Mapping[str, NDArray[Any]], verb: str
) -> Iterator[tuple[Extrapolation, Floats]]:
    for name, span in ranges.items():
        if name not in given or span.categories or given[name].dtype.kind == "U":
            continue
        if (is_beyond := (given[name] < span.low) | (given[name] > span.high)).any():
            known = f"{verb} for {format_range(span.low, span.high)}"
            size, low, high = (np.abs(x * 1.0) + 1 for x in (given[name], span.low, span.high))
            distance = np.fmax(np.fmax(size / high, low / size), 1)
            yield Extrapolation(name, known), np.where(is_beyond, distance, 0)


def _numbers(parameters: Mapping[str, Parameter]) -> set[str]:
    return {name for name, parameter in parameters.items() if not parameter.categories}


def _given(nest: Nest, columns: Columns, wanted: Set[str]) -> dict[str, NDArray[Any]]:
    """Return some of the user's columns, with words for codes. One size of the set gives both."""
    given, widths = {}, nest.api.arguments.widths
    for name in columns.arrays:
        if name not in columns.stand_ins and name in (*wanted, *widths):
            values = columns.arrays[name]
            words = np.array([*columns.categories[name], ""])
            codes = np.nan_to_num(values, nan=-1).astype(np.intp) if len(words) > 1 else None
            given[name] = values if codes is None else words[np.clip(codes, -1, len(words) - 1)]
    if wanted.isdisjoint(set(widths) - given.keys()):
        return given
    return nest.machine.completed({name: given[name] for name in widths if name in given}) | given


def _held(found: Distances, columns: Columns) -> Distances:
    return {
        message: np.broadcast_to(rows, columns.n_rows).reshape(columns.shape)
        for message, rows in found.items()
        if rows.any()
    }
