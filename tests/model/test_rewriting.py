"""Each rewriting rule gives its form, and keeps the value."""

import numpy as np
import pytest

from pimfast._formula import rewriting
from pimfast._formula.numeric import evaluate
from pimfast._formula.syntax import format_expression, parse_expression

RANDOM = np.random.default_rng(0)
WHOLE = {name: RANDOM.integers(1, 60, 2000) for name in ("x", "y", "n_units")}
WHOLE["t"] = RANDOM.integers(0, 2, 2000)


@pytest.mark.parametrize(
    ("written", "tidied"),
    [
        ("x + 2 * x - 0 + y / 1", "3 * x + y"),
        ("ceil(x / (8 * n_units))", "ceil(ceil(x / n_units) / 8)"),
        ("ceil(ceil(ceil(x / 2) / 4) / n_units)", "ceil(ceil(x / n_units) / 8)"),
        ("ceil(align_up(x, 8) / 4)", "2 * ceil(x / 8)"),
        ("min(4 * x, 400)", "4 * min(x, 100)"),
        ("x - y < 3", "y > x - 3"),
        ("(x + y - 1) // y * y", "ceil(x / y) * y"),
        ("(x - 1) // 8 + 1", "ceil(x / 8)"),
        ("x if x < y else y", "min(x, y)"),
        ("(x < y) == 0 and 1", "x >= y"),
    ],
)
def test_an_expression_gets_its_plain_form(written, tidied):
    expression = parse_expression(written)
    found = rewriting.tidy(expression, "n_units", is_c=True)
    assert format_expression(found) == tidied
    np.testing.assert_array_equal(evaluate(found, WHOLE), evaluate(expression, WHOLE))


@pytest.mark.parametrize("rule", rewriting._RULES, ids=lambda rule: rule.pattern)
@pytest.mark.parametrize(("c", "d"), [(8, 4), (0, 1), (-3, 5)])
def test_no_rule_changes_a_value(rule, c, d):
    expression = parse_expression(rule.pattern)
    numbers = {"c": c, "d": d, "units": "n_units"}
    parts = {name: parse_expression(str(value)) for name, value in numbers.items()}
    expression = rewriting.substitute(expression, parts)
    before, after = (
        np.broadcast_to(evaluate(each, WHOLE), 2000)
        for each in (expression, rewriting.tidy(expression, "n_units", is_c=True))
    )
    defined = np.isfinite(before)
    np.testing.assert_array_equal(after[defined], before[defined])
