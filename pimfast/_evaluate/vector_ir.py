"""LLVM IR for single operations on a vector of rows, which round as the interpreter does."""

import itertools
import math
import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from pimfast._evaluate import _native

INT32_MAX = 2**31 - 1
# The addresses of the C++ core's functions that native code calls.
HELPERS = _native.helpers()

_ARITHMETIC = {"add": "fadd", "subtract": "fsub", "multiply": "fmul", "divide": "fdiv"}
_COMPARISONS = {"less": "olt", "at_most": "ole", "equal": "oeq", "unequal": "une"}
_UNSIGNED = {"add", "multiply", "divide", "floor", "ceil", "min", "max"}
_INTRINSICS = {"abs": "fabs", "floor": "floor", "ceil": "ceil", "sqrt": "sqrt"}


@dataclass(frozen=True)
class Value:
    """One number for each lane, in all the forms that it is known in. LLVM drops unused ones."""

    real: str
    constant: float | None = None
    truth: str | None = None
    # If set, the value is a whole number from 0 to this.
    greatest: int | None = None
    # If that fits 32 bits, it is the sum of a vector of integers and one that all lanes share.
    own: str = "zeroinitializer"
    shared: str = "0"
    own_greatest: int = 0
    least: int = 0
    # Whether it was computed from values without a sign, by operations that add none.
    stays_unsigned: bool = False

    @property
    def is_unsigned(self) -> bool:
        """Whether it is sure to be NaN, or from +0 up."""
        return self.stays_unsigned or self.greatest is not None or (self.constant or 0) > 0


class VectorWriter:
    """Collects the text of one function."""

    def __init__(self, n_lanes: int) -> None:
        self.n_lanes = n_lanes
        self.reals, self.truths, self.integers = map(self.vector, ("double", "i1", "i32"))
        self.lines: list[str] = []
        self.variables: list[str] = []
        self.declarations: dict[str, None] = {}
        self._numbers = itertools.count()

    def vector(self, element: str) -> str:
        return f"<{self.n_lanes} x {element}>"

    def new(self, instruction: str) -> str:
        self.lines.append(f"{(name := f'%v{next(self._numbers)}')} = {instruction}")
        return name

    def label(self) -> str:
        return f"b{next(self._numbers)}"

    def variable(self, kind: str, first: str | None = None) -> str:
        self.variables.append(f"{(name := f'%v{next(self._numbers)}')} = alloca {kind}")
        if first is not None:
            self.store(kind, first, name)
        return name

    def load(self, kind: str, address: str) -> str:
        return self.new(f"load {kind}, ptr {address}")

    def store(self, kind: str, value: str, address: str) -> None:
        self.lines.append(f"store {kind} {value}, ptr {address}")

    def intrinsic(self, name: str, kind: str, *operands: str, result: str = "") -> str:
        """Call one of LLVM's functions on vectors of `kind`."""
        function = f"@llvm.{name}.v{self.n_lanes}{kind.replace('double', 'f64')}"
        vector = self.vector(kind)
        result = result or vector
        self.declarations[f"declare {result} {function}({', '.join([vector] * len(operands))})"] = (
            None
        )
        return self.new(f"call {result} {function}({', '.join(f'{vector} {x}' for x in operands)})")

    def helper(self, name: str, result: str, *operands: str) -> str:
        call = f"call {result} inttoptr (i64 {HELPERS[name]} to ptr)({', '.join(operands)})"
        if result != "void":
            return self.new(call)
        self.lines.append(call)
        return ""

    def spread(self, kind: str, scalar: str) -> str:
        vector = self.vector(kind)
        first = self.new(f"insertelement {vector} poison, {kind} {scalar}, i32 0")
        return self.shuffled(vector, first, "poison", [0] * self.n_lanes)

    def shuffled(self, kind: str, first: str, second: str, order: Sequence[int]) -> str:
        mask = f"<{len(order)} x i32> <{', '.join(f'i32 {lane}' for lane in order)}>"
        return self.new(f"shufflevector {kind} {first}, {kind} {second}, {mask}")

    def first_lane(self, value: Value) -> str:
        return self.new(f"extractelement {self.reals} {value.real}, i32 0")

    def all_of(self, truths: str) -> str:
        return self.intrinsic("vector.reduce.and", "i1", truths, result="i1")

    def constant(self, number: float) -> Value:
        real = f"splat (double 0x{struct.pack('>d', number).hex()})"
        if not (0 <= number <= INT32_MAX and number == int(number)):
            return Value(real, number)
        return Value(real, number, greatest=int(number), shared=str(int(number)), least=int(number))

    def small(
        self, own: str, own_greatest: int, shared: str = "0", shared_greatest: int = 0
    ) -> Value:
        """Return the value of integers that fit 32 bits."""
        if own == "zeroinitializer":
            real = self.spread("double", self.new(f"sitofp i32 {shared} to double"))
        else:
            whole = self.new(f"add {self.integers} {own}, {self.spread('i32', shared)}")
            real = self.new(f"sitofp {self.integers} {whole} to {self.reals}")
        return Value(real, None, None, own_greatest + shared_greatest, own, shared, own_greatest)

    def compare(self, predicate: str, a: Value, b: Value) -> str:
        return self.new(f"fcmp {predicate} {self.reals} {a.real}, {b.real}")

    def truth_of(self, value: Value) -> str:
        return value.truth or self.compare("une", value, self.constant(0))

    def select(self, truths: str, then: Value, otherwise: Value) -> Value:
        sides = f"{self.reals} {then.real}, {self.reals} {otherwise.real}"
        return Value(self.new(f"select {self.truths} {truths}, {sides}"))

    def apply(self, opcode: str, *operands: Value) -> Value:
        """Compute one of the basic operations of csrc/evaluate/opcodes.hpp."""
        value = self._computed(opcode, *(*operands, operands[0], operands[0])[:3])
        is_unsigned = opcode in _UNSIGNED and all(operand.is_unsigned for operand in operands)
        return replace(value, stays_unsigned=True) if is_unsigned else value

    def _computed(self, opcode: str, a: Value, b: Value, c: Value) -> Value:
        if opcode in _ARITHMETIC:
            return self._in_integers(opcode, a, b) or Value(
                self.new(f"{_ARITHMETIC[opcode]} {self.reals} {a.real}, {b.real}")
            )
        if opcode in _COMPARISONS:
            return self._of_truths(self.compare(_COMPARISONS[opcode], a, b))
        if opcode in ("min", "max") and a.truth and b.truth:
            logic = "and" if opcode == "min" else "or"
            return self._of_truths(self.new(f"{logic} {self.truths} {a.truth}, {b.truth}"))
        if opcode in ("min", "max"):
            return self.select(self.compare("olt" if opcode == "min" else "ogt", a, b), a, b)
        if opcode in _INTRINSICS:
            return Value(self.intrinsic(_INTRINSICS[opcode], "double", a.real))
        if opcode == "select":
            return self.select(self.truth_of(a), b, c)
        if opcode.startswith("check_"):
            return self._checked(opcode, a, b, c)
        if opcode == "power":
            is_one = self.compare("oeq", a, self.constant(1))
            return self.unless(is_one, a, lambda: self._by_the_interpreter(opcode, a, b))
        return self._by_the_interpreter(opcode, a, b)

    def _of_truths(self, truths: str) -> Value:
        return Value(self.select(truths, self.constant(1), self.constant(0)).real, truth=truths)

    def _in_integers(self, opcode: str, a: Value, b: Value) -> Value | None:
        """Keep the sums and multiples that make a table's position in integers."""
        if a.greatest is None or b.greatest is None:
            return None
        shared_greatest = b.greatest - b.own_greatest
        if opcode == "add" and a.greatest + b.greatest <= INT32_MAX:
            has_own = [x.own for x in (a, b) if x.own != "zeroinitializer"]
            own = self.new(f"add {self.integers} {a.own}, {b.own}") if has_own else a.own
            shared = self.new(f"add i32 {a.shared}, {b.shared}")
            shared_greatest += a.greatest - a.own_greatest
            total = self.small(own, a.own_greatest + b.own_greatest, shared, shared_greatest)
            return replace(total, least=a.least + b.least)
        if opcode == "multiply" and a.constant and a.greatest * b.greatest <= INT32_MAX:
            scale, own = a.greatest, b.own
            if own != "zeroinitializer":
                own = self.new(f"mul {self.integers} {own}, splat (i32 {scale})")
            shared = self.new(f"mul i32 {b.shared}, {scale}")
            return self.small(own, scale * b.own_greatest, shared, scale * shared_greatest)
        return None

    def _checked(self, check: str, passed: Value, value: Value, limit: Value) -> Value:
        is_natural, tests = value.greatest is not None, []
        if not value.is_unsigned or check == "check_count":
            tests.append(self.compare("oge", value, self.constant(check == "check_count")))
        if value.greatest is None or limit.constant is None or not value.greatest <= limit.constant:
            tests.append(self.compare("ole", value, limit))
        if not is_natural and check != "check_size":
            tests.append(self.compare("oeq", value, self.apply("floor", value)))
        if not tests:
            return passed
        holds = tests.pop()
        for test in tests:
            holds = self.new(f"and {self.truths} {holds}, {test}")
        return self.select(holds, passed, self.nan)

    def unless(self, is_usual: str, usual: Value, otherwise: Callable[[], Value]) -> Value:
        """Return `usual` if a truth holds in all lanes. Only if not is the other value computed."""
        result, rare, done = self.variable(self.reals, usual.real), self.label(), self.label()
        self.lines += [f"br i1 {self.all_of(is_usual)}, label %{done}, label %{rare}", f"{rare}:"]
        self.store(self.reals, otherwise().real, result)
        self.lines += [f"br label %{done}", f"{done}:"]
        return Value(self.load(self.reals, result))

    def _by_the_interpreter(self, opcode: str, a: Value, b: Value) -> Value:
        """Call the interpreter's own loop, and so the same C library."""
        first, second = (self.variable(self.reals, operand.real) for operand in (a, b))
        self.helper(opcode, "void", f"ptr {first}", f"ptr {second}", f"i64 {self.n_lanes}")
        return Value(self.load(self.reals, first))

    def table_rows(self, position: Value, n_rows: int, address: int, row_B: int) -> list[str]:
        """Return the address of each lane's row in a table, or one address if they share it."""
        last = n_rows - 1
        if position.greatest is None or position.greatest > last:
            above = self.apply("max", Value(position.real), self.constant(0))
            within = self.apply("min", above, self.constant(last))
            position = self.small(
                self.new(f"fptosi {self.reals} {within.real} to {self.integers}"), last
            )
        offset = self.new(f"mul i32 {position.shared}, {row_B}")
        start = self.new(f"getelementptr i8, ptr inttoptr (i64 {address} to ptr), i32 {offset}")
        if position.own == "zeroinitializer":
            return [start]
        # An input is found to be out of its range only after the block, and must do no harm.
        safe = self.intrinsic("umin", "i32", position.own, f"splat (i32 {position.own_greatest})")
        offsets, rows = self.new(f"mul {self.integers} {safe}, splat (i32 {row_B})"), []
        for lane in range(self.n_lanes):
            own = self.new(f"extractelement {self.integers} {offsets}, i32 {lane}")
            rows.append(
                self.new(f"getelementptr i8, ptr {start}, i64 {self.new(f'zext i32 {own} to i64')}")
            )
        return rows

    def table_pair(self, rows: Sequence[str], pair: int) -> list[Value]:
        """Read two neighbouring columns. Plain loads and shuffles are faster than gathers."""
        parts = []
        for row in rows:
            address = self.new(f"getelementptr <2 x double>, ptr {row}, i32 {pair}")
            parts.append(self.new(f"load <2 x double>, ptr {address}, align 8, !invariant.load !0"))
        if len(parts) == 1:
            orders = ([column] * self.n_lanes for column in (0, 1))
            return [Value(self.shuffled("<2 x double>", parts[0], "poison", o)) for o in orders]
        even, odd = self._joined(parts[::2]), self._joined(parts[1::2])
        lanes = [lane // 2 * 2 + lane % 2 * self.n_lanes for lane in range(self.n_lanes)]
        return [Value(self.shuffled(self.reals, even, odd, [n + c for n in lanes])) for c in (0, 1)]

    def _joined(self, pairs: Sequence[str]) -> str:
        if (n := len(pairs)) == 1:
            return pairs[0]
        halves = self._joined(pairs[: n // 2]), self._joined(pairs[n // 2 :])
        return self.shuffled(f"<{n} x double>", *halves, range(2 * n))

    @property
    def nan(self) -> Value:
        return self.constant(math.nan)
