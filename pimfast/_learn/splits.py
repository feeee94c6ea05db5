"""Ways to take apart values that no short formula gives."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from pimfast._formula.expression import Expression, Name, Number, Word, apply, names_in
from pimfast._formula.rewriting import tidy
from pimfast._io.types import Mask
from pimfast._learn.examples import first_of_each, row_keys
from pimfast._learn.scope import Scope
from pimfast._learn.search import Wanted

_COMMON_SHARE = 0.2
_MAX_QUANTITIES = 6
# Cases that are split off one by one. `by_category` takes on categories with more words.
MAX_CHAIN = 24


def category_tests(scope: Scope, name: str) -> list[Expression]:
    """Return a test for each value that a word or a flag takes here."""
    values = np.unique(scope.column(name)).tolist()
    return [apply("==", Name(name), Word(v) if isinstance(v, str) else v) for v in values]


def natural_tests(scope: Scope, names: Collection[str]) -> Iterator[Expression]:
    """Yield the conditions under which programs tend to compute something else."""
    for name in filter(scope.is_discrete, names):
        if 1 < len(tests := category_tests(scope, name)) <= MAX_CHAIN:
            # The other side goes on to the other names, so one first test is enough.
            yield tests[0]
            break
    for level in reversed(scope.levels):
        if is_table(scope, level.index) and level.index in names:
            yield category_tests(scope, level.index)[0]
    yield from (test for _, test in end_tests(scope, names))


def is_table(scope: Scope, name: str) -> bool:
    """Tell whether a program may look values up by this name: a category, or a short fixed loop."""
    counts = [level.count for level in scope.levels if level.index == name]
    is_short = any(isinstance(count, Number) and count.value <= MAX_CHAIN for count in counts)
    return is_short or scope.is_discrete(name)


def end_tests(scope: Scope, names: Collection[str]) -> Iterator[tuple[str, Expression]]:
    """Yield each loop's index with a test for the first iteration, and with one for the last."""
    for level in reversed(scope.levels):
        if level.index in names:
            for end in (0, tidy(apply("-", level.count, 1))):
                yield level.index, apply("==", Name(level.index), end)


def is_steady(target: Wanted, index: str) -> bool:
    """Tell whether values are seen to stay the same while only this index changes."""
    keys = row_keys(target.scope, [name for name in target.scope.names if name != index])
    rows, conflicting = first_of_each(keys, target.values)
    return len(rows) < len(keys) and not conflicting


def likely_pieces(target: Wanted, names: Collection[str]) -> Iterator[Mask]:
    """Yield sets of rows that may lie within one piece of a piecewise formula."""
    levels, counts = np.unique(target.values, return_counts=True)
    if counts.max() >= _COMMON_SHARE * len(target.values):
        yield target.values == levels[counts.argmax()]
    quantities = [name for name in names if not target.scope.is_discrete(name)]
    columns = [target.scope.codes(name) for name in quantities[-_MAX_QUANTITIES:]]
    for column in (target.values, *columns):
        if len(distinct := np.unique(column)) > 3:
            yield column >= distinct[-len(distinct) // 3]
            yield column <= distinct[len(distinct) // 3]
    for column in columns:
        if 0 < (is_even := column % 2 == 0).mean() < 1:
            yield is_even


def index_bounds(guard: Wanted) -> Iterator[tuple[Wanted, Callable[[Expression], Expression]]]:
    """Yield the value of a loop's index at which a guard changes, and how to use it."""
    for depth, level in reversed(list(enumerate(guard.scope.levels))):
        outer_indices = [outer.index for outer in guard.scope.levels[:depth]]
        passes = row_keys(guard.scope, [*guard.scope.workloads.columns, *outer_indices])
        same_pass, steps = passes[1:] == passes[:-1], np.diff(guard.values)
        rises, falls = (np.flatnonzero(same_pass & (steps == step)) + 1 for step in (1, -1))
        if len(rises) and len(falls):
            changes = [("==", rises), ("!=", falls)]
        else:
            changes = [(">=", rises), ("<", falls)]
        for relation, rows in changes:
            if len(rows) and len(np.unique(passes[rows])) == len(rows):
                scope = guard.scope.select(rows)
                levels = scope.levels[:depth]
                kept = set(outer_indices).union(*(names_in(outer.count) for outer in levels))
                counters = {name: c for name, c in scope.counters.items() if name in kept}
                outside = replace(scope, counters=counters, levels=levels)
                yield (
                    Wanted(outside, scope.codes(level.index)),
                    partial(apply, relation, Name(level.index)),
                )
