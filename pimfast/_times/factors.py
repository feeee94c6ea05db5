"""The factors that the time of a program's own code may have, each with its price.

A term takes at most one factor of each axis. A fit pays a factor's price in evidence, so the likely
ones are cheap. `tests/times/test_factors.py` holds the shapes that these must find.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from pimfast._fit.fitting import fit_tree
from pimfast._fit.regression import Scale
from pimfast._fit.samples import Samples
from pimfast._fit.vocabulary import Factor, Grammar
from pimfast._formula.expression import Expression, Name, apply, names_in
from pimfast._formula.tree import Tree
from pimfast._io.types import Floats, NamedArrays
from pimfast._model.regions import Loop

LIKELY, PLAUSIBLE, RARE, UNLIKELY = 0.1, 0.7, 1.5, 3.0
# A parameter that stays below this is a setting, whose whole range the runs can cover.
LARGEST_SETTING = 4096
_LARGEST_EXPONENT = 40
_MOST_KNEES, _MOST_TERMS, _SAMPLES_PER_TERM = 9, 6, 3
# A step in cost between two caches is spread over this factor in size, and may begin at each step.
_WIDTH_OF_RAMP, _RAMP_STEP, _N_RAMPS = 3, 2, 9


def grammar_of(
    factors: Iterable[Factor], n_samples: int, floor: float, noisiness: float = 1
) -> Grammar:
    """Return the grammar of sums, without a negative term, of products of these factors."""
    return Grammar(
        factors=list(factors),
        only_adds=True,
        thresholds=False,
        floor=floor,
        noisiness=noisiness,
        max_terms=min(max(n_samples // _SAMPLES_PER_TERM, 2), _MOST_TERMS),
    )


class Stage(NamedTuple):
    """Factors that are tried if a fit's error is above `enough`, and must leave `share_left`."""

    factors: Sequence[Factor]
    enough: float
    share_left: float = 0.67


def steep_stage(factors: Iterable[Factor]) -> Stage:
    """Return the stage of factors that no run can check far out. Only a plain miss admits one."""
    return Stage([replace(factor, axis="steep") for factor in factors], 0.25, 0.5)


def misfit(samples: Samples, floor: float, tree: Tree) -> float:
    """Return the relative error of a fit on its own samples, as a root of the mean square."""
    losses = Scale(relative=True, unit=floor).losses(samples.values, samples.predict(tree))
    return float(np.sqrt(np.mean(losses**2)))


def plainest_grammar(
    samples: Samples, grammar: Grammar, stages: Sequence[Stage]
) -> tuple[Grammar, Tree]:
    """Add one stage of factors after another, and keep each only if it clearly cuts the error.

    A steep term that mends a slight misfit would decide every answer far beyond the samples.
    """
    error_of = partial(misfit, samples, grammar.floor)
    best, tree = grammar, fit_tree(samples, grammar)
    for stage in stages:
        if stage.factors and error_of(tree) > stage.enough:
            grammar = replace(grammar, factors=[*(grammar.factors or ()), *stage.factors])
            richer = fit_tree(samples, grammar)
            if error_of(richer) < stage.share_left * error_of(tree):
                best, tree = grammar, richer
    return best, tree


def parameter_factors(name: str, column: Floats, price: float = LIKELY) -> Iterator[Factor]:
    """Yield the ways in which a time may follow a parameter. The plainest has this `price`."""
    x, values = Name(name), np.unique(column)
    if len(values) < 2 or values[0] < 0:
        return
    is_whole, is_setting = not (values % 1).any(), values[-1] <= LARGEST_SETTING
    positive = apply("max", x, 1) if is_whole else x
    shapes: list[tuple[Expression, float]] = [(x, 0)]
    if is_whole or values[0] > 0:
        yield Factor(positive, name, price + (PLAUSIBLE if is_setting else RARE), divides=True)
    if len(values) > 2:
        square, levels = apply("*", x, x), apply("log2", apply("+", x, 1))
        shapes += [(square, PLAUSIBLE), (apply("*", square, x), RARE), (apply("sqrt", x), UNLIKELY)]
        shapes += [(levels, RARE), (apply("*", x, levels), PLAUSIBLE)]
    if len(values) > 2 and is_setting:
        shapes += _setting_shapes(x, values, is_whole)
    yield from (Factor(shape, name, price + own) for shape, own in shapes)


def _setting_shapes(x: Name, values: Floats, is_whole: bool) -> list[tuple[Expression, float]]:
    """Return the shapes that fall, level off or peak, as a selectivity or a block size gives."""
    high = float(values[-1])
    rest = apply("max", apply("-", high, x), 0)
    shapes: list[tuple[Expression, float]] = [(rest, RARE), (apply("min", x, rest), RARE)]
    shapes.append((apply("*", x, rest), RARE))
    if is_whole and high <= _LARGEST_EXPONENT:
        shapes += [(apply("**", 2, apply("min", x, high)), RARE), (apply("**", 0.5, x), RARE)]
    return shapes + [(bend, RARE + PLAUSIBLE) for bend in knee_shapes(x, values)]


def knee_shapes(x: Expression, values: Floats) -> list[Expression]:
    """Return lines that level off at one of these values, or set in there and end with them."""
    inner = values[1:-1]
    picks = np.linspace(0, len(inner) - 1, min(len(inner), _MOST_KNEES)).round().astype(int)
    knees, high = inner[picks].tolist(), float(values[-1])
    levelling: list[Expression] = [apply("min", x, knee) for knee in knees]
    return levelling + [apply("clamp", apply("-", x, k), 0, high - k) for k in knees[:-1]]


def logarithms(size: Expression, column: Floats, axis: str) -> Iterator[Factor]:
    """Yield the number of times that a size can be halved, down to some small piece."""
    largest = math.floor(math.log2(max(float(np.median(column)), 1)))
    for exponent in range(0, largest, 2):
        levels = apply("log2", apply("max", apply("/", size, 2**exponent), 1))
        yield Factor(levels, axis, PLAUSIBLE)
        yield Factor(apply("ceil", levels), axis, PLAUSIBLE + LIKELY)


def cache_factors(sizes: Mapping[Expression, Floats]) -> Iterator[Factor]:
    """Yield factors that rise from 0 to 1 as data of one of these sizes outgrow a cache.

    Each ramp ends below the two largest samples, so that it adds no slope beyond them.
    """
    for size, column in sizes.items():
        values = np.sort(column)
        if len(values) < 3 or values[0] < 0 or values[-1] <= LARGEST_SETTING:
            continue
        for step in range(_N_RAMPS):
            start = float(f"{values[-2] / _WIDTH_OF_RAMP / _RAMP_STEP**step:.2g}")
            if start > values[1]:
                beyond = apply("/", apply("-", size, start), (_WIDTH_OF_RAMP - 1) * start)
                price = RARE + LIKELY * len(names_in(size))
                yield Factor(apply("clamp", beyond, 0, 1), "cache", price)


def index_factors(loops: Sequence[Loop], columns: NamedArrays) -> Iterator[Factor]:
    """Yield the ways in which work changes from one iteration of a loop to the next."""
    for loop in loops:
        i, column = Name(loop.index), columns.get(loop.index)
        if column is None or not np.ptp(column):
            continue
        done, left = apply("+", i, 1), apply("-", loop.iterations, i)
        shapes: list[tuple[Expression, float]] = [(i, LIKELY), (apply("*", i, i), RARE)]
        shapes.append((apply("-", left, 1), PLAUSIBLE))
        shapes += [(apply("**", base, i), PLAUSIBLE) for base in (0.5, 0.25)]
        shapes += [
            (apply("==", i, 0), PLAUSIBLE),
            (apply(">", i, 0), PLAUSIBLE),
            (apply("==", left, 1), PLAUSIBLE),
        ]
        shapes += [(apply("min", done, left), RARE), (apply("/", 1, done), RARE)]
        shapes += [(apply("*", left, left), RARE), (apply("log2", done), RARE)]
        if column.max() <= _LARGEST_EXPONENT:
            shapes += [(apply("**", 2, i), PLAUSIBLE), (apply("**", 0.5, left), RARE)]
        yield from (Factor(shape, f"loop {loop.index}", price) for shape, price in shapes)
