"""What the search builds formulas from."""

from collections.abc import Collection, Iterable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from pimfast._formula.expression import Apply, Expression, Name, Number, Word, apply, names_in
from pimfast._formula.rewriting import length, tidy
from pimfast._learn.parts import constants_in
from pimfast._learn.scope import Level, Scope

_MAX_KNOWN, _MAX_KNOWN_TESTS = 12, 3
_MAX_CONSTANTS = 6
_MAX_WORD_TESTS = 256
_KNOWN_COST = 4


class Atom(NamedTuple):
    expression: Expression
    cost: int
    is_index: bool = False


def atoms_for(scope: Scope, names: Collection[str], *, is_condition: bool) -> list[Atom]:
    usable = set(names)
    parts = [part for part in reversed(scope.known) if part.names <= usable]
    known = [part.expression for part in parts if not part.is_test]
    tests = [part.expression for part in parts if part.is_test and is_condition]
    # Of terms with equal values the search keeps the first, so short ones lead.
    return [
        *_parameters(scope, names, is_condition),
        *(atom for atom in _indices(scope) if names_in(atom.expression) <= usable),
        *(Atom(expression, _KNOWN_COST) for expression in sorted(known[:_MAX_KNOWN], key=length)),
        *(Atom(test, _KNOWN_COST) for test in tests[:_MAX_KNOWN_TESTS]),
    ]


def constants_for(scope: Scope) -> list[float]:
    """Return the constants of the nearest known expressions. Block sizes tend to recur."""
    values = [value for level in reversed(scope.levels) for value in constants_in(level.count)]
    values += [value for part in scope.known[::-1] if not part.is_test for value in part.constants]
    return [value for value in dict.fromkeys(values) if value > 2][:_MAX_CONSTANTS]


def _parameters(scope: Scope, names: Iterable[str], is_condition: bool) -> Iterator[Atom]:
    workloads = scope.workloads
    units, groups = workloads.api.arguments.units, workloads.api.arguments.groups
    for name in names:
        if name in scope.counters:
            continue
        seen = np.unique(scope.codes(name))
        if words := workloads.columns[name].words:
            if is_condition and len(seen) > 1 and workloads.is_category(name):
                tests = (apply("==", Name(name), Word(words[int(code)])) for code in seen)
                # `by_category` sees to tests that name more words than these.
                yield from (Atom(test, 2) for test in islice(tests, _MAX_WORD_TESTS))
        elif name == groups and units in names:
            # Where the two cannot be told apart, data is divided among units.
            if len(seen) > 1:
                yield Atom(Name(name), 4)
        elif len(seen) > 1 or (name == units and seen[0] > 1):
            yield Atom(Name(name), 2)
        elif seen[0] > 1 and len(workloads.levels[name]) == 1:
            yield Atom(Name(name), 3)


def _indices(scope: Scope) -> Iterator[Atom]:
    for level in reversed(scope.levels):
        index = Name(level.index)
        left = tidy(apply("-", level.count, index))
        yield Atom(index, 2, is_index=True)
        yield Atom(apply("+", index, 1), 3)
        yield Atom(left, 3)
        yield Atom(tidy(apply("-", left, 1)), 3)
        if not isinstance(level.count, Number):
            yield Atom(level.count, 3)
        yield from _shares(scope, level)


def _shares(scope: Scope, level: Level) -> Iterator[Atom]:
    """Yield the units of each group and those before it, for a loop over a set's groups."""
    api = scope.workloads.api
    units, machine = Name(api.arguments.units), api.machine
    if not machine.share_function or units.name not in scope.names:
        return
    n_groups = scope.workloads.machine.groups_for_units(scope.codes(units.name))
    if n_groups.max() > 1 and (scope.values_of(level.count) == n_groups).all():
        yield Atom(Apply(machine.share_function, (units, Name(level.index))), 2)
        yield Atom(Apply(machine.offset_function, (units, Name(level.index))), 3)
