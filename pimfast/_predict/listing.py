"""Predicted calls, written in the trace format.

The walker puts the calls of many workloads in order at once. A region's marks go through it as
calls too, and the lines of each call site are then written from one template.
"""

import itertools
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pimfast._columns.workloads import (
    REGION,
    Columns,
    Workload,
    Workloads,
    as_columns,
    named_columns,
)
from pimfast._errors import InputError, warn
from pimfast._formula.expression import Expression, Name, Number, Word, apply, names_in
from pimfast._formula.formula import exact
from pimfast._formula.tree import tree_categories
from pimfast._io.checks import checked_text
from pimfast._io.coded import Coded
from pimfast._io.types import Floats, NamedArrays, Positions, Value
from pimfast._io.units import LATENCY
from pimfast._limits import MAX_LISTED_STEPS
from pimfast._lower.account import Account
from pimfast._lower.costs import Costs
from pimfast._lower.nest import Nest
from pimfast._model.calls import call_arguments, numeric_cost, platform_scope
from pimfast._model.made_calls import logged_arguments, too_many_to_list
from pimfast._model.platform import Platform, cost_formula
from pimfast._model.regions import Block, Branch, Call, Loop, Region
from pimfast._model.walker import Arrivals, CallVisit, Walker
from pimfast._parse.lines import as_word, call_field, is_uniform, lines_of_pairs
from pimfast._predict.lowered import LoweredModel
from pimfast._predict.sequence import SequenceCost, with_kept

_WORKLOADS_AT_ONCE = 2**15
# No formula can have these names.
_KIND, _ONCE, _REPETITION = "kind of workload", "only pass", "number of the repetition"


class _Kind(NamedTuple):
    """What workloads share that are listed alike."""

    region: Region
    # The parameters that they give, and those that they leave out.
    given: list[str]
    left_out: set[str]


class TraceWriter:
    """Launches show their overhead only, as in a platform. A call that it lacks has no cost."""

    def __init__(self, nest: Nest, platform: Platform, metric: str = LATENCY) -> None:
        self._nest, self._platform, self._metric = nest, platform, checked_text("metric", metric)

    def read(self, workloads: Workloads, common: Workload | None) -> tuple[Columns, Coded]:
        """Return the workloads, and for each why the machine cannot hold it, if that is so."""
        nest = self._nest
        names = {placed.call.name for placed in (*nest.setup, *nest.body)}
        costs = dict.fromkeys([LATENCY, *self._platform.costs], dict.fromkeys(names, exact(0)))
        model = LoweredModel(Costs(nest, Platform("free", costs, api=nest.api)))
        columns = model.columns(workloads, common).copied()
        columns.check_codes(columns.arrays)
        return columns, model.caveats.coded_refusals(columns)

    def lines(self, columns: Columns) -> Iterator[str]:
        firsts = range(0, columns.n_rows, _WORKLOADS_AT_ONCE)
        parts = (columns.part(first, first + _WORKLOADS_AT_ONCE) for first in firsts)
        return itertools.chain.from_iterable(b for part in parts for b in self._batches(part))

    def sequence_lines(self, sequence: SequenceCost) -> Iterator[str]:
        """Yield the lines of consecutive operations, with the calls that they share made once."""
        not_made, operations = cache(Account(self._nest).not_made), with_kept(sequence)
        while part := list(itertools.islice(operations, _WORKLOADS_AT_ONCE)):
            named = named_columns([workload for workload, _, _ in part])
            columns = as_columns(named, self._nest.categories, allow_gaps=True)
            kept = {(met, left): None for _, met, left in part}
            shared = [{id(placed.call) for placed in not_made(*each)} for each in kept]
            numbers = np.array([list(kept).index((met, left)) for _, met, left in part])
            for batch in self._batches(
                replace(columns, shape=(len(part),)), Coded(numbers, shared)
            ):
                yield from batch

    def _batches(self, columns: Columns, shared: Coded | None = None) -> Iterator[list[str]]:
        """Yield lists of lines. In a sequence, `shared` has the ids of the calls not made."""
        n_rows, workloads = columns.n_rows, _with_words(columns)
        traits = [np.isnan(a) for a in columns.arrays.values() if a.dtype.kind == "f"]
        traits += [columns.arrays.get(REGION, np.zeros(1)), shared.codes if shared else np.zeros(1)]
        examples, numbers = _alike_rows(traits)
        workloads[_KIND] = np.broadcast_to(numbers, n_rows)
        kinds, block = [], []
        for number, row in enumerate(examples):
            kinds.append(kind := self._kind_of(columns.row(row), is_checked=bool(shared)))
            skipped = shared.values[shared.codes[row]] if shared else ()
            block.append(self._marked(kind, number, skipped))
        walker = Walker("expand", np.full(n_rows, MAX_LISTED_STEPS))
        start = Arrivals.at_start(workloads, n_rows, self._nest.machine)
        marks = cache(lambda number: _mark_texts(kinds[number], workloads, number))
        for batch in walker.calls_in_order(tuple(block), start):
            lines = np.empty(sum(len(visit.rows) for visit in batch), dtype=object)
            for visit in batch:
                number = int(workloads[_KIND][visit.rows.owners[0]])
                if visit.call.name.startswith("["):
                    lines[visit.positions] = visit.call.name + marks(number)[visit.rows.owners]
                else:
                    lines[visit.positions] = self._call_lines(kinds[number], walker, visit)
            if walker.gave_up.any():
                first = walker.gave_up.argmax()
                yield lines[: sum((visit.rows.owners < first).sum() for visit in batch)].tolist()
                break
            yield lines.tolist()
        if walker.gave_up.any():
            raise too_many_to_list()

    def _kind_of(self, workload: Mapping[str, Value], *, is_checked: bool) -> _Kind:
        """A workload that `is_checked` lacks nothing that matters."""
        region = self._nest.region_of(workload)
        given = [n for n, value in workload.items() if n in region.parameters and value == value]
        missing = sorted(region.parameters_of(region.body).difference(given))
        if missing and not is_checked:
            raise InputError(f"the workload lacks {', '.join(missing)}; add it")
        return _Kind(region, given, set(missing))

    def _marked(self, kind: _Kind, number: int, skipped: Container[int]) -> Loop:
        """Return a region with its marks, as a loop that only workloads of this kind enter."""
        region, repetitions = kind.region, self._nest.repetitions
        known: dict[str, Expression] = {}
        for name in kind.left_out:  # They decide no call that is made.
            value = region.parameters[name].extremes[0]
            known[name] = Word(value) if isinstance(value, str) else Number(value)
        for name, definition in region.definitions.items():
            if names_in(definition) <= {*kind.given, *known}:
                known[name] = definition
        needs_marks = region.repeated and (region.before or region.after or repetitions > 1)
        repeated = (Call("[--]", ""), *region.repeated) if needs_marks else region.repeated
        if repetitions != 1:
            repeated = (Loop(_REPETITION, exact(repetitions), repeated),)
        body = (Call("[>>]", ""), *region.before, *repeated, *region.after, Call("[<<]", ""))
        is_own = exact(apply("==", Name(_KIND), number))
        return Loop(_ONCE, is_own, _without(body, skipped), definitions=known)

    def _call_lines(self, kind: _Kind, walker: Walker, visit: CallVisit) -> NDArray[np.object_]:
        call, rows, _ = visit
        logged = logged_arguments(walker, call, rows)
        logged |= {name: np.array([value]) for name, value in call.traits.items()}
        start = f"[::] {call_field(call.name, call.kernel, call.site)} | "
        costs, is_known = self._costs(kind, visit, logged)
        end = f" | {self._metric.replace('%', '%%')}=%.3f"
        # Most lines of a call repeat, and those of equal cost are likely to be the same.
        _, firsts, numbers = np.unique(costs, return_index=True, return_inverse=True)
        varied = {name: own for name, own in logged.items() if not is_uniform(own)}
        if not all(np.array_equal(own[firsts][numbers], own) for own in varied.values()):
            firsts = numbers = np.arange(len(rows))
        distinct = logged | {name: own[firsts] for name, own in varied.items()}
        lines = lines_of_pairs(start, distinct, len(firsts), end, costs[firsts])[numbers]
        lines[~is_known] = [f"{line.rpartition(' | ')[0]} |" for line in lines[~is_known]]
        return lines

    def _costs(
        self, kind: _Kind, visit: CallVisit, logged: NamedArrays
    ) -> tuple[Floats, NDArray[np.bool_]]:
        """Return each row's cost, and whether the platform has one for it."""
        (call, rows, _), api, machine = visit, self._nest.api, self._nest.machine
        costs, is_known = np.zeros(len(rows)), np.zeros(len(rows), dtype=bool)
        try:
            formula = cost_formula(self._platform, call.name, self._metric, logged)
            wanted = {*formula.names, *api.arguments.widths}
            scope = {n: rows.evaluate(Name(n)) for n in (*kind.given, *rows.indices) if n in wanted}
            # A parameter that the workload leaves out must not pass for one that the traces lack.
            absent = np.full(1, np.nan)
            scope = dict.fromkeys(kind.region.parameters, absent) | scope
            arguments = call_arguments(api, kind.region, scope, logged, machine.evaluate)
            seen = platform_scope(api, kind.region, scope, arguments)
            if lacking := sorted(name for name in formula.names if seen.get(name) is absent):
                raise InputError(f"the workload lacks {', '.join(lacking)}; add it")
        except InputError as error:
            warn(f"some calls are listed without a cost: {error}")
            return costs, is_known
        # Only the rows with a word that the platform never saw go without a cost.
        words = seen.keys() & tree_categories(formula.tree)
        examples, groups = _alike_rows([seen[name] for name in words])
        for group, example in enumerate(examples):
            own = groups == group if len(examples) > 1 else slice(None)
            whole = {n: np.broadcast_to(values, len(rows)) for n, values in seen.items()}
            scope = {
                name: values[example if name in words else own] for name, values in whole.items()
            }
            try:
                costs[own], is_known[own] = numeric_cost(machine, formula, scope, call.name), True
            except InputError as error:
                warn(f"some calls are listed without a cost: {error}")
        return costs, is_known


def _alike_rows(columns: Sequence[NDArray[Any]]) -> tuple[Positions, Positions]:
    """Group equal rows. Return a row of each group, and the group of each row, or of all."""
    varied = [np.unique(own, return_inverse=True)[1] for own in columns if not is_uniform(own)]
    table = np.array(varied) if varied else np.zeros((1, 1))
    _, examples, groups = np.unique(table, axis=1, return_index=True, return_inverse=True)
    return examples, groups.ravel()


def _with_words(columns: Columns) -> dict[str, NDArray[Any]]:
    """Return the columns as formulas see them."""
    return {
        name: np.array(own.values, dtype=str)[own.codes] if isinstance(own, Coded) else own
        for name, own in columns.table().items()
    }


def _mark_texts(kind: _Kind, workloads: NamedArrays, number: int) -> NDArray[np.object_]:
    """Return what follows a mark, for the workloads of one kind."""
    own = workloads[_KIND] == number
    start = f" {as_word(kind.region.name)} |{' ' if kind.given else ''}"
    texts = np.empty(len(own), dtype=object)
    texts[own] = lines_of_pairs(start, {n: workloads[n][own] for n in kind.given}, int(own.sum()))
    return texts


def _without(block: Block, skipped: Container[int]) -> Block:
    """Leave out the calls whose `id` is in `skipped`."""
    return tuple(
        replace(step, body=_without(step.body, skipped))
        if isinstance(step, Loop)
        else replace(
            step, then=_without(step.then, skipped), otherwise=_without(step.otherwise, skipped)
        )
        if isinstance(step, Branch)
        else step
        for step in block
        if id(step) not in skipped
    )
