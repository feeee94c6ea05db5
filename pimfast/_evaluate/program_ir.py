"""LLVM IR for a program's instructions, with a row in each lane, in its loops too."""

import math
from collections import ChainMap, defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from pimfast._evaluate import _native
from pimfast._evaluate.vector_ir import Value, VectorWriter
from pimfast._graph.graph import CLOSERS, OPENERS
from pimfast._graph.program import Program
from pimfast._io.types import Floats
from pimfast._limits import MAX_LOOP_ITERATIONS

# Loops ask after so many iterations whether to stop, as after Ctrl-C.
_ITERATIONS_PER_QUESTION = 2**16


class TableSet:
    """A program's tables. Those that are read at one position become the columns of one array."""

    def __init__(self, program: Program) -> None:
        self.limits = _lookups_of_limits(program)
        groups: dict[Hashable, dict[int, tuple[float, ...]]] = defaultdict(dict)
        for number, (opcode, operands) in enumerate(program.instructions, program.n_given):
            if opcode == "lookup":
                table = program.tables[operands[1]]
                groups[operands[0], len(table), number in self.limits][number] = table
        # For the value of each lookup, its array and its column.
        self.places: dict[int, tuple[Floats, int]] = {}
        for group in groups.values():
            columns = list(group.values())
            array = np.array(columns + columns[: len(columns) % 2]).T.copy()  # Read in pairs.
            self.places |= {number: (array, column) for column, number in enumerate(group)}


def _lookups_of_limits(program: Program) -> set[int]:
    """Return the lookups that only give the limit of checks outside all loops."""
    found, depth = set[int](), 0
    for number, (opcode, operands) in enumerate(program.instructions, program.n_given):
        depth += (opcode in OPENERS) - (opcode in CLOSERS)
        is_limited = opcode == "check_size" and depth == 0
        found.difference_update(operands[: 1 if opcode == "lookup" else 2 if is_limited else None])
        if opcode == "lookup" and depth == 0 and number not in program.outputs:
            found.add(number)
    return found


@dataclass
class _Block:
    # The product of the counts around this place. It is NaN in a lane whose loop has ended.
    work: Value
    # Takes the operand of the closing instruction, and returns that instruction's value.
    close: Callable[[Value], Value]
    # Of a recurrence: for each carried value, the variables of this step and of the next.
    carried: dict[float | None, tuple[str, str]] = field(default_factory=dict)


class ProgramWriter:
    """Writes the instructions. The function must have a `%watch`, and the label `stopped`."""

    def __init__(self, ir: VectorWriter, program: Program, tables: TableSet) -> None:
        self._ir, self._program, self._tables = ir, program, tables
        self._blocks = [_Block(ir.constant(1), lambda value: value)]
        self._looked_up = ChainMap[tuple[int, int], list[Value]]()
        self._patience = ir.variable("i32", str(_ITERATIONS_PER_QUESTION))
        self._clocks, self._n_clocks = "", 0

    def outputs(self, inputs: Sequence[Value]) -> list[Value]:
        values = [*map(self._ir.constant, self._program.constants), *inputs]
        openers: dict[str, Callable[[Value], Value]] = {
            "loop": self._sum,
            "options": self._options,
            "recurrence": self._recurrence,
            "timeline": self._timeline,
            "rounds": self._rounds,
            "turns": self._turns,
        }
        for opcode, operands in self._program.instructions:
            first = values[operands[0]]
            if opcode in openers:
                self._looked_up = self._looked_up.new_child()
                values.append(openers[opcode](first))
            elif opcode in CLOSERS:
                self._looked_up = self._looked_up.parents
                values.append(self._blocks.pop().close(first))
            elif opcode == "lookup":
                is_put_off = len(values) in self._tables.limits
                values.append(first if is_put_off else self._lookup(first, len(values)))
            elif opcode == "check_size" and operands[2] in self._tables.limits:
                size, position = values[operands[1]], values[operands[2]]
                values.append(self._within_limit(first, size, position, operands[2]))
            else:
                values.append(self._step(opcode, [values[operand] for operand in operands]))
        return [values[output] for output in self._program.outputs]

    def _step(self, opcode: str, operands: list[Value]) -> Value:
        ir = self._ir
        if opcode in ("carried", "carry"):
            first, value, number = operands
            fresh = ir.variable(ir.reals), ir.variable(ir.reals)
            now, following = self._blocks[-1].carried.setdefault(number.constant, fresh)
            if opcode == "carry":
                ir.store(ir.reals, value.real, following)
                return first
            is_first = ir.compare("oeq", first, ir.constant(0))
            return ir.select(is_first, value, Value(ir.load(ir.reals, now)))
        if opcode in ("choose", "job"):
            numbers = (f"double {ir.first_lane(operand)}" for operand in operands[1:])
            ir.helper(opcode, "double", self._clocks, *numbers)
            return operands[0]
        return operands[1] if opcode == "after" else ir.apply(opcode, *operands)

    def _within_limit(self, passed: Value, size: Value, position: Value, number: int) -> Value:
        """Check a size. Most are below all limits of the table, and so need not look theirs up."""
        ir, (array, column) = self._ir, self._tables.places[number]
        least = float(array[min(position.least, len(array) - 1) :, column].min())
        is_below = ir.compare("ole", size, ir.constant(least))
        if not size.is_unsigned:
            is_below = ir.new(
                f"and {ir.truths} {is_below}, {ir.compare('oge', size, ir.constant(0))}"
            )

        def exactly() -> Value:
            self._looked_up = self._looked_up.new_child()
            limit, self._looked_up = self._lookup(position, number), self._looked_up.parents
            return ir.apply("check_size", passed, size, limit)

        return ir.unless(is_below, passed, exactly)

    def _lookup(self, position: Value, number: int) -> Value:
        array, column = self._tables.places[number]
        if (key := (id(array), column // 2)) not in self._looked_up:
            rows = self._ir.table_rows(position, len(array), array.ctypes.data, array.strides[0])
            self._looked_up[key] = self._ir.table_pair(rows, column // 2)
        return self._looked_up[key][column % 2]

    def _repeat(
        self, greatest: int, goes_on: Callable[[Value], str], *, is_watched: bool = True
    ) -> tuple[Value, Callable[[], None]]:
        """Start a loop that runs while a test of its index holds. Return the index, and its end."""
        ir = self._ir
        counter, head, body, after = ir.variable("i32", "0"), ir.label(), ir.label(), ir.label()
        ir.lines += [f"br label %{head}", f"{head}:"]
        index = ir.small("zeroinitializer", 0, ir.load("i32", counter), greatest)
        holds = goes_on(index)
        ir.lines += [f"br i1 {holds}, label %{body}, label %{after}", f"{body}:"]

        def end() -> None:
            ir.store("i32", ir.new(f"add i32 {index.shared}, 1"), counter)
            if is_watched:
                self._ask_now_and_then(head)
            ir.lines += [f"br label %{head}", f"{after}:"]

        return index, end

    def _ask_now_and_then(self, otherwise: str) -> None:
        ir = self._ir
        ask, go_on = ir.label(), ir.label()
        left = ir.new(f"sub i32 {ir.load('i32', self._patience)}, 1")
        ir.store("i32", left, self._patience)
        is_due = ir.new(f"icmp eq i32 {left}, 0")
        ir.lines += [f"br i1 {is_due}, label %{ask}, label %{otherwise}, !prof !1", f"{ask}:"]
        ir.store("i32", str(_ITERATIONS_PER_QUESTION), self._patience)
        stops = ir.new(f"icmp ne i32 {ir.helper('must_stop', 'i32', 'ptr %watch')}, 0")
        ir.lines += [f"br i1 {stops}, label %stopped, label %{go_on}", f"{go_on}:"]

    def _counted(self, count: Value) -> tuple[Value, Value]:
        """Return a loop's whole count, and its product with the counts around it."""
        ir, zero = self._ir, self._ir.constant(0)
        count = ir.select(ir.compare("olt", count, zero), zero, ir.apply("ceil", count))
        return count, ir.apply("multiply", count, self._blocks[-1].work)

    def _sum(self, count: Value) -> Value:
        ir, zero = self._ir, self._ir.constant(0)
        count, work = self._counted(count)
        is_allowed = ir.compare("ole", work, ir.constant(MAX_LOOP_ITERATIONS))
        total = ir.variable(ir.reals, ir.select(is_allowed, zero, ir.nan).real)
        count = ir.select(is_allowed, count, zero)
        whole = ir.new(f"fptosi {ir.reals} {count.real} to {ir.integers}")
        most = ir.intrinsic("vector.reduce.umax", "i32", whole, result="i32")
        index, end = self._repeat(
            MAX_LOOP_ITERATIONS, lambda index: ir.new(f"icmp ult i32 {index.shared}, {most}")
        )
        is_running = ir.compare("olt", index, count)

        def close(term: Value) -> Value:
            before = Value(ir.load(ir.reals, total))
            ir.store(
                ir.reals, ir.apply("add", before, ir.select(is_running, term, zero)).real, total
            )
            end()
            return Value(ir.load(ir.reals, total))

        self._blocks.append(_Block(ir.select(is_running, work, ir.nan), close))
        # Its sums and multiples are no positions, and faster as floats.
        return Value(index.real)

    def _options(self, count: Value) -> Value:
        ir, last = self._ir, int(count.constant or 1) - 1
        least, best = (ir.variable(ir.reals, ir.constant(x).real) for x in (math.inf, 0))
        index, end = self._repeat(
            last, lambda index: ir.new(f"icmp ule i32 {index.shared}, {last}"), is_watched=False
        )

        def close(term: Value) -> Value:
            wins = ir.compare("olt", term, Value(ir.load(ir.reals, least)))
            for variable, value in ((least, term), (best, index)):
                kept = ir.select(wins, value, Value(ir.load(ir.reals, variable)))
                ir.store(ir.reals, kept.real, variable)
            end()
            found = ir.load(ir.reals, best)
            whole = ir.small(ir.new(f"fptosi {ir.reals} {found} to {ir.integers}"), last)
            return replace(whole, real=found)

        self._blocks.append(_Block(self._blocks[-1].work, close))
        return index

    def _recurrence(self, count: Value) -> Value:
        ir, work = self._ir, self._blocks[-1].work
        is_open, most = ir.variable("i1", "true"), int(count.constant or 0)

        def goes_on(index: Value) -> str:
            is_within = ir.new(f"icmp ult i32 {index.shared}, {most}")
            return ir.new(f"and i1 {is_within}, {ir.load('i1', is_open)}")

        index, end = self._repeat(most, goes_on)

        def close(has_ended: Value) -> Value:
            for now, following in block.carried.values():
                ir.store(ir.reals, ir.load(ir.reals, following), now)
            is_idle = ir.compare("uno", work, work)
            is_done = ir.all_of(ir.new(f"or {ir.truths} {ir.truth_of(has_ended)}, {is_idle}"))
            ir.store("i1", ir.new(f"xor i1 {is_done}, true"), is_open)
            end()
            return Value(ir.load(ir.reals, block.carried[0][1]))

        self._blocks.append(block := _Block(work, close))
        return Value(index.real)

    def _timeline(self, n_queues: Value) -> Value:
        """Open a timeline. Its jobs depend on each other, so such a program has one lane."""
        ir, count = self._ir, int(n_queues.constant or 1)
        self._n_clocks = count * _native.CLOCKS_PER_QUEUE
        self._clocks, space = self._room(_native.TIMELINE_STATE), self._room(self._n_clocks)
        ir.helper("start", "void", self._clocks, space, f"i32 {count}")

        def close(_: Value) -> Value:
            return Value(ir.spread("double", ir.helper("elapsed", "double", self._clocks)))

        self._blocks.append(_Block(ir.constant(1), close))
        return n_queues

    def _rounds(self, count: Value) -> Value:
        ir, rounds = self._ir, self._room(_native.TIMELINE_STATE)
        space, number = self._room(2 * self._n_clocks), f"double {ir.first_lane(count)}"
        ir.helper("begin_rounds", "void", rounds, self._clocks, space, number)
        return self._jobs(self._blocks[-1].work, lambda _: ("next_round", rounds, self._clocks))

    def _turns(self, count: Value) -> Value:
        count, work = self._counted(count)

        def question(index: Value) -> tuple[str, ...]:
            numbers = (f"double {self._ir.first_lane(x)}" for x in (index, count, work))
            return "next_turn", self._clocks, *numbers

        return self._jobs(work, question)

    def _jobs(self, work: Value, question: Callable[[Value], tuple[str, ...]]) -> Value:
        """Open a loop of jobs, which runs while a helper says so."""
        ir = self._ir

        def goes_on(index: Value) -> str:
            name, *operands = question(index)
            return ir.new(f"icmp ne i32 {ir.helper(name, 'i32', *operands)}, 0")

        index, end = self._repeat(MAX_LOOP_ITERATIONS, goes_on)

        def close(_: Value) -> Value:
            end()
            return ir.nan

        self._blocks.append(_Block(work, close))
        return Value(index.real)

    def _room(self, n_values: int) -> str:
        return f"ptr {self._ir.variable(f'[{n_values} x double]')}"
