"""Names for what an instruction does, common to all targets."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from pimfast._errors import option
from pimfast._io.llvm_ir import IrFunction, IrInstruction, Module
from pimfast._kernel._native import demangle


def name_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


FREE = name_set(
    "phi alloca bitcast addrspacecast freeze extractvalue insertvalue landingpad unreachable "
    "lifetime dbg assume experimental sideeffect expect objectsize invariant launder strip "
    "prefetch va_start va_end va_copy stacksave stackrestore threadlocal eh compiler_barrier"
)
CASTS = name_set("zext sext trunc ptrtoint inttoptr")
INTEGER = name_set(
    "add sub and or xor shl lshr ashr icmp select getelementptr abs smin smax umin umax ctpop ctlz "
    "cttz bswap bitreverse fshl fshr sadd uadd ssub usub scmp ucmp"
)
MULTIPLICATIONS = name_set("mul smul umul")
DIVISIONS = name_set("sdiv udiv srem urem")
BRANCHES = name_set("br switch indirectbr")
FLOPS = {"fadd": 1, "fsub": 1, "fmul": 1, "fdiv": 1, "sqrt": 1, "fma": 2, "fmuladd": 2}
CONVERSIONS = name_set("sitofp uitofp fptosi fptoui fpext fptrunc")
COPIES = frozenset(("memcpy", "memmove"))

_LIBRARY_FORMS = {form: name for name in (*COPIES, "memset") for form in (name, f"__{name}_chk")}


def operation_of(instruction: IrInstruction) -> str:
    """Return the opcode, or an intrinsic's name, or `call` for a call of any other function."""
    if not instruction.is_call:
        return instruction.opcode
    if instruction.callee == "asm":
        return "compiler_barrier" if re.search(r'asm [\w ]*""', instruction.text) else "asm"
    if instruction.callee.startswith("llvm."):
        words = instruction.callee.replace("vector.reduce.", "").split(".")
        return ".".join(words[1:-1]) if words[1] in ("x86", "aarch64", "masked") else words[1]
    return _LIBRARY_FORMS.get(instruction.callee, "call")


def source_name(symbol: str) -> str:
    """Return a function's qualified name, without return type, parameters or template arguments."""
    name = demangle(symbol).replace("(anonymous namespace)::", "")
    while (shorter := re.sub(r"<[^<>]*>|(?<!operator)\([^()]*\)|\[abi:\w+\]", "", name)) != name:
        name = shorter
    name = re.sub(r"( (const|volatile|&+))+$", "", name)
    head, operator, tail = name.partition("operator")
    return head.rpartition(" ")[2] + operator + tail


def is_named(symbol: str, name: str) -> bool:
    return symbol == name or f"::{source_name(symbol)}".endswith(f"::{name}")


@contextmanager
def marked_extent(module: Module, function: IrFunction, analysed: str | None) -> Iterator[None]:
    """Mark the entry and the returns of the analysed function, around the block's probes."""
    marked = analysed is not None and is_named(function.symbol, analysed)
    if marked:
        module.add_call(function.blocks[0].body[0].line, "pimfast_call_begins")
    yield
    for instruction in function.instructions:
        if marked and instruction.opcode == "ret":
            module.add_call(instruction.line, "pimfast_call_ends")


def constant_of(operand: str) -> int | None:
    """Return an integer operand's value, or that of a vector's last lane, if it is a constant."""
    match = re.search(r"(?:^| )(-?\d+)>?$", re.sub(r"\bsplat \((.*)\)$", r"<\1>", operand))
    return int(match[1]) if match else None


def refusal(function: str, operation: str, target: str) -> str:
    return (
        f"{function} uses {operation}, which has no cost on {target}; move it out of the analysed "
        f"function, add its source to the files, or state its cost with "
        + option("costs", f"--cost '{operation}=N'")
    )
