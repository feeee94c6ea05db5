"""The issue slots that each IR instruction takes on a DPU, and the probes that count them."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from enum import IntEnum

from pimfast._io.llvm_ir import (
    BasicBlock,
    IrFunction,
    IrInstruction,
    Module,
    leading_type,
    value_of,
)
from pimfast._kernel import operations
from pimfast._kernel.operations import constant_of, marked_extent, operation_of, source_name
from pimfast._kernel.toolchain import SCALAR_FLAGS
from pimfast._kernel.upmem.loops import reduced_additions
from pimfast._kernel.upmem.widths import narrow_values
from pimfast._trace.upmem.compiler.built_ins import INSTRUCTION_PREFIX
from pimfast._trace.upmem.compiler.checks import inlined_stores
from pimfast._trace.upmem.compiler.mram import MRAM_BYTES, MramPointers

# Where code is optimised for the host, these keep it near the DPU's: no vectors, and loop counters
# of 32 bits.
HOST_FLAGS = (*SCALAR_FLAGS, "-mllvm", "-indvars-widen-indvars=false")

# Products follow PerformMULCombine in upmem/llvm-project's DPUTargetLowering.cpp.
_MAX_SHIFTS_AND_ADDS = 6
_SLOTS_OF_16_BIT_PRODUCT = 7  # Four byte products and three additions.
_SLOTS_TO_ENCODE_A_DMA_SIZE = 2  # A constant one is part of the instruction.
_TWO_SLOTS = operations.name_set("select smin smax umin umax abs")
_SHIFTS = operations.name_set("shl lshr ashr fshl fshr")


# The probe's counters are added to in line, which keeps a counted kernel near its native speed.
_DEFINITIONS = f"""
@pimfast_counters = external dso_local global [10 x i64]
declare void @pimfast_access_mram(i64, i64, i64) cold nounwind

define internal void @pimfast.count(i64 %tally, i64 %amount) alwaysinline {{
  %counter = getelementptr [10 x i64], [10 x i64]* @pimfast_counters, i64 0, i64 %tally
  %before = load i64, i64* %counter
  %after = add i64 %before, %amount
  store i64 %after, i64* %counter
  ret void
}}

define internal void @pimfast.access(i64 %at, i64 %bytes, i64 %is_store) alwaysinline {{
  %in_mram = icmp ult i64 %at, {MRAM_BYTES}
  br i1 %in_mram, label %transfer, label %done
transfer:
  call void @pimfast_access_mram(i64 %at, i64 %bytes, i64 %is_store)
  br label %done
done:
  ret void
}}
"""


class Tally(IntEnum):
    """As in probes/log_format.h. Those before FLOPS count issue slots."""

    INTEGER = 0
    WRAM_ACCESS = 1
    CONTROL = 2
    MULTIPLICATION = 3
    DIVISION = 4
    FLOATING_POINT = 5
    RUNTIME = 6
    FLOPS = 7
    CALLS = 8


# After the tallies, the probe counts returns. A call without one went to code that has no cost.
_RETURNS = len(Tally)


# What an instruction costs: how many times which of the target's operations, and in which tally.
Charge = tuple[Tally, str, int]


def instrument(module: Module, costs: Mapping[str, int], analysed: str | None) -> None:
    module.add_definitions(_DEFINITIONS)
    defined = {function.symbol for function in module.functions}
    for function in module.functions:
        if function.symbol.startswith(INSTRUCTION_PREFIX):
            continue
        with marked_extent(module, function, analysed):
            counter = _SlotCounter(module, function, costs, defined)
            for block in function.blocks:
                counter.count(block)


class _SlotCounter:
    def __init__(
        self, module: Module, function: IrFunction, costs: Mapping[str, int], defined: set[str]
    ) -> None:
        self._module, self._function, self._costs, self._defined = module, function, costs, defined
        self._narrow = narrow_values(function) if module.has_wide_pointers else set()
        self._in_mram = MramPointers(module, function)
        self._reduced = reduced_additions(function)
        self._producers = {i.result: i for i in function.instructions if i.result}
        self._block_of = {i: block for block in function.blocks for i in block.instructions}
        self._places = {block.label: place for place, block in enumerate(function.blocks)}

    def count(self, block: BasicBlock) -> None:
        """Add up the slots, and report them before each call, which may wait, and at the end."""
        due: Counter[Tally] = Counter()
        for instruction in block.body:
            operation = operation_of(instruction)
            due[Tally.FLOPS] += operations.FLOPS.get(operation, 0) * instruction.type.lanes
            missing = ""
            for tally, name, times in self._charges(block, instruction, operation):
                missing = missing if name in self._costs else name
                due[tally] += self._costs.get(name, 0) * times
            if operation == "call" or instruction is block.instructions[-1]:
                for tally, amount in due.items():
                    if amount:
                        self._module.add_call(instruction.line, "pimfast.count", int(tally), amount)
                due.clear()
            if operation == "ret":
                self._module.add_call(instruction.line, "pimfast.count", _RETURNS, 1)
            if missing:
                self._guard(instruction.line, instruction.line, missing)
            elif operation == "call" and self._may_be_foreign(instruction):
                name = _callee_name(instruction) or "a library function behind a pointer"
                self._guard(instruction.line, instruction.line + 1, name)

    def _may_be_foreign(self, call: IrInstruction) -> bool:
        known = call.callee in self._defined or _callee_name(call) in self._costs
        return not known and call.opcode == "call"

    def _guard(self, before: int, after: int, operation: str) -> None:
        """Refuse the operation unless counted code runs between the two lines."""
        refusal = self._module.add_text(f"{source_name(self._function.symbol)}\n{operation}")
        self._module.add_call(before, "pimfast_calling")
        self._module.add_call(after, "pimfast_called", refusal)

    def _charges(
        self, block: BasicBlock, instruction: IrInstruction, operation: str
    ) -> Iterator[Charge]:
        if operation in ("load", "store"):
            self._watch(instruction, instruction.fields[1], instruction.type.bytes, operation)
            yield Tally.WRAM_ACCESS, operation, -(-instruction.type.bytes // 8)
        elif operation in operations.COPIES or operation == "memset":
            yield from self._copy(instruction, operation == "memset")
        elif operation in operations.BRANCHES:
            yield from self._branch(block, instruction)
        elif operation == "ret":
            yield Tally.CONTROL, "return", 1
        elif operation == "call" and instruction.callee.startswith(INSTRUCTION_PREFIX):
            is_product = instruction.callee.startswith(f"{INSTRUCTION_PREFIX}mul")
            yield Tally.MULTIPLICATION if is_product else Tally.INTEGER, "integer", 1
        elif operation == "call":
            name = _callee_name(instruction)
            in_library = name in self._costs and instruction.callee not in self._defined
            yield (Tally.RUNTIME, name, 1) if in_library else (Tally.CONTROL, "call", 1)
            if name in ("mram_read", "mram_write") and constant_of(instruction.fields[2]) is None:
                yield Tally.RUNTIME, "integer", _SLOTS_TO_ENCODE_A_DMA_SIZE
        elif operation in operations.MULTIPLICATIONS:
            yield from self._multiplication(instruction)
        elif operation in operations.DIVISIONS:
            yield from self._division(instruction)
        elif operation in operations.CASTS and not instruction.is_call:
            yield Tally.INTEGER, "integer", self._needs_extension(instruction)
        elif operation in operations.INTEGER or operation in ("fneg", "fabs"):
            yield Tally.INTEGER, "integer", self._integer_slots(instruction, operation)
        elif operation not in operations.FREE:
            yield Tally.FLOATING_POINT, _routine(instruction, operation), instruction.type.lanes

    def _watch(self, access: IrInstruction, pointer: str, length: int | str, kind: str) -> None:
        if pointer in self._in_mram:
            is_store = int(kind == "store")
            self._module.add_call(access.line, "pimfast.access", pointer, length, is_store)

    def _copy(self, call: IrInstruction, is_fill: bool) -> Iterator[Charge]:
        destination, source, length = call.fields[:3]
        if not is_fill:
            self._watch(call, source, length, "load")
        self._watch(call, destination, length, "store")
        if (stores := inlined_stores(call)) is not None:
            yield Tally.WRAM_ACCESS, "load", 0 if is_fill else stores
            yield Tally.WRAM_ACCESS, "store", stores
            return
        loop = "memset_word" if is_fill else "memcpy_word"
        self._module.add_call(call.line, "pimfast_move", length, self._costs.get(loop, 0))
        yield Tally.WRAM_ACCESS, loop, 1

    def _branch(self, block: BasicBlock, branch: IrInstruction) -> Iterator[Charge]:
        here = self._places[block.label]
        targets = [self._places[name] for name in branch.operands if name in self._places]
        if branch.opcode != "br":
            yield Tally.CONTROL, "branch", len(targets).bit_length()
        elif targets != [here + 1]:
            yield Tally.CONTROL, "branch", 1
        if here in targets and _only_reads(block):
            yield Tally.CONTROL, "busy_wait", 1
        test = self._producers.get(value_of(branch.fields[0]))
        if (
            min(targets) <= here
            and test
            and test.opcode == "icmp"
            and test.text.startswith(("eq ", "ne "))
        ):
            yield Tally.CONTROL, "open_loop", constant_of(test.fields[1]) is None

    def _words(self, instruction: IrInstruction) -> int:
        """Return the 32-bit words that the instruction works on."""
        kind = instruction.type
        values = instruction.operands if instruction.opcode == "icmp" else [instruction.result]
        if kind.element == "ptr" or self._narrow.issuperset(values):
            return kind.lanes
        return -(-kind.bits // 32) * kind.lanes

    def _integer_slots(self, instruction: IrInstruction, operation: str) -> int:
        only_feeds, words = self._function.only_feeds, self._words(instruction)
        if instruction in self._reduced:
            return 0
        if operation == "getelementptr":  # One shift-and-add an index; accesses take an offset.
            indices = sum(constant_of(index) is None for index in instruction.fields[2:])
            return indices or not only_feeds(instruction, "load", "store", "bitcast", operation)
        if operation == "icmp":  # A branch compares one word itself.
            return words - only_feeds(instruction, "br", "select")
        if operation == "shl" and words == 1:
            return not only_feeds(instruction, "add", "sub")
        if operation in _SHIFTS:
            return 2 * words - 1
        return words + (operation in _TWO_SLOTS)

    def _needs_extension(self, cast: IrInstruction) -> bool:
        if cast.opcode not in ("zext", "sext") or cast.type.bits == 1:
            return False
        if cast.type.bits >= 32 and cast.result in self._narrow:
            return False
        source = self._producers.get(value_of(cast.fields[0].rpartition(" to ")[0]))
        return source is None or source.opcode != "load"  # Loads extend.

    def _multiplication(self, product: IrInstruction) -> Iterator[Charge]:
        words, factor = self._words(product), constant_of(product.fields[1])
        bits = max(map(self._known_bits, _both(product), [product] * 2))
        if factor and (terms := _shifts_and_adds(factor)) <= _MAX_SHIFTS_AND_ADDS:
            yield Tally.MULTIPLICATION, "integer", terms * (1 if words == 1 else 5)
        elif words > 1:
            yield Tally.MULTIPLICATION, "multiply_64", 1
        elif bits <= 16:
            if bits > 8:
                others = (_SLOTS_OF_16_BIT_PRODUCT - 1) * self._costs.get("integer", 0)
                self._module.add_call(product.line, "pimfast_multiply_16", *_both(product), others)
            yield Tally.MULTIPLICATION, "integer", 1
        else:
            step = self._costs.get("multiply_32_step", 0)
            self._module.add_call(product.line, "pimfast_multiply", *_both(product), step)
            yield Tally.MULTIPLICATION, "multiply_32", 1

    def _known_bits(self, operand: str, user: IrInstruction) -> int:
        """Return a factor's width as the DPU's compiler sees it, one block at a time.

        It knows that of a load, an argument or another block's value, not that of a fresh result.
        """
        name, bits = value_of(operand), leading_type(operand).bits
        source = self._producers.get(name)
        if source and source.opcode in ("zext", "sext"):
            if self._block_of[source] is not self._block_of[user]:
                return source.type.bits
            name, bits = source.operands[0], source.type.bits
            source = self._producers.get(name)
        is_known = name in self._function.parameters or (
            source is not None and source.opcode == "load"
        )
        return bits if is_known else 32

    def _division(self, quotient: IrInstruction) -> Iterator[Charge]:
        divisor, bits = constant_of(quotient.fields[1]), quotient.type.bits
        if divisor and divisor.bit_count() == 1:
            yield Tally.DIVISION, "integer", 3 * self._words(quotient)
        elif quotient.type.lanes > 1 or bits > 64:
            yield Tally.DIVISION, f"{quotient.opcode} of vectors or 128 bits", 1
        else:
            routine = "divide_64" if bits > 32 else "divide_32"
            sign = 1 << bits - 1 if quotient.opcode[0] == "s" else 0
            step = self._costs.get(f"{routine}_step", 0)
            self._module.add_call(quotient.line, "pimfast_divide", *_both(quotient), sign, step)
            yield Tally.DIVISION, routine, 1


def _shifts_and_adds(factor: int) -> int:
    """Return the instructions of a product with a constant. Three ones in a row cost two."""
    runs = re.findall("1+", f"{abs(factor) & ~1:b}")
    return sum(min(len(run), 2) for run in runs) + (factor < 0)


def _callee_name(call: IrInstruction) -> str:
    """Return the SDK's name of a callee, without the prefix of the simulator's headers."""
    return source_name(call.callee).removeprefix("pimfast_")


def _both(binary: IrInstruction) -> list[str]:
    """Return both operands with their type, which the IR may give only once."""
    first, second = binary.fields[:2]
    has_type = leading_type(second).element != "ptr"
    return [first, second if has_type else f"{binary.type.element} {second}"]


def _only_reads(block: BasicBlock) -> bool:
    """Tell whether a block only reads, so that only another tasklet can end a loop of it."""
    return not any(i.is_call or i.opcode in ("phi", "store") for i in block.instructions)


def _routine(instruction: IrInstruction, operation: str) -> str:
    if operation in operations.CONVERSIONS:
        return "float_convert"
    if operation == "fcmp":
        return "float_compare"
    if operation in operations.FLOPS:
        return f"{operation}.{instruction.type.element}"
    return operation
