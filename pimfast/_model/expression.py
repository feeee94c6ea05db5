"""The one expression language of guards, loop counts, arguments and latency leaves.

Every number is a float64, so integer arithmetic is exact up to 2^53. Truth is 1 or 0.
"""

import math
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass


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
    operator: str
    operands: tuple["Expression", ...]


Expression = Number | Word | Name | Apply

UNKNOWN = Number(math.nan)

# The operators that are written as functions, and their numbers of operands.
FUNCTIONS = {
    "abs": 1,
    "align_down": 2,
    "align_up": 2,
    "ceil": 1,
    "clamp": 3,
    "dpus_in_ranks": 1,
    "exp": 1,
    "floor": 1,
    "log": 1,
    "log2": 1,
    "max": 2,
    "min": 2,
    "next_pow2": 1,
    "ranks_for_dpus": 1,
    "sqrt": 1,
}
COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
# `if` takes the condition, then the value where it holds, then the value where it does not.
ARITY = (
    FUNCTIONS
    | dict.fromkeys(("+", "-", "*", "/", "//", "%", "**", "and", "or", *COMPARISONS), 2)
    | {"neg": 1, "not": 1, "if": 3}
)


def apply(operator: str, *operands: Expression | float) -> Apply:
    """Build `operator(*operands)`, wrapping plain numbers."""
    if len(operands) != ARITY[operator]:
        raise TypeError(f"{operator} takes {ARITY[operator]} operands, not {len(operands)}")
    return Apply(operator, tuple(map(as_expression, operands)))


def as_expression(value: Expression | float) -> Expression:
    return value if isinstance(value, Expression) else Number(float(value))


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
