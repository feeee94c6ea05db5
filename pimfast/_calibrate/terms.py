"""The terms that an SDK call's cost may add up: a factor for the set, and one for the bytes."""

from collections.abc import Collection, Iterator
from functools import partial
from itertools import combinations, product

import numpy as np

from pimfast._api.description import Api
from pimfast._fit.samples import is_words
from pimfast._fit.vocabulary import KNEE, PLAIN, Factor, Grammar, Product, bends, knee_of, knees_of
from pimfast._formula.expression import Name, Word, apply
from pimfast._formula.numeric import evaluate
from pimfast._io.types import Floats, NamedArrays

# The column that says which call a part of a total belongs to.
KIND = "kind of call"

# The hardware's own knees are likelier than those that are searched for.
_KNOWN_KNEE = 0.2


def physical_grammar(api: Api, split_only: Collection[str]) -> Grammar:
    """Return a grammar whose costs never fall with a size."""
    names = api.arguments
    return Grammar(
        known=partial(_known_terms, api),
        known_columns=(*names.physical_sizes, *names.amounts),
        payloads=names.payloads,
        only_adds=True,
        split_only=split_only,
    )


def _known_terms(api: Api, columns: NamedArrays) -> Iterator[Product]:
    if KIND in columns:
        for kind in np.unique(columns[KIND]).tolist():
            own = {name: column[columns[KIND] == kind] for name, column in columns.items()}
            test = Factor(apply("==", Name(KIND), Word(kind)), KIND, 0, part=kind)
            yield from ((test, *term) for term in [(), *_size_terms(api, own)])
        return
    yield from _size_terms(api, columns)
    amounts = _varying(api.arguments.amounts, columns)
    yield from ((factor,) for name in amounts for factor in _payload_factors(name, amounts))


def _varying(names: Collection[str], columns: NamedArrays) -> NamedArrays:
    numbers = (name for name in names if name in columns and not is_words(columns[name]))
    return {name: columns[name] for name in numbers if np.ptp(columns[name]) > 0}


def _size_terms(api: Api, columns: NamedArrays) -> list[Product]:
    names = api.arguments
    sizes = _varying(names.physical_sizes, columns)
    widths = _width_factors(api, sizes)
    if names.unit_bytes not in sizes:
        return [(width,) for width in widths]
    if widths and _move_together(api, sizes):
        # Only one of the two can have a shape, and their product may well be a constant.
        payloads = [_payload_factors(name, sizes)[0] for name in names.payloads if name in sizes]
        return [(factor,) for factor in (*widths, *payloads)]
    # With one size of set, the two payloads cannot be told apart: the total carries over best.
    is_distinct = bool(widths) or names.total_bytes not in sizes
    per_unit = _payload_factors(names.unit_bytes, sizes) if is_distinct else []
    totals = _payload_factors(names.total_bytes, sizes)
    products = _safe_products(widths, per_unit, sizes) if widths else []
    return [*((factor,) for factor in (*widths, *totals, *per_unit)), *products]


def _safe_products(
    widths: list[Factor], payloads: list[Factor], sizes: NamedArrays
) -> list[Product]:
    """Leave out products that fit a corner of the data and explode beyond it."""

    def shares(factors: list[Factor]) -> list[Floats]:
        values = (evaluate(factor.expression, sizes) for factor in factors)
        return [column / max(column.max(), 1) for column in values]

    # How much of its greatest value within the ranges does each product reach in the data?
    reached = [np.max(a * b) for a, b in product(shares(widths), shares(payloads))]
    return [
        term
        for term, share in zip(product(widths, payloads), reached, strict=True)
        if share >= reached[0] / 4 and min(factor.complexity for factor in term) < KNEE
    ]


def _move_together(api: Api, sizes: NamedArrays) -> bool:
    """Tell whether the set's size all but determines the payload, as in a scaling experiment."""
    names = api.arguments
    width = sizes[names.units if names.units in sizes else names.groups]
    with np.errstate(all="ignore"):
        return bool(abs(np.corrcoef(np.log(width), np.log(sizes[names.unit_bytes]))[0, 1]) > 0.99)


def _width_factors(api: Api, sizes: NamedArrays) -> list[Factor]:
    names = [name for name in api.arguments.widths if name in sizes]
    factors = [Factor(Name(name), "set", PLAIN) for name in names]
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
    levelling, setting_in = bends(x.name, column)
    factors += [Factor(bend, "set", KNEE) for bend in (*levelling, *setting_in)]
    ramps = (apply("clamp", x, *knees) for knees in combinations(knees_of(column), 2))
    return factors + [Factor(ramp, "set", 2 * KNEE) for ramp in ramps]


def _payload_factors(name: str, sizes: NamedArrays) -> list[Factor]:
    if name not in sizes:
        return []
    levelling, setting_in = bends(name, sizes[name])
    # A steeper slope decides every larger transfer, so it must have held over a factor of two.
    setting_in = [bend for bend in setting_in if 2 * knee_of(bend) <= sizes[name].max()]
    return [
        Factor(Name(name), "bytes", PLAIN, tail="rising"),
        # Levelling off at once would only imitate the constant.
        *(Factor(bend, "bytes", KNEE, tail="flat") for bend in levelling[1:]),
        *(Factor(bend, "bytes", KNEE, tail="rising") for bend in setting_in),
    ]
