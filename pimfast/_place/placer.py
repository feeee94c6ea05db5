"""One contest for each form of workload that a `Placer` is given."""

import math
import os
from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from pimfast._errors import InputError, counted, warn
from pimfast._evaluate.runner import Runner, compiled_or_not
from pimfast._formula.expression import Apply, Name, Word, subexpressions
from pimfast._io.frames import as_array
from pimfast._io.types import Floats
from pimfast._model.workloads import Columns, Workload, Workloads, named_columns
from pimfast._place.contest import Contest
from pimfast._place.decisions import Decision, Decisions, as_decisions
from pimfast._place.problem import Options, Problem, pose_problem
from pimfast._place.times import given_expressions, has_measurements
from pimfast._predict.lowered import LoweredModel
from pimfast._predict.operations import check_flags
from pimfast._predict.reader import is_label, named_workloads
from pimfast.fastpath import FastPath

# The parameters that only the times know of, each with its words, or with none for a number.
Extras = tuple[tuple[str, tuple[str, ...]], ...]


class Decider(FastPath):
    """A contest's program, interpreted or compiled."""

    def __init__(self, contest: Contest, *, compiled: bool) -> None:
        self.contest, problem = contest, contest.problem
        self.runner: Runner = compiled_or_not(contest.runner) if compiled else contest.runner
        self.parameters = self.runner.program.inputs
        # Names that would change what PIM may choose are for the slow path to judge.
        chosen = {*problem.choices.values, *problem.widths} - contest.given
        known = {n: words for n, words in problem.nest.categories.items() if n not in chosen}
        self._accept(self.parameters, dict.fromkeys(self.parameters, ()) | known)
        run_row = self.runner.run_row if self.runner.has_loops else None
        self._bind(*self.runner.single_entry(), run_row)
        self._given_widths = [name for name in problem.widths if name in contest.given]
        self._sizes_of = lru_cache(maxsize=4096)(self._both_sizes)

    @cached_property
    def configurations(self) -> tuple[dict[str, Any], ...]:
        choices = self.contest.choices
        columns = {n: c.tolist() for n, c in choices.shown(choices.values).items()}
        return tuple({n: column[k] for n, column in columns.items()} for k in range(len(choices)))

    def try_one(self, workload: Any) -> Decision | None:
        if (outputs := self._try_all(workload, 5)) is None:
            return None
        pim_wins, is_close, pim_us, cpu_us, number = outputs[:5]
        if math.isnan(pim_us + cpu_us):
            return None
        configuration = dict(self.configurations[int(number)])
        if self._given_widths:
            if not all(sizes := tuple(workload[name] for name in self._given_widths)):
                return None
            configuration = self._sizes_of(sizes) | configuration
        return Decision(pim_wins != 0, is_close != 0, pim_us, cpu_us, configuration)

    def _both_sizes(self, given: tuple[float, ...]) -> dict[str, Any]:
        values = dict(zip(self._given_widths, np.array(given, dtype=float), strict=True))
        return {n: size.item() for n, size in self.contest.choices.shown_sizes(values).items()}


class Deciders:
    """Threads may share it. A workload that gives a size of the set needs another program."""

    def __init__(
        self,
        model: LoweredModel,
        options: Options,
        operations: int,
        choices: Mapping[str, Any],
        compiled: bool = False,
        problems: Mapping[Extras, Problem] | None = None,
    ) -> None:
        self._recipe = model, options, operations, choices
        self._model, self._options, self._operations, self._choices = self._recipe
        self._compiled = compiled
        # A copy gets these, and so needs neither the files of measurements nor another fit.
        self._problems = dict(problems or {})
        self._deciders: dict[tuple[Extras, frozenset[str]], Decider] = {}
        self._extras = _extras_in_formulas(model, options, choices)
        self.usual = self._decider(self._extras, frozenset())
        problem = self.usual.contest.problem
        self._choosable = frozenset({*problem.choices.values, *problem.widths})

    def __reduce__(self) -> tuple[object, ...]:
        return Deciders, (*self._recipe, self._compiled, self._problems)

    def compiled(self) -> "Deciders":
        return Deciders(*self._recipe, compiled=True, problems=self._problems)

    def decide(
        self, workloads: Workloads, common: Workload | None, threads: int | None
    ) -> Decisions:
        source = named_workloads(workloads)
        extras = self._extras_of(source)
        problem = self._problem(extras)
        taken = dict.fromkeys(problem.widths if problem.choices.widths else (), ())
        reader = replace(problem.model.reader, categories=taken | problem.nest.categories)
        columns, labels = reader.labelled_columns(source, common, needed=self.usual.parameters)
        check_flags(problem.nest, columns.arrays, lambda row: f"workload {row + 1}: ")
        given = self._choosable.intersection(columns.arrays)
        decider = self._decider(extras, given - _unknown_widths(problem, columns, given))
        columns = decider.contest.complete(columns)
        outputs = decider.runner.run(columns, threads)
        _warn_of_undefined(outputs[3])
        cells = {name: as_array(name, column, keep_objects=True) for name, column in labels.items()}
        return as_decisions(decider.contest, columns, outputs, cells)

    def try_one(self, workload: Any) -> Decision | None:
        """Decide a dict of plain scalars that both sides can run. All else is for `decide`."""
        if decision := self.usual.try_one(workload):
            return decision
        if type(workload) is not dict or not (given := self._choosable.intersection(workload)):
            return None
        return self._decider(self._extras, given).try_one(workload)

    def _decider(self, extras: Extras, given: frozenset[str]) -> Decider:
        if (extras, given) not in self._deciders:
            contest = Contest(self._problem(extras), self._operations, given)
            self._deciders[extras, given] = Decider(contest, compiled=self._compiled)
        return self._deciders[extras, given]

    def _problem(self, extras: Extras) -> Problem:
        if extras not in self._problems:
            known = self._model.nest.categories
            values = dict.fromkeys(known, 0) | {name: list(words) or 0 for name, words in extras}
            elsewhere = {name: v for name, v in values.items() if name not in self._choices}
            self._problems[extras] = pose_problem(
                self._model, self._choices, self._options, elsewhere, all_chosen=True
            )
        return self._problems[extras]

    def _extras_of(self, source: Any) -> Extras:
        """A batch may bring words that no formula names, or columns that measurements have."""
        is_measured = has_measurements(self._options.cpu, self._options.kernel)
        has_words = any(words for _, words in self._extras)
        if isinstance(source, str | os.PathLike) or not (is_measured or has_words):
            return self._extras
        nest, extras, columns = self._model.nest, dict(self._extras), named_columns(source)
        for name in columns.keys() - nest.categories.keys() - set(nest.api.arguments.widths):
            may_be_measured = is_measured and isinstance(name, str) and not is_label(name)
            if extras.get(name, may_be_measured):
                cells = as_array(name, columns[name])
                words = map(str, np.unique(cells.astype(str))) if cells.dtype.kind in "OU" else ()
                extras[name] = tuple(sorted({*words, *extras.get(name, ())}))
        return tuple(sorted(extras.items()))


def _extras_in_formulas(model: LoweredModel, options: Options, chosen: Collection[str]) -> Extras:
    nest, words = model.nest, dict[str, set[str]]()
    known = {*nest.categories, *nest.api.arguments.widths, *chosen}
    known |= {name for context in nest.regions.values() for name in context.region.definitions}
    for expression in given_expressions(nest.api, options.cpu, options.kernel):
        for part in subexpressions(expression):
            match part:
                case Name(name):
                    words.setdefault(name, set())
                case Apply("==" | "!=", (Name(name), Word(word)) | (Word(word), Name(name))):
                    words.setdefault(name, set()).add(word)
    return tuple((name, tuple(sorted(words[name]))) for name in sorted(words.keys() - known))


def _unknown_widths(problem: Problem, columns: Columns, given: Collection[str]) -> set[str]:
    """Traces write 0 for a size of the set that they do not know."""
    unknown = set()
    for name in set(problem.widths).intersection(given):
        if not (is_given := columns.arrays[name] != 0).any():
            unknown.add(name)
        elif not is_given.all():
            raise InputError(
                f"workload {is_given.argmin() + 1}: {name} is 0, which leaves it to PIM, but other "
                "workloads give it; decide the two kinds in separate batches"
            )
    return unknown


def _warn_of_undefined(cpu_us: Floats) -> None:
    if (rows := np.flatnonzero(np.isnan(cpu_us))).size:
        others = f" and {counted(len(rows) - 1, 'other')}" if len(rows) > 1 else ""
        warn(f"the CPU time is negative or undefined for workload {rows[0] + 1}{others}")
