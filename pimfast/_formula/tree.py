"""The one tree type: splits on categories and thresholds, with expressions as leaves."""

from collections.abc import Callable, Container, Iterator, Mapping
from dataclasses import dataclass

from pimfast._formula.expression import UNKNOWN, Expression, Name, Word, apply, names_in, sum_of
from pimfast._formula.syntax import format_expression


@dataclass(frozen=True)
class Leaf:
    expression: Expression
    n_samples: int = 1


@dataclass(frozen=True)
class CategorySplit:
    name: str
    children: Mapping[str, "Tree"]


@dataclass(frozen=True)
class ThresholdSplit:
    name: str
    threshold: float
    at_most: "Tree"
    above: "Tree"


Tree = Leaf | CategorySplit | ThresholdSplit


def children_of(tree: Tree) -> tuple[Tree, ...]:
    match tree:
        case CategorySplit(children=children):
            return tuple(children.values())
        case ThresholdSplit(at_most=at_most, above=above):
            return at_most, above
    return ()


def tests_of(split: CategorySplit | ThresholdSplit) -> list[Expression]:
    """Return the condition that leads to each child."""
    if isinstance(split, CategorySplit):
        return [apply("==", Name(split.name), Word(word)) for word in split.children]
    return [apply(operator, Name(split.name), split.threshold) for operator in ("<=", ">")]


def map_leaves(tree: Tree, change: Callable[[Leaf], Leaf]) -> Tree:
    match tree:
        case CategorySplit(name, children):
            return CategorySplit(name, {w: map_leaves(c, change) for w, c in children.items()})
        case ThresholdSplit(name, threshold, at_most, above):
            return ThresholdSplit(
                name, threshold, *(map_leaves(c, change) for c in (at_most, above))
            )
    return change(tree)


def subtrees(tree: Tree) -> Iterator[Tree]:
    yield tree
    for child in children_of(tree):
        yield from subtrees(child)


def sample_count(tree: Tree) -> int:
    return sum(node.n_samples for node in subtrees(tree) if isinstance(node, Leaf))


def tree_names(tree: Tree) -> set[str]:
    """Return the names that the tree splits on or computes with."""
    names: set[str] = set()
    for node in subtrees(tree):
        names |= names_in(node.expression) if isinstance(node, Leaf) else {node.name}
    return names


def tree_categories(tree: Tree) -> dict[str, set[str]]:
    """Return the words that the tree knows, for each name that it splits on by category."""
    known: dict[str, set[str]] = {}
    for node in subtrees(tree):
        if isinstance(node, CategorySplit):
            known.setdefault(node.name, set()).update(node.children)
    return known


def tree_expression(tree: Tree, available: Container[str] | None = None) -> Expression:
    """Flatten a tree. An unseen category gives `unknown`.

    A split on a name outside `available` becomes its children's mean, weighted by sample count.
    """
    if isinstance(tree, Leaf):
        return tree.expression
    branches = [tree_expression(child, available) for child in children_of(tree)]
    if available is not None and tree.name not in available:
        return _weighted_mean(branches, [sample_count(child) for child in children_of(tree)])
    if isinstance(tree, ThresholdSplit):
        return apply("if", apply("<=", Name(tree.name), tree.threshold), *branches)
    chain: Expression = UNKNOWN
    for word, branch in reversed(list(zip(tree.children, branches, strict=True))):
        chain = apply("if", apply("==", Name(tree.name), Word(word)), branch, chain)
    return chain


def _weighted_mean(values: list[Expression], weights: list[int]) -> Expression:
    weights = weights if any(weights) else [1] * len(weights)
    terms = [
        value if weight == sum(weights) else apply("*", weight / sum(weights), value)
        for value, weight in zip(values, weights, strict=True)
        if weight
    ]
    return sum_of(terms)


def format_tree(tree: Tree, digits: int | None = 4) -> list[str]:
    """Return the tree as indented lines."""
    if isinstance(tree, Leaf):
        return [format_expression(tree.expression, digits)]
    lines = []
    for test, child in zip(tests_of(tree), children_of(tree), strict=True):
        heading, body = f"if {format_expression(test, digits)}:", format_tree(child, digits)
        if isinstance(child, Leaf):
            lines.append(f"{heading} {body[0]}")
        else:
            lines += [heading, *(f"    {line}" for line in body)]
    return lines
