"""Redirecting a kernel's plain accesses to MRAM, whose pointers start at 0 as on a DPU.

No process can have memory at address 0, so MRAM is mapped at `MRAM_WINDOW`. Everything else that
a kernel can point to lies above `MRAM_BYTES`, and so a pointer's value tells the two apart.
"""

import re

from pimfast._io.llvm_ir import NAME, IrFunction, IrInstruction, Module, split_operand

# As in the simulator's runtime/layout.h.
MRAM_WINDOW, MRAM_BYTES = 0x08000000, 64 << 20

_POINTER_PASSING = ("getelementptr", "bitcast", "phi", "select")
_IN_MRAM = re.compile(rf'(@{NAME}) = (?:external|.*section "[.\w]*pimfast\.mram")')
_DEFINITION = f"""
define internal i64 @pimfast.locate(i64 %at) alwaysinline {{
  %in_mram = icmp ult i64 %at, {MRAM_BYTES}
  %in_window = add i64 %at, {MRAM_WINDOW}
  %located = select i1 %in_mram, i64 %in_window, i64 %at
  ret i64 %located
}}
"""


class MramPointers:
    """The pointers of one function that cannot be shown to lead to WRAM or to the stack."""

    def __init__(self, module: Module, function: IrFunction) -> None:
        self._names = {found[1] for found in map(_IN_MRAM.match, module.lines) if found}
        self._names.update(function.parameters, map(_result_if_foreign, function.instructions))
        passing = [i for i in function.instructions if i.opcode in _POINTER_PASSING]
        while derived := {i.result for i in passing if self._derives(i)} - self._names:
            self._names |= derived

    def __contains__(self, operand: str) -> bool:
        names = re.findall(rf"[@%]{NAME}", operand)
        return "inttoptr" in operand or not self._names.isdisjoint(names)

    def _derives(self, instruction: IrInstruction) -> bool:
        sources = instruction.fields
        if instruction.opcode == "getelementptr":
            sources = sources[1:2]
        elif instruction.opcode == "select":
            sources = sources[1:]
        # MRAM's first byte is a fine base for a pointer.
        return any(source in self or re.search(r"\bnull\b", source) for source in sources)


def _result_if_foreign(instruction: IrInstruction) -> str:
    is_local = instruction.opcode in ("alloca", *_POINTER_PASSING)
    return "" if is_local or instruction.callee == "mem_alloc" else instruction.result


def redirect_accesses(module: Module) -> None:
    """Make each load, store and copy that may go to MRAM find it in its window."""
    module.add_definitions(_DEFINITION)
    for function in module.functions:
        in_mram = MramPointers(module, function)
        for access in function.instructions:
            for pointer in dict.fromkeys(_pointers_of(access)):
                if pointer in in_mram and module.lines[access.line]:
                    _redirect(module, access, pointer)


def _pointers_of(instruction: IrInstruction) -> list[str]:
    if instruction.opcode in ("load", "store"):
        return [instruction.fields[1]]
    if instruction.is_call and instruction.callee.startswith("llvm.mem"):
        return instruction.fields[: 1 if instruction.callee.startswith("llvm.memset") else 2]
    return []


def _redirect(module: Module, access: IrInstruction, pointer: str) -> None:
    kind, value = split_operand(pointer)
    address = module.add_value(access.line, f"ptrtoint {pointer} to i64")
    address = module.add_value(access.line, f"call i64 @pimfast.locate(i64 {address})")
    located = module.add_value(access.line, f"inttoptr i64 {address} to {kind}")
    # A store's pointer is its last operand, and the value that it stores may be the same.
    parts = module.lines[access.line].rsplit(f" {value},", -1 if access.is_call else 1)
    module.lines[access.line] = f" {located},".join(parts)
