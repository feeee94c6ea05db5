"""Adding to a kernel's optimised IR what a DPU checks, or does otherwise than the host."""

import re

from pimfast._io.llvm_ir import NAME, IrFunction, IrInstruction, Module, value_of
from pimfast._trace.upmem.compiler.frames import frame_bytes
from pimfast._trace.upmem.compiler.tools import BuildError

IRAM_SYMBOL_PREFIX = "pimfast.iram."

_CALL_FRAME_BYTES = 8  # The return address and the stack pointer.
_MAX_INLINE_STORES = 4
_WIDEST_STORE_BYTES = 8
_DMA_ALIGNMENT = 8
# What takes no room in IRAM, since the DPU folds it into a neighbour.
_FOLDED = {"phi", "alloca", "bitcast", "trunc", "zext", "sext", "icmp", "getelementptr", "br"}

_AGGREGATE = re.compile(
    rf"  %{NAME} = alloca [\[%]|@{NAME} = (?!private|external)[\w ]*(global|constant) [\[%{{<]"
)

_DEFINITIONS = """
@pimfast_stack_left = external dso_local global i32
declare void @pimfast_misaligned(i64, i64, i64) cold noreturn nounwind
declare void @pimfast_stack_overflow(i64) cold noreturn nounwind

define internal void @pimfast.check_alignment(i64 %at, i64 %bytes, i64 %function) alwaysinline {
  %mask = sub i64 %bytes, 1
  %low_bits = and i64 %at, %mask
  %is_aligned = icmp eq i64 %low_bits, 0
  br i1 %is_aligned, label %aligned, label %fault
fault:
  call void @pimfast_misaligned(i64 %at, i64 %bytes, i64 %function)
  unreachable
aligned:
  ret void
}

define internal void @pimfast.take_stack(i64 %bytes, i64 %function) alwaysinline {
  %taken = trunc i64 %bytes to i32
  %before = load i32, i32* @pimfast_stack_left
  %left = sub i32 %before, %taken
  store i32 %left, i32* @pimfast_stack_left
  %fits = icmp sge i32 %left, 0
  br i1 %fits, label %room, label %fault
fault:
  call void @pimfast_stack_overflow(i64 %function)
  unreachable
room:
  ret void
}

define internal void @pimfast.return_stack(i64 %bytes) alwaysinline {
  %returned = trunc i64 %bytes to i32
  %before = load i32, i32* @pimfast_stack_left
  %left = add i32 %before, %returned
  store i32 %left, i32* @pimfast_stack_left
  ret void
}
"""


def add_checks(module: Module, source: str) -> None:
    module.add_definitions(_DEFINITIONS)
    defined = {function.symbol for function in module.functions}
    for function in module.functions:
        name = module.add_text(function.symbol)
        _refuse_dynamic_stack(function, source)
        _account_for_stack(module, function, name, defined)
        for instruction in function.instructions:
            if instruction.opcode in ("load", "store"):
                _check_alignment(module, instruction, name)
            elif _is_intrinsic(instruction, "memcpy") and inlined_stores(instruction) is None:
                # The host's compiler would expand more sizes, and not forwards.
                module.add_call(instruction.line, "pimfast_copy_forwards", *instruction.fields[:3])
                module.lines[instruction.line] = ""
        size = f".set \\22{IRAM_SYMBOL_PREFIX}{function.symbol}\\22, {_iram_estimate(function)}"
        module.add_definitions(f'module asm "{size}"')
    module.lines = [_as_on_a_dpu(line) for line in module.lines]


def inlined_stores(call: IrInstruction) -> int | None:
    """Return the stores that the DPU's compiler makes of a memcpy or memset, or None for a call."""
    length = value_of(call.fields[2])
    width = min([_WIDEST_STORE_BYTES, *map(int, re.findall(r" align (\d+)", call.text) or "1")])
    stores = -(-int(length) // width) if length.isdigit() else None
    return stores if stores is not None and stores <= _MAX_INLINE_STORES else None


def _is_intrinsic(instruction: IrInstruction, name: str) -> bool:
    return instruction.is_call and instruction.callee.startswith(f"llvm.{name}")


def _check_alignment(module: Module, access: IrInstruction, function_name: str) -> None:
    """Add the check that an access is aligned."""
    # Where the compiler knows of less alignment than the size, a DPU goes byte by byte.
    claimed = int(value_of(access.fields[-1]))
    needed = min(
        claimed, 4 if access.type.element == "ptr" else access.type.bits // 8, _WIDEST_STORE_BYTES
    )
    if needed > 1 and needed.bit_count() == 1:
        module.add_call(
            access.line, "pimfast.check_alignment", access.fields[1], needed, function_name
        )


def _refuse_dynamic_stack(function: IrFunction, source: str) -> None:
    for instruction in function.instructions:
        if instruction.opcode == "alloca" and value_of(instruction.fields[1]).startswith("%"):
            raise BuildError(
                f"{source}: error: {function.symbol} has an array of variable length, which the "
                "DPU's compiler refuses; give it a constant length, or use mem_alloc"
            )


def _account_for_stack(module: Module, function: IrFunction, name: str, defined: set[str]) -> None:
    """Count what a DPU's frame must hold. Spilled registers are left out, so it is a minimum."""
    size = frame_bytes(module, function)
    if any(call.is_call and call.callee in defined for call in function.instructions):
        size += _CALL_FRAME_BYTES
    if size == 0:
        return
    start = next(i for i in function.blocks[0].body if i.opcode != "alloca")
    module.add_call(start.line, "pimfast.take_stack", size, name)
    for instruction in function.instructions:
        if instruction.opcode == "ret":
            module.add_call(instruction.line, "pimfast.return_stack", size)


def _iram_estimate(function: IrFunction) -> int:
    return sum(
        i.opcode not in _FOLDED
        and not _is_intrinsic(i, "lifetime")
        and not re.search(r"<\d+ x ", i.text)
        for i in function.instructions
    )


def _as_on_a_dpu(line: str) -> str:
    # A DPU counts 32 leading or trailing zeros in 0.
    line = re.sub(r"(@llvm\.ct[lt]z\.\w+\(.*, i1 )true\)", r"\1false)", line)
    # DMA drops the low bits of an address. Whether an array lacks them must not be down to luck.
    if _AGGREGATE.match(line):
        return re.sub(r", align [124]\b", f", align {_DMA_ALIGNMENT}", line)
    return line
