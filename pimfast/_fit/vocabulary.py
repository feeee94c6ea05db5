"""The terms that a leaf may add up. A term is a product of factors.

An SDK call's sizes get physical terms: one factor for the set, and one for the bytes. Any other
column gets powers, logarithms and knees, and multiplies whatever has been chosen so far.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, product
from typing import Literal

import numpy as np

from pimfast._api.description import Api
from pimfast._fit.samples import Indices, Samples, is_words
from pimfast._formula.expression import Apply, Expression, Name, Number, Word, apply, subexpressions
from pimfast._formula.numeric import evaluate
from pimfast._io.types import Floats, NamedArrays

# Positions in `Vocabulary.factors`, ascending. The empty product is the constant.
Term = tuple[int, ...]

# The column that says which formula a part of a total belongs to.
KIND = "kind of call"

_MOST_FACTORS = 5
MOST_KNEES = 14
_NEAR_KNEES = 11
_MOST_MONOMIALS = 1500
_LARGEST_SMALL_COUNT = 32
_CONSTANT = 0.3
_CHUNK_VALUES = 2**22
# What a factor adds to a term's complexity of 1.
_PLAIN, _INVERSE, _KNOWN_KNEE, _KNEE, _CURVE = 0.1, 0.2, 0.2, 0.6, 1.5


@dataclass(frozen=True)
class Grammar:
    """Which formulas a fit may choose from."""

    # Size arguments get physical terms, and no coefficient is negative.
    physical: bool = False
    # No knees and no negative coefficients, with which a few noisy samples would bend the trend.
    smooth: bool = False
    # Whole powers only, and few divisions: noise looks like a root or a logarithm, far too often.
    polynomial: bool = False
    relative: bool = True
    # Columns that may be split on but stay out of leaves.
    split_only: Collection[str] = ()
    extra_terms: Sequence[Expression] = ()
    max_terms: int = 8
    max_depth: int = 4

    @property
    def only_adds(self) -> bool:
        return self.physical or self.smooth


@dataclass(frozen=True)
class Factor:
    expression: Expression
    # A term has at most one factor of each axis.
    axis: str
    complexity: float
    divides: bool = False
    # How it behaves as a payload grows without bound.
    tail: Literal["", "flat", "rising"] = ""
    # For the factor that is 1 on one call's parts of a total: that call.
    kind: str = ""
    # For a line with a bend in a free column: where that is.
    knee: float | None = None


class Vocabulary:
    """The candidate terms for one set of samples, and their values on it."""

    def __init__(self, samples: Samples, grammar: Grammar) -> None:
        self.samples = samples
        self._api = samples.machine.api
        self.factors = [Factor(Number(1), "", 0)]
        varying = {
            name: column
            for name, column in samples.columns.items()
            if not is_words(column) and name not in grammar.split_only and np.ptp(column) > 0
        }
        names = self._api.arguments
        physical = (*names.physical_sizes, *names.amounts) if grammar.physical else ()
        self._free_axes = {
            name: list(self._add(_free_factors(name, column, grammar)))
            for name, column in varying.items()
            if name not in physical
        }
        given = self._add(Factor(term, "given", 0) for term in grammar.extra_terms)
        self.seeds: list[Term] = [*self._monomials(), *((factor,) for factor in given)]
        if KIND in samples.columns:
            self.seeds = self._terms_of_each_kind()
        elif grammar.physical:
            self.seeds += self._physical_terms(samples.columns)
            for name in names.amounts:
                self.seeds += [(factor,) for factor in self._add(_payload_factors(name, varying))]
        self._values = self._factor_values(samples)

    def values(self, terms: Sequence[Term], samples: Samples | None = None) -> Floats:
        """Return each term's value in each configuration, or zeros where it is not finite."""
        table = self._values if samples is None else self._factor_values(samples)
        samples = samples or self.samples
        width = max([1, *map(len, terms)])
        slots = np.array([term + (0,) * (width - len(term)) for term in terms], dtype=np.intp)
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
        self._values = self._factor_values(self.samples) if added else self._values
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
        own = sum(self.factors[factor].complexity for factor in term)
        return 1.0 + own if any(self.factors[f].axis != KIND for f in term) else _CONSTANT

    def keeps_rising(self, terms: Iterable[Term]) -> bool:
        """Tell whether a cost that rises with the payload goes on rising beyond the data."""
        tails = {(self.kind(term), self.factors[factor].tail) for term in terms for factor in term}
        return all((kind, "rising") in tails for kind, tail in tails if tail == "flat")

    def kind(self, term: Term) -> str:
        """Return the call that a term of a total belongs to."""
        return "".join(self.factors[factor].kind for factor in term)

    def expression(self, term: Term, coefficient: float) -> Expression:
        expression: Expression = Number(coefficient)
        for factor in sorted((self.factors[index] for index in term), key=lambda f: f.divides):
            if factor.axis != KIND:
                expression = apply("/" if factor.divides else "*", expression, factor.expression)
        return expression

    def _add(self, factors: Iterable[Factor]) -> range:
        start = len(self.factors)
        self.factors += factors
        return range(start, len(self.factors))

    def _factor_values(self, samples: Samples) -> Floats:
        table = np.empty((len(self.factors), len(samples.owners)))
        with np.errstate(all="ignore"):
            for row, factor in zip(table, self.factors, strict=True):
                row[:] = samples.machine.evaluate(factor.expression, samples.columns)
                row[:] = 1 / row if factor.divides else row
        return table

    def _monomials(self) -> list[Term]:
        """Return products and ratios of ever more free columns, until they grow too many."""
        plain = [
            [index for index in factors if isinstance(self.factors[index].expression, Name)]
            for factors in self._free_axes.values()
        ]
        terms: list[Term] = [()]
        for degree in range(1, _MOST_FACTORS):
            if degree > 1 and len(terms) * 2 * len(plain) / degree > _MOST_MONOMIALS:
                break
            terms += [term for axes in combinations(plain, degree) for term in product(*axes)]
        return terms

    def _terms_of_each_kind(self) -> list[Term]:
        columns, terms = self.samples.columns, []
        for kind in np.unique(columns[KIND]).tolist():
            own = {name: column[columns[KIND] == kind] for name, column in columns.items()}
            (test,) = self._add([Factor(apply("==", Name(KIND), Word(kind)), KIND, 0, kind=kind)])
            terms += [(test, *term) for term in [(), *self._physical_terms(own)]]
        return terms

    def _physical_terms(self, columns: NamedArrays) -> list[Term]:
        names = self._api.arguments
        sizes = {
            n: columns[n] for n in names.physical_sizes if n in columns and np.ptp(columns[n]) > 0
        }
        widths = self._add(_width_factors(self._api, sizes))
        if names.unit_bytes not in sizes:
            return [(width,) for width in widths]
        if widths and _move_together(self._api, sizes):
            # Only one of the two can have a shape, and their product may well be a constant.
            payloads = (
                Factor(Name(n), "bytes", _PLAIN, tail="rising")
                for n in names.payloads
                if n in sizes
            )
            return [(factor,) for factor in (*widths, *self._add(payloads))]
        # With one size of set, the two payloads cannot be told apart: the total carries over best.
        is_distinct = bool(widths) or names.total_bytes not in sizes
        per_unit = self._add(_payload_factors(names.unit_bytes, sizes) if is_distinct else ())
        totals = self._add(_payload_factors(names.total_bytes, sizes))
        products = self._safe_products(widths, per_unit, sizes) if widths else []
        return [*((factor,) for factor in (*totals, *widths, *per_unit)), *products]

    def _safe_products(self, widths: range, payloads: range, sizes: NamedArrays) -> list[Term]:
        """Leave out products that fit a corner of the data and explode beyond it."""
        values = {i: evaluate(self.factors[i].expression, sizes) for i in (*widths, *payloads)}
        shares = {i: column / max(column.max(), 1) for i, column in values.items()}
        # How much of its greatest value within the ranges does each product reach in the data?
        reached = {(w, p): np.max(shares[w] * shares[p]) for w, p in product(widths, payloads)}
        return [
            term
            for term, share in reached.items()
            if share >= reached[widths[0], payloads[0]] / 4
            and min(self.factors[factor].complexity for factor in term) < _KNEE
        ]


def _products(table: Floats, slots: Indices) -> Floats:
    values = table[slots[:, 0]]
    for slot in slots.T[1:]:
        values *= table[slot]
    return values


def _move_together(api: Api, sizes: NamedArrays) -> bool:
    """Tell whether the set's size all but determines the payload, as in a scaling experiment."""
    names = api.arguments
    width = sizes[names.units if names.units in sizes else names.groups]
    with np.errstate(all="ignore"):
        return bool(abs(np.corrcoef(np.log(width), np.log(sizes[names.unit_bytes]))[0, 1]) > 0.99)


def _knees(column: Floats) -> list[float]:
    """Return inner values of the column, spread evenly over the distinct ones."""
    inner = np.unique(column)[1:-1]
    picks = np.linspace(0, len(inner) - 1, min(len(inner), MOST_KNEES)).round().astype(int)
    return [float(knee) for knee in inner[picks]]


def _bends(name: str, column: Floats) -> tuple[list[Expression], list[Expression]]:
    """Return the lines that level off at a knee, and those that set in at one."""
    knees = _knees(column)
    levelling: list[Expression] = [apply("min", Name(name), knee) for knee in knees]
    # A steeper tail decides every extrapolation, so it must rest on two values at least.
    return levelling, [apply("max", apply("-", Name(name), knee), 0) for knee in knees[:-1]]


def _knee_of(bend: Expression) -> float:
    return next(part.value for part in subexpressions(bend) if isinstance(part, Number))


def _with_knee(factor: Factor, knee: float) -> Factor:
    x = Name(factor.axis)
    levels_off = isinstance(factor.expression, Apply) and factor.expression.operator == "min"
    bend = apply("min", x, knee) if levels_off else apply("max", apply("-", x, knee), 0)
    return replace(factor, expression=bend, knee=knee)


def _width_factors(api: Api, sizes: NamedArrays) -> list[Factor]:
    names = [name for name in api.arguments.widths if name in sizes]
    factors = [Factor(Name(name), "set", _PLAIN) for name in names]
    if not names:
        return factors
    x, column = Name(names[-1]), sizes[names[-1]]
    group_size = api.machine.group_size
    if api.arguments.units in sizes and column.min() < group_size < column.max():
        # The hardware's own knees, whether or not they were measured.
        in_first_group = apply("min", x, group_size)
        served_in_turn = apply("clamp", x, api.machine.served_together, group_size)
        in_other_groups = apply("max", apply("-", x, group_size), 0)
        known = (in_first_group, served_in_turn, in_other_groups)
        factors += [Factor(knee, "set", _KNOWN_KNEE) for knee in known]
    levelling, setting_in = _bends(x.name, column)
    factors += [Factor(bend, "set", _KNEE) for bend in (*levelling, *setting_in)]
    ramps = (apply("clamp", x, *knees) for knees in combinations(_knees(column), 2))
    return factors + [Factor(ramp, "set", 2 * _KNEE) for ramp in ramps]


def _payload_factors(name: str, sizes: NamedArrays) -> list[Factor]:
    if name not in sizes:
        return []
    levelling, setting_in = _bends(name, sizes[name])
    return [
        Factor(Name(name), "bytes", _PLAIN, tail="rising"),
        # Levelling off at once would only imitate the constant.
        *(Factor(bend, "bytes", _KNEE, tail="flat") for bend in levelling[1:]),
        *(Factor(bend, "bytes", _KNEE, tail="rising") for bend in setting_in),
    ]


def _free_factors(name: str, column: Floats, grammar: Grammar) -> list[Factor]:
    x, low, high = Name(name), column.min(), column.max()
    factors = [Factor(x, name, _PLAIN)]
    if low > 0:
        factors.append(
            Factor(x, name, 2 * _CURVE if grammar.polynomial else _INVERSE, divides=True)
        )
    if len(np.unique(column)) < 3:
        return factors
    square = apply("*", x, x)
    curves = [square, apply("*", square, x)]
    if not grammar.polynomial:
        if low >= 0:
            curves.append(apply("sqrt", x))
        if low >= 1:
            curves += [apply("log2", x), apply("*", x, apply("log2", x))]
    factors += [Factor(curve, name, _CURVE) for curve in curves]
    if grammar.smooth:
        return factors
    # Small counts, such as threads, may saturate between the values that were measured.
    is_count = low > 0 and high <= _LARGEST_SMALL_COUNT and (column % 1 == 0).all()
    levelling, setting_in = _bends(name, column)
    if is_count:
        levelling = [apply("min", x, knee) for knee in range(int(np.unique(column)[1]), int(high))]
    factors += [
        Factor(bend, name, 2 * _KNEE, knee=_knee_of(bend)) for bend in (*levelling, *setting_in)
    ]
    if low > 0:
        factors += [
            Factor(bend, name, 2 * _KNEE, divides=True, knee=_knee_of(bend)) for bend in levelling
        ]
    return factors
