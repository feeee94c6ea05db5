"""Reading the types and values in a line of LLVM IR."""

import re
import struct
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

from pimfast._derive.algebra import add, total
from pimfast._derive.errors import Underivable
from pimfast._derive.terms import UNDEFINED, ZERO, Term, constant, packed, parts_of, unknown

# The name of a register, or a constant.
Operand = str | Term

_TOKEN = re.compile(r'[@%c]?"[^"]*"|[@%!#]?[-\w$.+]+|<\{|\}>|\S')
_TYPE_START = re.compile(r"i\d+$|(ptr|void|float|double|half|\w*fp\d+|metadata|label)$|[\[{<%]")
_REAL_BYTES = {"half": 2, "float": 4, "double": 8, "x86_fp80": 16, "fp128": 16}
_WORDS = {"true": 1, "false": 0, "null": 0, "zeroinitializer": 0}
_CASTS = ("bitcast", "ptrtoint", "inttoptr", "addrspacecast", "trunc", "zext", "sext")
_VALUE_WORDS = (*_WORDS, *_CASTS, "undef", "poison", "getelementptr", "add", "sub", "asm")
_CLOSERS = {"[": "]", "{": "}", "<{": "}>", "<": ">", "(": ")"}
# A longer array is data.
_MOST_ELEMENTS = 4096


@dataclass(frozen=True, eq=False)
class IrType:
    size: int = 0
    alignment: int = 1
    # Of an integer; 0 for anything else.
    bits: int = 0
    is_real: bool = False
    # An array has one member, and a structure one for each field.
    members: tuple["IrType", ...] = ()
    is_structure: bool = False
    is_packed: bool = False

    @cached_property
    def offsets(self) -> list[int]:
        """Where each field of a structure begins, and where the last one ends."""

        def placed(end: int, field: IrType) -> int:
            return _aligned(end, 1 if self.is_packed else field.alignment) + field.size

        ends = list(accumulate(self.members, placed, initial=0))
        return [
            *(end - field.size for end, field in zip(ends[1:], self.members, strict=True)),
            ends[-1],
        ]

    def member(self, position: Term) -> tuple["IrType", Term]:
        """Return the type of a field or an element, and its offset."""
        if self.is_structure:
            return self.members[position.value], constant(self.offsets[position.value])
        return self.members[0], total((self.members[0].size, position))


POINTER, VOID = IrType(8, 8, 64), IrType()


def _aligned(offset: int, alignment: int) -> int:
    return -(-offset // alignment) * alignment


def _structure(fields: tuple[IrType, ...], is_packed: bool) -> IrType:
    alignment = 1 if is_packed else max((field.alignment for field in fields), default=1)
    end = IrType(members=fields, is_packed=is_packed).offsets[-1]
    return IrType(_aligned(end, alignment), alignment, 0, False, fields, True, is_packed)


@dataclass(frozen=True)
class Symbols:
    """What a module's lines refer to by name."""

    type_texts: Mapping[str, str]
    types: dict[str, IrType]
    address_of: Callable[[str], Term]


class Reader:
    """Reads one line from the left."""

    def __init__(self, text: str, symbols: Symbols) -> None:
        self._tokens, self._symbols = ["", *reversed(_TOKEN.findall(text))], symbols

    @property
    def next(self) -> str:
        return self._tokens[-1]

    def take(self) -> str:
        if len(self._tokens) == 1:
            raise Underivable("its IR has a form that pimfast cannot read")
        return self._tokens.pop()

    def skips(self, token: str) -> bool:
        return self.next == token and bool(self.take())

    def skip_brackets(self) -> None:
        closer = _CLOSERS[self.take()]
        while not self.skips(closer):
            self.skip_brackets() if self.next in _CLOSERS else self.take()

    def items(self, closer: str) -> Iterator[None]:
        """Yield once for each item of a list, which the caller reads."""
        while not self.skips(closer):
            yield
            self.skips(",")

    def type(self) -> IrType:
        """Read a type, after any flags. That of a function stands for its result."""
        while not _TYPE_START.match(self.next):
            self._attribute()
        if self._tokens[-2] == "*" and self.next[0] not in "[{<":
            found = self.take() and POINTER  # The type itself may still be being read.
        else:
            found = self._plain_type(self.take())
        while self.next in ("*", "("):
            found = POINTER if self.skips("*") else self.skip_brackets() or found  # type: ignore[func-returns-value]
        assert isinstance(found, IrType)
        return found

    def _plain_type(self, token: str) -> IrType:
        if token in ("{", "<{"):
            return _structure(
                tuple(self.type() for _ in self.items(_CLOSERS[token])), token == "<{"
            )
        if token in ("[", "<"):
            count, _, element, _ = int(self.take()), self.take(), self.type(), self.take()
            size = count * element.size
            return IrType(size, element.alignment if token == "[" else size, members=(element,))
        types = self._symbols.types
        if token not in types:
            types[token] = VOID
            if token[0] == "%" and (text := self._symbols.type_texts[token]) != "opaque":
                types[token] = Reader(text, self._symbols).type()
            elif token[0] == "i":
                size = 1 << max((int(token[1:]) - 1).bit_length() - 3, 0)
                types[token] = IrType(size, size, int(token[1:]))
            elif token in _REAL_BYTES:
                types[token] = IrType(_REAL_BYTES[token], _REAL_BYTES[token], is_real=True)
            elif token == "ptr":
                types[token] = POINTER
        return types[token]

    def _attribute(self) -> IrType | None:
        """Skip a flag. Return the type of a structure that it passes by value."""
        if (word := self.take()) == "align":
            self.take()
        elif word == "byval" and self.skips("("):
            return (self.type(), self.take())[0]
        elif self.next == "(":
            self.skip_brackets()
        return None

    def attributes(self) -> IrType | None:
        copied = None
        while self.next[:1].islower() and self.next not in _VALUE_WORDS and self.next[:2] != 'c"':
            copied = self._attribute() or copied
        return copied

    def typed(self) -> tuple[IrType, Operand]:
        own = self.type()
        self.attributes()
        found = own, self.operand(own)
        self.skips(",")
        return found

    def operand(self, own: IrType) -> Operand:
        return self.take() if self.next[0] == "%" else self.constant(own)

    def constant(self, own: IrType) -> Term:
        token = self.take()
        if token[0] == "@":
            return self._symbols.address_of(token[1:].strip('"'))
        if token in _WORDS or token in ("undef", "poison"):
            return constant(_WORDS[token]) if token in _WORDS else UNDEFINED
        if token.startswith('c"'):
            text = re.sub(r"\\(\\|\w\w)", _unescaped, token[2:-1])
            return packed((n, 1, constant(ord(letter))) for n, letter in enumerate(text))
        if token in _CLOSERS:
            return self._aggregate(own, _CLOSERS[token])
        if token[0].isalpha():
            return self._computed(token)
        if re.fullmatch("0x[0-9A-F]{16}", token):
            return constant(struct.unpack(">d", bytes.fromhex(token[2:]))[0])
        if token.startswith("0x") or token[0] == "!":
            return unknown("a number of extended precision")
        return constant(float(token) if own.is_real else int(token))

    def _typed_constant(self) -> Term:
        return self.constant(self.type())

    def _aggregate(self, own: IrType, closer: str) -> Term:
        cells = []
        for position, _ in enumerate(self.items(closer)):
            (member, offset), value = own.member(constant(position)), self._typed_constant()
            parts = parts_of(value) if value.operator == "packed" else [(0, member.size, value)]
            cells += [(offset.value + start, size, part) for start, size, part in parts]
        return packed(cells) if len(cells) <= _MOST_ELEMENTS else unknown("a large table")

    def _computed(self, operation: str) -> Term:
        while self.next != "(":
            self.take()
        if operation not in (*_CASTS, "getelementptr"):
            self.skip_brackets()
            return unknown(f"a constant that is made with {operation}")
        self.take()
        if operation in _CASTS:
            value, _, _, _ = self._typed_constant(), self.take(), self.type(), self.take()
            return value
        element, _ = self.type(), self.take()
        pointer, *positions = (self._typed_constant() for _ in self.items(")"))
        return add(pointer, offset_in(element, positions))


def _unescaped(found: re.Match[str]) -> str:
    return found[1] if found[1] == "\\" else chr(int(found[1], 16))


def offset_in(element: IrType, positions: list[Term]) -> Term:
    """Return what `getelementptr` adds to a pointer to such elements."""
    offset = total((element.size, positions[0])) if positions else ZERO
    for position in positions[1:]:
        element, further = element.member(position)
        offset = add(offset, further)
    return offset
