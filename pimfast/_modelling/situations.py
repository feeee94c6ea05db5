"""The situations in which a wrong model would show: of the domain, and of a formula."""

from collections.abc import Iterator, Sequence
from itertools import combinations, product
from typing import NamedTuple

import numpy as np

from pimfast._formula.expression import (
    Apply,
    Expression,
    Name,
    Number,
    apply,
    names_in,
    subexpressions,
    substitute,
)
from pimfast._formula.operators import COMPARISONS, DIVISIONS
from pimfast._io.notes import Note, note
from pimfast._io.types import Mask, NamedArrays
from pimfast._learn.notes import shown
from pimfast._model.regions import Block, Call
from pimfast._model.walker import Arrivals, Walker
from pimfast._modelling.domain import Batch, Domain, joined, rows_of

_N_BANDS = 8
_CORNER = 0.15
_PARAMETERS_PER_EDGE = 2
_MAX_TESTS_PER_PLACE = 12
_MAX_HALVINGS = 54
# Transfers grow by this factor from run to run, until malloc mostly gives them new pages. Where
# kernels take no time, they grow until it surely does.
_GROWTH, _LARGE_B, _SURELY_LARGE_B = 16, 2**20, 2**25


class Situation(NamedTuple):
    key: object
    # The workloads that are in it.
    holds: Mask
    # What stays unchecked without a run in it, if that keeps the model from being confirmed.
    doubt: Note | None = None
    # Of one side of a threshold: the parameter, and the direction that leads away from it.
    away: tuple[str, int] | None = None
    # Whether it is one of the checks that every formula needs.
    is_check: bool = False


def of_domain(domain: Domain, batch: NamedArrays) -> Iterator[Situation]:
    """Yield each word, each band of each quantity, the corners, and whole and partial groups."""
    positions = {name: axis.position(batch[name]) for name, axis in domain.quantities.items()}
    for name, axis in domain.axes.items():
        for word in axis.words:
            has_word = batch[name] == word
            yield Situation((name, word), has_word, note("word not run", f"{name}={word}"))
            for other, position in positions.items():
                yield Situation((name, word, other), has_word & (position > 0.6))
        if not axis.words and len(axis) <= _N_BANDS:
            yield from (Situation((name, value), batch[name] == value) for value in axis.values)
    for name, axis in domain.quantities.items():
        values, bands = batch[name], np.minimum(positions[name] * _N_BANDS // 1, _N_BANDS - 1)
        kinds = [values == axis.low, values == axis.high, values % 2 == 0, values % 2 == 1]
        kinds += [bands == band for band in range(_N_BANDS)]
        yield from (Situation((name, "kind", n), holds) for n, holds in enumerate(kinds))
    for a, b in combinations(positions, 2):
        ends = ([positions[name] < _CORNER, positions[name] > 1 - _CORNER] for name in (a, b))
        kinds = [one & other for one, other in product(*ends)]
        kinds += [batch[a] < batch[b], batch[a] > batch[b]]
        yield from (Situation((a, b, "corner", n), holds) for n, holds in enumerate(kinds))
    if (units := domain.with_widths(batch).get(domain.machine.api.arguments.units)) is not None:
        groups = domain.machine.groups_for_units(units)
        is_whole = domain.machine.units_in_groups(groups) == units
        for several, whole in product((False, True), repeat=2):
            yield Situation(
                ("groups", several, whole), ((groups > 1) == several) & (is_whole == whole)
            )


def of_place(
    subject: str, reach: Arrivals, domain: Domain, tests: Sequence[Expression]
) -> Iterator[Situation]:
    """Yield the ends of each quantity and both sides of some tests, at one place of a model."""
    for test, side in product(tests[:_MAX_TESTS_PER_PLACE], (False, True)):
        yield Situation((subject, test, side), reach.reached((reach.evaluate(test) != 0) == side))
    for name in filter(reach.workloads.__contains__, domain.quantities):
        position = domain.axes[name].position(reach.evaluate(Name(name)))
        for end, rows in enumerate((position < _CORNER, position > 1 - _CORNER)):
            yield Situation((subject, name, end), reach.reached(rows))


def of_large_transfers(
    block: Block, start: Arrivals, n_made: int, *, skips_kernels: bool
) -> Iterator[Situation]:
    """Yield a larger transfer at each call whose memory may then be in another state.

    A small buffer shares pages that are in use, and a large one gets untouched ones. The first
    `n_made` workloads have been run.
    """
    api, large_B = start.machine.api, _SURELY_LARGE_B if skips_kernels else _LARGE_B
    for call, rows in Walker("sample").visits(block, start):
        if not isinstance(call, Call) or api.interchangeable.keys().isdisjoint(call.arguments):
            continue
        size = call.arguments.get(api.arguments.unit_bytes)
        if size and size.origin == "derived" and size.names <= rows.names:
            sizes_B = rows.evaluate(size.expression)
            made_B = np.nanmax(sizes_B[rows.owners < n_made], initial=1)
            least_B = min(_GROWTH * made_B, large_B, np.nanmax(sizes_B, initial=0) / 2)
            doubt = note("small transfers", call.where)
            yield Situation((call.where, least_B), rows.reached(sizes_B >= least_B), doubt)


def of_formula(
    expression: Expression, subject: str, reach: Arrivals, domain: Domain
) -> Iterator[Situation]:
    """Yield both sides of each test, even and uneven divisions, and the edges of every step."""
    for step in steps_in_formula(expression):
        values = reach.evaluate(step)
        is_test = step.operator in COMPARISONS
        if is_test:
            for side, verb in ((values != 0, "held"), (values == 0, "failed")):
                doubt = note("one-sided test", subject, test=shown(step), verb=verb)
                yield Situation((subject, step, verb), reach.reached(side), doubt)
        elif step.operator == "//":
            a, b = map(reach.evaluate, step.operands)
            with np.errstate(all="ignore"):
                kinds = [(a % b == 0) & (b > 1), (a % b > 0) & (a > 2 * b), a < b, values == 1]
            yield from (Situation((step, n), reach.reached(rows)) for n, rows in enumerate(kinds))
        if not names_in(step) <= domain.axes.keys():
            continue
        for name, direction in product(_stepped_by(step, domain), (1, -1)):
            neighbours = domain.axes[name].moved(reach.evaluate(Name(name)), direction)
            at_edge = reach.reached(reach.evaluate(step, {name: neighbours}) != values)
            away = (name, -direction) if step.operator in ("<", "<=", ">", ">=") else None
            yield Situation((step, name, direction), at_edge, away=away)


def steps_in_formula(expression: Expression) -> list[Apply]:
    """Return the parts that change by steps, as tests and whole quotients."""
    steps = []
    for part in subexpressions(expression):
        if not (isinstance(part, Apply) and names_in(part)):
            continue
        if part.operator in DIVISIONS:
            steps.append(apply("//", *part.operands))
        elif part.operator in ("min", "max"):
            steps.append(apply("<", *part.operands))
        elif part.operator in ("sqrt", "log2"):
            steps.append(apply("floor", part))
        elif part.operator in (*COMPARISONS, "next_pow2"):
            steps.append(part)
    return list(dict.fromkeys(steps))


def at_edges(step: Apply, bases: Batch, domain: Domain) -> Batch:
    """Move each workload to both sides of the nearest change in a step, by bisection.

    Loop indices are taken to be 0.
    """
    first: Expression = substitute(
        step, dict.fromkeys(names_in(step) - domain.axes.keys(), Number(0))
    )
    if step.operator in ("==", "!=") and isinstance(first, Apply):
        is_word = any(domain.axes[name].words for name in names_in(first))
        # A lone value is found where the sides cross.
        first = first if is_word else apply("<", *first.operands)
    found = [rows_of(bases, slice(0))]
    start = domain.machine.evaluate(first, bases)
    for name in _stepped_by(first, domain):
        axis = domain.axes[name]
        for end in (axis.low, axis.high):
            near, far = bases[name], np.full(len(bases[name]), end)
            changes = domain.machine.evaluate(first, bases | {name: far}) != start
            for _ in range(_MAX_HALVINGS if changes.any() else 0):
                middle = axis.at_least((near + far) // 2)
                if ((middle == near) | (middle == far) | ~changes).all():
                    break
                is_same = domain.machine.evaluate(first, bases | {name: middle}) == start
                near, far = np.where(is_same, middle, near), np.where(is_same, far, middle)
            found += [rows_of(bases | {name: side}, changes) for side in (near, far)]
    return joined(found)


def _stepped_by(step: Expression, domain: Domain) -> list[str]:
    """Return a step's parameters with the most values, which place an edge most finely."""
    used = names_in(step)
    return [name for name in domain.quantities if name in used][:_PARAMETERS_PER_EDGE]
