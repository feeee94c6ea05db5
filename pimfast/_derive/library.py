"""What the functions of the C and C++ libraries do in a symbolic run.

A function that is not listed here gives an unknown result, and may write through its pointers.
"""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from pimfast._derive import integers
from pimfast._derive.algebra import (
    add,
    choose,
    computed,
    equal,
    extreme,
    less,
    modulo,
    multiply,
    negation,
    power,
    subtract,
    total,
    truth_of,
    zero,
)
from pimfast._derive.execution import Execution, Invocation
from pimfast._derive.folds import reduced
from pimfast._derive.ir_syntax import POINTER
from pimfast._derive.memory import Blank, Place, targets_of
from pimfast._derive.options import Options
from pimfast._derive.program import Function, Instruction
from pimfast._derive.state import State, joined
from pimfast._derive.terms import ONE, UNDEFINED, ZERO, Term, constant, packed, unknown, variable
from pimfast._derive.texts import Texts
from pimfast._learn.hints import A_FILE

_WITHOUT_EFFECT = re.compile(
    r"(__)?(v?f?printf|f?puts|f?putc(har)?|perror|fflush|fwrite|write|fclose|close|free|u?sleep|srand\w*)(_chk)?"
    r"|munmap|setv?buf|__cxa_(atexit|guard_release|thread_atexit)|atexit|_Zd[la]Pv\w*|_ZNSt8ios_base\w+"
    r"|pthread_(mutex|cond|attr|barrier)\w+|pthread_join|omp_set\w+"
    r"|llvm\.(lifetime|dbg|stack|assume|prefetch|experimental|invariant|va_end).*"
)
# These give their first argument: a stream after output to it, or a value with a hint.
_PASSING_ON = re.compile(r"_ZNSo\w+|_ZSt(lsI|4endl|5flush|16__ostream_insert)\w+|llvm\.expect.*")
_READING = re.compile(
    r"(__isoc\d+_)?f?scanf|fgets|f?getc|getline|getdelim|f?read|pread|ftello?|lseek|f?stat\w*|feof"
    r"|_ZNSi\w+|_ZSt(7getline|rsI)\w+|_ZNK?St(14basic_if|9basic_ios)\w+"
)
# An SDK's functions that write through none of their pointers.
_ONLY_TELLING = re.compile(r"Set[A-Z]|Release|Retain|Build|Destroy|Register|_(set|destroy)(_|$)")
_STATUS_B = 4
# A longer array that is sorted is data.
_MOST_SORTED = 5
_OPENING = ("fopen", "fopen64", "fdopen", "popen", "mmap", "mmap64")
_ALLOCATING = re.compile(r"malloc|valloc|aligned_alloc|memalign|_Zn[wa]m\w*|numa_alloc\w*")
_TO_INTEGER = re.compile(r"(__isoc23_)?(ato(i|l|ll)|strto(u?ll?|[iu]max))")
_MATHS = {"floor": "floor", "ceil": "ceil", "sqrt": "sqrt", "fabs": "abs", "exp": "exp"}
_MATHS |= {"log": "log", "log2": "log2", "pow": "**"}
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")


@dataclass
class Library:
    """`stand_ins` has further functions, and `variable_of` gives one of the environment."""

    texts: Texts
    variable_of: Callable[[str], Term]
    stand_ins: Mapping[str, Callable[[Invocation, State], Term]]
    # The prefixes of the SDK's functions. Those that are not traced are taken to succeed.
    sdk_prefixes: tuple[str, ...]
    execution: Execution = field(init=False)
    _blocks: dict[Instruction, list[Place]] = field(default_factory=dict)
    _errno: Place = field(default_factory=lambda: Place("errno", lambda: Blank(ZERO)))

    def __call__(self, call: Invocation) -> Term:
        name, state, arguments = call.name, call.state, call.arguments
        assert state
        if name in self.stand_ins:
            return self.stand_ins[name](call, state)
        if _WITHOUT_EFFECT.fullmatch(name):
            return ZERO
        if _PASSING_ON.fullmatch(name):
            return arguments[0]
        for handler in (self._memory, self._text, self._conversion, self._maths, self._control):
            if (result := handler(call, state)) is not None:
                return result
        if name.startswith(self.sdk_prefixes):
            return self._untraced(call, state)
        return self._unknown(call, state)

    def _untraced(self, call: Invocation, state: State) -> Term:
        """Let a function of the SDK succeed. One that returns a handle has its status last."""
        result = call.instruction.type
        if result is POINTER:
            for _, place, _ in targets_of(call.arguments[-1]) if call.arguments else ():
                if place and place.size == _STATUS_B:
                    state.store(call.arguments[-1], _STATUS_B, ZERO)
            return Place("", lambda: Blank(unknown(f"the function {call.name}"))).address
        value = ZERO if _ONLY_TELLING.search(call.name) else self._unknown(call, state)
        return ZERO if result.size == _STATUS_B else value

    def _unknown(self, call: Invocation, state: State) -> Term:
        cause = f"the function {call.name}" if call.name else "a pointer to a function"
        cause = A_FILE if _READING.fullmatch(call.name) else cause
        for pointer in call.arguments:
            self._skip_callback(pointer, state, cause)
            if not call.name.startswith("_ZNK"):
                state.forget_all(pointer, cause)
        return unknown(cause)

    def _skip_callback(self, pointer: Term, state: State, cause: str) -> None:
        if pointer.operator == "address" and isinstance(
            function := pointer.detail.function, Function
        ):
            self.execution.give_up_on(function, (), state, cause)

    def _memory(self, call: Invocation, state: State) -> Term | None:
        name, arguments = re.sub(r"^llvm\.(mem[a-z]+)\..*", r"\1", call.name), call.arguments
        if _ALLOCATING.fullmatch(name):
            alike = self._blocks.setdefault(call.instruction, [])
            if self.execution.context.is_looking:
                return Place("", stands_for=alike).address
            alike.append(Place(""))
            return alike[-1].address
        match name, arguments:
            case "calloc", _:
                return Place("", lambda: Blank(ZERO)).address
            case "realloc", [old, _]:
                new = Place("").address
                if old is not ZERO:
                    state.copy(new, old, constant(2**52))
                return new
            case "posix_memalign", [result, *_]:
                state.store(result, 8, Place("").address)
                return ZERO
            case "memcpy" | "memmove", [to, origin, length, *_]:
                state.copy(to, origin, length)
                return to
            case "memset", [to, byte, length, *_]:
                state.fill(to, length, Blank(ZERO if byte is ZERO else unknown("memset")))
                return to
            case "__errno_location", _:
                return self._errno.address
        return Place("", lambda: Blank(unknown(A_FILE))).address if name in _OPENING else None

    def _text(self, call: Invocation, state: State) -> Term | None:
        def of_texts(function: Callable[..., Term], *pointers: Term) -> Term:
            return self.texts.computed(function, state, *pointers)

        def order(one: str, other: str, length: int | None = None) -> Term:
            one, other = (
                t[:length].lower() if "case" in call.name else t[:length] for t in (one, other)
            )
            if any(
                self.texts.has_number(a) and b[:1].isdigit()
                for a, b in ((one, other), (other, one))
            ):
                numbers = [self._number(text, "d") for text in (one, other)]
                return negation(equal(*numbers))
            return constant((one > other) - (one < other))

        def found(pointer: Term, position: int) -> Term:
            return add(pointer, position) if position >= 0 else ZERO

        match call.name, call.arguments:
            case "strlen", [text]:
                return of_texts(lambda own: constant(len(own)), text)
            case "strcmp" | "strcasecmp", [one, other]:
                return of_texts(order, one, other)
            case "strncmp" | "strncasecmp" | "memcmp" | "bcmp", [one, other, length]:
                if length.value is None:
                    return of_texts(lambda a, b: order(a, b, min(len(a), len(b))), one, other)
                return of_texts(partial(order, length=length.value), one, other)
            case "strchr" | "strrchr", [text, letter] if letter.value:
                find = str.find if call.name == "strchr" else str.rfind
                return of_texts(lambda own: found(text, find(own, chr(letter.value))), text)
            case "strstr", [text, part]:
                return of_texts(lambda own, other: found(text, own.find(other)), text, part)
            case "strdup", [text]:
                return self.texts.stored(self.texts.read(text, state))
            case "strcpy" | "strncpy", [to, text, *_]:
                state.copy(to, text, of_texts(lambda own: constant(len(own) + 1), text))
                return to
            case "getenv" | "secure_getenv", [name]:
                return of_texts(self.variable_of, name)
            case "getopt" | "getopt_long" | "__posix_getopt", [n_words, words, *rest]:
                return Options(self.execution.program, self.texts, state, n_words, words).next(
                    *rest
                )
        return None

    def _conversion(self, call: Invocation, state: State) -> Term | None:
        name, arguments = call.name, call.arguments
        if name.endswith("sscanf"):
            return self._scanned(arguments, state)
        if not (_TO_INTEGER.fullmatch(name) or name in ("atof", "strtod", "strtof")):
            return None
        kind = "d" if _TO_INTEGER.fullmatch(name) else "f"
        if arguments[1:] and arguments[1] is not ZERO:
            end = self.texts.computed(
                lambda text: constant(self._end(text, kind)), state, arguments[0]
            )
            state.store(arguments[1], 8, add(arguments[0], end))
        number = self.texts.computed(partial(self._number, kind=kind), state, arguments[0])
        return computed("float32", number) if name == "strtof" else number

    def _end(self, text: str, kind: str) -> int:
        """Return where the number ends that a text begins with."""
        start = len(text) - len(text.lstrip())
        found = (_NUMBER if kind == "f" else re.compile(r"[-+]?\d+")).match(text, start)
        return start + 1 if self.texts.number_in(text[start:]) else found.end() if found else 0

    def _number(self, text: str, kind: str) -> Term:
        if number := self.texts.number_in(text.lstrip()):
            return number if kind == "f" else computed("floor", number)
        end = self._end(text, kind)
        if self.texts.has_number(text[end : end + 1] or text[:1]) or text.startswith("0x"):
            return unknown("an argument that holds a parameter among other digits")
        return constant((float if kind == "f" else int)(text[:end] or 0))

    def _scanned(self, arguments: Sequence[Term], state: State) -> Term | None:
        """Scan numbers, with plain text between them. Anything else is left unknown."""
        match self.texts.read(arguments[0], state), self.texts.read(arguments[1], state):
            case [(_, str() as text)], [(_, str() as form)]:
                fields = re.findall(r"([^%]*)%(l*|z)([diuf])", form)
            case _:
                return None
        if len(fields) != form.count("%"):
            return None
        for number, (before, width, kind) in enumerate(fields):
            text, kind = text.lstrip(), "f" if kind == "f" else "d"
            if not text.startswith(before.strip()):
                return constant(number)
            text = text.removeprefix(before.strip())
            if not self._end(text, kind):
                return constant(number)
            value, text = self._number(text, kind), text[self._end(text, kind) :]
            is_single = kind == "f" and not width
            state.store(
                arguments[2 + number],
                8 if width else 4,
                computed("float32", value) if is_single else value,
            )
        return constant(len(fields))

    def _maths(self, call: Invocation, state: State) -> Term | None:
        own, arithmetic = call.instruction.type, self.execution.arithmetic
        name, operands = re.sub(r"^llvm\.([\w.]+?)\.[fi]\d+.*", r"\1", call.name), call.arguments
        if own.is_real or name.endswith(("lround", "lroundf")):
            return self._real(re.sub(r"^l+(?=round)|f$", "", name), operands, call)
        bits = own.bits
        match name, operands:
            case "abs" | "labs" | "llabs", [value, *_]:
                return computed("abs", arithmetic.read(value, bits, True))
            case "smax" | "smin" | "umax" | "umin", [_, _]:
                return extreme(
                    name[1:], *(arithmetic.read(x, bits, name[0] == "s") for x in operands)
                )
            case "ctlz", [value, _]:
                return subtract(
                    constant(bits), integers.bit_length(arithmetic.read(value, bits, False))
                )
            case "ctpop" | "cttz", [value, *_]:
                value, position = arithmetic.read(value, bits, False), variable("bit")
                below = modulo(value, power(2, add(position, 1)))
                term = integers.bit(value, position) if name == "ctpop" else zero(below)
                return reduced("sum", term, position, constant(min(bits, 52)))
            case "umul.with.overflow" | "uadd.with.overflow", [a, b]:
                size = call.instruction.types[0].size
                return packed(
                    [(0, size, (multiply if "mul" in name else add)(a, b)), (size, 1, ZERO)]
                )
            case "is.constant", _:
                return ZERO
        return None

    def _real(self, name: str, operands: Sequence[Term], call: Invocation) -> Term | None:
        own, arithmetic = call.instruction.type, self.execution.arithmetic
        if name in _MATHS:
            result = computed(_MATHS[name], *operands)
            return (
                computed("float32", result)
                if own.size == 4 and name not in ("floor", "ceil")
                else result
            )
        match name, operands:
            case "round", [value]:
                up = computed("floor", computed("+", computed("abs", value), constant(0.5)))
                return (
                    up
                    if arithmetic.is_natural(value)
                    else choose(less(value, ZERO), total((-1, up)), up)
                )
            case "trunc", [value]:
                return arithmetic.truncated(value)
            case "fmax" | "fmin" | "maxnum" | "minnum", [a, b]:
                return extreme("max" if "max" in name else "min", a, b)
            case "fmod", [a, b] if arithmetic.is_natural(a) and arithmetic.is_natural(b):
                return computed("%", a, b)
            case "cbrt", [value] if arithmetic.is_natural(value):
                root = computed("**", value, constant(1 / 3))
                return _whole_if(
                    root, lambda whole: equal(computed("**", whole, constant(3)), value)
                )
            case "log10", [value]:
                digits = computed("/", computed("log", value), constant(math.log(10)))
                return _whole_if(
                    digits, lambda whole: equal(computed("**", constant(10), whole), value)
                )
            case "exp2", [value]:
                return arithmetic.real(own, "**", constant(2), value)
        return None

    def _control(self, call: Invocation, state: State) -> Term | None:
        execution = self.execution
        match call.name, call.arguments:
            case "exit" | "_exit" | "_Exit" | "quick_exit", [status]:
                end(execution, state, status)
                call.state = None
                return UNDEFINED
            case "__cxa_guard_acquire", [guard]:
                state.store(guard, 1, ONE)
                return ONE
            case "qsort", [_, count, size, _] if size.value and count.value is not None:
                return self._sort(call, state) if count.value <= _MOST_SORTED else None
            case "pthread_create", [_, _, function, argument]:
                # Its calls may then come in another order, which the runs will show.
                _, call.state = execution.call_through(
                    function, [argument], call.instruction, state
                )
                return ZERO
        return None

    def _sort(self, call: Invocation, state: State) -> Term:
        """Sort a short array by exchanging neighbours, which keeps equal ones in their order."""
        first, count, size, order = call.arguments
        for n_unsorted in range(count.value, 1, -1):
            for position in range(n_unsorted - 1):
                one, other = (add(first, size.value * (position + k)) for k in (0, 1))
                sign, after = self.execution.call_through(
                    order, [one, other], call.instruction, state
                )
                state = after or state
                is_above = less(ZERO, self.execution.arithmetic.read(sign, 32, True))
                exchanged, spare = state.passing(is_above), Place("").address
                for to, origin in ((spare, one), (one, other), (other, spare)):
                    exchanged.copy(to, origin, size)
                state = joined([exchanged, state.passing(negation(is_above))])
        call.state = state
        return ZERO


def _whole_if(value: Term, is_right: Callable[[Term], Term]) -> Term:
    """Round a value where the C library's result is a whole number."""
    whole = computed("floor", computed("+", value, constant(0.5)))
    return choose(is_right(whole), whole, value)


def end(execution: Execution, state: State, status: Term) -> None:
    """Record how the program ends on a path."""
    if status is not ZERO and status is not UNDEFINED:
        execution.reject(state, truth_of(status))
    if status.value:
        execution.findings.dead_ends.append(state.path)
