"""Writing a flat program as a C function that gives the interpreter's results."""

import re
import textwrap
from collections.abc import Iterable
from pathlib import Path

from pimfast._evaluate import _native
from pimfast._graph.graph import BLOCKS
from pimfast._graph.program import Program
from pimfast._limits import MAX_LOOP_ITERATIONS

# The interpreter's own text of each operation, with its operands as {0}, {1} and {2}.
_VALUES = {
    opcode: re.sub(r"\b[abc]\b", lambda operand: f"{{{'abc'.index(operand[0])}}}", text)
    .replace("math::", "")
    .replace("kNaN", "NAN")
    .replace("next_power_of_two", "pimfast_next_pow2")
    for opcode, text in _native.operation_texts().items()
}
_PRELUDE = """\
#include <math.h>
#include <stdint.h>
#include <string.h>

#ifndef PIMFAST_FUNCTION
#ifdef __GNUC__
#define PIMFAST_FUNCTION static inline __attribute__((always_inline, unused))
#else
#define PIMFAST_FUNCTION static inline
#endif

PIMFAST_FUNCTION double pimfast_next_pow2(double x) {
  const uint64_t fraction = (UINT64_C(1) << 52) - 1;
  double power = x < 1 ? 1 : x;
  uint64_t bits;
  memcpy(&bits, &power, sizeof bits);
  bits = (bits + fraction) & ~fraction;
  memcpy(&power, &bits, sizeof bits);
  return x == x ? power : x;
}

PIMFAST_FUNCTION int pimfast_position(double x, int last) {
  return (int)(x > 0 ? (x < last ? x : last) : 0);
}
#endif
"""
# Terms are computed a block at a time, which vectorises, and then added in the interpreter's order.
_LOOP_START = """\
const double {v}_count = {count} < 0 ? 0 : ceil({count});
const double {v}_work = {v}_count * {work};
double {v}_sum = {v}_work <= {limit} ? 0 : NAN;
for (int {v}_first = 0; {v}_sum == {v}_sum && {v}_first < {v}_count; {v}_first += {lanes}) {{
  const int {v}_left = (int){v}_count - {v}_first, {v}_n = {v}_left < {lanes} ? {v}_left : {lanes};
  double {v}_terms[{lanes}];
  for (int {v}_k = 0; {v}_k < {v}_n; ++{v}_k) {{
    const double {v} = {v}_first + {v}_k;
    (void){v};"""
_LOOP_END = """\
    {v}_terms[{v}_k] = {term};
  }}
  for (int {v}_k = 0; {v}_k < {v}_n; ++{v}_k) {v}_sum += {v}_terms[{v}_k];
}}
const double {result} = {v}_sum;"""
_LOOP_LANES = 64
_OPTIONS_START = """\
const double {v}_work = {work};
double {v}_least = HUGE_VAL;
int {v}_best = 0;
(void){v}_work;
for (int {v}_first = 0; {v}_first < {count}; {v}_first += {lanes}) {{
  const int {v}_left = {count} - {v}_first, {v}_n = {v}_left < {lanes} ? {v}_left : {lanes};
  double {v}_terms[{lanes}];
  for (int {v}_k = 0; {v}_k < {v}_n; ++{v}_k) {{
    const double {v} = {v}_first + {v}_k;
    (void){v};"""
_OPTIONS_END = """\
    {v}_terms[{v}_k] = {term};
  }}
  for (int {v}_k = 0; {v}_k < {v}_n; ++{v}_k) {{
    {v}_best = {v}_terms[{v}_k] < {v}_least ? {v}_first + {v}_k : {v}_best;
    {v}_least = {v}_terms[{v}_k] < {v}_least ? {v}_terms[{v}_k] : {v}_least;
  }}
}}
const double {result} = {v}_best;"""
_RECURRENCE_START = """\
const double {v}_work = {work};
double {v}_before[{n_carried}] = {{0}}, {v}_left[{n_carried}] = {{0}};
(void){v}_work;
for (double {v} = 0; {v} < {count}; ++{v}) {{
{passing_on}"""
_RECURRENCE_END = """\
    if ({term} != 0) break;
}}
const double {result} = {v}_left[0];"""
_TIMELINE_BLOCKS = {
    "timeline": """\
struct pimfast_clocks {t};
double {v}_space[{n_queues} * PIMFAST_CLOCKS_PER_QUEUE];
pimfast_start(&{t}, {v}_space, {n_queues});
const double {v}_work = 1;
(void){v}_work;""",
    "rounds": """\
double {v}_space[2 * {n_queues} * PIMFAST_CLOCKS_PER_QUEUE];
const double {v}_work = {work};
struct pimfast_rounds {v}_rounds;
pimfast_begin_rounds(&{v}_rounds, &{t}, {v}_space, {count});
while (pimfast_next_round(&{v}_rounds, &{t})) {{
  (void){v}_work;""",
    "turns": """\
const double {v}_count = {count} < 0 ? 0 : ceil({count}), {v}_work = {v}_count * {work};
if (!({v}_work <= {limit})) {t}.origin = NAN;
for (double {v} = 0; {v} < {v}_count && {t}.origin == {t}.origin; ++{v}) {{""",
}


def c_prelude(program: Program) -> str:
    if all(opcode != "timeline" for opcode, _ in program.instructions):
        return _PRELUDE
    return f"{_PRELUDE}\n{Path(__file__).with_name('clocks.h').read_text(encoding='utf-8')}"


def c_function(program: Program, function: str) -> str:
    """Write a C function that returns the first output, and puts several into `outputs`."""
    names = Identifiers()
    inputs = [names.new(f"in_{name}") for name in program.inputs]
    values = [*map(c_literal, program.constants), *inputs]
    tables = "".join(c_table(f"{function}_table{n}", t) for n, t in enumerate(program.tables))
    lines: list[str] = []
    loops: list[str] = []
    # The clocks of the open timeline, how many queues it has, and how many loops are around it.
    clocks, n_queues, outer_loops = "", 0, 0
    # How many options each index goes through.
    n_options: dict[str, int] = {}
    carried = [operands[2] for opcode, operands in program.instructions if opcode == "carry"]
    n_carried = 1 + int(max((program.constants[number] for number in carried), default=0))
    for position, (opcode, operands) in enumerate(program.instructions):
        result, first = f"v{position}", values[operands[0]]
        work = f"{loops[-1]}_work" if loops else "1"
        if opcode == "timeline":
            clocks, outer_loops = f"{result}_clocks", len(loops)
            n_queues = int(program.constants[operands[0]])
        if opcode in _TIMELINE_BLOCKS:
            names_in_code = {"v": result, "t": clocks, "count": first, "work": work}
            code = _TIMELINE_BLOCKS[opcode].format(
                n_queues=n_queues, limit=MAX_LOOP_ITERATIONS, **names_in_code
            )
        elif opcode == "end":
            loops.pop()
            is_last = len(loops) == outer_loops
            code = f"const double {result} = pimfast_elapsed(&{clocks});" if is_last else "}"
        elif opcode in ("choose", "job"):
            arguments = ", ".join(values[operand] for operand in operands[1:])
            code = f"pimfast_{opcode}(&{clocks}, {arguments});"
        elif opcode == "after":
            code = f"const double {result} = {values[operands[1]]};"
        elif opcode == "loop":
            sizes = {"limit": MAX_LOOP_ITERATIONS, "lanes": _LOOP_LANES}
            code = _LOOP_START.format(v=result, count=first, work=work, **sizes)
        elif opcode == "sum":
            loop = loops.pop()
            code = _LOOP_END.format(v=loop, term=first, result=result)
        elif opcode == "options":
            n_options[result] = count = int(program.constants[operands[0]])
            code = _OPTIONS_START.format(v=result, count=count, work=work, lanes=_LOOP_LANES)
        elif opcode == "least":
            code = _OPTIONS_END.format(v=loops.pop(), term=first, result=result)
        elif opcode == "recurrence":
            # As a memcpy, this would keep the values out of registers.
            copies = (f"    {result}_before[{n}] = {result}_left[{n}];" for n in range(n_carried))
            code = _RECURRENCE_START.format(
                v=result, count=first, work=work, n_carried=n_carried, passing_on="\n".join(copies)
            )
        elif opcode == "until":
            code = _RECURRENCE_END.format(v=loops.pop(), term=first, result=result)
        elif opcode == "carried":
            kept = f"{loops[-1]}_before[{int(program.constants[operands[2]])}]"
            code = f"const double {result} = {first} == 0 ? {values[operands[1]]} : {kept};"
        elif opcode == "carry":
            kept = f"{loops[-1]}_left[{int(program.constants[operands[2]])}]"
            code = f"{kept} = {values[operands[1]]};\nconst double {result} = {first};"
        elif opcode == "lookup":
            size = len(program.tables[operands[1]])
            is_in_order = n_options.get(first) == size  # That needs no gather.
            entry = f"pimfast_position({first}, {size - 1})"
            entry = f"{first}_first + {first}_k" if is_in_order else entry
            code = f"const double {result} = {function}_table{operands[1]}[{entry}];"
        else:
            value = _VALUES[opcode].format(*(values[operand] for operand in operands))
            code = f"const double {result} = {value};"
        lines.append(textwrap.indent(code, "  " + "    " * len(loops)))
        if any(opcode == opener for opener, _ in BLOCKS.values()):
            loops.append(result)
        values.append(result)
    parameters = [f"double {name}" for name in inputs]
    if len(program.outputs) > 1:
        parameters.append("double* outputs")
        lines += [f"  outputs[{n}] = {values[output]};" for n, output in enumerate(program.outputs)]
    lines.append(f"  return {values[program.outputs[0]]};")
    signature = ", ".join(parameters) or "void"
    return (
        f"{tables}PIMFAST_FUNCTION double {function}({signature}) {{\n" + "\n".join(lines) + "\n}\n"
    )


def c_table(name: str, values: Iterable[float]) -> str:
    entries = textwrap.indent(textwrap.fill(", ".join(map(c_literal, values)), 96), "  ")
    return f"static const double {name}[] = {{\n{entries}}};\n\n"


def c_literal(value: float) -> str:
    text = repr(value).replace("nan", "NAN").replace("inf", "HUGE_VAL")
    return f"({text})" if value < 0 else text


class Identifiers:
    def __init__(self) -> None:
        self._taken: set[str] = set()

    def new(self, text: str) -> str:
        identifier = re.sub(r"[^A-Za-z0-9]", "_", text)
        while identifier in self._taken:
            identifier += "_"
        self._taken.add(identifier)
        return identifier
