"""Writing a flat program as C that gives the interpreter's results.

Only numbers and cleaned identifiers reach the code; other text stays in comments, escaped.
"""

import re
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from pimfast._errors import InputError
from pimfast._evaluate import _native
from pimfast._io.checks import checked_text
from pimfast._limits import MAX_LOOP_ITERATIONS
from pimfast._lower.program import Program

# The interpreter's own text of each operation, with its operands as {0}, {1} and {2}.
_VALUES = {
    opcode: re.sub(r"\b[abc]\b", lambda operand: f"{{{'abc'.index(operand[0])}}}", text)
    .replace("__builtin_", "")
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
  for (int {v}_k = 0; {v}_k < {v}_n; ++{v}_k) {v}_sum += {v}_terms[{v}_k];{watch}
}}
const double {result} = {v}_sum;"""
_LOOP_LANES = 64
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
while (pimfast_next_round(&{v}_rounds, &{t})) {{{watch}
  (void){v}_work;""",
    "turns": """\
const double {v}_count = {count} < 0 ? 0 : ceil({count}), {v}_work = {v}_count * {work};
if (!({v}_work <= {limit})) {t}.origin = NAN;
for (double {v} = 0; {v} < {v}_count && {t}.origin == {t}.origin; ++{v}) {{{watch}""",
}
# A library's long loops ask now and then whether to stop, as after Ctrl-C. batch.hpp has `Watch`.
_WATCH = """\
struct watch { int (*must_stop)(void*); void* context; unsigned n_blocks; int has_stopped; };
PIMFAST_FUNCTION int stops(struct watch* watch) {
  if (++watch->n_blocks % 16384 == 0 && watch->must_stop && !watch->has_stopped)
    watch->has_stopped = watch->must_stop(watch->context);
  return watch->has_stopped;
}
"""
# A small integer, from 0 up to 2^52, needs fewer tests.
_CHECKS_OF_SMALL_INTEGERS = {
    "check_size": "({2} >= 0x1p52) | ({1} <= {2}) ? {0} : NAN",
    "check_index": "{1} <= {2} ? {0} : NAN",
    "check_count": "({1} >= 1) & ({1} <= {2}) ? {0} : NAN",
}
# csrc/evaluate/batch.hpp declares what `run_block` takes and returns. Integers are written into
# the fraction of 2^52, as a cast would keep the loop from being vectorised before AVX-512.
_LIBRARY_ENTRIES = """\
struct input {{ const int64_t* data; int holds_integers; }};

PIMFAST_FUNCTION double lane(struct input column, size_t k, int all_integers, int64_t* all_bits) {{
  const int64_t mask = all_integers || column.holds_integers ? -1 : 0;
  const union {{ int64_t bits; double real; }} offset = {{mask & INT64_C(0x4330000000000000)}},
                                             value = {{column.data[k] | offset.bits}};
  *all_bits |= column.data[k] & mask;
  return value.real - offset.real;
}}

PIMFAST_FUNCTION int run_lanes(const struct input* inputs, double* restrict out, size_t n_lanes,
                               int all_integers, struct watch* watch) {{
{columns}  int64_t any_nan = 0, all_bits = 0;
  for (size_t k = 0; k < n_lanes; ++k) {{
{lanes}    const double result =
        all_integers ? predict_integers(watch{names}) : predict(watch{names});
    out[k] = result;
    any_nan |= result != result ? -1 : 0;
  }}
  return (any_nan != 0) | (all_bits >> 52 != 0) << 1;
}}

int run_block(const struct input* inputs, double* restrict out, size_t n_lanes,
              struct watch* watch) {{
  int all_integers = 1;
  for (int n = 0; n < {n_inputs}; ++n) all_integers &= inputs[n].holds_integers;
  return all_integers ? run_lanes(inputs, out, n_lanes, 1, watch)
                      : run_lanes(inputs, out, n_lanes, 0, watch);
}}

double run_one(const void* unused, const double* inputs) {{
  struct watch unwatched = {{0}};
  return predict(&unwatched{values});
}}
"""


def c_header(
    program: Program, name: str, categories: Mapping[str, Sequence[str]], summary: Iterable[str]
) -> str:
    """Return a header with the function `NAME_predict` and a constant for each category."""
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", checked_text("name", name)):
        raise InputError(f"{name!r} cannot name C functions; use letters, digits and underscores")
    comment = "\n *\n".join(
        textwrap.fill(_comment_safe(text), 96, initial_indent=" * ", subsequent_indent=" * ")
        for text in summary
    )
    names = _Identifiers()
    guard = names.new(f"{name}_H".upper())
    wanted = {(p, word): f"{name}_{p}_{word}" for p in program.inputs for word in categories[p]}
    # A constant that is spelt like one word must not stand for another, so such words choose first.
    by_likeness = sorted(wanted, key=lambda key: not re.fullmatch(r"(?a)\w+", wanted[key]))
    constants = {key: names.new(wanted[key].upper()) for key in by_likeness}
    enums = [
        "enum {\n"
        + "".join(
            f"  {constants[parameter, word]} = {code},"
            f" /* {_comment_safe(f'{parameter}={word}')} */\n"
            for code, word in enumerate(categories[parameter])
        )
        + "};\n\n"
        for parameter in program.inputs
        if categories[parameter]
    ]
    return (
        f"/*\n{comment}\n */\n#ifndef {guard}\n#define {guard}\n\n{_prelude(program)}\n"
        f"{''.join(enums)}{_function(program, f'{name}_predict')}\n#endif\n"
    )


def c_library(program: Program) -> str:
    """Return the source of a shared library with the entries `run_block` and `run_one`."""
    columns = range(len(program.inputs))
    entries = _LIBRARY_ENTRIES.format(
        columns="".join(f"  const struct input column{n} = inputs[{n}];\n" for n in columns),
        lanes="".join(
            f"    const double x{n} = lane(column{n}, k, all_integers, &all_bits);\n"
            for n in columns
        ),
        names="".join(f", x{n}" for n in columns),
        n_inputs=len(columns),
        values="".join(f", inputs[{n}]" for n in columns),
    )
    for_reals = _function(program, "predict", watched=True)
    for_integers = _function(program, "predict_integers", watched=True, small_integers=True)
    return "\n".join([_prelude(program), _WATCH, for_reals, for_integers, entries])


def _prelude(program: Program) -> str:
    if all(opcode != "timeline" for opcode, _ in program.instructions):
        return _PRELUDE
    return f"{_PRELUDE}\n{Path(__file__).with_name('clocks.h').read_text(encoding='utf-8')}"


def _function(
    program: Program, function: str, *, watched: bool = False, small_integers: bool = False
) -> str:
    names = _Identifiers()
    inputs = [names.new(f"in_{name}") for name in program.inputs]
    values = [*map(_literal, program.constants), *inputs]
    tables = "".join(
        f"static const double {function}_table{n}[] = {{\n"
        + textwrap.indent(textwrap.fill(", ".join(map(_literal, table)), 96), "  ")
        + "};\n\n"
        for n, table in enumerate(program.tables)
    )
    lines: list[str] = []
    loops: list[str] = []
    # The clocks of the open timeline, how many queues it has, and how many loops are around it.
    clocks, n_queues, outer_loops = "", 0, 0
    for position, (opcode, operands) in enumerate(program.instructions):
        result, first = f"v{position}", values[operands[0]]
        work = f"{loops[-1]}_work" if loops else "1"
        if opcode == "timeline":
            clocks, outer_loops = f"{result}_clocks", len(loops)
            n_queues = int(program.constants[operands[0]])
        if opcode in _TIMELINE_BLOCKS:
            watch = f"\n  if (stops(watch)) {clocks}.origin = NAN;" if watched else ""
            names_in_code = {"v": result, "t": clocks, "count": first, "work": work, "watch": watch}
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
            watch = f"\n  if (stops(watch)) {loop}_sum = NAN;" if watched else ""
            code = _LOOP_END.format(v=loop, term=first, result=result, watch=watch)
        elif opcode == "lookup":
            entry = f"pimfast_position({first}, {len(program.tables[operands[1]]) - 1})"
            code = f"const double {result} = {function}_table{operands[1]}[{entry}];"
        else:
            template, written = _VALUES[opcode], [values[operand] for operand in operands]
            if small_integers and opcode in _CHECKS_OF_SMALL_INTEGERS and written[1] in inputs:
                template = _CHECKS_OF_SMALL_INTEGERS[opcode]
            value = template.format(*written)
            code = f"const double {result} = {value};"
        lines.append(textwrap.indent(code, "  " + "    " * len(loops)))
        loops += [result] if opcode == "loop" or opcode in _TIMELINE_BLOCKS else []
        values.append(result)
    lines.append(f"  return {values[program.outputs[0]]};")
    parameters = [f"double {name}" for name in inputs]
    signature = ", ".join(["struct watch* watch", *parameters] if watched else parameters) or "void"
    return (
        f"{tables}PIMFAST_FUNCTION double {function}({signature}) {{\n" + "\n".join(lines) + "\n}\n"
    )


def _literal(value: float) -> str:
    text = repr(value).replace("nan", "NAN").replace("inf", "HUGE_VAL")
    return f"({text})" if value < 0 else text


def _comment_safe(text: str) -> str:
    """Keep only characters that cannot end a comment, splice lines or form a trigraph."""
    return re.sub(r"[^A-Za-z0-9 _.,:;=@()'+%^-]", "_", text)


class _Identifiers:
    def __init__(self) -> None:
        self._taken: set[str] = set()

    def new(self, text: str) -> str:
        identifier = re.sub(r"[^A-Za-z0-9]", "_", text)
        while identifier in self._taken:
            identifier += "_"
        self._taken.add(identifier)
        return identifier
