"""Writing terms as formulas."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial, reduce

from pimfast._derive.algebra import from_linear, linear
from pimfast._derive.folds import recurrences_of
from pimfast._derive.integers import type_range
from pimfast._derive.terms import Term
from pimfast._formula.expression import (
    Apply,
    Carried,
    Expression,
    Fold,
    Name,
    Number,
    Word,
    apply,
    reduced,
)

Write = Callable[[Term], Expression]


def written(term: Term, write: Write) -> Expression:
    """Write a term's own operator. `write` writes its operands, and the names of variables."""
    match term.operator:
        case "constant":
            return Number(float(term.detail))
        case "parameter":
            return Name(term.detail[0])
        case "is" | "is not":
            name, word = term.detail
            return apply("==" if term.operator == "is" else "!=", Name(name), Word(word))
        case "sum":
            return written_sum(*linear(term), write)
        case "positive" | "zero" | "nonzero":
            return _comparison(term, write)
        case "repeat" | "reduce":
            return _fold(term, write)
    operands = [write(operand) for operand in term.operands]
    match term.operator:
        case "product" | "and" | "or":
            return _joined("*" if term.operator == "product" else term.operator, operands)
        case "ceil /":
            return apply("ceil", apply("/", *operands))
        case "wrap":
            return _wrap(operands[0], *term.detail)
    return Apply(term.operator, tuple(operands))


def written_sum(parts: Mapping[Term, int], offset: int, write: Write) -> Expression:
    """Write what is added first, and then what is subtracted."""
    terms = [(k > 0, _multiple(part, abs(k), write)) for part, k in parts.items()]
    terms += [(offset >= 0, Number(float(abs(offset))))] if offset or not terms else []
    leader = next((term for term in terms if term[0]), terms[0])
    terms.remove(leader)
    total = leader[1] if leader[0] else apply("neg", leader[1])
    for is_added, term in terms:
        total = apply("+" if is_added else "-", total, term)
    return total


def _multiple(part: Term, factor: int, write: Write) -> Expression:
    expression = write(part)
    match expression:
        case Apply("ceil", (Apply("/", (size, Number(step))),)) if factor % step == 0:
            expression, factor = apply("align_up", size, step), int(factor // step)
        case Apply("//", (size, Number(step))) if factor % step == 0:
            expression, factor = apply("align_down", size, step), int(factor // step)
    return expression if factor == 1 else _joined("*", [Number(float(factor)), expression])


def _joined(operator: str, operands: Sequence[Expression]) -> Expression:
    """Join from the left, also within an operand, so that no brackets are needed."""

    def flat(part: Expression) -> list[Expression]:
        is_same = isinstance(part, Apply) and part.operator == operator
        return [*flat(part.operands[0]), part.operands[1]] if is_same else [part]  # type: ignore[union-attr]

    return reduce(partial(apply, operator), (each for part in operands for each in flat(part)))


def _comparison(test: Term, write: Write) -> Expression:
    """Write a test so that neither side subtracts a term."""
    parts, offset = linear(test.operands[0])
    relation = {"positive": ">", "zero": "==", "nonzero": "!="}[test.operator]
    left = {part: k for part, k in parts.items() if k > 0}
    right = {part: -k for part, k in parts.items() if k < 0}
    if not left:
        # Then it says that something is below a constant.
        is_least = from_linear(right).low == offset - 1
        return apply("==" if is_least else "<=", write(from_linear(right)), offset - 1)
    if relation == ">" and offset > 0:
        relation, offset = ">=", offset - 1
    if offset > 0 and right:
        return apply(relation, write(from_linear(left, offset)), write(from_linear(right)))
    return apply(relation, write(from_linear(left)), write(from_linear(right, -offset)))


def _wrap(value: Expression, bits: int, is_signed: bool) -> Expression:
    whole, half = apply("**", 2, bits), apply("**", 2, bits - 1)
    if type_range(bits, is_signed)[1] > 2**53:
        # A remainder would lose the low bits of every value, and not only of those that wrap.
        return (
            value
            if is_signed
            else apply("if", apply("<", value, 0), apply("+", value, whole), value)
        )
    if is_signed:
        return apply("-", apply("%", apply("+", value, half), whole), half)
    return apply("%", value, whole)


def _fold(term: Term, write: Write) -> Fold:
    def name_of(own: Term) -> str:
        name = write(own)
        assert isinstance(name, Name)
        return name.name

    index, count = name_of(term.detail[0]), write(term.operands[0])
    if term.operator == "reduce":
        return reduced(term.detail[1], write(term.operands[1]), index, count)
    carried = (Carried(name_of(v), write(a), write(b)) for v, a, b in recurrences_of(term))
    return Fold(index, count, write(term.operands[1]), tuple(carried), write(term.operands[2]))
