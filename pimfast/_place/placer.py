"""A decision program for each form of workload that a `Placer` is given."""

import math
import os
from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from pimfast._columns.workloads import Columns, Workload, Workloads, named_columns
from pimfast._errors import InputError, counted, warn
from pimfast._evaluate.runner import Runner, compiled_or_not
from pimfast._formula.expression import Apply, Name, Word, names_in, subexpressions
from pimfast._io.files import input_files
from pimfast._io.frames import as_array
from pimfast._io.types import Floats
from pimfast._place.decision_program import OPERATIONS, DecisionProgram
from pimfast._place.decisions import Decision, Decisions, as_decisions
from pimfast._place.problem import Problem, Settings, pose_problem
from pimfast._place.times import given_expressions, has_measurements
from pimfast._predict.lowered import LoweredModel
from pimfast._predict.operations import check_flags
from pimfast._predict.reader import is_passed_on, named_workloads
from pimfast.fastpath import FastPath

# The parameters that only the times know of, each with its words, or with none for a number.
Extras = tuple[tuple[str, tuple[str, ...]], ...]
# Each batch may bring new words, and so only the latest programs are kept.
_MAX_PROGRAMS = 32


class Decider(FastPath):
    """Runs one decision program, interpreted or compiled."""

    def __init__(self, program: DecisionProgram, *, compiled: bool) -> None:
        self.program, problem = program, program.problem
        self.runner: Runner = compiled_or_not(program.runner) if compiled else program.runner
        self.parameters = self.runner.program.inputs
        # Names that would change what PIM may choose are for the slow path to judge.
        chosen = _optional_names(problem) - program.given
        known = {n: words for n, words in problem.categories.items() if n not in chosen}
        self._accept(self.parameters, dict.fromkeys(self.parameters, ()) | known)
        run_row = self.runner.run_row if self.runner.has_loops else None
        self._bind(*self.runner.single_entry(), run_row)
        self._given_widths = [name for name in problem.widths if name in program.given]
        self._sizes_of = lru_cache(maxsize=4096)(self._both_sizes)

    @cached_property
    def configurations(self) -> tuple[dict[str, Any], ...]:
        choices = self.program.choices
        columns = {n: c.tolist() for n, c in choices.all_shown.items()}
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
        return {n: size.item() for n, size in self.program.choices.shown_sizes(values).items()}


class Deciders:
    """Finds the decider for a workload: one that gives a size of the set needs another program.

    Threads may share it.
    """

    def __init__(
        self,
        model: LoweredModel,
        settings: Settings,
        operations: int,
        choices: Mapping[str, Any],
        compiled: bool = False,
        problems: Mapping[Extras, Problem] | None = None,
    ) -> None:
        self._recipe = model, settings, operations, choices
        self._model, self._settings, self._operations, self._choices = self._recipe
        self._compiled, self._is_measured = (
            compiled,
            has_measurements(settings.cpu, settings.kernel),
        )
        # A copy gets these, and so needs neither the files of measurements nor another fit.
        self._problems = dict(problems or {})
        self._decider = lru_cache(_MAX_PROGRAMS)(self._new_decider)
        self._extras = _extras_in_formulas(model, settings, choices)
        self.usual = self._decider(self._extras, frozenset())
        self.problem = self.usual.program.problem
        self._optional = _optional_names(self.problem)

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
        reader = problem.model.reader
        settings = {**reader.settings, OPERATIONS: self._operations}
        reader = replace(reader, categories=taken | problem.categories, settings=settings)
        columns, labels = reader.labelled_columns(source, common, needed=self.usual.parameters)
        check_flags(problem.nest, columns.arrays, lambda row: f"workload {row + 1}: ")
        given = self._optional.intersection(columns.arrays)
        decider = self._decider(extras, given - _unknown_widths(problem, columns, given))
        columns = decider.program.complete(columns)
        outputs = decider.runner.run(columns, threads)
        _warn_of_undefined(outputs[3])
        files = input_files(source) if isinstance(source, str | os.PathLike) else ()
        return as_decisions(decider.program, columns, outputs, labels, files)

    def try_one(self, workload: Any) -> Decision | None:
        """Decide a dict of plain scalars that both sides can run. All else is for `decide`."""
        if decision := self.usual.try_one(workload):
            return decision
        if type(workload) is not dict or not (given := self._optional.intersection(workload)):
            return None
        return self._decider(self._extras, given).try_one(workload)

    def _new_decider(self, extras: Extras, given: frozenset[str]) -> Decider:
        program = DecisionProgram(self._problem(extras), self._operations, given)
        return Decider(program, compiled=self._compiled)

    def _problem(self, extras: Extras) -> Problem:
        if problem := self._problems.get(extras):
            return problem
        values: dict[str, Any] = dict.fromkeys(self._model.nest.categories, 0)
        values |= {name: list(words) or 0 for name, words in extras}
        elsewhere = {name: v for name, v in values.items() if name not in self._choices}
        problem = pose_problem(
            self._model, self._choices, self._settings, elsewhere, all_chosen=True
        )
        # The first problem is the usual one.
        usual, *others = [*self._problems.items(), (extras, problem)]
        self._problems = dict([usual, *others[-_MAX_PROGRAMS:]])
        return problem

    def _extras_of(self, source: Any) -> Extras:
        """Return a batch's extras. It may bring new words, or columns that measurements have."""
        is_measured, has_words = self._is_measured, any(words for _, words in self._extras)
        if isinstance(source, str | os.PathLike) or not (is_measured or has_words):
            return self._extras
        nest, extras, columns = self._model.nest, dict(self._extras), named_columns(source)
        for name in columns.keys() - nest.categories.keys() - set(nest.api.arguments.widths):
            may_be_measured = is_measured and isinstance(name, str) and not is_passed_on(name)
            if extras.get(name, may_be_measured):
                cells = as_array(name, columns[name])
                words = map(str, np.unique(cells.astype(str))) if cells.dtype.kind in "OU" else ()
                extras[name] = tuple(sorted({*words, *extras.get(name, ())}))
        return tuple(sorted(extras.items()))


def _extras_in_formulas(model: LoweredModel, settings: Settings, chosen: Collection[str]) -> Extras:
    nest, words = model.nest, dict[str, set[str]]()
    known = {*nest.categories, *nest.api.arguments.widths, *chosen}
    known |= {name for context in nest.regions.values() for name in context.region.definitions}
    for expression in given_expressions(nest.api, settings.cpu, settings.kernel):
        for part in subexpressions(expression):
            match part:
                case Name(name):
                    words.setdefault(name, set())
                case Apply("==" | "!=", (Name(name), Word(word)) | (Word(word), Name(name))):
                    words.setdefault(name, set()).add(word)
    return tuple((name, tuple(sorted(words[name]))) for name in sorted(words.keys() - known))


def _unknown_widths(problem: Problem, columns: Columns, given: Collection[str]) -> set[str]:
    """Return the sizes of the set that are given as 0, which traces write for unknown."""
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


def _optional_names(problem: Problem) -> frozenset[str]:
    """Return the names that a workload need not give, but that change PIM's choice if it does."""
    choosable = {*problem.choices.values, *problem.widths}
    tests = problem.restrictions(problem.categories.keys() - choosable)
    return frozenset(choosable | set[str]().union(*map(names_in, tests)) - set(problem.parameters))
