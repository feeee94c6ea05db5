"""The modules of a host, linked by their symbols. A function is read when it is first called."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path

from pimfast._derive.ir_syntax import VOID, IrType, Operand, Reader, Symbols
from pimfast._derive.memory import UNWRITTEN, Blank, Cells, Contents, Place
from pimfast._derive.terms import ZERO, Term, constant, parts_of, unknown
from pimfast._io.llvm_ir import NAME, IrFunction, IrInstruction, Module

SourceLine = tuple[str, str]

_GLOBAL = re.compile(rf"(?m)^@({NAME}) = ([\w ()]*?)\b(global|constant|alias) (.*)")
_METADATA = re.compile(r"(?m)^!(\d+) = (.*)")
_ONE_OPERAND = ("fneg", "freeze")
CASTS = (
    *("bitcast", "ptrtoint", "inttoptr", "addrspacecast", "trunc", "zext", "sext"),
    *("fptrunc", "fpext", "sitofp", "uitofp", "fptosi", "fptoui"),
)
BINARY = (
    *("add", "sub", "mul", "udiv", "sdiv", "urem", "srem", "shl", "lshr", "ashr", "and", "or"),
    *("xor", "fadd", "fsub", "fmul", "fdiv", "frem"),
)


@dataclass(eq=False, slots=True)
class Instruction:
    line: int
    result: str
    opcode: str
    # The type of its result, or the one that it stores, allocates, compares or steps through.
    type: IrType = VOID
    operands: Sequence[Operand] = ()
    types: Sequence[IrType] = ()
    # The blocks that it leads to or, for a phi, comes from.
    labels: Sequence[str] = ()
    predicate: str = ""
    # For each argument of a call that is passed as a copy: its type.
    copied: Sequence[IrType | None] = ()


class Unit:
    """One compiled file. `is_own` says that it is the application's, and no stand-in for an SDK."""

    def __init__(self, text: str, program: "Program", *, is_own: bool) -> None:
        self.module, self.is_own, self._text = Module(text), is_own, text
        self.places: dict[str, Place] = {}
        self.symbols = Symbols(self.module.named_types, {}, partial(program.address_of, self))

    @cached_property
    def _metadata(self) -> dict[str, str]:
        return dict(_METADATA.findall(self._text))

    def source_of(self, line: int) -> SourceLine | None:
        """Return the file and the line in it that an instruction comes from."""

        def value(node: str, key: str) -> str:
            found = re.search(rf'\b{key}: (?:!?(\d+)|"([^"]*)")', self._metadata.get(node, ""))
            return found[1] or found[2] if found else ""

        location = re.search(r"!dbg !(\d+)", self.module.lines[line])
        if not location or value(location[1], "line") in ("", "0"):
            return None
        file = value(value(location[1], "scope"), "file")
        return str(Path(value(file, "directory"), value(file, "filename"))), value(
            location[1], "line"
        )


@dataclass(eq=False)
class Function:
    unit: Unit
    ir: IrFunction

    @cached_property
    def blocks(self) -> dict[str, list[Instruction]]:
        return {b.label: [*map(self._decoded, b.instructions)] for b in self.ir.blocks}

    @cached_property
    def callees(self) -> set["Function"]:
        """The functions that it calls by name, and that some file defines."""
        names = {own.callee for own in self.ir.instructions if own.is_call}
        places = (self.unit.symbols.address_of(name).detail for name in names)
        return {place.function for place in places if isinstance(place.function, Function)}

    @cached_property
    def n_own_calls(self) -> int:
        """In how many places it calls itself."""
        return sum(map(self.is_own_call, self.ir.instructions))

    def is_own_call(self, instruction: IrInstruction) -> bool:
        return instruction.is_call and instruction.callee == self.ir.symbol

    def _decoded(self, raw: IrInstruction) -> Instruction:
        reader, own = (
            Reader(raw.text, self.unit.symbols),
            Instruction(raw.line, raw.result, raw.opcode),
        )
        pairs: list[tuple[IrType, Operand]] = []
        match raw.opcode:
            case "call" | "invoke":
                _read_call(reader, own)
                own.labels = re.findall(rf"\bto label (%{NAME})", raw.text)
                return own
            case "alloca" | "load" | "getelementptr":
                own.type = reader.type()
                reader.skips(",")
                pairs = [*_typed_operands(reader)]
            case "store" | "select" | "extractvalue" | "insertvalue" | "ret" | "fneg" | "freeze":
                pairs = [*_typed_operands(reader)] if raw.text != "void" else []
                own.type = pairs[-1 if raw.opcode == "select" else 0][0] if pairs else VOID
            case "br" | "switch":
                own.labels = re.findall(rf"\blabel (%{NAME})", raw.text)
                pairs = [] if reader.next == "label" else [reader.typed()]
                cases = re.findall(r"i\d+ (-?\d+|true|false), label", raw.text.partition("[")[2])
                pairs += [(pairs[0][0], constant(int(case))) for case in cases]
            case "phi":
                own.type, own.labels = reader.type(), [label for _, label in raw.incoming()]
                while reader.skips("["):
                    pairs.append((own.type, reader.operand(own.type)))
                    reader.take(), reader.take(), reader.take(), reader.skips(",")
            case opcode if opcode in CASTS:
                pairs, own.type = [reader.typed()], reader.type()
            case opcode if opcode in (*BINARY, "icmp", "fcmp"):
                own.predicate = reader.take() if opcode not in BINARY else ""
                own.type, first = reader.typed()
                pairs = [(own.type, first), (own.type, reader.operand(own.type))]
        own.types, own.operands = [t for t, _ in pairs], [operand for _, operand in pairs]
        return own


def _typed_operands(reader: Reader) -> Iterable[tuple[IrType, Operand]]:
    while reader.next and not re.fullmatch(
        "align|!.*|monotonic|acquire|release|seq_cst", reader.next
    ):
        if reader.next.isdigit():
            yield VOID, constant(int(reader.take()))
            reader.skips(",")
        else:
            yield reader.typed()


def _read_call(reader: Reader, call: Instruction) -> None:
    call.type = reader.type()
    if reader.next == "asm":
        call.opcode = "asm"
        return
    operands, types, copied = [reader.operand(VOID)], list[IrType](), list[IrType | None]()
    reader.take()
    for _ in reader.items(")"):
        types.append(reader.type())
        copied.append(reader.attributes())
        operands.append(reader.operand(types[-1]))
    call.operands, call.types, call.copied = operands, types, copied


@dataclass
class Program:
    """`symbols` are those that all units see. One that none defines is a library's."""

    symbols: dict[str, Place] = field(default_factory=dict)
    # The functions that run before `main`.
    constructors: list[Place] = field(default_factory=list)
    # The symbols that stand for a number, and have no address.
    values: dict[str, Term] = field(default_factory=dict)
    _aliases: dict[str, Callable[[], Term]] = field(default_factory=dict)
    _own: list[Place] = field(default_factory=list)

    def add(self, text: str, *, is_own: bool = True) -> None:
        unit = Unit(text, self, is_own=is_own)
        for function in unit.module.functions:
            place = Place(function.symbol, function=Function(unit, function))
            self._define(unit, place, unit.module.lines[function.line].partition("@")[0])
        for quoted, linkage, kind, rest in _GLOBAL.findall(text):
            name = quoted.strip('"')
            if name == "llvm.global_ctors":
                symbols = re.findall(rf"@({NAME})", rest)
                self.constructors += [self.address_of(unit, s.strip('"')).detail for s in symbols]
            elif kind == "alias":
                self._aliases[name] = partial(
                    self.address_of, unit, rest.rpartition("@")[2].strip('"')
                )
            elif "extern" not in linkage:
                initialise = partial(_initial_contents, rest, unit.symbols)
                is_structure, is_constant = rest[0] in "%{", kind == "constant"
                place = Place(name, initialise, is_structure=is_structure, is_constant=is_constant)
                self._define(unit, place, linkage)

    def _define(self, unit: Unit, place: Place, linkage: str) -> None:
        if unit.is_own:
            self._own.append(place)
        is_local = re.search(r"\b(internal|private)\b", linkage)
        (unit.places if is_local else self.symbols).setdefault(place.name, place)

    def address_of(self, unit: Unit | None, name: str) -> Term:
        if name in self.values:
            return self.values[name]
        if unit and name in unit.places:
            return unit.places[name].address
        if name in self._aliases and name not in self.symbols:
            return self._aliases[name]()
        foreign = Place(name, lambda: Blank(unknown(f"the library's variable {name}")))
        return self.symbols.setdefault(name, foreign).address

    def main(self) -> Function | None:
        place = self.symbols.get("main")
        return place.function if place and isinstance(place.function, Function) else None

    def variables(self) -> list[Place]:
        """Return the application's global variables."""
        return [place for place in self._own if not (place.function or place.is_constant)]

    def exported(self) -> list[Function]:
        """Return the application's functions that other files may call."""
        functions = (place.function for place in self.symbols.values())
        return [own for own in functions if isinstance(own, Function) and own.unit.is_own]


def _initial_contents(text: str, symbols: Symbols) -> Contents:
    reader = Reader(text, symbols)
    own = reader.type()
    value = reader.constant(own)
    if value is ZERO or value.operator == "unknown":
        return Blank(value)
    parts = parts_of(value) if value.operator == "packed" else [(0, own.size, value)]
    return Cells({offset: (size, part) for offset, size, part in parts}, UNWRITTEN)
