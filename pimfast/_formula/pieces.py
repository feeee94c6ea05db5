"""A tree as the rows of a table: its pieces, and the coefficient of each term."""

from collections.abc import Iterator

from pimfast._formula.expression import (
    Apply,
    Expression,
    Number,
    added_terms,
    coefficient_of,
    without_coefficient,
)
from pimfast._formula.syntax import format_expression
from pimfast._formula.tree import Leaf, Tree, children_of, tests_of


def tree_pieces(tree: Tree) -> Iterator[dict[str, object]]:
    """Yield a row for each term of each leaf. A leaf is its terms times their coefficients."""
    for number, (tests, leaf) in enumerate(_leaves_with_tests(tree, ())):
        total, least = leaf.expression, None
        match total:
            case Apply("max", (inner, Number(bound))):
                total, least = inner, bound
        for term in added_terms(total):
            yield {
                "piece": number,
                "condition": " and ".join(map(format_expression, tests)) or "True",
                "term": "1"
                if isinstance(term, Number)
                else format_expression(without_coefficient(term)),
                "coefficient": coefficient_of(term),
                "at_least": least,
                "n_samples": leaf.n_samples,
            }


def _leaves_with_tests(
    tree: Tree, tests: tuple[Expression, ...]
) -> Iterator[tuple[tuple[Expression, ...], Leaf]]:
    if isinstance(tree, Leaf):
        yield tests, tree
        return
    for test, child in zip(tests_of(tree), children_of(tree), strict=True):
        yield from _leaves_with_tests(child, (*tests, test))
