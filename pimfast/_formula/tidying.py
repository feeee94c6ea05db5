"""Rewriting whole-number expressions so that they read well."""

import math
from functools import reduce

from pimfast._formula.expression import (
    Apply,
    Expression,
    Name,
    Number,
    apply,
    negation,
    subexpressions,
)
from pimfast._formula.numeric import evaluate
from pimfast._formula.operators import COMPARISONS, OPERATORS

_ONE = Number(1.0)

# The factor of each term of a sum. The constant is the factor of `_ONE`.
_Sum = dict[Expression, float]


def tidy(expression: Expression, units: str = "") -> Expression:
    """Collect sums, drop neutral constants and balance comparisons.

    Where a size is divided several times, the division by the parameter `units` comes first.
    """
    if not isinstance(expression, Apply):
        return expression
    tidied = Apply(
        expression.operator, tuple(tidy(operand, units) for operand in expression.operands)
    )
    match tidied:
        case Apply("+" | "-" | "*"):
            return _from_sum(_as_sum(tidied))
        case Apply("ceil", (Apply("/", (Apply("align_up", (x, Number(step))), Number(by))),)) if (
            step % by == 0
        ):
            return tidy(apply("*", step / by, apply("ceil", apply("/", x, step))), units)
        case Apply("ceil", (Apply("/", (dividend, divisor)),)):
            return _tidy_share(dividend, divisor, units)
        case Apply("min" | "max"):
            return _without_common_factor(tidied)
        case Apply("/", (dividend, Number(1))):
            return dividend
        case Apply(relation, (left, Number(bound))) if relation in COMPARISONS:
            return _tidy_comparison(relation, left, bound)
        case Apply("if", (condition, then, otherwise)) if then == otherwise:
            return then
        case Apply("if", (Apply("not", (condition,)), then, otherwise)):
            return apply("if", condition, otherwise, then)
    return tidied


def choose_condition(test: Expression, then: Expression, otherwise: Expression) -> Expression:
    """Return `then if test else otherwise`, with `and` and `or` where a side is constant."""
    match then, otherwise:
        case Number(holds), Number():
            return test if holds else negation(test)
        case Number(holds), _:
            return (
                apply("or", test, otherwise) if holds else apply("and", negation(test), otherwise)
            )
        case _, Number(holds):
            return apply("or", negation(test), then) if holds else apply("and", test, then)
    return tidy(apply("if", test, then, otherwise))


def length(expression: Expression) -> int:
    """Count the nodes. `ceil(a / b)` is as long as `a // b`."""
    operators = (getattr(inner, "operator", "") for inner in subexpressions(expression))
    return sum(operator != "ceil" for operator in operators)


def core(expression: Expression) -> Expression:
    """Strip an outer scale and offset."""
    terms = [term for term in _as_sum(expression) if term != _ONE]
    return terms[0] if len(terms) == 1 else expression


def factors(expression: Expression) -> list[Expression]:
    if isinstance(expression, Apply) and expression.operator == "*":
        left, right = expression.operands
        return [left, right, *factors(left)]
    return []


def _as_sum(expression: Expression) -> _Sum:
    match expression:
        case Number(value):
            return {_ONE: value}
        case Apply("+" | "-" as sign, (left, right)):
            total = _as_sum(left)
            for term, factor in _as_sum(right).items():
                total[term] = total.get(term, 0) + (factor if sign == "+" else -factor)
            return total
        case Apply("*", (Number(scale), other) | (other, Number(scale))):
            return {term: scale * factor for term, factor in _as_sum(other).items()}
        case Apply("*", (left, right)):
            (left_scale, left), (right_scale, right) = _unscaled(left), _unscaled(right)
            return {_product(left, right): left_scale * right_scale}
    return {expression: 1}


def _unscaled(expression: Expression) -> tuple[float, Expression]:
    terms = _as_sum(expression)
    return next(iter(terms.items()))[::-1] if len(terms) == 1 else (1, expression)


def _product(left: Expression, right: Expression) -> Expression:
    """Multiply from the left, which prints without brackets."""
    if isinstance(right, Apply) and right.operator == "*":
        return apply("*", _product(left, right.operands[0]), right.operands[1])
    return apply("*", left, right)


def _from_sum(terms: _Sum) -> Expression:
    def scaled(term: Expression, factor: float) -> Expression:
        if term == _ONE:
            return Number(float(factor))
        match term:
            case Apply("ceil", (Apply("/", (x, Number(by))),)) if by > 1 and factor % by == 0:
                term, factor = apply("align_up", x, by), factor / by
        return term if factor == 1 else _product(Number(float(factor)), term)

    def extended(total: Expression, entry: tuple[Expression, float]) -> Expression:
        return apply("+" if entry[1] > 0 else "-", total, scaled(entry[0], abs(entry[1])))

    entries = sorted((e for e in terms.items() if e[1]), key=lambda e: e[0] == _ONE)
    if not entries:
        return Number(0.0)
    leader = next((entry for entry in entries if entry[1] > 0), entries[0])
    entries.remove(leader)
    return reduce(extended, entries, scaled(*leader))


def _without_common_factor(extreme: Apply) -> Expression:
    """`4 * min(n, 1000)` shows the size of a chunk, which the loop's count tends to share."""
    sides = [_as_sum(side) for side in extreme.operands]
    weights = [float(factor) for side in sides for factor in side.values()]
    common = math.gcd(*map(int, weights)) if all(map(float.is_integer, weights)) else 1
    if common <= 1:
        return extreme
    reduced = (_from_sum({term: w / common for term, w in side.items()}) for side in sides)
    return apply("*", common, apply(extreme.operator, *reduced))


def _tidy_share(dividend: Expression, divisor: Expression, units: str) -> Expression:
    """Divide among units first, and by one constant then. With whole divisors any order will do."""

    def divided(a: Expression, b: Expression | float) -> Expression:
        return apply("ceil", apply("/", a, b))

    match dividend, divisor:
        case _, Apply("*", (Number(by), Name(name))) if name == units and by.is_integer():
            return divided(_tidy_share(dividend, Name(units), units), by)
        case Apply("ceil", (Apply("/", (x, Number(by))),)), Name(name) if (
            name == units and by.is_integer()
        ):
            return divided(_tidy_share(x, divisor, units), by)
        case Apply("ceil", (Apply("/", (x, Number(by))),)), Number(again) if again.is_integer():
            return divided(x, by * again)
    return divided(dividend, divisor)


def _tidy_comparison(relation: str, left: Expression, bound: float) -> Expression:
    match left:
        case Apply(inner) if inner in COMPARISONS:
            is_true = evaluate(apply(relation, 1, bound), {})
            return left if is_true else negation(left)
    terms = _as_sum(left)
    bound -= terms.pop(_ONE, 0)
    added = {term: factor for term, factor in terms.items() if factor > 0}
    subtracted = {term: -factor for term, factor in terms.items() if factor < 0}
    if not subtracted:
        return apply(relation, _from_sum(added), bound)
    return apply(
        OPERATORS[relation].mirrored, _from_sum(subtracted), _from_sum(added | {_ONE: -bound})
    )
