"""LLVM modules with the two entries of native code, which csrc/evaluate/native.hpp declares."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pimfast._evaluate.program_ir import ProgramWriter, TableSet
from pimfast._evaluate.vector_ir import INT32_MAX, Value, VectorWriter
from pimfast._graph.program import Program

# An integer up to this becomes a float by being written into the fraction of 2^52.
_MOST_IN_FRACTION = 2**52 - 1
# Each has a distance in bytes, and LLVM's locality. Rows go from memory to the second cache early,
# and to the first only late, since it has too little room for all that is under way.
_PREFETCHES = ((4096, 2), (512, 3))
_MODULE = """\
define {result} @run({parameters}) "prefer-vector-width"="512" "min-legal-vector-width"="512" {{
{body}
stopped:
ret {result} {failure}
}}
{declarations}
!0 = !{{}}
!1 = !{{!"branch_weights", i32 1, i32 10000}}
"""


class ColumnKind(NamedTuple):
    type_name: str  # As NumPy has it.
    n_categories: int


def row_module(program: Program, tables: TableSet) -> str:
    """Return the entry for one row of floats."""
    ir = VectorWriter(1)
    writer = ProgramWriter(ir, program, tables)
    places = (
        ir.new(f"getelementptr double, ptr %row, i64 {n}") for n in range(len(program.inputs))
    )
    outputs = writer.outputs([Value(ir.load(ir.reals, place)) for place in places])
    is_wanted = ir.new("icmp ne ptr %out, null")
    ir.lines += [f"br i1 {is_wanted}, label %all, label %first", "all:"]
    for number, output in enumerate(outputs):
        ir.store(ir.reals, output.real, ir.new(f"getelementptr double, ptr %out, i64 {number}"))
    ir.lines += ["br label %first", "first:"]
    ir.lines.append(f"ret double {ir.first_lane(outputs[0])}")
    return _module(ir, "double", "ptr %watch, ptr %row, ptr %out", "0x7ff8000000000000")


def block_module(
    program: Program, tables: TableSet, kinds: Sequence[ColumnKind], n_lanes: int
) -> str:
    """Return the entry for `n_lanes` or more rows of such columns."""
    ir = VectorWriter(n_lanes)
    writer, reader = ProgramWriter(ir, program, tables), _ColumnReader(ir)
    starts = [
        ir.load("ptr", ir.new(f"getelementptr ptr, ptr %columns, i64 {n}"))
        for n in range(len(kinds))
    ]
    counter, last = ir.variable("i64", "0"), ir.new(f"sub i64 %n_rows, {n_lanes}")
    prologue, ir.lines = ir.lines, ["br label %rows", "rows:"]
    # The last vector may overlap the one before it.
    is_more = ir.new(f"icmp ult i64 {(next_row := ir.load('i64', counter))}, {last}")
    row = ir.new(f"select i1 {is_more}, i64 {next_row}, i64 {last}")
    limits = _expected_limits(program, kinds)
    inputs = [reader.read(*column, row) for column in zip(starts, kinds, limits, strict=True)]
    for number, output in enumerate(writer.outputs(inputs)):
        position = ir.new(f"add i64 {ir.new(f'mul i64 %out_stride, {number}')}, {row}")
        place = ir.new(f"getelementptr double, ptr %out, i64 {position}")
        ir.lines.append(f"store {ir.reals} {output.real}, ptr {place}, align 8")
    ir.store("i64", ir.new(f"add i64 {row}, {n_lanes}"), counter)
    ir.lines += [f"br i1 {is_more}, label %rows, label %done", "done:"]
    ir.lines.append(f"ret i32 {ir.new(f'zext i1 {reader.were_as_expected()} to i32')}")
    ir.lines = [*prologue, *reader.prologue, *ir.lines]
    parameters = "ptr %watch, ptr %columns, i64 %n_rows, ptr noalias %out, i64 %out_stride"
    return _module(ir, "i32", parameters, "0")


def _fetch_ahead(ir: VectorWriter, place: str) -> None:
    """Ask for later rows of eight bytes. With many such columns, the CPU itself asks too late."""
    ir.declarations["declare void @llvm.prefetch.p0(ptr, i32, i32, i32)"] = None
    for distance_B, locality in _PREFETCHES:
        for ahead_B in range(distance_B, distance_B + 8 * ir.n_lanes, 64):
            later = ir.new(f"getelementptr i8, ptr {place}, i64 {ahead_B}")
            ir.lines.append(
                f"call void @llvm.prefetch.p0(ptr {later}, i32 0, i32 {locality}, i32 1)"
            )


def _module(ir: VectorWriter, result: str, parameters: str, failure: str) -> str:
    body, declarations = "\n".join([*ir.variables, *ir.lines]), "\n".join(ir.declarations)
    return _MODULE.format(
        result=result, parameters=parameters, body=body, failure=failure, declarations=declarations
    )


def _expected_limits(program: Program, kinds: Sequence[ColumnKind]) -> list[int | None]:
    """Return for each input the greatest value of a valid row, or None if it may be negative."""
    first, limits = (
        len(program.constants),
        [[k.n_categories - 1] * (k.n_categories > 0) for k in kinds],
    )
    for opcode, operands in program.instructions:
        if opcode.startswith("check_") and 0 <= (number := operands[1] - first) < len(kinds):
            is_count = opcode != "check_size" and operands[2] < first
            limit = program.constants[operands[2]] if is_count else _MOST_IN_FRACTION
            limits[number].append(
                int(limit) if 0 <= limit < _MOST_IN_FRACTION else _MOST_IN_FRACTION
            )
    return [min(own, default=None) for own in limits]


class _ColumnReader:
    """Reads integers as if they were valid, which saves their checks, and tests that afterwards."""

    def __init__(self, ir: VectorWriter) -> None:
        self._ir = ir
        self.prologue: list[str] = []
        # By type and limit: a variable that exceeds the limit if any such value has.
        self._seen: dict[tuple[str, int], str] = {}

    def read(self, start: str, kind: ColumnKind, limit: int | None, row: str) -> Value:
        ir, dtype = self._ir, np.dtype(kind.type_name)
        element = {"float64": "double", "float32": "float"}.get(
            dtype.name, f"i{8 * dtype.itemsize}"
        )
        place, vector = (
            ir.new(f"getelementptr {element}, ptr {start}, i64 {row}"),
            ir.vector(element),
        )
        stored = ir.new(f"load {vector}, ptr {place}, align 1")
        if dtype.itemsize == 8:
            _fetch_ahead(ir, place)
        if dtype.kind == "f" or limit is None:
            cast = {
                "f": "bitcast" if element == "double" else "fpext",
                "i": "sitofp",
                "u": "uitofp",
            }
            return Value(ir.new(f"{cast[dtype.kind]} {vector} {stored} to {ir.reals}"))
        limit = min(limit, int(np.iinfo(dtype).max))
        if limit > INT32_MAX and element == "i32":
            return Value(ir.new(f"uitofp {vector} {stored} to {ir.reals}"), greatest=limit)
        if limit > INT32_MAX:
            self._note("i64", stored, _MOST_IN_FRACTION)
            bits = ir.new(f"or {vector} {stored}, splat (i64 {0x433 << 52})")
            offset = Value(ir.new(f"bitcast {vector} {bits} to {ir.reals}"))
            return Value(
                ir.apply("subtract", offset, ir.constant(2**52)).real, greatest=_MOST_IN_FRACTION
            )
        resize = {"i64": "trunc", "i32": "bitcast"}.get(element, "zext")
        whole = ir.new(f"{resize} {vector} {stored} to {ir.integers}")
        if element == "i64":
            self._note("i64", stored, 2 ** limit.bit_length() - 1)
        if element != "i64" or limit & (limit + 1):
            self._note("i32", whole, limit)
        return ir.small(whole, limit)

    def _note(self, element: str, values: str, limit: int) -> None:
        ir, vector = self._ir, self._ir.vector(element)
        if (seen := self._seen.get((element, limit))) is None:
            seen = self._seen[element, limit] = ir.variable(vector)
            self.prologue.append(f"store {vector} zeroinitializer, ptr {seen}")
        before = ir.load(vector, seen)
        # Joining the bits is enough below a power of two, and AVX2 has no maximum of 64 bits.
        if limit & (limit + 1):
            ir.store(vector, ir.intrinsic("umax", element, before, values), seen)
        else:
            ir.store(vector, ir.new(f"or {vector} {before}, {values}"), seen)

    def were_as_expected(self) -> str:
        ir, holds = self._ir, "true"
        for (element, limit), seen in self._seen.items():
            vector = ir.vector(element)
            fit = ir.new(f"icmp ule {vector} {ir.load(vector, seen)}, splat ({element} {limit})")
            holds = ir.new(f"and i1 {holds}, {ir.all_of(fit)}")
        return holds
