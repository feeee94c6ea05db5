"""The quantities and comparisons in a formula, which other formulas tend to share."""

from dataclasses import dataclass, field

from pimfast._formula.expression import Apply, Expression, Number, Word, names_in, subexpressions
from pimfast._formula.operators import COMPARISONS
from pimfast._formula.rewriting import core
from pimfast._formula.syntax import format_expression

_DIVISIONS = ("/", "//", "%")
_NOT_PARTS = ("/", "log2", "and", "or", "not")


@dataclass(frozen=True)
class Part:
    """A piece of a formula that others may reuse. It is compared by its text, which is quick."""

    text: str
    expression: Expression = field(compare=False)
    names: frozenset[str] = field(compare=False)
    constants: tuple[float, ...] = field(compare=False)

    @property
    def is_test(self) -> bool:
        return isinstance(self.expression, Apply) and self.expression.operator in COMPARISONS


def parts_of(expression: Expression) -> tuple[Part, ...]:
    """Return the parts without their outer scale and offset, the largest last.

    A divisor also comes whole, since it tends to be the size of a chunk.
    """
    cores = (
        candidate
        for inner in subexpressions(expression)
        if isinstance(inner, Apply)
        for candidate in (
            *([] if inner.operator in _NOT_PARTS else [core(inner)]),
            *(inner.operands[1:] if inner.operator in _DIVISIONS else []),
        )
    )
    parts = (
        Part(format_expression(inner), inner, frozenset(names_in(inner)), constants_in(inner))
        for inner in cores
        if isinstance(inner, Apply) and not any(isinstance(x, Word) for x in subexpressions(inner))
    )
    return tuple(dict.fromkeys(part for part in parts if part.names))[::-1]


def constants_in(expression: Expression) -> tuple[float, ...]:
    return tuple(inner.value for inner in subexpressions(expression) if isinstance(inner, Number))


def with_constant(expression: Expression, old: float, new: float) -> Expression:
    if isinstance(expression, Apply):
        operands = (with_constant(operand, old, new) for operand in expression.operands)
        return Apply(expression.operator, tuple(operands))
    return Number(new) if expression == Number(old) else expression
