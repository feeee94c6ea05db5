"""The one expression language of guards, loop counts, arguments and latency leaves.

Every number is a float64, so integer arithmetic is exact up to 2^53. Truth is 1 or 0.
"""

import math
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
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


@dataclass(frozen=True, slots=True)
class Carried:
    """A variable of a `Fold`: its value at first, and its value after a step."""

    name: str
    first: "Expression"
    successor: "Expression"


@dataclass(frozen=True, slots=True)
class Fold:
    """A value that a loop computes.

    `index` counts the steps from 0. They go on while it is below `count` and `condition` holds, and
    each changes all variables at once. `result` then sees the variables and the number of steps.
    """

    index: str
    count: "Expression"
    condition: "Expression"
    carried: tuple[Carried, ...]
    result: "Expression"

    @property
    def own_names(self) -> set[str]:
        return {self.index, *(variable.name for variable in self.carried)}

    @property
    def outer_parts(self) -> list["Expression"]:
        return [self.count, *(variable.first for variable in self.carried)]

    @property
    def inner_parts(self) -> list["Expression"]:
        """The expressions that see its own names."""
        return [self.condition, self.result, *(variable.successor for variable in self.carried)]

    def changed(self, outer: "Change", inner: "Change") -> "Fold":
        carried = tuple(Carried(v.name, outer(v.first), inner(v.successor)) for v in self.carried)
        count, condition = outer(self.count), inner(self.condition)
        return Fold(self.index, count, condition, carried, inner(self.result))

    @property
    def reduction(self) -> tuple[str, "Expression"] | None:
        """The function and the term, if `reduced` made it."""
        match self.carried:
            case [Carried("", _, Apply(operator, (_, term)))]:
                return "sum" if operator == "+" else operator, term
        return None


Expression = Number | Word | Name | Apply | Fold
Change = Callable[[Expression], Expression]

# What each function over an index gives for no terms.
REDUCTIONS = {"sum": 0.0, "max": -math.inf, "min": math.inf}
UNKNOWN = Number(math.nan)
_LONGEST_CHAIN = 24


def apply(operator: str, *operands: Expression | float) -> Apply:
    """Build `operator(*operands)`, wrapping plain numbers."""
    if len(operands) != (arity := OPERATORS[operator].arity):
        raise TypeError(f"{operator} takes {arity} operands, not {len(operands)}")
    return Apply(operator, tuple(map(as_expression, operands)))


def reduced(function: str, term: Expression, index: str, count: Expression) -> Fold:
    """Build the sum, the maximum or the minimum of a term over the indices below `count`."""
    step = apply("+" if function == "sum" else function, Name(""), term)
    return Fold(
        index, count, Number(1), (Carried("", Number(REDUCTIONS[function]), step),), Name("")
    )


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
    """Yield an expression and its parts, but none within a fold, where names mean other things."""
    pending = [expression]
    while pending:
        yield (current := pending.pop())
        if isinstance(current, Apply):
            pending.extend(reversed(current.operands))


def names_in(expression: Expression) -> set[str]:
    names = set()
    for part in subexpressions(expression):
        if isinstance(part, Name):
            names.add(part.name)
        elif isinstance(part, Fold):
            names.update(*map(names_in, part.outer_parts))
            names |= set[str]().union(*map(names_in, part.inner_parts)) - part.own_names
    return names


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
        case Fold():
            return _substituted_in_fold(expression, values)
    return expression


def _substituted_in_fold(fold: Fold, values: Mapping[str, Expression]) -> Fold:
    """Substitute, and rename those of the fold's own names that the new values use too."""
    values = {name: values[name] for name in names_in(fold) & values.keys()}
    taken = names_in(fold).union(*map(names_in, values.values()))
    fresh = {}
    for name in sorted(fold.own_names):
        fresh[name] = name
        while fresh[name] in taken or (fresh[name] != name and fresh[name] in fold.own_names):
            fresh[name] += "_"
    inner = {**values, **{old: Name(new) for old, new in fresh.items()}}
    fold = fold.changed(lambda part: substitute(part, values), lambda part: substitute(part, inner))
    carried = tuple(replace(variable, name=fresh[variable.name]) for variable in fold.carried)
    return replace(fold, index=fresh[fold.index], carried=carried)
