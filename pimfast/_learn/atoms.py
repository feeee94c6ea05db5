"""What the search builds formulas from."""

from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from pimfast._learn.operations import core, tidy
from pimfast._learn.scope import Scope
from pimfast._model.expression import (
    COMPARISONS,
    Apply,
    Expression,
    Name,
    Number,
    Word,
    apply,
    names_in,
    subexpressions,
)

MAX_WORDS = 24
_MAX_KNOWN = 12
_MAX_CONSTANTS = 6
_KNOWN_COST = 4
_NOT_QUANTITIES = ("/", "log2", "and", "or", "not", *COMPARISONS)


class Atom(NamedTuple):
    expression: Expression
    cost: int
    is_index: bool = False


def atoms_for(scope: Scope, names: Collection[str], *, is_condition: bool) -> list[Atom]:
    atoms = [*_parameters(scope, names, is_condition), *_indices(scope)]
    known = [part for part in reversed(scope.known) if names_in(part) <= set(names)]
    atoms += [Atom(part, _KNOWN_COST) for part in known[:_MAX_KNOWN]]
    return [atom for atom in atoms if names_in(atom.expression) <= set(names)]


def constants_for(scope: Scope) -> list[float]:
    """Return the constants of the nearest known expressions. Block sizes tend to recur."""
    sources = [*(level.count for level in reversed(scope.levels)), *reversed(scope.known)]
    parts = (part for source in sources for part in subexpressions(source))
    values = (part.value for part in parts if isinstance(part, Number) and part.value > 2)
    return list(dict.fromkeys(values))[:_MAX_CONSTANTS]


def reusable_parts(expression: Expression) -> list[Expression]:
    """Return the quantities within a formula that other formulas may share, the largest last."""
    cores = (
        core(part)
        for part in subexpressions(expression)
        if isinstance(part, Apply) and part.operator not in _NOT_QUANTITIES
    )
    return list(dict.fromkeys(part for part in cores if _is_quantity(part)))[::-1]


def _is_quantity(part: Expression) -> bool:
    return (
        isinstance(part, Apply)
        and bool(names_in(part))
        and not any(name.startswith("call.") for name in names_in(part))
        and not any(isinstance(inner, Word) for inner in subexpressions(part))
    )


def _parameters(scope: Scope, names: Iterable[str], is_condition: bool) -> Iterator[Atom]:
    workloads = scope.workloads
    for name in names:
        if name in scope.counters:
            continue
        seen = np.unique(scope.codes(name))
        if words := workloads.columns[name].words:
            if is_condition and 1 < len(seen) <= MAX_WORDS:
                yield from (Atom(apply("==", Name(name), Word(words[int(c)])), 2) for c in seen)
        elif name == "n_ranks" and "n_dpus" in names:
            # Where the two cannot be told apart, data is divided among DPUs.
            if len(seen) > 1:
                yield Atom(Name(name), 4)
        elif len(seen) > 1 or (name == "n_dpus" and seen[0] > 1):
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
