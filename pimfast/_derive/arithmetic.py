"""What each of LLVM's arithmetic instructions gives."""

from collections.abc import Callable

import numpy as np

from pimfast._derive import integers
from pimfast._derive.algebra import (
    add,
    both,
    choose,
    computed,
    divide,
    either,
    equal,
    less,
    linear,
    modulo,
    multiply,
    negation,
    power,
    subtract,
    total,
    truth_of,
)
from pimfast._derive.events import Overflow
from pimfast._derive.folds import reduced
from pimfast._derive.ir_syntax import IrType
from pimfast._derive.memory import distance_between
from pimfast._derive.program import Instruction, SourceLine
from pimfast._derive.samples import Samples
from pimfast._derive.state import Path
from pimfast._derive.terms import ZERO, Term, constant, unknown, variable

# With fewer samples on a path, they say nothing of it.
_FEWEST_SAMPLES = 10
_REAL = {"fadd": "+", "fsub": "-", "fmul": "*", "fdiv": "/"}
_TOO_LARGE = "a number of more than 53 bits"


class Arithmetic:
    """Computes under the tests of `path`, which its user keeps up to date."""

    def __init__(self, samples: Samples, overflows: dict[Term, Overflow]) -> None:
        self._samples, self._overflows = samples, overflows
        self.path: Path = ()
        # Whether a value that has no samples is taken never to wrap, as in a first look at a loop.
        self.is_hopeful = False
        # The variables of loops that were read as unsigned numbers.
        self.unsigned = set[Term]()
        self.line: Callable[[], SourceLine | None] = lambda: None
        # Where each value was computed that may leave its type's range.
        self._origins: dict[Term, Callable[[], SourceLine | None]] = {}

    def read(self, term: Term, bits: int, is_signed: bool) -> Term:
        """Return a register's value as a signed or an unsigned integer."""
        low, high = integers.type_range(bits, is_signed)
        if term.operator == "variable" and not is_signed:
            self.unsigned.add(term)
        if low <= term.low and term.high <= high:
            return term
        if term.value is not None and term.is_whole:
            return integers.wrapped(term, bits, is_signed)
        if not term.is_whole or term.operator == "packed":
            return unknown(term.cause or "bits that are read as another type")
        if term.has_address or term.cause:
            return term
        if bits == 1:
            return truth_of(modulo(term, constant(2)))
        term = integers.with_small_constant(term, bits)
        if not self._samples.knows(term):
            return (
                term if self.is_hopeful or bits >= 64 else integers.wrapped(term, bits, is_signed)
            )
        values = self._samples.values(term)[self._samples.on(self.path)]
        if self._samples.is_inexact(term, self.path):
            return unknown(_TOO_LARGE)
        wrapped = integers.wrapped(term, bits, is_signed)
        if ((values < low) | (values > high)).any():
            line = self._origins.get(term, self.line)
            self._overflows.setdefault(wrapped, Overflow(line(), self.path))
            return wrapped
        is_clear = len(values) >= _FEWEST_SAMPLES and (values == values).all()
        return term if is_clear or bits >= 64 else wrapped

    def is_natural(self, term: Term) -> bool:
        """Tell whether a value is never negative here."""
        if term.low >= 0 or term.cause or term.has_address:
            return True
        if not self._samples.knows(term):
            return self.is_hopeful
        values = self._samples.along(term, self.path)
        return len(values) >= _FEWEST_SAMPLES and not (values < 0).any()

    def binary(self, own: Instruction, a: Term, b: Term) -> Term:
        opcode, bits = own.opcode, own.type.bits
        if own.type.is_real:
            return self.real(own.type, _REAL[opcode], a, b) if opcode in _REAL else unknown("fmod")
        if not (bits and a.is_whole and b.is_whole) or "packed" in (a.operator, b.operator):
            return unknown(a.cause or b.cause or "vectors, or bits that are read as another type")
        if opcode in ("and", "or", "xor"):
            return self._bitwise(opcode, a, b, bits)
        if opcode == "sub" and a.has_address and b.has_address and subtract(a, b).has_address:
            return distance_between(a, b)
        if opcode in ("add", "sub", "mul", "shl"):
            b = power(2, self.read(b, bits, False)) if opcode == "shl" else b
            operation = {"add": add, "sub": subtract}.get(opcode, multiply)
            return self._noted(operation(a, b), bits)
        is_signed = opcode[0] in "sa"
        a, b = self.read(a, bits, is_signed), self.read(b, bits, is_signed)
        if a.has_address:
            return unknown("the bits of an address")
        if opcode.endswith("shr"):
            return divide(a, power(2, b))
        signs = {"a_is_natural": not is_signed or self.is_natural(a)}
        signs["b_is_natural"] = not is_signed or self.is_natural(b)
        if opcode.endswith("rem") and all(signs.values()):
            return modulo(a, b)
        quotient = integers.toward_zero(a, b, **signs)
        return quotient if opcode.endswith("div") else subtract(a, multiply(quotient, b))

    def _noted(self, result: Term, bits: int) -> Term:
        if result.value is not None:
            return integers.wrapped(result, bits, True)
        if result.low < 0 or result.high >= 2 ** (bits - 1):
            self._origins.setdefault(result, self.line)
        return result

    def _bitwise(self, opcode: str, a: Term, b: Term, bits: int) -> Term:
        if bits == 1 or (a.is_test and b.is_test):
            a, b = self.read(a, 1, False), self.read(b, 1, False)
            a, b = truth_of(a), truth_of(b)
            logic = {"and": both, "or": either}.get(opcode)
            return logic(a, b) if logic else choose(a, negation(b), b)
        if a.has_address or b.has_address:
            return unknown("the bits of an address")
        common = self._common_bits(a, b, bits)
        if opcode == "and":
            return common
        return total((1, a), (1, b), (-1 if opcode == "or" else -2, common))

    def _common_bits(self, a: Term, b: Term, bits: int) -> Term:
        if integers.are_disjoint(a, b):
            return ZERO
        for value, mask in ((a, b), (b, a)):
            if mask.value is not None:
                return integers.masked(value, integers.wrapped(mask, bits, True).value)
        for value, mask in ((a, b), (b, a)):
            if self._is_power_of_two(step := total((-1, mask))):
                return multiply(divide(value, step), step)
            if linear(mask)[1] < 0 and self._is_power_of_two(step := add(mask, 1)):
                return modulo(value, step)
        if a.cause or b.cause:
            return unknown(a.cause or b.cause)
        a, b, position = self.read(a, bits, False), self.read(b, bits, False), variable("bit")
        shared = multiply(integers.bit(a, position), integers.bit(b, position))
        weighted = multiply(shared, power(2, position))
        return reduced("sum", weighted, position, constant(min(integers.n_bits(a, b), bits)))

    def _is_power_of_two(self, term: Term) -> bool:
        values = self._samples.along(term, self.path)
        is_power = (values >= 1) & (np.frexp(values)[0] == 0.5)
        return len(values) >= _FEWEST_SAMPLES and bool(is_power.all())

    def real(self, own: IrType, operator: str, *operands: Term) -> Term:
        """Compute in floating point, and round to the type."""
        result = computed(operator, *operands)
        return computed("float32", result) if own.size == 4 else result

    def compare(self, own: Instruction, a: Term, b: Term) -> Term:
        relation = own.predicate[-2:]
        if "packed" in (a.operator, b.operator) or own.predicate in ("ord", "uno"):
            return (
                truth_of(unknown("a test of bits"))
                if own.opcode == "icmp"
                else constant(own.predicate == "ord")
            )
        if own.opcode == "icmp":
            is_natural = relation in ("eq", "ne") and (min(a.low, b.low) >= 0 or self._is_huge(a))
            is_signed = own.predicate[0] != "u" and own.type.bits > 1 and not is_natural
            a, b = (self.read(side, own.type.bits, is_signed) for side in (a, b))
        elif cause := a.cause or b.cause:
            return truth_of(unknown(cause))
        tests = {"eq": equal, "ne": equal, "lt": less, "ge": less}
        test = tests[relation](a, b) if relation in tests else less(b, a)
        return test if relation in ("eq", "lt", "gt") else negation(test)

    def _is_huge(self, term: Term) -> bool:
        return term.high >= 2**64 - 1 and bool(
            (self._samples.along(term, self.path) >= 2.0**64).any()
        )

    def cast(self, own: Instruction, value: Term) -> Term:
        source, opcode = own.types[0], own.opcode
        if opcode in ("zext", "sext", "sitofp", "uitofp"):
            value = self.read(value, source.bits, opcode[0] == "s" and source.bits > 1)
            value = total((-1, value)) if opcode == "sext" and source.bits == 1 else value
        if opcode in ("sitofp", "uitofp", "fptrunc") and own.type.size == 4:
            return computed("float32", value)
        if opcode in ("fptosi", "fptoui"):
            return self.truncated(value)
        if opcode == "bitcast" and source.is_real != own.type.is_real:
            return unknown(value.cause or "bits that are read as another type")
        if opcode == "trunc":
            return (
                self.read(value, 1, False)
                if own.type.bits == 1
                else self._noted(value, own.type.bits)
            )
        return value

    def truncated(self, value: Term) -> Term:
        down = computed("floor", value)
        if self.is_natural(value):
            return down
        return choose(less(value, ZERO), computed("ceil", value), down)
