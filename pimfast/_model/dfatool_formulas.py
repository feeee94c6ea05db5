"""dfatool's formulas, and its rules for numbers that a split never saw, as expressions."""

import re
from collections.abc import Sequence
from itertools import pairwise

from pimfast._errors import InputError
from pimfast._formula.expression import Expression, Name, Number, apply, names_in, substitute
from pimfast._formula.syntax import parse_expression
from pimfast._io.document import Field

_REFERENCE = re.compile(r"\b(parameter|function_arg|regression_arg)\(([^()]*)\)")
_REWRITES = {
    r"\bnp\.(log|log2|exp|sqrt|abs|ceil|floor)\(": r"\1(",
    r"\bnp\.(min|max)imum\(": r"\1(",
    r"\banalytic\._roofline\(": "min(",
    r"\banalytic\._safe_log\((\w+)\)": r"(log(abs(\1)) if abs(\1) > 0.001 else 1)",
    r"\banalytic\._safe_inv\((\w+)\)": r"(1 / \1 if abs(\1) > 0.001 else 1)",
    r"\banalytic\._safe_sqrt\((\w+)\)": r"sqrt(abs(\1))",
}


def read_function(node: Field) -> Expression:
    """Parse a formula. Its references become placeholders first, since a name may be anything."""
    coefficients = node["regressionModel"].elements()
    meanings: dict[str, Expression] = {}

    def placeholder(reference: re.Match[str]) -> str:
        kind, argument = reference.groups()
        key = f"reference_{len(meanings)}"
        if kind != "regression_arg":
            meanings[key] = Name(argument if kind == "parameter" else f"arg{argument}")
        elif re.fullmatch(r"[0-9]{1,6}", argument) and int(argument) < len(coefficients):
            meanings[key] = Number(coefficients[int(argument)].number())
        else:
            node["regressionModel"].fail(f"there is no coefficient {argument:.20}")
        return key

    text = _REFERENCE.sub(placeholder, node["functionStr"].text())
    for pattern, replacement in _REWRITES.items():
        text = re.sub(pattern, replacement, text)
    try:
        expression = parse_expression(text)
    except InputError as error:
        node["functionStr"].fail(str(error))
    if strays := sorted(names_in(expression) - meanings.keys()):
        node["functionStr"].fail(f"{strays[0]!r} is neither a parameter nor a coefficient")
    return substitute(expression, meanings)


def interpolation(x: Name, points: Sequence[float], values: Sequence[Expression]) -> Expression:
    """Go straight between neighbours, and beyond the ends along the line through both ends.

    Each value gets a weight, so that it appears once however deep such splits are nested.
    """

    def progress(start: float, stop: float) -> Expression:
        return apply("/", apply("-", x, start), stop - start)

    overall = progress(points[0], points[-1])
    if len(points) == 2:
        weights: list[Expression] = [apply("-", 1, overall), overall]
    else:
        passed = [apply("clamp", progress(*pair), 0, 1) for pair in pairwise(points)]
        steps: list[Expression] = [Number(1), *passed, Number(0)]
        weights = [apply("-", *pair) for pair in pairwise(steps)]
        beyond = apply("-", overall, apply("clamp", overall, 0, 1))
        weights[0], weights[-1] = apply("-", weights[0], beyond), apply("+", weights[-1], beyond)
    return _weighted_sum(weights, values)


def match_or_mean(x: Name, points: Sequence[float], values: Sequence[Expression]) -> Expression:
    matches = [apply("==", x, point) for point in points]
    otherwise = apply("/", apply("not", balanced_sum(matches)), len(points))
    return _weighted_sum([apply("+", match, otherwise) for match in matches], values)


def _weighted_sum(weights: Sequence[Expression], values: Sequence[Expression]) -> Expression:
    """Sum values by their weights. One without weight is not computed: it may be undefined."""
    pairs = zip(weights, values, strict=True)
    return balanced_sum(
        [apply("if", weight, apply("*", weight, value), 0) for weight, value in pairs]
    )


def balanced_sum(values: Sequence[Expression]) -> Expression:
    half = len(values) // 2
    return (
        apply("+", balanced_sum(values[:half]), balanced_sum(values[half:])) if half else values[0]
    )


def mean(values: Sequence[Expression]) -> Expression:
    return apply("/", balanced_sum(values), len(values))
