"""C's integers in terms of whole numbers.

A register holds a term that equals its value modulo 2 ** bits. Sums and products need nothing
more. Only an operation that reads the value, such as a division, asks for it as signed or
unsigned, and it is wrapped then if it can leave that type's range.
"""

import math

from pimfast._derive.algebra import (
    add,
    choose,
    computed,
    divide,
    divisor_of,
    from_linear,
    less,
    linear,
    modulo,
    multiply,
    power,
    subtract,
    total,
)
from pimfast._derive.terms import ONE, ZERO, Range, Term, constant, made, unknown

_EXACT = 2**53


def type_range(bits: int, is_signed: bool) -> Range:
    return (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1) if is_signed else (0, 2**bits - 1)


def wrapped(term: Term, bits: int, is_signed: bool) -> Term:
    """Return the value that a register of this type has."""
    low, high = type_range(bits, is_signed)
    if low <= term.low and term.high <= high:
        return term
    if term.value is not None:
        return constant((term.value - low) % 2**bits + low)
    parts, offset = linear(term)
    inner = (
        (factor, part.operands[0] if part.operator == "wrap" and part.detail[0] >= bits else part)
        for part, factor in parts.items()
    )
    if max(-(plain := total((offset, ONE), *inner)).low, plain.high) < _EXACT:
        term = plain
    return made("wrap", (term,), (low, high), (bits, is_signed))


def toward_zero(a: Term, b: Term, *, a_is_natural: bool, b_is_natural: bool) -> Term:
    """Divide as C does. Either side may be known never to be negative."""
    if not b_is_natural:
        plain = toward_zero(a, computed("abs", b), a_is_natural=a_is_natural, b_is_natural=True)
        return choose(less(b, ZERO), total((-1, plain)), plain)
    down = divide(a, b)
    return down if a_is_natural else choose(less(a, ZERO), divide(a, b, up=True), down)


def masked(term: Term, mask: int) -> Term:
    """Return `term & mask`, as a sum over the mask's runs of ones. The mask may be negative."""
    if mask < 0:
        if ~mask & -mask:
            return subtract(term, masked(term, ~mask))
        return total((-mask, divide(term, constant(-mask))))
    if not mask:
        return ZERO
    lowest = mask & -mask
    beyond = (mask + lowest) & -(mask + lowest)
    run = modulo(divide(term, constant(lowest)), constant(beyond // lowest))
    return total((lowest, run), (1, masked(term, mask - (beyond - lowest))))


def are_disjoint(a: Term, b: Term) -> bool:
    """Tell whether two values plainly have no bit in common."""
    pairs = ((divisor_of(a), b), (divisor_of(b), a))
    return any(other.low >= 0 and other.high < (step & -step) for step, other in pairs)


def bit(term: Term, position: Term) -> Term:
    return modulo(divide(term, power(2, position)), constant(2))


def n_bits(*terms: Term) -> int:
    """Return how many bits some unsigned values may have."""
    return math.ceil(math.log2(min(min(term.high for term in terms), _EXACT - 1) + 2))


def bit_length(term: Term) -> Term:
    return computed("floor", computed("log2", computed("next_pow2", add(term, 1))))


def shifted_left(term: Term, distance: Term) -> Term:
    return multiply(term, power(2, distance))


def with_small_constant(term: Term, bits: int) -> Term:
    """Take multiples of 2 ** bits out of a term's constant, where an unsigned one was added."""
    parts, offset = linear(term)
    if abs(offset) < 2 ** (bits - 1):
        return term
    if not isinstance(offset, int):
        return unknown("a fraction that is read as an integer")
    return from_linear(parts, (offset + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1))
