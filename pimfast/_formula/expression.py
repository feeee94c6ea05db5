"""The one expression language of guards, loop counts, arguments and latency leaves.

Every number is a float64, so integer arithmetic is exact up to 2^53. Truth is 1 or 0.
"""

import math
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import neg

from pimfast._formula.operators import COMPARISONS, OPERATORS


@dataclass(frozen=True, slots=True)
class Number:
    value: float


@dataclass(frozen=True, slots=True)
class Word:
    """A category, such as "count". Words can be compared and chosen between, nothing else."""

    text: str


@dataclass(frozen=True, slots=True)
class Name:
    """A workload parameter, definition, loop index or call argument."""

    name: str


@dataclass(frozen=True, slots=True)
class Apply:
    """One of `OPERATORS`, or a function of the machine, which takes one operand."""

    operator: str
    operands: tuple["Expression", ...]


Expression = Number | Word | Name | Apply

UNKNOWN = Number(math.nan)
_LONGEST_CHAIN = 24


def apply(operator: str, *operands: Expression | float) -> Apply:
    """Build `operator(*operands)`, wrapping plain numbers."""
    if len(operands) != (arity := OPERATORS[operator].arity):
        raise TypeError(f"{operator} takes {arity} operands, not {len(operands)}")
    return Apply(operator, tuple(map(as_expression, operands)))


def as_expression(value: Expression | float) -> Expression:
    return value if isinstance(value, Expression) else Number(float(value))


def negation(condition: Expression) -> Expression:
    """Return the opposite of a condition, without `not` where it can do without."""
    match condition:
        case Apply("not", (operand,)):
            return operand
        case Apply(operator, operands) if operator in COMPARISONS:
            return Apply(OPERATORS[operator].opposite, operands)
        case Apply("and" | "or" as operator, operands):
            return Apply("or" if operator == "and" else "and", tuple(map(negation, operands)))
    return apply("not", condition)


def sum_of(terms: Sequence[Expression]) -> Expression:
    return reduce(lambda total, term: apply("+", total, term), terms) if terms else Number(0)


def operands_of(operator: str, expressions: Iterable[Expression]) -> Iterator[Expression]:
    """Take apart what one operator joins, such as the terms of a sum or the tests of an `and`."""
    for expression in expressions:
        if isinstance(expression, Apply) and expression.operator == operator:
            yield from operands_of(operator, expression.operands)
        else:
            yield expression


def added_terms(total: Expression) -> list[Expression]:
    """Take a sum apart. What is subtracted gets a negative coefficient."""
    match total:
        case Apply("+", (left, right)):
            return added_terms(left) + added_terms(right)
        case Apply("-", (left, right)):
            return added_terms(left) + [with_coefficient(term, neg) for term in added_terms(right)]
    return [total]


def coefficient_of(term: Expression) -> float:
    """Return the number with which a product or a quotient begins, or 1."""
    while isinstance(term, Apply) and term.operator in ("*", "/"):
        term = term.operands[0]
    return term.value if isinstance(term, Number) else 1.0


def with_coefficient(term: Expression, change: Callable[[float], float]) -> Expression:
    """Change a term's leading coefficient, which is 1 if it has none."""
    match term:
        case Number(value):
            return Number(change(value))
        case Apply("*" | "/" as operator, (first, second)):
            return apply(operator, with_coefficient(first, change), second)
    return apply("*", change(1), term)


def without_coefficient(term: Expression) -> Expression:
    match term:
        case Apply("*", (Number(), rest)):
            return rest
        case Apply("/", (Number(), divisor)):
            return apply("/", 1, divisor)
        case Apply("*" | "/" as operator, (first, second)):
            return apply(operator, without_coefficient(first), second)
    return term


def any_of(tests: Sequence[Expression]) -> Expression:
    """Join tests with `or`: by halves if they are many, as formulas have a greatest depth."""
    if len(tests) > _LONGEST_CHAIN:
        return apply("or", any_of(tests[: len(tests) // 2]), any_of(tests[len(tests) // 2 :]))
    return reduce(lambda joined, test: apply("or", joined, test), tests)


def subexpressions(expression: Expression) -> Iterator[Expression]:
    pending = [expression]
    while pending:
        yield (current := pending.pop())
        if isinstance(current, Apply):
            pending.extend(reversed(current.operands))


def names_in(expression: Expression) -> set[str]:
    return {part.name for part in subexpressions(expression) if isinstance(part, Name)}


def may_be_word(expression: Expression, categories: Container[str] = ()) -> bool:
    """Tell whether the value is, in some case, a written word or one of the named categories."""
    if isinstance(expression, Apply) and expression.operator == "if":
        return any(may_be_word(side, categories) for side in expression.operands[1:])
    if isinstance(expression, Name):
        return expression.name in categories
    return isinstance(expression, Word)


def substitute(expression: Expression, values: Mapping[str, Expression]) -> Expression:
    """Replace names by expressions, all at once."""
    match expression:
        case Name(name):
            return values.get(name, expression)
        case Apply(operator, operands):
            return Apply(operator, tuple(substitute(operand, values) for operand in operands))
    return expression
