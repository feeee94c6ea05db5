"""Arithmetic and logic on terms, in normal forms, so that what cancels is seen to cancel.

Whole numbers are those of mathematics, and `integers.py` adds C's. They are kept as a `sum` of
multiples of other terms. Every test of them is `positive`, `zero` or `nonzero`. Operations on
fractions are never reordered, since each one rounds.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import reduce
from itertools import product

import numpy as np

from pimfast._derive.terms import (
    ANY,
    FALSE,
    ONE,
    TRUE,
    UNDEFINED,
    ZERO,
    Range,
    Term,
    by_age,
    constant,
    made,
    packed,
    parts_of,
    remembered,
    unknown,
)
from pimfast._formula.operators import OPERATORS

Linear = dict[Term, int]

_OPPOSITES = {"zero": "nonzero", "nonzero": "zero", "is": "is not", "is not": "is"}
_RISING = ("sqrt", "log", "log2", "exp", "next_pow2", "**")
# A test goes into the sides of a choice up to this length.
_LONGEST_CHOICE = 400
_EXACT = 2**53


def linear(term: Term) -> tuple[Linear, int]:
    """Take a whole number apart into multiples of other terms, and a constant."""
    if term.operator == "sum":
        return dict(zip(term.operands, term.detail[1], strict=True)), term.detail[0]
    return ({}, term.detail) if term.operator == "constant" else ({term: 1}, 0)


def from_linear(parts: Mapping[Term, int], offset: int = 0) -> Term:
    terms = sorted((term for term, factor in parts.items() if factor), key=by_age)
    factors = tuple(parts[term] for term in terms)
    if not terms or (factors == (1,) and not offset):
        return terms[0] if terms else constant(offset)
    ends = [sorted((k * term.low, k * term.high)) for term, k in zip(terms, factors, strict=True)]
    low, high = (offset + sum(side) for side in zip(*ends, strict=True))
    return made("sum", terms, (low, high), (offset, factors))


@remembered
def total(*scaled: tuple[int, Term]) -> Term:
    """Add multiples of terms."""
    parts, offset = Linear(), 0
    for factor, term in scaled:
        own, own_offset = linear(term)
        offset += factor * own_offset
        for part, own_factor in own.items():
            parts[part] = parts.get(part, 0) + factor * own_factor
    return from_linear(parts, offset)


@remembered
def add(a: Term, b: Term | int) -> Term:
    return total((1, a), (b, ONE) if isinstance(b, int) else (1, b))


@remembered
def subtract(a: Term, b: Term) -> Term:
    return total((1, a), (-1, b))


@remembered
def multiply(a: Term, b: Term) -> Term:
    """Multiply. A sum is multiplied out only if it changes in a loop, where its slope counts."""
    for one, other in ((a, b), (b, a)):
        if one.value is not None:
            return total((one.value, other))
    for one, other in ((a, b), (b, a)):
        parts, offset = linear(one)
        if len(parts) + bool(offset) > 1 and any(x.operator == "variable" for x in one.atoms):
            return total(
                (offset, other), *((k, multiply(part, other)) for part, k in parts.items())
            )
    (first, a_factors), (second, b_factors) = factors_of(a), factors_of(b)
    return total((first * second, product_of([*a_factors, *b_factors])))


def factors_of(term: Term) -> tuple[int, list[Term]]:
    """Return the constant factor of a whole number, and its other factors."""
    parts, offset = linear(term)
    if not parts:
        return offset, []
    common = next(iter(parts.values())) if len(parts) + bool(offset) == 1 else divisor_of(term)
    rest = from_linear({part: k // common for part, k in parts.items()}, offset // common)
    return common, list(rest.operands) if rest.operator == "product" else [rest]


def product_of(factors: Sequence[Term]) -> Term:
    if len(factors) < 2:
        return factors[0] if factors else ONE
    bounds = reduce(_product_range, ((factor.low, factor.high) for factor in factors))
    return made("product", sorted(factors, key=by_age), bounds)


def _product_range(a: Range, b: Range) -> Range:
    corners = [x * y if x and y else 0 for x, y in product(a, b)]
    return min(corners), max(corners)


def divisor_of(term: Term) -> int:
    """Return the greatest number that is seen to divide a term."""
    parts, offset = linear(term)
    return math.gcd(offset, *parts.values())


@remembered
def divide(a: Term, b: Term, *, up: bool = False) -> Term:
    """Divide by a positive number, and round down or `up`."""
    if b is ZERO:
        return unknown("a division by zero")
    parts, offset = linear(a)
    if b.value and not any(factor % b.value for factor in parts.values()):
        rounded = -(-offset // b.value) if up else offset // b.value
        return from_linear({part: k // b.value for part, k in parts.items()}, rounded)
    if not up and _is_shorter(lowered := total((1, a), (-1, b), (1, ONE)), a):
        return divide(lowered, b, up=True)
    (above, own), (below, others) = factors_of(a), factors_of(b)
    common = math.gcd(above, below)
    for factor in [factor for factor in others if factor in own]:
        if factor in own:
            own.remove(factor)
            others.remove(factor)
    shorter = total((below // common, product_of(others)))
    if shorter is not b:
        return divide(total((above // common, product_of(own))), shorter, up=up)
    operator = "ceil /" if up else "//"
    if (
        a.operator == operator
        and (b.value or a.operands[1].value)
        and _merge_well(a.operands[1], b)
    ):
        return divide(a.operands[0], multiply(a.operands[1], b), up=up)
    corners = [_quotient(x, max(y, 1), up) for x, y in product((a.low, a.high), (b.low, b.high))]
    return made(operator, (a, b), (min(corners), max(corners)))


def _merge_well(first: Term, second: Term) -> bool:
    """Tell whether two divisors are both constant or a constant and its power."""
    return all(x.value or factors_of(x)[1][0].operator == "**" for x in (first, second))


def _is_shorter(one: Term, other: Term) -> bool:
    (parts, offset), (other_parts, other_offset) = linear(one), linear(other)
    return (len(parts), abs(offset)) < (len(other_parts), abs(other_offset))


def _quotient(x: float, y: float, up: bool) -> float:
    if math.isinf(x):
        return x
    y = min(y, abs(x) + 1)
    return -(-x // y) if up else x // y


@remembered
def modulo(a: Term, b: Term) -> Term:
    """Return the remainder of a division by a positive number. It is never negative."""
    parts, offset = linear(a)
    if b.value:
        kept = {part: factor for part, factor in parts.items() if factor % b.value}
        a = from_linear(kept, offset if kept and abs(offset) < b.value else offset % b.value)
    quotient = divide(a, b)
    if quotient.value is not None or multiply(quotient, b) is a:
        return subtract(a, multiply(quotient, b))
    return made("%", (a, b), (0, min(b.high - 1, a.high if a.low >= 0 else math.inf)))


def power(base: int, exponent: Term) -> Term:
    parts, offset = linear(exponent)
    if parts and 0 < offset < 64 and (rest := from_linear(parts)).low >= 0:
        return total((base**offset, power(base, rest)))
    if exponent.value is not None:
        return constant(base ** min(max(exponent.value, 0), 1000))
    high = base**exponent.high if exponent.high < 200 else math.inf
    return made("**", (constant(base), exponent), (base ** min(max(exponent.low, 0), 200), high))


@remembered
def extreme(operator: str, a: Term, b: Term) -> Term:
    """Return the `min` or the `max` of two terms."""
    pick, is_whole = min if operator == "min" else max, a.is_whole and b.is_whole
    gap = subtract(a, b) if is_whole else None
    for low, high, gap_low in ((b, a, gap.low if gap else -1), (a, b, -gap.high if gap else -1)):
        if high.low >= low.high or gap_low >= 0:
            return low if operator == "min" else high
    for one, other in ((a, b), (b, a)):
        if one.operator == operator and other in one.operands:
            return one
    operands = sorted((a, b), key=lambda term: (term.value is not None, term.serial))
    return made(operator, operands, (pick(a.low, b.low), pick(a.high, b.high)), is_whole=is_whole)


@remembered
def positive(term: Term) -> Term:
    """Return the test that a whole number is above 0."""
    if term.low > 0 or term.high <= 0:
        return constant(term.low > 0)
    parts, offset = linear(term)
    if sides := _sides_of(term):
        return choose(sides[0], *map(positive, sides[1:]))
    common = math.gcd(*parts.values())
    reduced = from_linear({part: k // common for part, k in parts.items()}, -(-offset // common))
    return made("positive", (reduced,), (0, 1))


@remembered
def less(a: Term, b: Term) -> Term:
    if a.is_whole and b.is_whole:
        return positive(subtract(b, a))
    return made("<", (a, b), (a.high < b.low, a.low < b.high))


@remembered
def zero(term: Term) -> Term:
    """Return the test that a whole number is 0."""
    parts, offset = linear(term)
    if sides := _sides_of(term):
        return choose(sides[0], *map(zero, sides[1:]))
    if not parts or any(part.operator == "address" for part in parts):
        return constant(term is ZERO)
    if term.low >= 0 or term.high <= 0:
        return negation(positive(term if term.low >= 0 else total((-1, term))))
    common = math.gcd(*parts.values()) * (1 if next(iter(parts.values())) > 0 else -1)
    if offset % common:
        return FALSE
    reduced = from_linear({part: k // common for part, k in parts.items()}, offset // common)
    return made("zero", (reduced,), (0, 1))


def equal(a: Term, b: Term) -> Term:
    if a.is_whole and b.is_whole:
        return zero(subtract(a, b))
    return both(negation(less(a, b)), negation(less(b, a)))


def _sides_of(term: Term) -> tuple[Term, Term, Term] | None:
    """Return a choice's condition and the term on either side, if a side is then plain."""
    parts, _ = linear(term)
    choices = [part for part in parts if part.operator == "if" or part.is_test]
    if len(choices) != 1 or any(p is not choices[0] and p.operator != "address" for p in parts):
        return None
    (choice,) = choices
    test, *sides = (choice, ONE, ZERO) if choice.is_test else choice.operands
    is_plain = choice.has_address or any(side.value is not None for side in sides)
    if not is_plain or sum(side.length for side in sides) > _LONGEST_CHOICE:
        return None
    factor = parts[choice]
    then, otherwise = (total((1, term), (-factor, choice), (factor, side)) for side in sides)
    return test, then, otherwise


def truth_of(term: Term) -> Term:
    return term if term.is_test else negation(zero(term))


@remembered
def negation(test: Term) -> Term:
    match test.operator:
        case "positive":
            return made("positive", (subtract(ONE, test.operands[0]),), (0, 1))
        case "<" | "<=":
            return made("<" if test.operator == "<=" else "<=", test.operands[::-1], (0, 1))
        case "and" | "or":
            opposites = sorted(map(negation, test.operands), key=by_age)
            return made("or" if test.operator == "and" else "and", opposites, (0, 1))
        case operator if operator in _OPPOSITES:
            return made(_OPPOSITES[operator], test.operands, (0, 1), test.detail)
    return zero(test)


def tests_in(test: Term, operator: str = "and") -> tuple[Term, ...]:
    return test.operands if test.operator == operator else (test,)


@remembered
def both(*tests: Term) -> Term:
    """Return the test that all of these hold."""
    kept = dict.fromkeys(part for test in tests for part in tests_in(test) if part is not TRUE)
    if FALSE in kept:
        return FALSE
    for test in sorted(kept, key=by_age):
        others = [other for other in kept if other is not test]
        sides = [(side, decided(side, others)) for side in tests_in(test, "or")]
        if any(holds for _, holds in sides):
            del kept[test]
        elif any(holds is False for _, holds in sides):
            return both(*others, either(*(side for side, holds in sides if holds is None)))
    if len(kept) < 2:
        return next(iter(kept), TRUE)
    return made("and", sorted(kept, key=by_age), (0, 1))


@remembered
def either(*tests: Term) -> Term:
    return negation(both(*map(negation, tests))) if tests else FALSE


def decided(test: Term, facts: Sequence[Term]) -> bool | None:
    """Tell whether a test holds where these facts do, if that is plain to see."""
    if test.value is not None or test in facts:
        return test is not FALSE
    if negation(test) in facts:
        return False
    if test.operator == "is" and any(
        f.operator == "is" and f.detail[0] == test.detail[0] for f in facts
    ):
        return False
    if test.operator == "positive":
        for fact in (fact.operands[0] for fact in facts if fact.operator == "positive"):
            if subtract(test.operands[0], fact).low >= 0:
                return True
            if add(test.operands[0], fact).high <= 1:
                return False
    if test.operator in ("and", "or"):
        found = {decided(part, facts) for part in test.operands}
        settling = test.operator == "or"
        return settling if settling in found else None if None in found else not settling
    return None


@remembered
def choose(test: Term, then: Term, otherwise: Term) -> Term:
    """Return `then if test else otherwise`."""
    if test.value is not None or then is otherwise or UNDEFINED in (then, otherwise):
        takes_other = test is FALSE or (then is UNDEFINED and test is not TRUE)
        return otherwise if takes_other else then
    then, otherwise = _given(test, then), _given(negation(test), otherwise)
    if then is otherwise:
        return then
    if then.is_test and otherwise.is_test:
        return either(both(test, then), both(negation(test), otherwise))
    if then.operator == otherwise.operator == "packed" and then.detail == otherwise.detail:
        pairs = zip(parts_of(then), otherwise.operands, strict=True)
        return packed((offset, size, choose(test, a, b)) for (offset, size, a), b in pairs)
    if then.operator == otherwise.operator == "unknown":
        return unknown(then.detail)
    is_whole = then.is_whole and otherwise.is_whole
    if simpler := _simpler_choice(test, then, otherwise) if is_whole else None:
        return simpler
    bounds = min(then.low, otherwise.low), max(then.high, otherwise.high)
    return made("if", (test, then, otherwise), bounds, is_whole=is_whole)


def _simpler_choice(test: Term, then: Term, otherwise: Term) -> Term | None:
    """Recognise a maximum or a minimum, or take out what both sides have."""
    if test.operator == "positive" and not (then.has_address or otherwise.has_address):
        for operator, gap in (
            ("max", subtract(then, otherwise)),
            ("min", subtract(otherwise, then)),
        ):
            if gap.value is None and test in (positive(gap), positive(add(gap, 1))):
                return extreme(operator, then, otherwise)
    if test is equal(then, otherwise) or negation(test) is equal(then, otherwise):
        return otherwise if test is equal(then, otherwise) else then
    others = linear(otherwise)[0]
    shared = from_linear({p: k for p, k in linear(then)[0].items() if others.get(p) == k})
    if shared is ZERO:
        return None
    return add(shared, choose(test, subtract(then, shared), subtract(otherwise, shared)))


def _given(fact: Term, term: Term) -> Term:
    """Simplify a side of a choice, also in the parts of a sum and their factors."""
    term, settled = assuming(term, [fact]), {fact: ONE, negation(fact): ZERO}
    if term.operator not in ("sum", "product"):
        return term
    parts, offset = linear(term)
    factors = {part: factors_of(part)[1] for part in parts}
    new = {p: [settled.get(x) or assuming(x, [fact]) for x in own] for p, own in factors.items()}
    if new == factors:
        return term
    return total((offset, ONE), *((parts[part], product_over(own)) for part, own in new.items()))


def assuming(term: Term, facts: Sequence[Term]) -> Term:
    """Take the side of a choice that some facts settle."""
    while term.operator == "if" and (holds := decided(term.operands[0], facts)) is not None:
        term = term.operands[1 if holds else 2]
    return term


@remembered
def computed(operator: str, *operands: Term) -> Term:
    """Apply an operator of the formula language as to floating-point numbers."""
    own = OPERATORS[operator]
    if cause := next((x.cause for x in operands if x.cause), ""):
        return unknown(cause)
    if exact := _exactly(operator, operands):
        return exact
    ends = ((float(max(x.low, -1e300)), float(min(x.high, 1e300))) for x in operands)
    with np.errstate(all="ignore"):
        corners = own.compute(*np.array(list(product(*ends))).T).astype(float).tolist()
    if all(x.value is not None for x in operands):
        return constant(corners[0])
    crosses_zero = operator == "/" and operands[1].low <= 0 <= operands[1].high
    is_bounded = (own.is_monotonic or operator in _RISING) and not crosses_zero
    is_bounded &= not any(map(math.isnan, corners)) and (operator != "**" or operands[0].low > 0)
    is_whole = own.whole == "always" or (operator in ("float32", "abs") and operands[0].is_whole)
    bounds = (min(corners), max(corners)) if is_bounded else ANY
    bounds = (0, math.inf) if operator in ("abs", "sqrt") and not is_bounded else bounds
    if is_whole:
        low, high = (int(end) if abs(end) < 1e200 else end * math.inf for end in bounds)
        bounds = low, high
    return made(operator, operands, bounds, "rounded", is_whole=is_whole)


def _exactly(operator: str, operands: Sequence[Term]) -> Term | None:
    """Return the result in whole numbers, where floating point makes no error."""
    first, last = operands[0], operands[-1]
    if operator in ("floor", "ceil") and first.operator == "/":
        above, below = first.operands
        is_exact = above.is_whole and below.is_whole and below.low >= 0
        return divide(above, below, up=operator == "ceil") if is_exact else None
    if not (first.is_whole and last.is_whole):
        return None
    if operator in ("floor", "ceil") or (operator == "abs" and first.low >= 0):
        return first
    if operator == "float32":
        return first if max(-first.low, first.high) <= 2**24 else None
    if operator == "**" and (first.value or 0) > 1 and last.low >= 0:
        return power(first.value, last)
    whole = {"+": add, "-": subtract, "*": multiply}.get(operator)
    result = whole(first, last) if whole else None
    return result if result and not _EXACT < max(-result.low, result.high) < math.inf else None


def product_over(terms: Iterable[Term]) -> Term:
    return reduce(multiply, terms, ONE)
