"""Running a host's IR on terms."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial

from pimfast._derive.algebra import add, assuming, both, choose, decided, negation, truth_of
from pimfast._derive.arithmetic import Arithmetic
from pimfast._derive.chains import Chain, chained_parameters
from pimfast._derive.events import Findings
from pimfast._derive.flow import Flow, Region
from pimfast._derive.ir_syntax import IrType, Operand, offset_in
from pimfast._derive.loops import Context, Exit, LoopRun
from pimfast._derive.memory import UNWRITTEN, Blank, Place, as_cells, part_of, targets_of
from pimfast._derive.program import BINARY, CASTS, Function, Instruction, Program, SourceLine
from pimfast._derive.recursion import Recursions
from pimfast._derive.samples import Samples
from pimfast._derive.state import State, joined
from pimfast._derive.terms import TRUE, UNDEFINED, ZERO, Term, constant, packed, unknown
from pimfast._derive.trees import OwnCall, Return, run_level
from pimfast._io.work import check_work

_RETURN = ""
_EXITS = ("exit", "_exit", "_Exit", "quick_exit")
_FAILURES = re.compile(
    r"abort|errx?|__assert\w*|__cxa_(re)?throw|_ZSt\d+(__throw_|terminate)\w*|llvm.trap"
)
_COMPILERS_NAMES = re.compile(r"\d+|retval|(\w+\.)?tmp|arrayidx|call|add\.ptr|this|__\w+")


@dataclass(eq=False)
class Frame:
    function: Function
    flow: Flow
    registers: dict[str, Term]
    # The length of the path on entry, and whether any sample got here.
    depth: int
    is_sampled: bool
    own_call: OwnCall | None = None
    # The place of each phi, and of the result.
    slots: dict[str, Place] = field(default_factory=lambda: defaultdict(lambda: Place("")))
    own_places: list[Place] = field(default_factory=list)
    dead: dict[str, set[Place]] = field(default_factory=dict)
    line: int = 0


@dataclass
class Invocation:
    """A call of a function that no file of the host defines."""

    name: str
    arguments: Sequence[Term]
    instruction: Instruction
    # The function replaces this if it branches, and sets it to None if it does not return.
    state: State | None


class Execution:
    """One run of a program. `library` stands in for the functions that it does not define.

    `unrolls` is as for `Recursions`.
    """

    def __init__(
        self,
        program: Program,
        samples: Samples,
        findings: Findings,
        library: Callable[[Invocation], Term],
        *,
        unrolls: bool,
    ) -> None:
        self.program, self.samples, self.findings = program, samples, findings
        self.arithmetic = Arithmetic(samples, self.findings.overflows)
        self.context = Context(self.findings, samples, self.arithmetic)
        self._library = library
        self._flows: dict[Function, Flow | None] = {}
        self._stack: list[Frame] = []
        self._recursions = Recursions(self.context, self._flow_of, unrolls=unrolls)
        self._without_calls = set[Function]()

    def source_lines(self) -> list[tuple[SourceLine, str]]:
        """Return the line and the function of the present call and its callers in the host."""
        return [
            (line, frame.function.ir.symbol)
            for frame in reversed(self._stack)
            if frame.function.unit.is_own and (line := frame.function.unit.source_of(frame.line))
        ]

    def reject(self, state: State, *tests: Term) -> None:
        """Record that the program fails where these tests hold too."""
        self.findings.rejections.append(path := (*state.path, *tests))
        if state.writes is None and all(map(self.samples.knows, path)):
            self.samples.accepted &= self.samples.values(both(*path)) != 1

    def call(self, function: Function, arguments: Sequence[Term], state: State) -> Return:
        """Run a function. Return its result and the state after it, or None if it never returns."""
        earlier = [frame for frame in self._stack if frame.function is function]
        own_call = earlier[-1].own_call if earlier and earlier[-1] is self._stack[-1] else None
        if own_call and (answer := own_call(arguments, state)):
            return answer
        is_sampled = not earlier or bool(self.samples.on(state.path).any())
        if earlier:
            are_sampled = [*(frame.is_sampled for frame in earlier), is_sampled]
            tests = state.path[earlier[-1].depth :]
            if cause := self._recursions.obstacle(function, are_sampled, tests):
                return self.give_up_on(function, arguments, state, cause), state
            if self._recursions.is_beyond_reach(function, are_sampled):
                self.findings.dead_ends.append(state.path)
                return UNDEFINED, None
        flow, depth = self._flow_of(function), len(state.path)

        def frame_for(values: Sequence[Term], own_call: OwnCall | None = None) -> Frame:
            registers = dict(zip(function.ir.parameters, values, strict=False))
            return Frame(function, flow, registers, depth, is_sampled, own_call)

        def run(values: Sequence[Term], start: State, own_call: OwnCall | None = None) -> Return:
            return self._run_function(frame_for(values, own_call), start)

        if not function.n_own_calls:
            return run(arguments, state)

        def as_chain(start: State) -> Return:
            parameters = chained_parameters(function, flow)
            return Chain(self.context, run, parameters).run(arguments, start)

        def downward(start: State) -> Return:
            if not self._recursions.runs_by_levels(function):
                return run(arguments, start)
            descend = partial(self._descend, frame_for(arguments))
            return run_level(self.context, start, partial(run, arguments), descend)

        if earlier:
            return downward(state)
        return self._recursions.follow(function, state, downward, as_chain)

    def _descend(self, caller: Frame, arguments: Sequence[Term], state: State) -> None:
        with self._inside(caller):
            self.call(caller.function, arguments, state)

    @contextmanager
    def _inside(self, frame: Frame) -> Iterator[None]:
        self._stack.append(frame)
        try:
            yield
        finally:
            self._stack.pop()

    def _run_function(self, frame: Frame, state: State) -> Return:
        with self._inside(frame):
            exits, _ = self._run(frame, frame.flow.body, state)
        if not exits:
            return UNDEFINED, None
        after = joined([own for _, own in exits])
        result = after.contents(frame.slots[_RETURN]).read(ZERO, 1)
        for place in (*frame.own_places, *frame.slots.values()):
            after.memory.pop(place, None)
        return result, after

    def give_up_on(
        self, function: Function, arguments: Sequence[Term], state: State, cause: str
    ) -> Term:
        """Skip a call. Whatever it may write is no longer known."""
        if not self.context.is_looking and self.may_make_calls(function):
            self.findings.doubts.append(f"{function.ir.symbol} makes SDK calls under {cause}")
        for pointer in arguments:
            state.forget_all(pointer, cause)
        return unknown(cause)

    def may_make_calls(self, function: Function) -> bool:
        seen, waiting = {function}, [function]
        while waiting:
            if not (own := waiting.pop()).unit.is_own:
                return True
            waiting += (new := own.callees - seen - self._without_calls)
            seen |= new
        self._without_calls |= seen
        return False

    def _flow_of(self, function: Function) -> Flow:
        if not (flow := self._flows.get(function)):
            self._flows[function] = None
            is_main = function.ir.symbol == "main"
            flow = self._flows[function] = Flow(function.blocks, self._fails, is_main=is_main)
        return flow

    def _fails(self, own: Instruction) -> bool:
        """Tell whether an instruction surely ends the program with an error."""
        callee = own.operands[0] if own.opcode in ("call", "invoke") else ""
        if isinstance(callee, str) or callee.operator != "address":
            return False
        name, function = callee.detail.name, callee.detail.function
        if isinstance(function, Function):
            is_short = len(function.ir.blocks) < 8 and self._flows.get(function, True) is not None
            is_likely = is_short and function.ir.instructions[-1].opcode == "unreachable"
            return is_likely and (flow := self._flow_of(function)).body.entry in flow.doomed
        if name in _EXITS:
            return isinstance(status := own.operands[1], Term) and status is not ZERO
        return bool(_FAILURES.fullmatch(name))

    def _run(self, frame: Frame, region: Region, state: State) -> tuple[list[Exit], list[State]]:
        """Run a function's or a loop's blocks once. Return what leaves, and what goes round."""
        waiting: dict[str, list[State]] = {region.entry: [state]}
        exits, latches = list[Exit](), list[State]()
        for label in region.blocks:
            if label not in waiting:
                continue
            state, loop = joined(waiting.pop(label)), frame.flow.loops.get(label)
            if loop and loop is not region:
                run_body = partial(self._run, frame, loop)
                onward = LoopRun(
                    self.context,
                    run_body,
                    state,
                    self._stored_in(frame, loop),
                    self._dead_at(frame, label),
                ).exits(seems_single=self._seems_single(frame, label, state))
            else:
                onward = self._run_block(frame, label, state)
            for target, own in onward:
                if target == region.entry:
                    latches.append(own)
                elif target in region.blocks:
                    waiting.setdefault(target, []).append(own)
                else:
                    exits.append((target, own))
        return exits, latches

    def _seems_single(self, frame: Frame, header: str, state: State) -> bool:
        """Tell whether a loop begins with a test such as `0 < 1`, as one over repetitions may."""
        instructions = frame.function.blocks[header]
        tests = [own for own in instructions if own.predicate.endswith("lt")]
        if not tests or any(
            own.opcode in ("call", "invoke", "store", "phi") for own in instructions
        ):
            return False
        registers = frame.registers
        for own in instructions[:-1]:
            values = [
                registers.get(x, UNDEFINED) if isinstance(x, str) else x for x in own.operands
            ]
            if own is tests[0]:
                return own.opcode == "icmp" and values[1] is add(values[0], 1)
            registers[own.result] = self._value_of(frame, own, values, state)
        return False

    def _stored_in(self, frame: Frame, loop: Region) -> list[tuple[Place, int, int]]:
        """Return the local variables that a loop plainly assigns to, which saves it one look."""
        stores = (
            own
            for label in loop.blocks
            for own in frame.function.blocks[label]
            if own.opcode == "store"
        )
        pointers = (
            (frame.registers.get(to), own.type)
            for own in stores
            if own.type.bits and isinstance(to := own.operands[1], str)
        )
        return [
            (pointer.detail, 0, own.size)
            for pointer, own in pointers
            if pointer and pointer.operator == "address" and pointer.detail in frame.own_places
        ]

    def _run_block(self, frame: Frame, label: str, state: State) -> list[Exit]:
        instructions, registers = frame.function.blocks[label], frame.registers
        check_work()
        for own in instructions:
            frame.line, self.arithmetic.path = own.line, state.path
            values = [
                registers.get(x, UNDEFINED) if isinstance(x, str) else x for x in own.operands
            ]
            if own.opcode in ("call", "invoke"):
                registers[own.result], after = self._call(own, values, state)
                if after is None:
                    return []
                state = after
            elif own is not instructions[-1]:
                registers[own.result] = self._value_of(frame, own, values, state)
        if own.opcode == "ret":
            state.memory[frame.slots[_RETURN]] = Blank(values[0]) if values else UNWRITTEN
            return [(_RETURN, state)]
        exits = self._successors(frame, own, values, state)
        for target, entering in exits:
            self._set_phis(frame, label, target, entering)
            for place in self._dead_at(frame, target).intersection(entering.memory):
                del entering.memory[place]
        return exits

    def _dead_at(self, frame: Frame, label: str) -> set[Place]:
        if label not in frame.dead:
            names = frame.flow.dead[label] & frame.registers.keys()
            frame.dead[label] = {frame.registers[name].detail for name in names}
        return frame.dead[label]

    def _set_phis(self, frame: Frame, source: str, target: str, state: State) -> None:
        for phi in (own for own in frame.function.blocks[target] if own.opcode == "phi"):
            value = phi.operands[phi.labels.index(source)]
            value = frame.registers.get(value, UNDEFINED) if isinstance(value, str) else value
            state.store(frame.slots[phi.result].address, phi.type.size, value)

    def _successors(
        self, frame: Frame, own: Instruction, values: Sequence[Term], state: State
    ) -> list[Exit]:
        if len(own.labels) < 2:
            return [(label, state) for label in own.labels]
        if own.opcode == "br":
            tests = [test := truth_of(values[0]), negation(test)]
        else:
            is_equal = Instruction(own.line, "", "icmp", own.types[0], predicate="eq")
            cases = [self.arithmetic.compare(is_equal, values[0], case) for case in values[1:]]
            tests = [both(*map(negation, cases)), *cases]
        sides = [
            (label, test, decided(test, state.path))
            for label, test in zip(own.labels, tests, strict=True)
        ]
        sides = [side for side in sides if side[2]] or [side for side in sides if side[2] is None]
        alive = [(label, test) for label, test, _ in sides if label not in frame.flow.doomed]
        if not alive:
            self.reject(state)
        elif len(alive) < len(sides):
            for label, test, _ in sides:
                self.reject(state, test) if label in frame.flow.doomed and self._is_own(
                    frame
                ) else None
            alive[-1] = alive[-1][0], both(*(negation(test) for _, test in alive[:-1]))
        if len(alive) == 1:
            return [(alive[0][0], state)]
        return [(label, state.passing(test)) for label, test in alive]

    def _is_own(self, frame: Frame) -> bool:
        """Tell whether a function is the application's, and not of a library's header."""
        return frame.function.unit.is_own and not re.match(
            r"_ZN?K?(St|9__gnu)", frame.function.ir.symbol
        )

    def _value_of(self, frame: Frame, own: Instruction, values: list[Term], state: State) -> Term:
        opcode, arithmetic = own.opcode, self.arithmetic
        if opcode == "load":
            return state.load(values[0], own.type.size)
        if opcode == "store":
            self._name(frame, own.operands[1], values[0])
            state.store(values[1], own.type.size, values[0])
            return UNDEFINED
        if opcode == "alloca":
            size = None if values else own.type.size
            name = _own_name(frame, own.result) if frame.function.unit.is_own else ""
            place = Place(name, size=size, is_structure=own.type.is_structure)
            frame.own_places.append(place)
            return place.address
        arithmetic.line = partial(frame.function.unit.source_of, own.line)
        if opcode in BINARY:
            return arithmetic.binary(own, *values)
        if opcode in CASTS:
            return arithmetic.cast(own, values[0])
        match opcode:
            case "getelementptr":
                return add(
                    values[0],
                    offset_in(own.type, [*map(self._position, values[1:], own.types[1:])]),
                )
            case "icmp" | "fcmp":
                return arithmetic.compare(own, *values)
            case "phi":
                return state.load(frame.slots[own.result].address, own.type.size)
            case "select":
                return assuming(choose(truth_of(values[0]), *values[1:]), state.path)
            case "fneg":
                return arithmetic.real(own.type, "-", ZERO, values[0])
            case "freeze":
                return values[0]
            case "extractvalue" | "insertvalue":
                return _member_access(own, values)
        return unknown(f"the instruction {opcode}")

    def _position(self, value: Term, own: IrType) -> Term:
        is_number = value.is_whole and value.operator != "packed"
        return (
            self.arithmetic.read(value, own.bits, True) if own.bits < 64 or not is_number else value
        )

    def _name(self, frame: Frame, pointer: Operand, value: Term) -> None:
        """Remember the variable or the field that a value is first stored in."""
        if not value.operands or self.context.is_looking or not self._is_own(frame):
            return
        if isinstance(pointer, Term):
            name = pointer.detail.name if pointer.operator == "address" else ""
        else:
            name = _own_name(frame, pointer)
        if name and not _COMPILERS_NAMES.fullmatch(name.rstrip("0123456789") or name):
            is_argument = isinstance(pointer, str) and pointer.endswith(".addr")
            (self.findings.passed_as if is_argument else self.findings.names).setdefault(
                value, name
            )

    def _call(self, own: Instruction, values: Sequence[Term], state: State) -> Return:
        callee, *arguments = values
        for position, copied in enumerate(own.copied):
            if copied:
                self._stack[-1].own_places.append(
                    copy := Place("", size=copied.size, is_structure=True)
                )
                state.copy(copy.address, arguments[position], constant(copied.size))
                arguments[position] = copy.address
        return self.call_through(callee, arguments, own, state)

    def call_through(
        self, callee: Term, arguments: Sequence[Term], own: Instruction, state: State
    ) -> Return:
        """Call each function that a pointer may lead to."""
        targets = [each for each in targets_of(callee) if decided(each[0], state.path) is not False]
        result, states = UNDEFINED, list[State]()
        for number, (test, place, _) in enumerate(targets):
            # One of them is called, so the last needs no test of its own.
            earlier = [negation(other) for other, *_ in targets[:number]]
            before = (
                state.passing(*earlier, TRUE if test is targets[-1][0] else test)
                if targets[1:]
                else state
            )
            if place and isinstance(place.function, Function) and place.name != "pimfast_send":
                value, after = self.call(place.function, arguments, before)
            else:
                invocation = Invocation(place.name if place else "", arguments, own, before)
                value, after = self._library(invocation), invocation.state
            result = choose(test, value, result) if number else value
            states += [after] if after else []
        return result, joined(states) if states else None if targets else state


def _own_name(frame: Frame, register: str) -> str:
    """Return a register's name in the source. The compiler numbers those that recur."""
    name = register[1:].strip('"').removesuffix(".addr")
    stem = name.rstrip("0123456789")
    return stem if f"%{stem}" in frame.registers else name


def _member_access(own: Instruction, values: Sequence[Term]) -> Term:
    """Take a field out of a structure in registers, or put one in."""
    member, offset, is_taken = own.type, 0, own.opcode == "extractvalue"
    for position in values[1 if is_taken else 2 :]:
        member, further = member.member(position)
        offset += further.value
    if is_taken:
        return part_of(values[0], own.type.size, offset, member.size)
    cells = (
        as_cells(UNWRITTEN)
        .written(0, own.type.size, values[0])
        .written(offset, member.size, values[1])
    )
    return packed((start, size, value) for start, (size, value) in cells.cells.items())
