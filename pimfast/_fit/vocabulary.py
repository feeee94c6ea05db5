"""The terms that a leaf may add up. A term is a product of factors.

A column gets powers, logarithms and knees, and multiplies whatever has been chosen so far. A
caller who knows the shape of a cost gives the terms of some columns itself.
"""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, product
from typing import Literal

import numpy as np

from pimfast._fit.samples import Indices, Samples, is_words
from pimfast._formula.expression import Apply, Expression, Name, Number, apply, subexpressions
from pimfast._io.types import Floats, NamedArrays

# Positions in `Vocabulary.factors`, ascending. The empty product is the constant.
Term = tuple[int, ...]


# The axis of the terms that a caller finds likely.
LIKELY = "likely terms"

_MOST_FACTORS = 5
MOST_KNEES = 14
_NEAR_KNEES = 11
_MOST_MONOMIALS = 1500
_LARGEST_SMALL_COUNT = 32
_LARGEST_EXPONENT = 40
_CONSTANT = 0.3
_CHUNK_VALUES = 2**22
# What a factor adds to a term's complexity of 1.
PLAIN, _INVERSE, KNEE, _CURVE = 0.1, 0.2, 0.6, 1.5


@dataclass(frozen=True)
class Factor:
    expression: Expression
    # A term has at most one factor of each axis.
    axis: str
    complexity: float
    divides: bool = False
    # How it behaves as a payload grows without bound.
    tail: Literal["", "flat", "rising"] = ""
    # For a factor that is 1 on some parts of a total and 0 on the others: their name.
    part: str = ""
    # For a line with a bend in a free column: where that is.
    knee: float | None = None


Product = tuple[Factor, ...]


@dataclass(frozen=True)
class Grammar:
    """Which formulas a fit may choose from."""

    # Terms that the values are likely to follow. They cost less than any other.
    likely_terms: Sequence[Expression] = ()
    # Gives, for some rows, the only terms in which the `known_columns` may appear.
    known: Callable[[NamedArrays], Iterable[Product]] | None = None
    known_columns: Collection[str] = ()
    # The only factors that terms may multiply, at most one of each axis. No column is then free.
    factors: Sequence[Factor] | None = None
    # Known columns that grow together, and with which a cost never stops rising.
    payloads: Collection[str] = ()
    # Columns that may be split on but stay out of leaves.
    split_only: Collection[str] = ()
    only_adds: bool = False
    # Whole powers only, and few divisions: noise looks like a root or a knee, far too often.
    polynomial: bool = False
    # Whether a tree may split on numbers, and not only on categories.
    thresholds: bool = True
    relative: bool = True
    # Differences well below this amount do not matter, however small the value.
    floor: float = 0
    # Below 1, the values have so little noise that smaller terms are worth finding.
    noisiness: float = 1
    max_terms: int = 8
    max_depth: int = 4

    def free_columns(self, columns: NamedArrays) -> list[str]:
        """Return the varying columns that get powers, logarithms and knees."""
        taken = {*self.split_only, *self.known_columns} if self.factors is None else columns
        numbers = (name for name in columns if name not in taken and not is_words(columns[name]))
        return [name for name in numbers if np.ptp(columns[name]) > 0]


class Vocabulary:
    """The candidate terms for one set of samples, and their values on it."""

    def __init__(self, samples: Samples, grammar: Grammar) -> None:
        self.samples = samples
        self.factors = [Factor(Number(1), "", 0)]
        self._complexities: dict[Term, float] = {}
        self._free_axes = {
            name: list(self._add(_free_factors(name, samples.columns[name], grammar)))
            for name in grammar.free_columns(samples.columns)
        }
        for factor in grammar.factors or ():
            self._free_axes.setdefault(factor.axis, []).extend(self._add([factor]))
        likely = self._add(Factor(term, LIKELY, 0) for term in grammar.likely_terms)
        self.seeds: list[Term] = [*self._monomials(), *((factor,) for factor in likely)]
        known = list(grammar.known(samples.columns)) if grammar.known else []
        factors = dict.fromkeys(factor for term in known for factor in term)
        positions = dict(zip(factors, self._add(factors), strict=True))
        if any(factor.part for factor in factors):
            self.seeds = []  # Every term of a total must belong to one of its parts.
        self.seeds += [tuple(positions[factor] for factor in term) for term in known]
        self._values = self._factor_values(samples, range(len(self.factors)))

    def values(self, terms: Sequence[Term], samples: Samples | None = None) -> Floats:
        """Return each term's value in each configuration, or zeros where it is not finite."""
        samples = samples or self.samples
        width = max([1, *map(len, terms)])
        slots = np.array([term + (0,) * (width - len(term)) for term in terms], dtype=np.intp)
        table = self._values
        if samples is not self.samples:
            used, positions = np.unique(slots, return_inverse=True)
            table, slots = (
                self._factor_values(samples, used.tolist()),
                positions.reshape(slots.shape),
            )
        n_chunks = 1 + len(terms) * table.shape[1] // _CHUNK_VALUES
        with np.errstate(all="ignore"):
            chunks = np.array_split(slots.reshape(-1, width), n_chunks)
            values = np.concatenate([samples.total(_products(table, chunk)) for chunk in chunks])
            values[~(np.abs(values).max(axis=1) < 1e100)] = 0
        return values

    def variations(self, term: Term) -> list[Term]:
        """Return the terms that differ from this one in the factor of one free column."""
        found = []
        for axis, factors in self._free_axes.items():
            stem = tuple(factor for factor in term if self.factors[factor].axis != axis)
            if len(stem) < _MOST_FACTORS:
                found += [stem, *(tuple(sorted((*stem, factor))) for factor in factors)]
        return found

    def add_knees_near(self, terms: Sequence[Term], reach: float) -> bool:
        """Offer knees around those of the terms, within a share `reach` of the distinct values."""
        new: dict[Factor, None] = {}
        for factor in (self.factors[index] for term in terms for index in term):
            if factor.knee is not None:
                values = np.unique(self.samples.columns[factor.axis])[1:-2]
                shifts = np.linspace(-reach, reach, _NEAR_KNEES) * len(values)
                places = np.searchsorted(values, factor.knee) + shifts.round().astype(int)
                for knee in values[places[(places >= 0) & (places < len(values))]].tolist():
                    new[_with_knee(factor, knee)] = None
        added = self._add([factor for factor in new if factor not in self.factors])
        for index in added:
            self._free_axes[self.factors[index].axis].append(index)
        self._values = np.vstack([self._values, self._factor_values(self.samples, added)])
        return bool(added)

    def without_knees(self, term: Term, axis: str) -> Term:
        factors = self.factors
        return tuple(i for i in term if factors[i].axis != axis or factors[i].knee is None)

    @property
    def linear_terms(self) -> list[Term]:
        """The constant, and each free column as it is."""
        return [(), *((factors[0],) for factors in self._free_axes.values())]

    def complexity(self, term: Term) -> float:
        """Return a term's price. A constant is nearly free, so that no term stands in for it."""
        if term not in self._complexities:
            factors = [factor for factor in self.product(term) if not factor.part]
            own = sum(factor.complexity for factor in factors)
            self._complexities[term] = 1.0 + own if factors else _CONSTANT
        return self._complexities[term]

    def keeps_rising(self, terms: Iterable[Term]) -> bool:
        """Tell whether a cost that rises with the payload goes on rising beyond the data."""
        tails = {(self.part(term), self.factors[factor].tail) for term in terms for factor in term}
        return all((part, "rising") in tails for part, tail in tails if tail == "flat")

    def part(self, term: Term) -> str:
        """Return the part of a total that a term belongs to."""
        return "".join(self.factors[factor].part for factor in term)

    def product(self, term: Term) -> Product:
        return tuple(self.factors[index] for index in term)

    def _add(self, factors: Iterable[Factor]) -> range:
        start = len(self.factors)
        self.factors += factors
        return range(start, len(self.factors))

    def _factor_values(self, samples: Samples, indices: Sequence[int]) -> Floats:
        table = np.empty((len(indices), len(samples.owners)))
        with np.errstate(all="ignore"):
            for row, factor in zip(table, self.product(tuple(indices)), strict=True):
                row[:] = samples.evaluate(factor.expression, samples.columns)
                row[:] = 1 / row if factor.divides else row
        return table

    def _monomials(self) -> list[Term]:
        """Return products and ratios of ever more free columns, until they grow too many."""
        plain = [
            [index for index in factors if _is_plain(self.factors[index])]
            for factors in self._free_axes.values()
        ]
        terms: list[Term] = [()]
        for degree in range(1, _MOST_FACTORS):
            if (
                degree > 1
                and len(terms) * max(2 * len(plain), sum(map(len, plain))) / degree
                > _MOST_MONOMIALS
            ):
                break
            terms += [term for axes in combinations(plain, degree) for term in product(*axes)]
        return terms


def _is_plain(factor: Factor) -> bool:
    return isinstance(factor.expression, Name) or factor.complexity < KNEE


def written_product(factors: Product, coefficient: float) -> Expression:
    expression: Expression = Number(coefficient)
    for factor in sorted(factors, key=lambda factor: factor.divides):
        if not factor.part:
            expression = apply("/" if factor.divides else "*", expression, factor.expression)
    return expression


def _products(table: Floats, slots: Indices) -> Floats:
    values = table[slots[:, 0]]
    for slot in slots.T[1:]:
        values *= table[slot]
    return values


def knees_of(column: Floats) -> list[float]:
    """Return inner values of the column, spread evenly over the distinct ones."""
    inner = np.unique(column)[1:-1]
    picks = np.linspace(0, len(inner) - 1, min(len(inner), MOST_KNEES)).round().astype(int)
    return [float(knee) for knee in inner[picks]]


def bends(name: str, column: Floats) -> tuple[list[Expression], list[Expression]]:
    """Return the lines that level off at a knee, and those that set in at one."""
    knees = knees_of(column)
    levelling: list[Expression] = [apply("min", Name(name), knee) for knee in knees]
    # A steeper tail decides every extrapolation, so it must rest on two values at least.
    return levelling, [apply("max", apply("-", Name(name), knee), 0) for knee in knees[:-1]]


def knee_of(bend: Expression) -> float:
    return next(part.value for part in subexpressions(bend) if isinstance(part, Number))


def _with_knee(factor: Factor, knee: float) -> Factor:
    x = Name(factor.axis)
    levels_off = isinstance(factor.expression, Apply) and factor.expression.operator == "min"
    bend = apply("min", x, knee) if levels_off else apply("max", apply("-", x, knee), 0)
    return replace(factor, expression=bend, knee=knee)


def _free_factors(name: str, column: Floats, grammar: Grammar) -> list[Factor]:
    x, low, high = Name(name), column.min(), column.max()
    factors = [Factor(x, name, PLAIN)]
    if low > 0:
        factors.append(
            Factor(x, name, 2 * _CURVE if grammar.polynomial else _INVERSE, divides=True)
        )
    if len(np.unique(column)) < 3:
        return factors
    square = apply("*", x, x)
    curves = [square, apply("*", square, x)]
    if grammar.polynomial:
        return factors + [Factor(curve, name, _CURVE) for curve in curves]
    if low >= 0:
        curves.append(apply("sqrt", x))
    if low >= 1:
        curves += [apply("log2", x), apply("*", x, apply("log2", x))]
    if low >= 0 and high <= _LARGEST_EXPONENT and not (column % 1).any() and high - low >= 8:
        curves.append(apply("**", 2, x))  # Benchmarks often take the logarithm of a size.
    factors += [Factor(curve, name, _CURVE) for curve in curves]
    # Small counts, such as threads, may saturate between the values that were measured.
    is_count = low > 0 and high <= _LARGEST_SMALL_COUNT and (column % 1 == 0).all()
    levelling, setting_in = bends(name, column)
    if is_count:
        levelling = [apply("min", x, knee) for knee in range(int(np.unique(column)[1]), int(high))]
    factors += [
        Factor(bend, name, 2 * KNEE, knee=knee_of(bend)) for bend in (*levelling, *setting_in)
    ]
    if low > 0:
        factors += [
            Factor(bend, name, 2 * KNEE, divides=True, knee=knee_of(bend)) for bend in levelling
        ]
    return factors
