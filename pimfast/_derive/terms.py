"""The values of a symbolic run. Equal terms are one object, and each knows its range.

This file has the plain kinds. `algebra.py` combines them, and keeps each in a normal form.
"""

import itertools
import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, TypeVar, cast
from weakref import WeakValueDictionary

from pimfast._io.work import check_work
from pimfast._learn.hints import DATA

Range = tuple[float, float]
ANY: Range = (-math.inf, math.inf)
TESTS = ("positive", "zero", "nonzero", "<", "<=", "is", "is not", "and", "or")

# An address is no number that a program could compute otherwise, and never null.
_ADDRESSES = (2**56, 2**57)
# Beyond this length, a term that is not known would not even serve the learner as a hint.
_LONGEST_HINT = 120
_TERMS_PER_CHECK = 64


@dataclass(eq=False, slots=True, weakref_slot=True)
class Term:
    """An operator with its operands, or one of these, which have none:

    `constant`, `parameter`, and `is` or `is not` (a category and a word), by their `detail`;
    `variable`, of a loop; `address`, of the place `detail`; `unknown`, for the cause `detail`; and
    `undefined`, which memory holds before it is written.
    """

    operator: str
    operands: tuple["Term", ...] = field(repr=False)
    detail: Any
    low: float
    high: float
    is_whole: bool
    # The variables, addresses and unknown values in it.
    atoms: frozenset["Term"] = field(repr=False)
    serial: int
    # The number of nodes that it has when it is written out.
    length: int

    @property
    def value(self) -> Any:
        """The number, if it is a constant, and otherwise None."""
        return self.detail if self.operator == "constant" else None

    @property
    def is_test(self) -> bool:
        return self.operator in TESTS or self is TRUE or self is FALSE

    @property
    def cause(self) -> str:
        """Why its value is not known, or nothing if it is."""
        unknown = (atom for atom in self.atoms if atom.operator in ("unknown", "undefined"))
        first = min(unknown, key=lambda atom: (atom.detail not in DATA, atom.serial), default=None)
        return str(first.detail) if first else ""

    @property
    def has_address(self) -> bool:
        return any(atom.operator == "address" for atom in self.atoms)


_terms = WeakValueDictionary[Hashable, Term]()
_serials = itertools.count()
_caches: list[Any] = []
_Function = TypeVar("_Function", bound=Callable[..., Term])


def remembered(function: _Function) -> _Function:
    """Keep a function's results until `forget_results`. Loops meet the same terms many times."""
    _caches.append(cached := cache(function))
    return cast(_Function, cached)


def forget_results() -> None:
    for cached in _caches:
        cached.cache_clear()


def by_age(term: Term) -> int:
    return term.serial


def made(
    operator: str,
    operands: Sequence[Term],
    bounds: Range,
    detail: Hashable = None,
    *,
    is_whole: bool = True,
    bound: Iterable[Term] = (),
) -> Term:
    """Return the one term of this shape. `bound` are the variables that it defines itself."""
    low, high = (limit if limit == limit else end for limit, end in zip(bounds, ANY, strict=True))
    if low == high and math.isfinite(low) and operator != "constant":
        return constant(low)
    key = (operator, *operands, detail)
    if found := _terms.get(key):
        return found
    if not (serial := next(_serials)) % _TERMS_PER_CHECK:
        check_work()
    atoms = frozenset[Term]().union(*(operand.atoms for operand in operands)).difference(bound)
    length = 1 + sum(operand.length for operand in operands)
    term = Term(operator, (*operands,), detail, low, high, is_whole, atoms, serial, length)
    if length > _LONGEST_HINT and operator not in (*TESTS, "if", "packed") and term.cause:
        return term if term.has_address else unknown(term.cause)
    return _terms.setdefault(key, term)


@remembered
def constant(value: float) -> Term:
    if isinstance(value, float) and math.isnan(value):
        return unknown("an undefined result")
    value = int(value) if math.isfinite(value) and value == int(value) else value
    return made("constant", (), (value, value), value, is_whole=isinstance(value, int))


def parameter(name: str, bounds: Range, *, is_whole: bool = True) -> Term:
    return made("parameter", (), bounds, (name, bounds, is_whole), is_whole=is_whole)


def has_word(name: str, word: str) -> Term:
    return made("is", (), (0, 1), (name, word))


def _atom(operator: str, detail: object, bounds: Range, is_whole: bool = True) -> Term:
    term = Term(operator, (), detail, *bounds, is_whole, frozenset(), next(_serials), 1)
    term.atoms = frozenset([term])
    return term


def variable(name: str, bounds: Range = ANY, *, is_whole: bool = True) -> Term:
    """Return a new index or variable of a loop."""
    return _atom("variable", name, bounds, is_whole)


def unknown(cause: str, bounds: Range = ANY) -> Term:
    """Return a new value that the code does not determine."""
    return _atom("unknown", cause, bounds)


def address_of(place: object) -> Term:
    return _atom("address", place, _ADDRESSES)


def packed(cells: Iterable[tuple[int, int, Term]]) -> Term:
    """Return the value of a structure in registers, from each part's offset, size and value."""
    cells = sorted(cells, key=lambda cell: cell[0])
    layout = tuple((offset, size) for offset, size, _ in cells)
    return made("packed", [value for *_, value in cells], ANY, layout)


def parts_of(whole: Term) -> Iterator[tuple[int, int, Term]]:
    pairs = zip(whole.detail, whole.operands, strict=True)
    return ((offset, size, value) for (offset, size), value in pairs)


def within(roots: Iterable[Term], enters: Callable[[Term], bool] = lambda _: True) -> list[Term]:
    """Return the roots and all terms in them, each once, and after those that it holds."""
    seen, pending = set[Term](), list(roots)
    while pending:
        if (term := pending.pop()) not in seen and enters(term):
            seen.add(term)
            pending += term.operands
    return sorted(seen, key=by_age)


FALSE, TRUE = ZERO, ONE = constant(0), constant(1)
UNDEFINED = _atom("undefined", "memory that is read before it is written", ANY)
