"""Turning IR into the scheduler's static table, and adding the probes whose log it replays."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, field

from pimfast._io.llvm_ir import BasicBlock, IrFunction, IrInstruction, Module, value_of
from pimfast._kernel import _native, operations
from pimfast._kernel._native import Action
from pimfast._kernel.cpu.target import CpuTarget
from pimfast._kernel.operations import constant_of, marked_extent, operation_of, source_name

# An action, a node type and an amount.
_TableAction = tuple[Action, int, int]

_FREE = (Action.COMPUTE, 0, 0)
_MAX_FOLDED_OPERANDS = 6
_CLASSES = {
    name: kind
    for kind, names in {
        "add": ("fadd", "fsub"),
        "multiply": ("fmul",),
        "fused_multiply_add": ("fma", "fmuladd"),
        "float_other": (
            *operations.CONVERSIONS,
            *operations.name_set(
                "fcmp fneg fabs copysign minnum maxnum fmin fmax floor ceil rint nearbyint"
            ),
        ),
        "shuffle": ("shufflevector", "insertelement", "extractelement"),
        "integer": operations.INTEGER,
        "integer_multiply": operations.MULTIPLICATIONS,
        "integer_divide": operations.DIVISIONS,
        "branch": operations.BRANCHES,
    }.items()
    for name in names
}
_ALLOCATORS = frozenset(
    (
        "malloc",
        "calloc",
        "aligned_alloc",
        "posix_memalign",
        "free",
        *tuple(f"operator {name}" for name in ("new", "new[]", "delete", "delete[]")),
    )
)


@dataclass
class BlockFacts:
    """What Python keeps of a block, to weigh by how often it ran."""

    function: str
    steps: list[str] = field(default_factory=list)  # The operation of each, for refusals.
    flops: int = 0
    integer_operations: int = 0
    library_calls: Counter[str] = field(default_factory=Counter)


class BlockTable:
    def __init__(self, modules: Sequence[Module], analysed: str, target: CpuTarget) -> None:
        self.blocks: list[_native.Block] = []
        self.facts: list[BlockFacts] = []
        # The operations that the program holds, by node type.
        self.types = ["load", "store"]
        self._target = target
        self._defined = {function.symbol for module in modules for function in module.functions}
        self._defined |= {alias for module in modules for alias in module.aliases}
        for module in modules:
            for function in module.functions:
                with marked_extent(module, function, analysed):
                    self._add_function(module, function)

    def _add_function(self, module: Module, function: IrFunction) -> None:
        names = [*function.parameters, *(i.result for i in function.instructions if i.result)]
        values = {name: number for number, name in enumerate([*names, ""], start=1)}
        numbers = {block.label: len(self.blocks) + n for n, block in enumerate(function.blocks)}
        for block in function.blocks:
            module.add_call(block.body[0].line, "pimfast_log", numbers[block.label])
            self.facts.append(BlockFacts(source_name(function.symbol)))
            steps = [
                _native.Step(*step, values[result], [values.get(name, 0) for name in operands])
                for step, result, operands in self._steps(module, function, block, values)
            ]
            frame_size = len(values) + 1 if block is function.blocks[0] else 0
            phis = _phis(block, values, numbers)
            self.blocks.append(_native.Block(frame_size, len(function.parameters), phis, steps))

    def _steps(
        self, module: Module, function: IrFunction, block: BasicBlock, values: Container[str]
    ) -> Iterator[tuple[_TableAction, str, list[str]]]:
        """Leave out what is free and used only in this block: its users take over its operands."""
        folded: dict[str, list[str]] = {}
        local = {instruction for instruction in block.body if not instruction.is_call}
        for instruction in block.body:
            step = self._translate(module, function, instruction)
            used = [name for name in instruction.operands if name in values]
            operands = list({name: None for own in used for name in folded.get(own, [own])})
            if step[0] == Action.CALL:  # Arguments go by position, so constants count.
                operands = [value_of(argument) for argument in instruction.fields]
            is_local = local.issuperset(function.users[instruction.result])
            if step == _FREE and is_local and len(operands) <= _MAX_FOLDED_OPERANDS:
                folded[instruction.result] = operands
                self.facts[-1].steps.pop()
            else:
                yield step, instruction.result, operands

    def _translate(
        self, module: Module, function: IrFunction, instruction: IrInstruction
    ) -> _TableAction:
        """Add an instruction's probes and facts."""
        operation, facts = operation_of(instruction), self.facts[-1]
        facts.steps.append(operation)
        if access := _access(instruction, operation):
            for operand in access[1]:
                module.add_call(instruction.line, "pimfast_log", operand)
            return access[0], 0, instruction.type.bytes
        if operation == "ret":
            return Action.RETURN, 0, 0
        if operation == "call":
            return self._translate_call(module, instruction)
        if _is_free(function, instruction, operation):
            return _FREE
        kind = facts.steps[-1] = _class_of(instruction, operation)
        facts.flops += operations.FLOPS.get(operation, 0) * instruction.type.lanes
        facts.integer_operations += kind.startswith("integer") * instruction.type.lanes
        nodes = -(-instruction.type.bytes // (self._target.vector_bytes or instruction.type.bytes))
        return self._priced(module, instruction, Action.COMPUTE, nodes)

    def _translate_call(self, module: Module, call: IrInstruction) -> _TableAction:
        facts, name = self.facts[-1], source_name(call.callee)
        if call.opcode == "call":
            module.add_call(call.line + 1, "pimfast_returned")
        if not name or call.callee in self._defined:
            facts.steps[-1] = "a library function behind a pointer"
            return Action.CALL, 0, 0
        facts.steps[-1] = "allocation" if name in _ALLOCATORS else name
        facts.library_calls[facts.steps[-1]] += 1
        return self._priced(module, call, Action.LIBRARY_CALL, 1)

    def _priced(
        self, module: Module, instruction: IrInstruction, action: Action, nodes: int
    ) -> _TableAction:
        name = self.facts[-1].steps[-1]
        if name not in self._target.operations:
            module.add_call(instruction.line, "pimfast_refuse")
            return Action.REFUSE, 0, 0
        if self._target.operations[name] is None:
            return action, 0, 0
        if name not in self.types:
            self.types.append(name)
        return action, self.types.index(name), nodes


def _phis(
    block: BasicBlock, values: dict[str, int], numbers: dict[str, int]
) -> dict[int, list[tuple[int, int]]]:
    moves = defaultdict(list)
    for phi in block.instructions:
        if phi.opcode == "phi":
            for source, label in phi.incoming():
                moves[numbers[label]].append((values[phi.result], values.get(source, 0)))
    return moves


def _access(instruction: IrInstruction, operation: str) -> tuple[Action, list[str]] | None:
    """Return the action of a memory access, with the operands that its probes log."""
    if operation in ("load", "store"):
        return Action.LOAD if operation == "load" else Action.STORE, instruction.fields[1:2]
    if operation in operations.COPIES:
        return Action.COPY, instruction.fields[:3]
    if operation == "memset":
        return Action.FILL, instruction.fields[:3:2]
    return None


def _is_free(function: IrFunction, instruction: IrInstruction, operation: str) -> bool:
    """Tell whether the operation needs no instruction of its own."""
    if operation == "getelementptr":  # An addressing mode takes one index.
        return sum(constant_of(index) is None for index in instruction.fields[2:]) <= 1
    if operation == "icmp":
        return function.only_feeds(instruction, "br")
    if operation == "br":
        return len(instruction.fields) == 1
    if operation in operations.CASTS:
        return not instruction.is_call
    return operation in operations.FREE


def _class_of(instruction: IrInstruction, operation: str) -> str:
    """Return the name under which a target gives the operation's cost."""
    element = instruction.type.element
    if operation in operations.FLOPS and element not in ("float", "double"):
        return f"{operation}.{element}"
    if operation in ("fdiv", "sqrt"):
        return "divide_single" if element == "float" else "divide_double"
    if operation in operations.DIVISIONS and (divisor := constant_of(instruction.fields[1])):
        return "integer" if divisor.bit_count() == 1 else "integer_multiply"
    if operation == "trunc":  # The rounding function: the cast of that name is free.
        return "float_other"
    return _CLASSES.get(operation, operation)
