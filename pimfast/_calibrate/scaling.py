"""Adapting a tree to another machine: its shape stays, and its coefficients are scaled.

Each term gets a factor. Terms that have much in common are drawn to the same factor, so a few
measurements move many terms together, and more let them move apart. A fixed cost and a cost per
byte have nothing in common: small transfers say nothing of large ones.
"""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from operator import mul
from typing import NamedTuple

import numpy as np

from pimfast._api.description import Api
from pimfast._calibrate.terms import KIND
from pimfast._errors import InputError
from pimfast._fit.regression import Scale, robust_weights
from pimfast._fit.samples import Samples
from pimfast._formula.expression import (
    Apply,
    Expression,
    Name,
    Number,
    added_terms,
    apply,
    names_in,
    subexpressions,
    substitute,
    sum_of,
    with_coefficient,
)
from pimfast._formula.tree import (
    CategorySplit,
    Leaf,
    Tree,
    children_of,
    map_leaves,
    tree_expression,
)
from pimfast._io.types import Floats

# Standard deviations of log ratios: of a measurement, and of what a group of terms has in common.
_MEASUREMENT_SPREAD = 0.1
_SPREADS = {
    "all": 1.0,
    "leaf": 0.5,
    "like": 0.5,
    "call": 0.5,
    "shape": 0.5,
    "term": 0.3,
    "part": 0.5,
}
# Fixed costs are held closer, since they would otherwise stand in for whatever the shape lacks.
_SHARE_FOR_FIXED_COSTS = 0.5
_SPREAD_OF_SURPLUS = 2.0


class _Piece(NamedTuple):
    """One term of a tree."""

    call: str
    # The call that this one is priced like, or itself.
    like: str
    way: tuple[str, ...]
    with_bytes: bool
    # The term without its coefficient.
    shape: Expression
    # Whether it is the share of the term that lies beyond the SDK's large payload.
    is_large: bool = False

    def groups(self) -> list[tuple[str, bool, Hashable]]:
        """Name each group of terms that this one moves with."""
        keys = {
            "all": (),
            "leaf": self.way,
            "like": (self.way, self.like),
            "call": (self.way, self.call),
            "shape": (self.way, self.shape),
            "term": (self.way, self.shape, self.like),
            "part": (self.way, self.shape, self.like, self.is_large),
        }
        return [(kind, self.with_bytes, key) for kind, key in keys.items()]


def scaled_tree(api: Api, tree: Tree, samples: Samples, surplus: float = 0) -> Tree:
    """Scale a tree's terms to the samples.

    A tree that splits on `KIND` holds several calls, which need not all be in the samples.

    Each value may hold something besides its calls, of about the size `surplus`.
    """
    sizes = samples.columns.get(api.arguments.unit_bytes, np.zeros(1))
    has_knee = bool(sizes.min() < api.machine.large_payload_B < sizes.max())
    leaves = [list(_pieces(api, *found, has_knee)) for found in _leaves(api, tree)]
    basis = _basis(tree, leaves, samples)
    if not all(np.isfinite(values).all() for values in basis.values()):
        raise InputError(
            "the base platform has no cost for some measured calls, such as those on another "
            "memory; leave them out, or calibrate without a base"
        )
    found = _factors(list(basis), np.array(list(basis.values())), samples.values, surplus)
    factors = dict(zip(basis, found, strict=True))
    sums = (
        sum_of([with_coefficient(term, partial(mul, factors[piece])) for piece, term in pieces])
        for pieces in leaves
    )
    return _with_leaves(tree, sums)


def _with_leaves(tree: Tree, expressions: Iterable[Expression]) -> Tree:
    in_order = iter(expressions)
    return map_leaves(tree, lambda leaf: replace(leaf, expression=next(in_order)))


def _basis(
    tree: Tree, leaves: Sequence[Sequence[tuple[_Piece, Expression]]], samples: Samples
) -> dict[_Piece, Floats]:
    """Return what each piece adds to each sample."""
    basis: dict[_Piece, Floats] = defaultdict(lambda: np.zeros(len(samples)))
    for number, pieces in enumerate(leaves):
        chooser = _with_leaves(tree, [Number(float(n == number)) for n in range(len(leaves))])
        shares = samples.evaluate(tree_expression(chooser, samples.columns), samples.columns)
        for piece, term in pieces:
            values = samples.evaluate(term, samples.columns) if shares.any() else 0
            basis[piece] += samples.total(shares * values)
    return basis


def _factors(pieces: list[_Piece], basis: Floats, values: Floats, surplus: float) -> list[float]:
    """Fit log factors by Gauss-Newton, under a normal prior. The last is that of the surplus."""
    members: dict[tuple[str, bool, Hashable], list[int]] = defaultdict(list)
    for number, piece in enumerate(pieces):
        for group in piece.groups():
            members[group].append(number)
    covariance = np.diag([1e-6] * len(pieces) + [_SPREAD_OF_SURPLUS**2])
    for (kind, with_bytes, _), numbers in members.items():
        spread = _SPREADS[kind] * (1 if with_bytes else _SHARE_FOR_FIXED_COSTS)
        covariance[np.ix_(numbers, numbers)] += spread**2
    stiffness, basis = np.linalg.inv(covariance), np.vstack([basis, np.full(len(values), surplus)])
    scale, logs = Scale.of(values, relative=True), np.zeros(len(basis))
    for _ in range(100):
        parts = np.exp(logs)[:, None] * basis
        predicted = np.maximum(parts.sum(axis=0), 1e-300)
        residuals = scale.residuals(values, predicted)
        slopes = parts / (predicted + scale.unit)
        weighted = slopes * robust_weights(residuals, _MEASUREMENT_SPREAD) / _MEASUREMENT_SPREAD**2
        gradient = weighted @ residuals - stiffness @ logs
        step = np.linalg.solve(weighted @ slopes.T + stiffness, gradient)
        logs += step / max(1, np.abs(step).max())
        if np.abs(step).max() < 1e-5:
            break
    return [float(factor) for factor in np.exp(logs[:-1])]


def _leaves(
    api: Api, tree: Tree, call: str = "", way: tuple[str, ...] = ()
) -> Iterator[tuple[Leaf, str, tuple[str, ...]]]:
    """Yield each leaf with its call, and the way to it."""
    if isinstance(tree, Leaf):
        yield tree, call, way
        return
    tests = tree.children if isinstance(tree, CategorySplit) else ("<=", ">")
    for test, child in zip(tests, children_of(tree), strict=True):
        if tree.name == KIND:
            yield from _leaves(api, child, test, way)
        else:
            # On both sides of a trait, equal terms are the same work.
            yield from _leaves(api, child, call, way if tree.name in api.traits else (*way, test))


def _pieces(
    api: Api, leaf: Leaf, call: str, way: tuple[str, ...], has_knee: bool
) -> Iterator[tuple[_Piece, Expression]]:
    may_be_large = all(api.capacities_B.get(w, math.inf) > api.machine.large_payload_B for w in way)
    for term in added_terms(leaf.expression):
        with_bytes = not names_in(term) <= set(api.arguments.widths)
        shape = with_coefficient(term, lambda _: 1)
        parts = _parted_by_size(api, term) if has_knee and may_be_large else [term]
        for is_large, part in zip((False, True), parts, strict=False):
            like = api.priced_like.get(call, call)
            yield _Piece(call, like, way, with_bytes, shape, is_large), part


def _parted_by_size(api: Api, term: Expression) -> list[Expression]:
    """Part a term that is proportional to the payload into that up to a large one, and the rest."""
    payload, knee_B = Name(api.arguments.unit_bytes), api.machine.large_payload_B
    if list(subexpressions(term)).count(payload) != 1 or not _has_factor(term, payload):
        return [term]
    shares = apply("min", payload, knee_B), apply("max", apply("-", payload, knee_B), 0)
    return [substitute(term, {payload.name: share}) for share in shares]


def _has_factor(term: Expression, factor: Expression) -> bool:
    if isinstance(term, Apply) and term.operator == "*":
        return any(_has_factor(operand, factor) for operand in term.operands)
    return term == factor
