"""Reading clang's textual LLVM IR, as far as costs need it, and adding calls to it.

Working on the text ties pimfast to no LLVM version: the clang that wrote it also compiles it.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

NAME = r'(?:[-\w$.]+|"[^"]*")'
_LOCAL = re.compile(f"%{NAME}")
_CALLEE = re.compile(rf"([@%]{NAME})\(")
_LABEL = re.compile(f"({NAME}):")
_ALIAS = re.compile(rf"@({NAME}) = [\w ]*\balias\b")
_INSTRUCTION = re.compile(
    rf"  (?:(%{NAME}) = )?(?:\w*tail )?(\w+) ?(?:(?:nuw|nsw|nusw|exact|disjoint|nneg|samesign|"
    r"inbounds|volatile|atomic|fast|nnan|ninf|nsz|arcp|contract|afn|reassoc) )*"
    r"(.*?)(?:, ![\w.]+ !\d+)*"
)
_ATTRIBUTE = re.compile(
    r" (?:noundef|nonnull|noalias|nocapture|readonly|writeonly|returned|signext|zeroext|immarg|"
    r"dead_on_\w+|writable|(?:captures|range|nofpclass)\([^()]*\)|initializes\(\(.*?\)\)|"
    r"align \d+|dereferenceable\w*\(\d+\)|unordered|monotonic|acquire|release|seq_cst)(?= |$)"
)
_TYPE = re.compile(r"<(\d+) x ([^>]+)>(?!\*)|(i\d+|half|bfloat|float|double|\w*fp\d+)(?:$| (?!\())")
_FLOAT_BITS = {"half": 16, "bfloat": 16, "float": 32, "double": 64, "x86_fp80": 80, "fp128": 128}


@dataclass(frozen=True)
class Type:
    """A number or a vector. Anything else is taken for a pointer."""

    element: str = "ptr"
    lanes: int = 1

    @property
    def bits(self) -> int:
        if self.element[0] == "i" and self.element[1:].isdigit():
            return int(self.element[1:])
        return _FLOAT_BITS.get(self.element, 64)

    @property
    def bytes(self) -> int:
        return -(-self.bits * self.lanes // 8)


def leading_type(text: str) -> Type:
    if not (match := _TYPE.match(text)):
        return Type()
    return Type(match[3]) if match[3] else Type(match[2], int(match[1]))


@dataclass(frozen=True, eq=False)
class IrInstruction:
    line: int
    result: str
    opcode: str
    text: str  # What follows the opcode and its flags.

    @cached_property
    def callee(self) -> str:
        """The called symbol: `asm` for assembly, and empty for a function pointer."""
        if re.search(r'\basm [\w ]*"', self.text):
            return "asm"
        match = _CALLEE.search(self.text)
        return match[1][1:].strip('"') if match and match[1][0] == "@" else ""

    @property
    def is_call(self) -> bool:
        return self.opcode in ("call", "invoke", "callbr")

    @cached_property
    def fields(self) -> list[str]:
        """The comma-separated parts, or a call's arguments, without attributes."""
        text = self.text
        if self.is_call:
            text = text[match.end() :] if (match := _CALLEE.search(text)) else ""
        elif self.opcode in ("icmp", "fcmp"):
            text = text.partition(" ")[2]
        return [_ATTRIBUTE.sub("", part) for part in split_fields(text)]

    @property
    def type(self) -> Type:
        """The type that is loaded, stored or computed on."""
        if self.opcode == "select" or "@llvm.vector.reduce" in self.text:
            return leading_type(self.fields[-1])
        return leading_type(self.fields[0]) if self.fields else Type()

    @cached_property
    def operands(self) -> list[str]:
        """The local names in it. Labels and named types are among them."""
        return _LOCAL.findall(self.text)

    def incoming(self) -> Iterator[tuple[str, str]]:
        """Yield a phi's values, each with the label of the block that it comes from."""
        for part in self.fields:
            source, _, label = part.removesuffix(" ]").rpartition(", ")
            yield value_of(source), label


def value_of(typed: str) -> str:
    """Return the name or the plain constant that ends an operand such as `i32 %5`."""
    return typed.rpartition(" ")[2]


def split_operand(typed: str) -> tuple[str, str]:
    """Return an operand's type and its value, which may be a constant expression."""
    start = re.search(r" (?:getelementptr|bitcast|inttoptr|ptrtoint|select)\b[\w ]*\(", typed)
    position = start.start() if start else typed.rindex(" ")
    return typed[:position], typed[position + 1 :]


def split_fields(text: str) -> list[str]:
    """Split at the commas outside brackets, up to a bracket that closes what was never opened."""
    parts, depth, start, end = [], 0, 0, len(text)
    for token in re.finditer(r'"[^"]*"|[][(){}<>,]', text):
        depth += (token[0] in "[({<") - (token[0] in "])}>")
        if depth < 0:
            end = token.start()
            break
        if token[0] == "," and depth == 0:
            parts.append(text[start : token.start()].strip())
            start = token.end()
    return [*parts, text[start:end].strip()] if text[start:end].strip() else parts


@dataclass(eq=False)
class BasicBlock:
    label: str
    instructions: list[IrInstruction] = field(default_factory=list)

    @property
    def body(self) -> list[IrInstruction]:
        """The instructions before which a call may be put."""
        return [i for i in self.instructions if i.opcode not in ("phi", "landingpad")]


@dataclass(eq=False)
class IrFunction:
    line: int
    symbol: str
    parameters: list[str]
    blocks: list[BasicBlock]

    @cached_property
    def instructions(self) -> list[IrInstruction]:
        return [instruction for block in self.blocks for instruction in block.instructions]

    @cached_property
    def users(self) -> dict[str, list[IrInstruction]]:
        users = defaultdict(list)
        for instruction in self.instructions:
            for operand in instruction.operands:
                users[operand].append(instruction)
        return users

    def only_feeds(self, instruction: IrInstruction, *opcodes: str) -> bool:
        return all(user.opcode in opcodes for user in self.users[instruction.result])


class Module:
    def __init__(self, text: str) -> None:
        self.lines = _join_continued(text)
        self.functions: list[IrFunction] = []
        self.aliases: list[str] = []
        self.named_types = dict(re.findall(rf"(?m)^(%{NAME}) = type (.*)", text))
        self.has_wide_pointers = not re.search(r"(?m)^target datalayout = .*-p:32:", text)
        self._added: dict[int, list[str]] = defaultdict(list)
        self._declarations: set[str] = set()
        self._definitions: list[str] = []
        self._temporaries = 0
        for number, line in enumerate(self.lines):
            self._read(number, line)
        # The functions that the source defines, though an optimiser may have inlined them.
        self.source_symbols = [function.symbol for function in self.functions]

    def _read(self, number: int, line: str) -> None:
        if line.startswith("define "):
            self.functions.append(_read_header(number, line))
        elif alias := _ALIAS.match(line):
            self.aliases.append(alias[1].strip('"'))
        elif label := _LABEL.match(line):
            blocks = self.functions[-1].blocks
            if not blocks[-1].instructions:
                blocks.pop()  # The entry block has a name after all.
            blocks.append(BasicBlock(f"%{label[1]}"))
        elif parts := _INSTRUCTION.fullmatch(line):
            instruction = IrInstruction(number, parts[1] or "", parts[2], parts[3])
            self.functions[-1].blocks[-1].instructions.append(instruction)

    def add_call(self, line: int, probe: str, *arguments: int | str) -> None:
        """Call `probe` before `line`. Each argument, a number or typed operand, becomes 64 bits."""
        words = ", ".join(f"i64 {self._as_word(line, argument)}" for argument in arguments)
        self._added[line].append(f"  call void @{probe}({words})")
        if not any(f"void @{probe}(" in text for text in self._definitions):
            self._declarations.add(f"declare void @{probe}({', '.join(['i64'] * len(arguments))})")

    def add_value(self, line: int, instruction: str) -> str:
        """Compute a value before `line`, and return its name."""
        self._temporaries += 1
        self._added[line].append(f"  %pimfast.{self._temporaries} = {instruction}")
        return f"%pimfast.{self._temporaries}"

    def add_definitions(self, text: str) -> None:
        """Add IR, such as the functions that later calls name."""
        self._definitions.append(text)

    def add_text(self, text: str) -> str:
        """Add a C string, and return its address as a typed operand."""
        data, name = text.encode() + b"\0", f"@pimfast.text.{len(self._declarations)}"
        escaped = "".join(f"\\{byte:02X}" for byte in data)
        constant = f'private constant [{len(data)} x i8] c"{escaped}"'
        self._declarations.add(f'{name} = {constant}, section ".pimfast.text"')
        return f"[{len(data)} x i8]* {name}"

    def _as_word(self, line: int, argument: int | str) -> int | str:
        if isinstance(argument, int):
            return argument
        operand = leading_type(argument)
        cast = "zext" if operand.bits < 64 else "trunc" if operand.bits > 64 else "bitcast"
        cast = "ptrtoint" if operand.element == "ptr" else cast
        return self.add_value(line, f"{cast} {argument} to i64")

    def text(self) -> str:
        lines = (text for n, own in enumerate(self.lines) for text in (*self._added[n], own))
        declarations = sorted(self._declarations - set(self.lines))
        return "\n".join([*lines, *self._definitions, *declarations, ""])


def _join_continued(text: str) -> list[str]:
    """Put each `switch`, `invoke` and `landingpad` on one line."""
    return re.sub(r"\n(?: {4,}|  (?=\]))", " ", text).split("\n")


def _read_header(number: int, line: str) -> IrFunction:
    name = _CALLEE.search(line)
    assert name
    parameters = [value_of(part) for part in split_fields(line[name.end() :]) if part != "..."]
    # An entry block without a label takes the first number that no parameter has.
    entry = BasicBlock(f"%{sum(parameter[1:].isdigit() for parameter in parameters)}")
    return IrFunction(number, name[1][1:].strip('"'), parameters, [entry])
