"""Rewriting whole-number expressions so that they read well. `_RULES` has every rule.

Lowering has rules of its own, since it must keep each bit of a result.
"""

import math
from collections.abc import Callable
from functools import cache, reduce
from typing import NamedTuple

from pimfast._formula.expression import (
    Apply,
    Expression,
    Name,
    Number,
    added_terms,
    apply,
    negation,
    subexpressions,
    substitute,
)
from pimfast._formula.numeric import evaluate
from pimfast._formula.operators import COMPARISONS, OPERATORS
from pimfast._formula.syntax import parse_expression

_ONE = Number(1.0)

# The factor of each term of a sum. The constant is the factor of `_ONE`.
_Sum = dict[Expression, float]
_TESTS = (*COMPARISONS, "and", "or", "not")


class _Rule(NamedTuple):
    """What an expression of some shape becomes.

    In a pattern, `c` and `d` stand for numbers, `units` for the size of the set, and other names
    for anything. A function gets those parts by name.
    """

    pattern: str
    # A formula over the pattern's names, or a function that makes the final result.
    result: str | Callable[..., Expression]
    applies: Callable[..., object] | None = None
    # Whether it needs what holds in C: names are whole numbers, and sizes are not negative.
    is_for_c: bool = False


def _in_c(
    pattern: str,
    result: str | Callable[..., Expression],
    applies: Callable[..., object] | None = None,
) -> _Rule:
    return _Rule(pattern, result, applies, is_for_c=True)


# The first rule that matches is taken.
_RULES = (
    _Rule("x / 1", "x"),
    _Rule("x if t else x", "x"),
    _Rule("x if not t else y", "y if t else x"),
    _Rule("x if c else y", lambda x, c, y: x if c.value else y),
    # A size is divided among units first, and by one constant then.
    _Rule("ceil(align_up(x, c) / d)", "c / d * ceil(x / c)", lambda x, c, d: _divides(d, c)),
    _Rule("ceil(x / (c * units))", "ceil(ceil(x / units) / c)", lambda c, **_: _is_count(c)),
    _Rule("ceil(ceil(x / c) / units)", "ceil(ceil(x / units) / c)", lambda c, **_: _is_count(c)),
    _Rule("ceil(ceil(x / c) / d)", "ceil(x / (c * d))", lambda d, **_: _is_count(d)),
    _in_c("x // 1", "x"),
    _in_c("x ** 1", "x"),
    _in_c("ceil(x)", "x", lambda x: _is_whole(x)),
    _in_c("floor(x)", "x", lambda x: _is_whole(x)),
    _in_c("(x - 1) // y + 1", "ceil(x / y)"),
    _in_c("x // y", "ceil((x - y + 1) / y)", lambda x, y: _rounds_up(x, y)),
    _in_c("align_down(x, y)", "align_up(x - y + 1, y)", lambda x, y: _rounds_up(x, y)),
    _in_c("x == c", "0", lambda x, c: c.value < 0),
    _in_c("x == 0", lambda x: negation(x), lambda x: _is_test(x)),
    _in_c("x != 0", "x", lambda x: _is_test(x)),
    _in_c("not x", lambda x: negation(x)),
    *(_in_c(p, lambda x, c: as_test(x) if c.value else Number(0)) for p in ("x and c", "c and x")),
    *(_in_c(p, lambda x, c: _ONE if c.value else as_test(x)) for p in ("x or c", "c or x")),
    *(_in_c(f"x if {t} else y", "min(x, y)") for t in ("x < y", "x <= y")),
    *(_in_c(f"x if {t} else y", "min(y, x)") for t in ("y > x", "y >= x")),
    *(_in_c(f"x if {t} else y", "max(x, y)") for t in ("x > y", "x >= y")),
    *(_in_c(f"x if {t} else y", "max(y, x)") for t in ("y < x", "y <= x")),
    *(_Rule(f"x {op} y", lambda x, y, op=op: _from_sum(_as_sum(apply(op, x, y)))) for op in "+-*"),
    *(_Rule(f"{f}(x, y)", lambda x, y, f=f: _factored(apply(f, x, y))) for f in ("min", "max")),
    *(_Rule(f"x {r} c", lambda x, c, r=r: _balanced(r, x, c.value)) for r in COMPARISONS),
)


def tidy(expression: Expression, units: str = "", *, is_c: bool = False) -> Expression:
    """Fold constants and apply the rules, from the leaves up. `units` names the set's size."""
    if not isinstance(expression, Apply):
        return expression
    operands = tuple(tidy(operand, units, is_c=is_c) for operand in expression.operands)
    whole = Apply(expression.operator, operands)
    if whole.operator == "&":
        return _masked(*operands)
    if whole.operator in OPERATORS and all(isinstance(operand, Number) for operand in operands):
        return Number(float(evaluate(whole, {})))
    for pattern, rule in _rules_for(whole.operator, is_c):
        parts: dict[str, Expression] = {}
        if "units" in rule.pattern:
            parts["units"] = Name(units)
        if _matches(pattern, whole, parts) and (not rule.applies or rule.applies(**parts)):
            if callable(rule.result):
                return rule.result(**parts)
            return tidy(substitute(_parsed(rule.result), parts), units, is_c=is_c)
    return whole


def tidy_c(expression: Expression) -> Expression:
    """Tidy an expression from C source, whose ways to round and to choose get their names."""
    return tidy(expression, is_c=True)


def as_test(condition: Expression) -> Expression:
    """Return a condition as a comparison. C takes any number but 0 as true."""
    return condition if _is_test(condition) else tidy_c(apply("!=", condition, 0))


_parsed = cache(parse_expression)


@cache
def _rules_for(operator: str, is_c: bool) -> list[tuple[Expression, _Rule]]:
    rules = ((_parsed(rule.pattern), rule) for rule in _RULES if is_c or not rule.is_for_c)
    return [(p, rule) for p, rule in rules if isinstance(p, Apply) and p.operator == operator]


def _matches(pattern: Expression, expression: Expression, parts: dict[str, Expression]) -> bool:
    """Tell whether an expression has a pattern's shape, and collect what its names stand for."""
    match pattern, expression:
        case Name(name), _:
            fits = name not in ("c", "d") or isinstance(expression, Number)
            return fits and parts.setdefault(name, expression) == expression
        case Apply(wanted, patterns), Apply(operator, operands) if wanted == operator:
            return all(_matches(p, x, parts) for p, x in zip(patterns, operands, strict=True))
    return pattern == expression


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


def _factored(extreme: Apply) -> Expression:
    """Write `min(4 * n, 4000)` as `4 * min(n, 1000)`, which shows the size of a chunk."""
    sides = [_as_sum(side) for side in extreme.operands]
    weights = [float(factor) for side in sides for factor in side.values()]
    common = math.gcd(*map(int, weights)) if all(map(float.is_integer, weights)) else 1
    if common <= 1:
        return extreme
    reduced = (_from_sum({term: w / common for term, w in side.items()}) for side in sides)
    return apply("*", common, apply(extreme.operator, *reduced))


def _balanced(relation: str, left: Expression, bound: float) -> Expression:
    """Move the terms of a comparison so that neither side subtracts."""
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


def _is_test(expression: Expression) -> bool:
    return isinstance(expression, Apply) and expression.operator in _TESTS


def _divides(divisor: Number, number: Number) -> bool:
    return divisor.value != 0 and number.value % divisor.value == 0


def _is_count(number: Number) -> bool:
    return number.value > 0 and _is_whole(number)


def _is_whole(expression: Expression) -> bool:
    """Tell whether a value is a whole number if all of its names are."""
    match expression:
        case Number(value):
            return value % 1 == 0
        case Apply(operator, operands) if operator not in ("ceil", "floor"):
            return operator not in ("/", "sqrt", "log2") and all(map(_is_whole, operands))
    return True


def _rounds_up(dividend: Expression, divisor: Expression) -> bool:
    """Recognise `n + k - 1` as the dividend of `k`: it gets shorter without the `k - 1`."""

    def size(total: Expression) -> float:
        # A smaller constant counts for a little less than a term.
        terms = added_terms(total)
        return len(terms) - sum(1 / (2 + abs(t.value)) for t in terms if isinstance(t, Number))

    return size(tidy(apply("+", apply("-", dividend, divisor), 1))) < size(dividend)


def _masked(value: Expression, mask: Expression) -> Expression:
    """Write C's `x & 7` as a remainder, and `x & ~7` as rounding. Other masks then fit no run."""
    step = tidy_c(apply("-", 0, mask))
    is_low_bits = isinstance(mask, Number) and mask.value >= 0
    if is_low_bits or (isinstance(step, Apply) and step.operator == "-"):
        return tidy_c(apply("%", value, apply("+", mask, 1)))
    return tidy_c(apply("align_down", value, step))
