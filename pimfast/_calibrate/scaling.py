"""Adapting a tree to another machine: its shape stays, and its coefficients are scaled.

The terms of each leaf fall into four classes, by whether they grow with the set and with the
payload. A few measurements move all terms together; more let classes, then terms, move apart.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from pimfast._api.description import Api
from pimfast._errors import InputError
from pimfast._fit.regression import Scale, robust_weights
from pimfast._fit.samples import Samples
from pimfast._fit.vocabulary import KIND
from pimfast._formula.expression import Apply, Expression, Number, apply, names_in, sum_of
from pimfast._formula.tree import CategorySplit, Leaf, ThresholdSplit, Tree
from pimfast._io.types import Floats

# A term's kind of call, the way to its leaf, whether it grows with the payload and with the set,
# and its position.
_Piece = tuple[str, tuple[str, ...], bool, bool, int]

# Standard deviations of log ratios: of a measurement, and of a factor from the one above it.
_MEASUREMENT_SPREAD = 0.15
_FACTOR_SPREAD = 0.6


def scaled_tree(tree: Tree, samples: Samples) -> Tree:
    scale = partial(_scale, samples.machine.api, tree)
    pieces: list[_Piece] = []

    def note(piece: _Piece) -> float:
        pieces.append(piece)
        return 1.0

    scale(note)
    basis = np.array([samples.predict(scale(_only(piece))) for piece in pieces])
    if not np.isfinite(basis).all():
        raise InputError(
            "the base platform has no cost for some measured calls, such as those on another "
            "memory; leave them out, or calibrate without a base"
        )
    factors = dict(zip(pieces, _factors(pieces, basis, samples.values), strict=True))
    return scale(factors.__getitem__)


def _only(wanted: _Piece) -> Callable[[_Piece], float]:
    return lambda piece: float(piece == wanted)


def _factors(pieces: list[_Piece], basis: Floats, values: Floats) -> list[float]:
    """Fit log factors by Gauss-Newton. Each is a sum of offsets, one for each prefix of its key."""
    prefixes = list(dict.fromkeys(piece[:n] for n in range(6) for piece in pieces))
    shares = np.array([[piece[: len(key)] == key for key in prefixes] for piece in pieces], float)
    stiffness = np.array([1 / _FACTOR_SPREAD**2 if key else 1e-6 for key in prefixes])
    scale = Scale.of(values, relative=True)
    offsets = np.zeros(len(prefixes))
    for _ in range(100):
        parts = np.exp(shares @ offsets)[:, None] * basis
        predicted = np.maximum(parts.sum(axis=0), 1e-300)
        residuals = scale.residuals(values, predicted)
        slopes = shares.T @ parts / (predicted + scale.unit)
        weighted = slopes * robust_weights(residuals, _MEASUREMENT_SPREAD) / _MEASUREMENT_SPREAD**2
        gradient = weighted @ residuals - stiffness * offsets
        step = np.linalg.solve(weighted @ slopes.T + np.diag(stiffness), gradient)
        offsets += step / max(1, np.abs(shares @ step).max())
        if np.abs(step).max() < 1e-6:
            break
    return [float(factor) for factor in np.exp(shares @ offsets)]


def _scale(
    api: Api,
    tree: Tree,
    factor: Callable[[_Piece], float],
    kind: str = "",
    way: tuple[str, ...] = (),
) -> Tree:
    match tree:
        case CategorySplit(name, children):
            scaled = {
                word: _scale(
                    api, child, factor, *((word, way) if name == KIND else (kind, (*way, word)))
                )
                for word, child in children.items()
            }
            return CategorySplit(name, scaled)
        case ThresholdSplit(name, threshold, at_most, above):
            sides = zip((at_most, above), ("<=", ">"), strict=True)
            return ThresholdSplit(
                name,
                threshold,
                *(_scale(api, side, factor, kind, (*way, test)) for side, test in sides),
            )
    assert isinstance(tree, Leaf)
    terms = []
    for position, term in enumerate(_added_terms(tree.expression)):
        names = names_in(term)
        with_bytes = not names.isdisjoint((*api.arguments.payloads, api.arguments.single_bytes))
        with_set = not names.isdisjoint((*api.arguments.widths, api.arguments.total_bytes))
        terms.append(_times(factor((kind, way, with_bytes, with_set, position)), term))
    return replace(tree, expression=sum_of(terms))


def _added_terms(expression: Expression) -> list[Expression]:
    if isinstance(expression, Apply) and expression.operator == "+":
        return [term for operand in expression.operands for term in _added_terms(operand)]
    return [expression]


def _times(factor: float, term: Expression) -> Expression:
    """Multiply a term, in its leading coefficient if it has one."""
    match term:
        case Number(value):
            return Number(factor * value)
        case Apply("*" | "/" as operator, (first, second)):
            return apply(operator, _times(factor, first), second)
    return apply("*", factor, term)
