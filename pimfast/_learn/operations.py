"""Turning what the C++ search finds into expressions."""

from collections.abc import Sequence
from typing import Any

from pimfast._formula.expression import Expression, Number, substitute
from pimfast._formula.syntax import parse_expression

_SPELLINGS = {
    "add": "a + b",
    "subtract": "a - b",
    "multiply": "a * b",
    "ceil_divide": "ceil(a / b)",
    "floor_divide": "a // b",
    "modulo": "a % b",
    "minimum": "min(a, b)",
    "maximum": "max(a, b)",
    "align_up": "align_up(a, b)",
    "align_down": "align_down(a, b)",
    "last_chunk": "(a - 1) % b + 1",
    "remaining": "a - c * b",
    "chunk": "min(b, a - c * b)",
    "share": "ceil((a - c) / b)",
    "pad_unaligned": "a if a % c == 0 else align_up(a, b)",
    "next_pow2": "next_pow2(a)",
    "ceil_log2": "ceil(log2(a))",
    "shift_left": "b * 2 ** a",
    "triangle": "a * (a + 1) // 2",
    "square_root": "floor(sqrt(a))",
    "shift_right": "a // 2 ** b",
    "shift_right_up": "ceil(a / 2 ** b)",
    "divide_into": "b // a",
    "equal": "a == b",
    "unequal": "a != b",
    "above": "a > b",
    "at_most": "a <= b",
    "at_least": "a >= b",
    "below": "a < b",
    "and": "a and b",
    "or": "a or b",
}
_TEMPLATES = {name: parse_expression(text) for name, text in _SPELLINGS.items()}


def from_search(node: tuple[str, float, list[Any]], atoms: Sequence[Expression]) -> Expression:
    operation, value, operands = node
    if operation == "atom":
        return atoms[int(value)]
    if operation == "constant":
        return Number(value + 0.0)
    parts = (from_search(operand, atoms) for operand in operands)
    return substitute(_TEMPLATES[operation], dict(zip("abc", parts, strict=False)))
