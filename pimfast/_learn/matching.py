"""Trying the formulas that the source suggests on a target, with each way to fill their holes."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from pimfast._formula.expression import (
    Expression,
    Name,
    Number,
    apply,
    names_in,
    negation,
    substitute,
)
from pimfast._formula.rewriting import as_test, length, tidy_c
from pimfast._io.types import Floats
from pimfast._learn._native import constant_cost
from pimfast._learn.examples import Examples
from pimfast._learn.hints import INDEX, Hints, holes_in
from pimfast._learn.parts import Part, parts_of
from pimfast._learn.scope import Scope
from pimfast._learn.search import Budget, Finding, Wanted, first_rows

# However long a hint is, choosing it takes few bits: the program has spelt it out.
_HINT_COST, _HOLE_COST, _SCALING_COST = 5, 1, 2
_MAX_COST = 12
_MAX_FILLINGS, _MAX_MATCHES, _MAX_VERIFIED = 5000, 12, 40
_LEAST_LEVELS_TO_SCALE = 4
_WORK_PER_HINT = 5000
_MAX_PARTS = 10


# A hint, its holes, and all of its names.
_Prepared = tuple[Expression, list[str], set[str]]


class HintMatcher:
    def __init__(self, hints: Hints, budget: Budget) -> None:
        self._budget = budget
        self._numbers, self._conditions = _prepared(hints.numbers), _prepared(hints.conditions)
        self._at_site = {site: _prepared(own) for site, own in hints.arguments.items()}
        self._found: dict[tuple[bytes, str], Finding | None] = {}

    def find(self, target: Wanted, distil: Callable[[Wanted], Examples]) -> Finding | None:
        """Return the best hint that gives every value, with the others as its rivals.

        The call's own arguments come first. Only they can say that a constant is none.
        """
        own = self._at_site.get(target.site, [])
        others = self._conditions if target.is_condition else self._numbers
        others = others if np.ptp(target.values) else []
        if (key := (target.fingerprint, target.site)) not in self._found and (own or others):
            examples = distil(target)
            if not (examples.conflicting or self._budget.is_overdrawn):
                self._found[key] = self._best(target, examples, own) or self._best(
                    target, examples, others
                )
        return self._found.get(key)

    def parts_for(self, examples: Examples) -> list[Part]:
        """Return the program's variables that use only what a target depends on."""
        names = set(examples.relevant)
        own = [hint for hint, _, used in self._numbers if used <= names]
        parts = dict.fromkeys(part for hint in own for part in parts_of(hint))
        return list(parts)[:_MAX_PARTS][::-1]

    def _best(self, target: Wanted, examples: Examples, hints: list[_Prepared]) -> Finding | None:
        sample = first_rows(target, examples, examples.usable)
        costs: dict[Expression, int] = {}
        for cost, expression in sorted(
            self._candidates(sample, examples, hints), key=lambda c: c[0]
        ):
            costs.setdefault(tidy_c(expression), cost)
            if len(costs) == _MAX_VERIFIED:
                break
        fitting = [hint for hint in costs if not len(target.misses(hint))][:_MAX_MATCHES]
        if not fitting:
            return None
        return Finding(fitting[0], costs[fitting[0]], lambda: fitting[1:], is_from_source=True)

    def _candidates(
        self, sample: Wanted, examples: Examples, hints: list[_Prepared]
    ) -> Iterator[tuple[int, Expression]]:
        scope = sample.scope
        quantities = [name for name in examples.usable if scope.column(name).dtype.kind == "f"]
        columns = {name: scope.column(name) for name in examples.usable}
        for hint, holes, used in hints:
            choices = [_fillers(hole, quantities, scope) for hole in holes]
            shape = tuple(map(len, choices))
            if not used <= {*holes, *columns} or np.prod(shape) > _MAX_FILLINGS:
                continue
            self._budget.spent += _WORK_PER_HINT
            # Each hole has an axis of its own, and the rows the last.
            filled = {
                hole: np.array([columns.get(name, np.zeros(len(scope))) for name in own]).reshape(
                    -1, *[1] * (len(holes) - axis - 1), len(scope)
                )
                for axis, (hole, own) in enumerate(zip(holes, choices, strict=True))
            }
            values = np.broadcast_to(scope.evaluate(hint, columns | filled), (*shape, len(scope)))
            match = _same_truth if sample.is_condition else _in_proportion
            for filling, extra_cost, outer in match(values.reshape(-1, len(scope)), sample.values):
                chosen = np.unravel_index(filling, shape) if holes else ()
                names = (own[place] for own, place in zip(choices, chosen, strict=True))
                fillers = [Name(name) if name else Number(0) for name in names]
                cost = _HINT_COST + _HOLE_COST * len(holes) + extra_cost
                if cost <= _MAX_COST:
                    yield cost, outer(substitute(hint, dict(zip(holes, fillers, strict=True))))


def better(target: Wanted, hinted: Finding | None, searched: Finding | None) -> Finding | None:
    """Prefer the source's formula, unless the search has a shorter way to say the same."""
    if not (hinted and searched):
        return hinted or searched
    own, other = (target.scope.probe_values_of(f.expression) for f in (hinted, searched))
    is_shorter = length(searched.expression) <= length(hinted.expression)
    first, second = hinted, searched
    if is_shorter and np.array_equal(own, other):
        first, second = searched, hinted
    elif is_shorter and searched.cost < hinted.cost > _HINT_COST + _HOLE_COST:
        # A hint that had to be filled in or scaled may fit by chance too.
        return replace(searched, rivals=lambda: (hinted.expression, *searched.rivals()))
    cost = min(hinted.cost, searched.cost)
    return Finding(first.expression, cost, lambda: (second.expression, *hinted.rivals()), True)


def _prepared(hints: Iterable[Expression]) -> list[_Prepared]:
    return [(hint, holes_in(hint), names_in(hint)) for hint in hints]


def _fillers(hole: str, quantities: list[str], scope: Scope) -> list[str]:
    """Return the names that may fill a hole. An empty one stands for 0, a loop's first index."""
    indices = [level.index for level in reversed(scope.levels)]
    return [*indices, ""] if hole.startswith(INDEX) else quantities or [""]


_Match = tuple[int, int, Callable[[Expression], Expression]]


def _same_truth(values: Floats, wanted: Floats) -> Iterator[_Match]:
    agreeing = ((values != 0) == (wanted != 0)).mean(axis=1)
    yield from ((int(row), 0, as_test) for row in np.flatnonzero(agreeing == 1))
    for row in np.flatnonzero(agreeing == 0):
        yield int(row), 0, lambda test: negation(as_test(test))


def _in_proportion(values: Floats, wanted: Floats) -> Iterator[_Match]:
    """Yield the rows that give the wanted values, perhaps after a whole scale and offset."""
    low, high = wanted.argmin(), wanted.argmax()
    with np.errstate(all="ignore"):
        scales = (wanted[high] - wanted[low]) / (values[:, high] - values[:, low])
        if low == high:
            scales = np.ones(len(values))
        offsets = wanted[low] - scales * values[:, low]
        fits = (scales[:, None] * values + offsets[:, None] == wanted).all(axis=1)
        fits &= (scales > 0) & (scales % 1 == 0) & (offsets % 1 == 0)
    for row in np.flatnonzero(fits)[:_MAX_MATCHES]:
        scale, offset = float(scales[row]), float(offsets[row])
        changes = [c for c, neutral in ((scale, 1), (offset, 0)) if c != neutral]
        cost = sum(_SCALING_COST + constant_cost(change) for change in changes)
        if not cost or len(np.unique(wanted)) >= _LEAST_LEVELS_TO_SCALE:
            yield int(row), cost, partial(_scaled, scale, offset)


def _scaled(scale: float, offset: float, hint: Expression) -> Expression:
    return apply("+", apply("*", scale, hint), offset)
