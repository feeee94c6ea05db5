"""What the DPU compiler's strength reduction takes out of loops, after the IR is written."""

from collections.abc import Iterator

from pimfast._io.llvm_ir import IrFunction, IrInstruction, value_of
from pimfast._kernel.operations import constant_of


def reduced_additions(function: IrFunction) -> set[IrInstruction]:
    """Return the additions that need no instruction of their own."""
    places = {i.result: n for n, block in enumerate(function.blocks) for i in block.instructions}
    reduced: set[IrInstruction] = set()
    for header, block in enumerate(function.blocks):
        counters = list(_counters(function, block.instructions))
        for counter, _ in counters:
            # In `array[start + counter]`, the start goes into the array's address before the loop.
            reduced.update(
                user
                for user in function.users[counter.result]
                if user.opcode == "add"
                and function.only_feeds(user, "getelementptr")
                and all(places.get(n, -1) < header for n in user.operands if n != counter.result)
            )
        # Beside another counter, one that only ends the loop becomes a bound on that other.
        only_ending = [
            step
            for counter, step in counters
            if function.users[counter.result] == [step]
            and all(
                user is counter or user.opcode == "icmp" for user in function.users[step.result]
            )
        ]
        if len(only_ending) < len(counters):
            reduced.update(only_ending)
    return reduced


def _counters(
    function: IrFunction, header: list[IrInstruction]
) -> Iterator[tuple[IrInstruction, IrInstruction]]:
    """Yield each value that a loop moves on by a constant, with the addition that does so."""
    for phi in (instruction for instruction in header if instruction.opcode == "phi"):
        for step in function.users[phi.result]:
            is_step = step.opcode == "add" and constant_of(step.fields[1]) is not None
            if is_step and value_of(step.fields[0]) == phi.result and step.result in phi.operands:
                yield phi, step
