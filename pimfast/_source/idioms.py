"""Writing C's ways to round and to choose as the formulas that they mean."""

from collections.abc import Sequence

from pimfast._formula.expression import (
    Apply,
    Expression,
    Number,
    apply,
    names_in,
    negation,
    subexpressions,
)
from pimfast._formula.numeric import evaluate
from pimfast._formula.operators import COMPARISONS
from pimfast._formula.tidying import tidy

_TESTS = (*COMPARISONS, "and", "or", "not")


def as_test(condition: Expression) -> Expression:
    """C takes any number but 0 as true."""
    is_test = isinstance(condition, Apply) and condition.operator in _TESTS
    return condition if is_test else readable(apply("!=", condition, 0))


def readable(expression: Expression) -> Expression:
    if not isinstance(expression, Apply):
        return expression
    inner = Apply(expression.operator, tuple(map(readable, expression.operands)))
    if inner.operator == "&":
        return _masked(*inner.operands)
    if not names_in(inner):
        return Number(float(evaluate(inner, {})))
    match inner:
        case Apply("//" | "/", (x, Number(1))) | Apply("**", (x, Number(1))):
            return x
        case Apply("ceil" | "floor", (x,)) if _is_whole(x):
            return x
        case Apply("==", (_, Number(bound))) if bound < 0:
            return Number(0)
        case Apply("==" | "<", (Apply("+" | "-", (_, Number())), Number())):
            return readable(tidy(inner))
        case Apply("==" | "!=" as relation, (Apply(kind) as test, Number(0))) if kind in _TESTS:
            return negation(test) if relation == "==" else test
        case Apply("and" | "or" as operator, (Number(holds), other) | (other, Number(holds))):
            return (
                as_test(other) if bool(holds) == (operator == "and") else Number(float(bool(holds)))
            )
        case Apply("not", (test,)):
            return negation(test)
        case Apply("//" | "align_down" as operator, (x, by)):
            plain = tidy(apply("+", apply("-", x, by), 1))
            if _n_terms(plain) < _n_terms(x):
                return _rounded_up(plain, by, is_aligned=operator == "align_down")
        case Apply("+", (Apply("//", (Apply("-", (x, Number(1))), by)), Number(1))):
            return _rounded_up(x, by, is_aligned=False)
        case Apply("if", (Number(holds), then, otherwise)):
            return then if holds else otherwise
        case Apply("if", (Apply("<" | "<=" | ">" | ">=" as relation, (a, b)), then, otherwise)):
            if {a, b} == {then, otherwise}:
                return apply("min" if relation.startswith("<") == (a == then) else "max", a, b)
    return tidy(inner) if inner.operator in ("+", "-", "*") else inner


def looked_up(entries: Sequence[Expression], index: Expression, first: int = 0) -> Expression:
    """Choose an entry of a table, by halves so that a long table makes no deep formula."""
    if len(entries) == 1:
        return entries[0]
    half = len(entries) // 2 if len(entries) > 6 else 1
    test = apply("<", index, first + half) if half > 1 else apply("==", index, first)
    later = looked_up(entries[half:], index, first + half)
    return apply("if", test, looked_up(entries[:half], index, first), later)


def _is_whole(expression: Expression) -> bool:
    operators = {part.operator for part in subexpressions(expression) if isinstance(part, Apply)}
    is_rounded = isinstance(expression, Apply) and expression.operator in ("ceil", "floor")
    has_fractions = any(isinstance(p, Number) and p.value % 1 for p in subexpressions(expression))
    return is_rounded or (operators.isdisjoint(("/", "sqrt", "log2")) and not has_fractions)


def _masked(value: Expression, mask: Expression) -> Expression:
    """`x & 7` is a remainder, and `x & ~7` rounds down. Other masks then fit no run."""
    step = readable(apply("-", 0, mask))
    is_low_bits = isinstance(mask, Number) and mask.value >= 0
    if is_low_bits or (isinstance(step, Apply) and step.operator == "-"):
        return readable(apply("%", value, apply("+", mask, 1)))
    return readable(apply("align_down", value, step))


def _rounded_up(value: Expression, by: Expression, *, is_aligned: bool) -> Expression:
    return apply("align_up", value, by) if is_aligned else apply("ceil", apply("/", value, by))


def _n_terms(expression: Expression) -> float:
    """Count the terms of a sum. A smaller constant counts for a little less."""
    if isinstance(expression, Apply) and expression.operator in ("+", "-"):
        left, right = expression.operands
        return _n_terms(left) + _n_terms(right)
    return 1 - 1 / (2 + abs(expression.value)) if isinstance(expression, Number) else 1
