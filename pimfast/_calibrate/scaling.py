"""Adapting a tree to another machine: its shape stays, and its coefficients are scaled.

Each term gets a factor. Terms that have much in common are drawn to the same factor, so a few
measurements move many terms together, and more let them move apart. A fixed cost and a cost per
byte have nothing in common: small transfers say nothing of large ones.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import partial
from operator import mul
from typing import NamedTuple

import numpy as np

from pimfast._api.description import Api
from pimfast._errors import InputError
from pimfast._fit.regression import Scale, robust_weights
from pimfast._fit.samples import Samples
from pimfast._fit.vocabulary import KIND
from pimfast._formula.expression import (
    Apply,
    Expression,
    Name,
    added_terms,
    apply,
    names_in,
    subexpressions,
    substitute,
    sum_of,
    with_coefficient,
)
from pimfast._formula.tree import CategorySplit, Leaf, ThresholdSplit, Tree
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


def scaled_tree(tree: Tree, samples: Samples, surplus: float = 0) -> Tree:
    """A tree that splits on `KIND` holds several calls, which need not all be in the samples.

    Each value may hold something besides its calls, of about the size `surplus`.
    """
    api = samples.machine.api
    sizes = samples.columns.get(api.arguments.unit_bytes, np.zeros(1))
    has_knee = bool(sizes.min() < api.machine.large_payload_B < sizes.max())
    scale = partial(_scale, api, has_knee, tree)
    pieces: dict[_Piece, None] = {}
    scale(lambda piece: pieces.setdefault(piece) or 1.0)
    basis = np.array([samples.predict(scale(_only(piece))) for piece in pieces])
    if not np.isfinite(basis).all():
        raise InputError(
            "the base platform has no cost for some measured calls, such as those on another "
            "memory; leave them out, or calibrate without a base"
        )
    factors = _factors(list(pieces), basis, samples.values, surplus)
    return scale(dict(zip(pieces, factors, strict=True)).__getitem__)


def _only(wanted: _Piece) -> Callable[[_Piece], float]:
    return lambda piece: float(piece == wanted)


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


def _scale(
    api: Api,
    has_knee: bool,
    tree: Tree,
    factor: Callable[[_Piece], float],
    call: str = "",
    way: tuple[str, ...] = (),
) -> Tree:
    def child_of(name: str, test: str, child: Tree) -> Tree:
        if name == KIND:
            return _scale(api, has_knee, child, factor, test, way)
        # On both sides of a trait, equal terms are the same work.
        return _scale(
            api, has_knee, child, factor, call, way if name in api.traits else (*way, test)
        )

    match tree:
        case CategorySplit(name, children):
            return CategorySplit(name, {w: child_of(name, w, c) for w, c in children.items()})
        case ThresholdSplit(name, threshold, at_most, above):
            sides = child_of(name, "<=", at_most), child_of(name, ">", above)
            return ThresholdSplit(name, threshold, *sides)
    assert isinstance(tree, Leaf)
    like, terms = api.priced_like.get(call, call), []
    may_be_large = all(api.capacities_B.get(w, math.inf) > api.machine.large_payload_B for w in way)
    for term in added_terms(tree.expression):
        with_bytes = not names_in(term) <= set(api.arguments.widths)
        piece = _Piece(call, like, way, with_bytes, with_coefficient(term, lambda _: 1))
        parts = _parted_by_size(api, term) if has_knee and may_be_large else [term]
        for is_large, part in zip((False, True), parts, strict=False):
            if own := factor(piece._replace(is_large=is_large)):
                terms.append(with_coefficient(part, partial(mul, own)))
    return replace(tree, expression=sum_of(terms))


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
