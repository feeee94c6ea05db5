"""The least that a function's variables take of a DPU's stack."""

import re

from pimfast._io.llvm_ir import (
    IrFunction,
    IrInstruction,
    Module,
    leading_type,
    split_fields,
    value_of,
)

_POINTER_BYTES = 4


def frame_bytes(module: Module, function: IrFunction) -> int:
    """Size a function's stack frame. Variables whose lives do not overlap share their room."""
    variables = {
        instruction.result: _layout(module, instruction.fields[0])[0]
        for instruction in function.instructions
        if instruction.opcode == "alloca"
    }

    def marked(instructions: list[IrInstruction], mark: str) -> dict[str, int]:
        """Return the variables whose life starts or ends here. Older LLVMs add their size."""
        marks = [
            i for i in instructions if i.is_call and i.callee.startswith(f"llvm.lifetime.{mark}")
        ]
        names = [value_of(i.fields[-1]) for i in marks]
        return {
            name: variables.get(name) or (int(value_of(i.fields[0])) if i.fields[1:] else 0)
            for name, i in zip(names, marks, strict=True)
        }

    if not marked(function.instructions, "start"):  # As without optimisation.
        return sum(variables.values())
    last_blocks = [block for block in function.blocks if block.instructions[-1].opcode == "ret"]
    ended_last = marked([i for block in last_blocks for i in block.instructions], "end")
    begun_first = marked(function.blocks[0].instructions, "start") if function.blocks[1:] else {}
    throughout = {name: size for name, size in begun_first.items() if name in ended_last}
    most = 0
    for block in function.blocks:
        alive: dict[str, int] = {}
        for instruction in block.instructions:
            alive |= marked([instruction], "start")
            most = max(most, sum((alive | throughout).values()))
            for name in marked([instruction], "end"):
                alive.pop(name, None)
    return most


def _layout(module: Module, kind: str) -> tuple[int, int]:
    """Return the size and the alignment of an IR type."""
    kind = module.named_types.get(kind, kind)
    if array := re.fullmatch(r"[\[<](\d+) x (.*)[\]>]", kind):
        size, alignment = _layout(module, array[2])
        return int(array[1]) * size, alignment
    if record := re.fullmatch(r"(<?)\{(.*)\}>?", kind):
        end, widest = 0, 1
        for field in split_fields(record[2]):
            size, alignment = _layout(module, field)
            alignment = 1 if record[1] else alignment
            end, widest = end + -end % alignment + size, max(widest, alignment)
        return end + -end % widest, widest
    number = leading_type(kind)
    size = _POINTER_BYTES if number.element == "ptr" else number.bytes
    return size, size
