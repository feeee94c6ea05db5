"""Fuzzes the formula parser, and runs what it accepts in the C++ evaluator.

python -m tests.fuzz.formulas CORPUS_FOLDER -max_total_time=600
"""

import contextlib

import pimfast
from pimfast._api.upmem.machine import UPMEM
from pimfast._evaluate.formulas import evaluate_columns
from pimfast._formula.syntax import format_expression
from tests.fuzz.guided import run_guided

TOKENS = (
    *("n", "n_dpus", "n_ranks", "e_op", "i", "call.n_dpus", "unknown", '"count"', "parameter("),
    *("0", "1", "-1", "0.5", "64", "1e308", "1e999", "9" * 400, "(", ")", ",", "not", "and", "or"),
    *("+", "-", "*", "/", "//", "%", "**", "<", "==", "if", "else", "ceil(", "min(", "align_up("),
)
COLUMNS = {"n": [0, 7.5, 2**53], "n_dpus": 64, "n_ranks": [1, 40, -1], "i": 3, "e_op": [0, 1, 0]}
CATEGORIES = dict.fromkeys(COLUMNS, ()) | {"e_op": ("count", "select")}


def check_input(data):
    """The first byte picks raw text or tokens. Return whether the formula was accepted."""
    if data[:1] < b"\x80":
        text = data[1:].decode(errors="surrogateescape")
    else:
        text = " ".join(TOKENS[byte % len(TOKENS)] for byte in data[1:])
    try:
        expression = UPMEM.parse(text)
    except pimfast.InputError:
        return False
    printed = format_expression(expression)
    assert format_expression(UPMEM.parse(printed)) == printed, text
    with contextlib.suppress(pimfast.InputError):
        assert evaluate_columns(expression, COLUMNS, CATEGORIES).shape == (3,)
    return True


if __name__ == "__main__":
    run_guided(check_input)
