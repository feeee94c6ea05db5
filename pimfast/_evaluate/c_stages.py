"""C for a program that chooses among options: a stage at a time, with the rows as vector lanes.

In one loop over the rows, the options and the C library's calls would keep all else scalar.
"""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from pimfast._evaluate.c_function import c_function, c_literal
from pimfast._lower.graph import BLOCKS
from pimfast._lower.program import Instruction, Program

_LIBRARY_CALLS = ("power", "exp", "log", "log2")
_OPENERS, _CLOSERS = map(set, zip(*BLOCKS.values(), strict=True))
_BLOCK = """\
{functions}
int run_block(const struct input* inputs, double* restrict out, size_t out_stride, size_t n_lanes,
              struct watch* watch) {{
  int64_t any_nan = 0, all_bits = 0;
  for (size_t first = 0; first < n_lanes; first += 64) {{
    const size_t n = n_lanes - first < 64 ? n_lanes - first : 64;
    double least[64]{arrays};
{stages}  }}
  return {is_narrow} ? 0 : (any_nan != 0) | (all_bits >> 52 != 0) << 1;
}}
"""
_INPUT = """\
    if (inputs[{number}].holds == INT32)
      for (size_t k = 0; k < n; ++k)
        x{value}[k] = ((const int32_t*)inputs[{number}].data)[first + k];
    else
      for (size_t k = 0; k < n; ++k) x{value}[k] = lane(inputs[{number}], first + k, 0, &all_bits);
"""
_STRAIGHT = """\
    for (size_t k = 0; k < n; ++k) {{
      double outputs[{n_outputs}];
      outputs[0] = {call};
{stores}    }}
"""
_OPTIONS = """\
    for (size_t k = 0; k < n; ++k) least[k] = HUGE_VAL, x{best}[k] = 0;
    for (int option = 0; option < {count}; ++option) {{
      for (size_t k = 0; k < n; ++k) {{
        const double term = {call}, before = least[k], best = x{best}[k];
        x{best}[k] = term < before ? option : best;
        least[k] = term < before ? term : before;
      }}
    }}
"""
_OUTPUT = """\
    for (size_t k = 0; k < n; ++k) {{
      const double value = out[{number} * out_stride + first + k] = {value};
      any_nan |= value != value ? -1 : 0;
    }}
"""


class _CompiledStage(NamedTuple):
    kind: str  # "plain", "scalar" or "options".
    first: int
    end: int


def c_staged_block(program: Program) -> str:
    """Return the function `run_block`, and those that it calls."""
    first_input = len(program.constants)
    first_computed = first_input + len(program.inputs)
    kept = list(range(first_input, first_computed))
    code = [_INPUT.format(number=n, value=value) for n, value in enumerate(kept)]
    functions = []
    for number, (kind, first, end) in enumerate(_stages(program.instructions)):
        later = {*program.outputs, *(v for i in program.instructions[end:] for v in _values_of(i))}
        made = [v for v in range(first_computed + first, first_computed + end) if v in later]
        if kind == "options":
            part, taken = _part(program, first + 1, end - 1, program.instructions[end - 1][1])
        else:
            part, taken = _part(program, first, end, made)
        functions.append(c_function(part, f"stage{number}", watched=True))
        arguments = ["option" if v == first_computed + first else f"x{v}[k]" for v in taken]
        if len(part.outputs) > 1:
            arguments.append("outputs")
        call = f"stage{number}({', '.join(['watch', *arguments])})"
        if kind == "options":
            count = int(program.constants[program.instructions[first][1][0]])
            code.append(_OPTIONS.format(best=made[0], count=count, call=call))
        else:
            stores = "".join(f"      x{v}[k] = outputs[{n}];\n" for n, v in enumerate(made))
            code.append(_STRAIGHT.format(n_outputs=len(made), call=call, stores=stores))
        kept += made
    for number, value in enumerate(program.outputs):
        known = f"x{value}[k]" if value in kept else c_literal(program.constants[value])
        code.append(_OUTPUT.format(number=number, value=known))
    return _BLOCK.format(
        functions="\n".join(functions),
        arrays="".join(f", x{value}[64]" for value in kept),
        stages="".join(code),
        is_narrow="inputs[0].holds == INT32" if program.inputs else "0",
    )


def _stages(instructions: Sequence[Instruction]) -> Iterator[_CompiledStage]:
    """Group neighbours of one kind into stages. Each choice among options gets its own."""
    parts, depth, first = [], 0, 0
    for position, (opcode, _) in enumerate(instructions):
        depth += (opcode in _OPENERS) - (opcode in _CLOSERS)
        if depth == 0:
            is_scalar = first < position or opcode in _LIBRARY_CALLS
            kind = "options" if opcode == "least" else "scalar" if is_scalar else "plain"
            parts.append(_CompiledStage(kind, first, first := position + 1))
    for _, group in groupby(parts, lambda part: part if part.kind == "options" else part.kind):
        run = list(group)
        yield run[0]._replace(end=run[-1].end)


def _values_of(instruction: Instruction) -> tuple[int, ...]:
    opcode, operands = instruction
    return operands[:1] if opcode == "lookup" else operands


def _part(
    program: Program, first: int, end: int, outputs: Sequence[int]
) -> tuple[Program, list[int]]:
    """Return some instructions as a program of their own, and the values that are its inputs."""
    own, n_constants = program.instructions[first:end], len(program.constants)
    first_own = n_constants + len(program.inputs) + first
    read = {*outputs, *(value for instruction in own for value in _values_of(instruction))}
    taken = sorted(value for value in read if n_constants <= value < first_own)
    order = [*range(n_constants), *taken, *range(first_own, first_own + len(own))]
    numbers = {value: number for number, value in enumerate(order)}
    tables = list(dict.fromkeys(operands[1] for opcode, operands in own if opcode == "lookup"))
    instructions = tuple(
        (opcode, (numbers[operands[0]], tables.index(operands[1])))
        if opcode == "lookup"
        else (opcode, tuple(numbers[value] for value in operands))
        for opcode, operands in own
    )
    names, used = tuple(map(str, taken)), tuple(program.tables[table] for table in tables)
    renumbered = tuple(numbers[value] for value in outputs)
    return Program(program.constants, names, instructions, used, renumbered), taken
