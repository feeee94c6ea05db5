"""Terms that a loop computes, and putting other terms in the place of variables."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from pimfast._derive import algebra
from pimfast._derive.integers import wrapped
from pimfast._derive.terms import ANY, TRUE, ZERO, Term, constant, made, packed, unknown, variable
from pimfast._formula.expression import REDUCTIONS
from pimfast._limits import MAX_FOLD_STEPS

FOLDS = ("repeat", "reduce")
NO_LIMIT = constant(math.inf)


class Recurrence(NamedTuple):
    """A variable of a loop: its value at first, and in the next iteration."""

    variable: Term
    first: Term
    successor: Term


def repeated(
    index: Term, count: Term, condition: Term, carried: Sequence[Recurrence], result: Term
) -> Term:
    """Return what `Fold` means. It gets variables of its own, so `count` may use the given ones."""
    fresh = {index: variable(index.detail, (0, math.inf))}
    # All folds of one loop have the same label for a variable, and so get the same name for it.
    fresh |= {v: variable(f"{v.serial}.{v.detail}", is_whole=v.is_whole) for v, *_ in carried}
    inner = substituted([condition, result, *(each.successor for each in carried)], fresh)
    operands = (count, *inner[:2], *(each.first for each in carried), *inner[2:])
    return _fold("repeat", operands, tuple(fresh.values()))


def reduced(function: str, term: Term, index: Term, count: Term) -> Term:
    """Return the `sum`, `max` or `min` of a term over the indices below `count`."""
    own = variable(index.detail, (0, math.inf))
    return _fold("reduce", (count, *substituted([term], {index: own})), (own, function))


def _fold(operator: str, operands: Sequence[Term], detail: tuple[Term | str, ...]) -> Term:
    if cause := next((x.cause for x in operands if x.cause), ""):
        return unknown(cause)
    if any(operand.has_address for operand in operands):
        return unknown("a pointer that a loop changes")
    count, own = operands[0], [part for part in detail if isinstance(part, Term)]
    if operator == "reduce":
        term, bounds = operands[1], ANY
        if count is ZERO:
            return constant(REDUCTIONS[str(detail[1])])
        if detail[1] == "sum" and term.low >= 0:
            bounds = (0, term.high * count.high)
        return made(operator, operands, bounds, detail, is_whole=term.is_whole, bound=own)
    result, firsts = operands[2], operands[3 : 2 + len(own)]
    if count is ZERO:
        return substituted([result], dict(zip(own, (ZERO, *firsts), strict=True)))[0]
    at_first = dict(zip(own[1:], firsts, strict=True))
    if own[0] not in result.atoms and substituted(operands[2 + len(own) :], at_first) == [*firsts]:
        return substituted([result], at_first)[0]
    bounds = (0, min(count.high, MAX_FOLD_STEPS)) if result is own[0] else ANY
    fold = made(operator, operands, bounds, detail, is_whole=result.is_whole, bound=own)
    is_counted_by_a_fold = count.operator == "repeat" and count.operands[2] is count.detail[0]
    return (is_counted_by_a_fold and operands[1] is TRUE and _fused(fold, count)) or fold


def _fused(fold: Term, counting: Term) -> Term | None:
    """Return one fold for two of which one counts the other's steps, if they are of one loop."""
    (index, *own), (other_index, *others) = fold.detail, counting.detail
    labelled = {each.detail: each for each in own}
    same = {other_index: index} | {v: labelled.get(v.detail, v) for v in others}
    carried = {each.variable: each for each in recurrences_of(fold)}
    for old, first, successor in recurrences_of(counting):
        new = Recurrence(same[old], first, substituted([successor], same)[0])
        if carried.setdefault(new.variable, new) != new:
            return None
    variables, firsts, successors = zip(*carried.values(), strict=True) if carried else ((), (), ())
    (condition,) = substituted([counting.operands[1]], same)
    operands = (counting.operands[0], condition, fold.operands[2], *firsts, *successors)
    return _fold("repeat", operands, (index, *variables))


def recurrences_of(fold: Term) -> list[Recurrence]:
    _, *own = fold.detail
    firsts, successors = fold.operands[3 : 3 + len(own)], fold.operands[3 + len(own) :]
    return list(map(Recurrence, own, firsts, successors))


def runs_too_long(fold: Term) -> bool:
    """Tell whether a fold goes through more data than a prediction can."""
    is_counted = fold.operator == "reduce" or fold.operands[1] is TRUE
    return is_counted and fold.operands[0].high > MAX_FOLD_STEPS and not fold.operands[0].atoms


def substituted(terms: Sequence[Term], values: Mapping[Term, Term]) -> list[Term]:
    """Replace variables, and simplify what they stood in."""
    new, replaced = dict(values), frozenset(values)

    def value_of(term: Term) -> Term:
        if term not in new:
            if replaced.isdisjoint(term.atoms):
                return term
            new[term] = rebuilt(term, [value_of(operand) for operand in term.operands])
        return new[term]

    return [value_of(term) for term in terms]


def at(term: Term, index: Term, value: Term) -> Term:
    return substituted([term], {index: value})[0]


_CONSTRUCTORS: dict[str, Callable[..., Term]] = {
    "product": lambda *factors: algebra.product_over(factors),
    "//": algebra.divide,
    "ceil /": lambda a, b: algebra.divide(a, b, up=True),
    "%": algebra.modulo,
    "**": lambda base, exponent: algebra.power(base.value, exponent),
    "min": lambda a, b: algebra.extreme("min", a, b),
    "max": lambda a, b: algebra.extreme("max", a, b),
    "if": algebra.choose,
    "positive": algebra.positive,
    "zero": algebra.zero,
    "nonzero": algebra.truth_of,
    "<": algebra.less,
    "<=": lambda a, b: algebra.negation(algebra.less(b, a)),
    "and": algebra.both,
    "or": algebra.either,
}


def rebuilt(term: Term, operands: Sequence[Term]) -> Term:
    """Return the same operation on other operands."""
    if term.detail == "rounded":
        return algebra.computed(term.operator, *operands)
    if term.operator in _CONSTRUCTORS:
        return _CONSTRUCTORS[term.operator](*operands)
    match term.operator:
        case "sum":
            offset, factors = term.detail
            return algebra.total((offset, TRUE), *zip(factors, operands, strict=True))
        case "wrap":
            return wrapped(operands[0], *term.detail)
        case "packed":
            return packed(
                (start, size, x) for (start, size), x in zip(term.detail, operands, strict=True)
            )
        case "repeat" | "reduce":
            return _fold(term.operator, operands, term.detail)
    return made(term.operator, operands, (term.low, term.high), term.detail)
