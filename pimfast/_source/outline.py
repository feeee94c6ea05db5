"""The loops and branches around each call site, as the source nests them."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

from pimfast._formula.expression import Apply, Expression, Name, Number, apply, names_in, substitute
from pimfast._formula.formula import exact
from pimfast._formula.operators import COMPARISONS
from pimfast._formula.rewriting import as_test, tidy_c
from pimfast._limits import MAX_LOOP_DEPTH
from pimfast._model.regions import Block, Branch, Call, Loop, Step, index_names
from pimfast._source.statements import Place, Stated, Statements
from pimfast._source.values import INDEX

Meanings = Callable[[Stated], Iterable[Expression]]

_MAX_DEPTH = 40


class _Turn(NamedTuple):
    """One step on the way from `main` to a call: into a statement, and perhaps its `else`."""

    number: int
    is_else: bool = False


class _OutlineLeaf(NamedTuple):
    way: tuple[_Turn, ...]
    # Empty for a test that is only there to be exercised.
    site: str


class _Unreadable(Exception):
    """A count or a guard around a call does not follow from the parameters."""


def outline_of(
    found: Statements,
    meanings: Meanings,
    places: Mapping[str, Sequence[Place]],
    parameters: Iterable[str],
) -> Block | None:
    """Return the nest, with calls that have only a site, and with tests and loops that hold none.

    `places` has each site's statements, from `main` inwards.
    """
    leaves, conditions = set(), [*found.conditions, *found.loop_conditions.values()]
    for site, chain in places.items():
        way: tuple[_Turn, ...] = ()
        for place in chain:
            tests = (t.place for t in conditions if t.place.function == place.function)
            leaves |= {_OutlineLeaf((*way, *_way_to(test)), "") for test in tests}
            way += _way_to(place)
        leaves.add(_OutlineLeaf(way, site))
    try:
        return _OutlineBuilder(found, meanings, set(parameters)).block(sorted(leaves), 0, {})
    except _Unreadable:
        return None


def _way_to(place: Place) -> tuple[_Turn, ...]:
    turns = [_Turn(guard.place.number, guard.place.is_else) for guard in place.guards]
    return (*sorted([*turns, *map(_Turn, place.loops)]), _Turn(place.number))


class _OutlineBuilder:
    def __init__(self, found: Statements, meanings: Meanings, parameters: set[str]) -> None:
        self._tests = {test.place.number: test for test in found.conditions}
        self._loops, self._meanings, self._parameters = found.loop_conditions, meanings, parameters

    def block(
        self, leaves: Sequence[_OutlineLeaf], depth: int, indices: dict[str, Expression]
    ) -> Block:
        steps: list[Step] = [
            Call("", leaf.site) for leaf in leaves if leaf.site and not leaf.way[depth:]
        ]
        inner = (leaf for leaf in leaves if leaf.way[depth:])
        for number, group in groupby(inner, lambda leaf: leaf.way[depth].number):
            own = list(group)
            try:
                steps += self._statement(number, own, depth, indices)
            except _Unreadable:
                if any(leaf.site for leaf in own):
                    raise
        return tuple(steps)

    def _statement(
        self, number: int, leaves: list[_OutlineLeaf], depth: int, indices: dict[str, Expression]
    ) -> Block:
        if depth > _MAX_DEPTH or len(indices) >= MAX_LOOP_DEPTH:
            raise _Unreadable
        if number in self._loops:
            return self._loop(number, leaves, depth, indices)
        if number not in self._tests:
            return self.block(leaves, depth + 1, indices)
        # A call in the condition itself is made before either side.
        made = self.block(
            [leaf for leaf in leaves if not leaf.way[depth + 1 :]], depth + 1, indices
        )
        inside = [leaf for leaf in leaves if leaf.way[depth + 1 :]]
        try:
            test = self._first(map(as_test, self._meanings(self._tests[number])), indices)
        except _Unreadable:
            if any(leaf.site for leaf in inside):
                raise
            return made
        sides = (
            [leaf for leaf in inside if leaf.way[depth].is_else == side] for side in (False, True)
        )
        then, otherwise = (self.block(side, depth + 1, indices) for side in sides)
        if isinstance(test, Number):
            return made + (then if test.value else otherwise)
        return (*made, Branch(exact(test), then, otherwise))

    def _loop(
        self, number: int, leaves: list[_OutlineLeaf], depth: int, indices: dict[str, Expression]
    ) -> Block:
        hole = f"{INDEX}{number}"
        counts = (n for test in self._meanings(self._loops[number]) for n in iterations(test, hole))
        count = self._first(counts, indices)
        if count == Number(1):
            return self.block(leaves, depth + 1, indices | {hole: Number(0)})
        taken = self._parameters.union(*map(names_in, indices.values()))
        index = next(name for name in index_names() if name not in taken)
        body = self.block(leaves, depth + 1, indices | {hole: Name(index)})
        return (Loop(index, exact(count), body),)

    def _first(self, meanings: Iterable[Expression], indices: dict[str, Expression]) -> Expression:
        for meaning in meanings:
            if names_in(meaning) <= self._parameters | indices.keys():
                return tidy_c(substitute(meaning, indices))
        raise _Unreadable


def iterations(test: Expression, index: str) -> Iterator[Expression]:
    """Yield the count of a loop whose condition closes a gap by the same amount each time."""
    if not (isinstance(test, Apply) and test.operator in COMPARISONS and index in names_in(test)):
        return
    low, high = test.operands[::-1] if test.operator.startswith(">") else test.operands
    first, second = (substitute(apply("-", high, low), {index: Number(n)}) for n in (0, 1))
    step = tidy_c(apply("-", first, second))
    if test.operator in ("<=", ">="):
        first = apply("+", first, 1)
    yield tidy_c(first if step == Number(1) else apply("ceil", apply("/", first, step)))
