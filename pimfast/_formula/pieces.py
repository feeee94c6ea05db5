"""A tree as the rows of a table: its pieces, and the coefficient of each term."""

from collections.abc import Iterator

from pimfast._formula.expression import Apply, Expression, Number, apply
from pimfast._formula.syntax import format_expression
from pimfast._formula.tree import Leaf, Tree, children_of, tests_of


def tree_pieces(tree: Tree) -> Iterator[dict[str, object]]:
    """Yield a row for each term of each leaf. A leaf is its terms times their coefficients."""
    for number, (tests, leaf) in enumerate(_leaves_with_tests(tree, ())):
        total, least = leaf.expression, None
        match total:
            case Apply("max", (inner, Number(bound))):
                total, least = inner, bound
        for coefficient, term in _weighted_terms(total):
            yield {
                "piece": number,
                "condition": " and ".join(map(format_expression, tests)) or "True",
                "term": format_expression(term),
                "coefficient": coefficient,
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


def _weighted_terms(total: Expression) -> list[tuple[float, Expression]]:
    """Take a sum apart, and split off the number with which each product begins."""
    match total:
        case Number(value):
            return [(value, Number(1))]
        case Apply("+", (left, right)):
            return _weighted_terms(left) + _weighted_terms(right)
        case Apply("-", (left, right)):
            return _weighted_terms(left) + [(-c, term) for c, term in _weighted_terms(right)]
        case Apply("*" | "/" as operator, (left, right)):
            return [
                (c, right if (operator, term) == ("*", Number(1)) else apply(operator, term, right))
                for c, term in _weighted_terms(left)
            ]
    return [(1.0, total)]
