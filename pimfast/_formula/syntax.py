"""Formulas as text: a small subset of Python's expression syntax, parsed and never run."""

import ast
import json
import keyword
import math
import re
import warnings
from collections.abc import Callable, Mapping
from functools import partial

from pimfast._errors import InputError, suggest
from pimfast._formula.expression import (
    REDUCTIONS,
    UNKNOWN,
    Apply,
    Carried,
    Expression,
    Fold,
    Name,
    Number,
    Word,
    reduced,
)
from pimfast._formula.operators import COMPARISONS, FUNCTIONS
from pimfast._io.units import parse_value
from pimfast._limits import MAX_EXACT_INTEGER, MAX_FORMULA_CHARACTERS, MAX_FORMULA_DEPTH

_SYMBOLS: dict[type[ast.AST], str] = {
    ast.Add: "+",
    ast.Sub: "-",
    ast.Mult: "*",
    ast.Div: "/",
    ast.FloorDiv: "//",
    ast.Mod: "%",
    ast.Pow: "**",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
    ast.Eq: "==",
    ast.NotEq: "!=",
    ast.And: "and",
    ast.Or: "or",
    ast.Not: "not",
    ast.USub: "neg",
}
_WEAKEST_FIRST = [
    ("if",),
    ("or",),
    ("and",),
    ("not",),
    COMPARISONS,
    ("+", "-"),
    ("*", "/", "//", "%"),
    ("neg",),
    ("**",),
]
_STRENGTH = {operator: n for n, group in enumerate(_WEAKEST_FIRST) for operator in group}
_ATOM = len(_WEAKEST_FIRST)
_PLAIN_NAME = re.compile(r"(?:call\.)?([A-Za-z_][A-Za-z0-9_]*)")


# A quoted word, which stays as it is, or a number with a prefix, such as 2M or 64Mi.
_WORD_OR_SIZE = re.compile(
    r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|"""
    r"(?<![\w.])(\d{1,30}(?:\.\d+)?(?:[KMGT]i|[kKMGT])B?)\b"
)


def parse_expression(text: str, machine_functions: Mapping[str, int] | None = None) -> Expression:
    """Read a formula. It may call the language's own functions, and those whose arity is given."""
    if len(text) > MAX_FORMULA_CHARACTERS:
        raise InputError(f"a formula is longer than {MAX_FORMULA_CHARACTERS} characters; split it")
    shown = repr(text if len(text) < 80 else f"{text[:77]}...")
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(_WORD_OR_SIZE.sub(_in_digits, text.strip()), mode="eval")
        return _convert(tree.body, {**FUNCTIONS, **(machine_functions or {})}, depth=1)
    except InputError as error:
        raise InputError(f"formula {shown}: {error}") from None
    except (SyntaxError, ValueError, OverflowError) as error:
        cause = error.msg if isinstance(error, SyntaxError) else error
        raise InputError(f"formula {shown}: {cause}; write it like 8 * ceil(n / 3)") from None
    except (RecursionError, MemoryError):
        raise InputError(f"formula {shown}: it is nested too deeply; simplify it") from None


def _in_digits(found: re.Match[str]) -> str:
    return str(parse_value(found[1])) if found[1] else found[0]


def _convert(node: ast.expr, functions: Mapping[str, int], depth: int) -> Expression:
    if depth > MAX_FORMULA_DEPTH:
        raise InputError(f"it is nested deeper than {MAX_FORMULA_DEPTH} levels; simplify it")

    def inner(part: ast.expr) -> Expression:
        return _convert(part, functions, depth + 1)

    def applied(operator: str, *operands: ast.expr) -> Apply:
        return Apply(operator, tuple(map(inner, operands)))

    match node:
        case ast.Constant(int() | float() as value):
            return Number(float(value))
        case ast.UnaryOp(ast.USub(), ast.Constant(int() | float() as value)) if value:
            return Number(-float(value))
        case ast.Constant(str() as text):
            return Word(text)
        case ast.Name("unknown"):
            return UNKNOWN
        case ast.Name(name) | ast.Call(ast.Name("parameter"), [ast.Constant(str() as name)], []):
            return Name(name)
        case ast.Attribute(ast.Name("call"), argument):
            return Name(f"call.{argument}")
        case ast.UnaryOp(op, operand) if type(op) in _SYMBOLS:
            return applied(_SYMBOLS[type(op)], operand)
        case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]) if type(op) in _SYMBOLS:
            return applied(_SYMBOLS[type(op)], left, right)
        case ast.BoolOp(op, [*earlier, last]):
            first = earlier[0] if len(earlier) == 1 else ast.BoolOp(op, earlier)
            return applied(_SYMBOLS[type(op)], first, last)
        case ast.IfExp(condition, then, otherwise):
            return applied("if", condition, then, otherwise)
        case ast.Call(
            ast.Name(function),
            [ast.GeneratorExp(term, [ast.comprehension(ast.Name(index), steps, [], 0)])],
            [],
        ) if function in REDUCTIONS:
            return reduced(function, inner(term), index, inner(_count_of(steps)))
        case ast.Call(ast.Name("repeat"), [ast.Name(index), count, test, result], variables):
            carried = tuple(_carried(variable, inner) for variable in variables)
            if len({index, *(variable.name for variable in carried)}) <= len(carried):
                raise InputError("repeat has two variables of one name; rename one")
            return Fold(index, inner(count), inner(test), carried, inner(result))
        case ast.Call(ast.Name(function), arguments, []):
            if function not in functions:
                raise InputError(f"unknown function {function}; {suggest(function, functions)}")
            if len(arguments) != functions[function]:
                raise InputError(
                    f"{function} takes {functions[function]} arguments, got {len(arguments)}"
                )
            return applied(function, *arguments)
        case ast.BinOp(op=ast.BitXor()):
            raise InputError("^ is not an operator; write a power as **")
    raise InputError(
        f"column {node.col_offset + 1} holds something that formulas lack; use numbers, names, "
        "arithmetic, single comparisons, and/or/not, if/else and functions such as ceil and min"
    )


def _count_of(steps: ast.expr) -> ast.expr:
    match steps:
        case ast.Call(ast.Name("range"), [count], []):
            return count
    raise InputError("an index must run from 0; write it like sum(i * i for i in range(n))")


def _carried(variable: ast.keyword, convert: Callable[[ast.expr], Expression]) -> Carried:
    match variable:
        case ast.keyword(str() as name, ast.Tuple([first, successor])):
            return Carried(name, convert(first), convert(successor))
    raise InputError(
        "give each variable of repeat its first and its next value, as in x=(n, x / 2)"
    )


def format_expression(expression: Expression, digits: int | None = None) -> str:
    """Write text that parses back to `expression`, or round fractions to `digits` for reading."""
    return _format(expression, digits, needed_strength=0)


def _format(expression: Expression, digits: int | None, needed_strength: int) -> str:
    strength = _ATOM
    match expression:
        case Number(value):
            text = _format_number(float(value), digits)
            strength = _STRENGTH["neg"] if value < 0 else _ATOM
        case Word(word):
            text = _quote(word)
        case Name(name):
            text = name if _is_plain(name) else f"parameter({_quote(name)})"
        case Fold():
            text = _format_fold(expression, partial(format_expression, digits=digits))
        case Apply(operator, operands) if operator not in _STRENGTH:
            text = f"{operator}({', '.join(_format(operand, digits, 0) for operand in operands)})"
        case Apply(operator):
            text, strength = _format_operator(expression, digits), _STRENGTH[operator]
    return f"({text})" if strength < needed_strength else text


def _format_fold(fold: Fold, text_of: Callable[[Expression], str]) -> str:
    if reduction := fold.reduction:
        steps = f"for {fold.index} in range({text_of(fold.count)})"
        return f"{reduction[0]}({text_of(reduction[1])} {steps})"
    parts = [fold.index, *map(text_of, (fold.count, fold.condition, fold.result))]
    parts += [f"{v.name}=({text_of(v.first)}, {text_of(v.successor)})" for v in fold.carried]
    return f"repeat({', '.join(parts)})"


def _format_operator(expression: Apply, digits: int | None) -> str:
    operator = expression.operator
    own = _STRENGTH[operator]

    def operand(position: int, needed_strength: int) -> str:
        return _format(expression.operands[position], digits, needed_strength)

    if operator == "if":
        return f"{operand(1, own + 1)} if {operand(0, own + 1)} else {operand(2, own)}"
    if operator in ("not", "neg"):
        return ("not " if operator == "not" else "-") + operand(0, own)
    chains_left = operator != "**" and operator not in COMPARISONS
    return f"{operand(0, own if chains_left else own + 1)} {operator} {operand(1, own + 1)}"


def _format_number(value: float, digits: int | None) -> str:
    if math.isnan(value):
        return "unknown"
    if math.isinf(value):
        return "1e999" if value > 0 else "-1e999"
    if digits is not None and not value.is_integer():
        value = float(f"{value:.{digits}g}")
    return (
        str(int(value)) if value.is_integer() and abs(value) <= MAX_EXACT_INTEGER else repr(value)
    )


def _is_plain(name: str) -> bool:
    plain = _PLAIN_NAME.fullmatch(name)
    return plain is not None and not keyword.iskeyword(plain[1]) and name != "unknown"


def _quote(text: str) -> str:
    return json.dumps(text, ensure_ascii=False) if text.isprintable() else ascii(text)
