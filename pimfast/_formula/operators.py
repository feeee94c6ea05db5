"""The one table of the expression language's operators.

A new operator needs a row here and, unless it has a `definition`, one in opcodes.hpp.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np


@dataclass(frozen=True)
class Operator:
    arity: int
    # Its value on NumPy arrays.
    compute: Callable[..., Any]
    # The evaluator's instruction, or else a formula over a, b and c in other operators.
    opcode: str = ""
    definition: str = ""
    # Written as `name(a, b)`, and not as a symbol.
    is_function: bool = False
    is_commutative: bool = False
    # It is at its extremes when its operands are at theirs.
    is_monotonic: bool = False
    keeps_positive: bool = False
    whole: Literal["always", "if operands are", "unknown"] = "unknown"
    # Of a comparison: the one that holds when it does not, and the one with its sides exchanged.
    opposite: str = ""
    mirrored: str = ""


def _min(a: Any, b: Any) -> Any:
    return np.where(a < b, a, b)


def _max(a: Any, b: Any) -> Any:
    return np.where(a > b, a, b)


def _next_pow2(x: Any) -> Any:
    fraction, exponent = np.frexp(np.maximum(x, 1.0))
    return np.where(np.isfinite(x), np.ldexp(1.0, exponent - (fraction == 0.5)), np.maximum(x, 1.0))


def _float32(x: Any) -> Any:
    return np.asarray(x).astype(np.float32).astype(np.float64)


def _comparison(compute: Callable[..., Any], opposite: str, mirrored: str, **more: Any) -> Operator:
    return Operator(2, compute, whole="always", opposite=opposite, mirrored=mirrored, **more)


def _function(arity: int, compute: Callable[..., Any], opcode: str = "", **more: Any) -> Operator:
    return Operator(arity, compute, opcode, is_function=True, **more)


_GROWING: dict[str, Any] = {
    "is_monotonic": True,
    "keeps_positive": True,
    "whole": "if operands are",
}

OPERATORS = {
    "+": Operator(2, np.add, "add", is_commutative=True, **_GROWING),
    "-": Operator(2, np.subtract, "subtract", is_monotonic=True, whole="if operands are"),
    "*": Operator(2, np.multiply, "multiply", is_commutative=True, **_GROWING),
    "/": Operator(2, np.divide, "divide", is_monotonic=True, keeps_positive=True),
    "//": Operator(2, lambda a, b: np.floor(a / b), definition="floor(a / b)"),
    "%": Operator(2, lambda a, b: a - b * np.floor(a / b), definition="a - align_down(a, b)"),
    "**": Operator(2, np.power, "power", keeps_positive=True),
    "neg": Operator(1, np.negative, definition="-1 * a"),
    "<": _comparison(np.less, ">=", ">", opcode="less", is_monotonic=True),
    "<=": _comparison(np.less_equal, ">", ">=", opcode="at_most", is_monotonic=True),
    ">": _comparison(np.greater, "<=", "<", definition="b < a"),
    ">=": _comparison(np.greater_equal, "<", "<=", definition="b <= a"),
    "==": _comparison(np.equal, "!=", "==", opcode="equal", is_commutative=True),
    "!=": _comparison(np.not_equal, "==", "!=", opcode="unequal", is_commutative=True),
    "and": Operator(2, np.logical_and, definition="min(a != 0, b != 0)"),
    "or": Operator(2, np.logical_or, definition="max(a != 0, b != 0)"),
    "not": Operator(1, np.logical_not, definition="a == 0"),
    # The condition, the value where it holds, and the value where it does not.
    "if": Operator(3, np.where, "select"),
    "abs": _function(1, np.abs, "abs", whole="if operands are"),
    "align_down": _function(2, lambda a, b: np.floor(a / b) * b, definition="floor(a / b) * b"),
    "align_up": _function(
        2, lambda a, b: np.ceil(a / b) * b, definition="ceil(a / b) * b", keeps_positive=True
    ),
    "ceil": _function(1, np.ceil, "ceil", is_monotonic=True, keeps_positive=True, whole="always"),
    "clamp": _function(3, lambda a, b, c: _min(c, _max(b, a)), definition="min(c, max(b, a))"),
    "exp": _function(1, np.exp, "exp"),
    "float32": _function(1, _float32, "float32", is_monotonic=True, whole="if operands are"),
    "floor": _function(1, np.floor, "floor", is_monotonic=True, whole="always"),
    "log": _function(1, np.log, "log"),
    "log2": _function(1, np.log2, "log2"),
    "max": _function(2, _max, "max", **_GROWING),
    "min": _function(2, _min, "min", **_GROWING),
    "next_pow2": _function(1, _next_pow2, "next_pow2", keeps_positive=True, whole="always"),
    "sqrt": _function(1, np.sqrt, "sqrt", keeps_positive=True),
}
FUNCTIONS = {name: operator.arity for name, operator in OPERATORS.items() if operator.is_function}
DIVISIONS = ("/", "//", "%", "align_up", "align_down")
COMPARISONS = tuple(name for name, operator in OPERATORS.items() if operator.opposite)
