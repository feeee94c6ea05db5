"""In code for a 64-bit host: telling real 64-bit arithmetic from that on addresses and sizes."""

from pimfast._io.llvm_ir import IrFunction, IrInstruction
from pimfast._kernel.operations import name_set

# Operations whose low half needs only the low halves of their operands.
_MODULAR = name_set("add sub mul shl and or xor phi select zext sext ptrtoint")
_COUNTING = name_set("add phi zext sext ptrtoint")


def narrow_values(function: IrFunction) -> set[str]:
    """Return the results of which only the low 32 bits matter."""
    narrow = {i.result: i for i in function.instructions if i.opcode in _MODULAR}

    def takes_low_half(user: IrInstruction, value: IrInstruction) -> bool:
        if user.opcode == "icmp":
            return value.opcode in _COUNTING
        if user.is_call:
            return user.callee.startswith(("llvm.mem", "mem_alloc"))
        return user.opcode in ("getelementptr", "inttoptr", "trunc") or user.result in narrow

    while wide := [
        name
        for name, value in narrow.items()
        if not all(takes_low_half(user, value) for user in function.users[name])
    ]:
        for name in wide:
            del narrow[name]
    return set(narrow)
