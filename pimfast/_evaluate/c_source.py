"""The C files around a program's function: a header for users, and a library for `compile`.

Only numbers and cleaned identifiers reach the code; other text stays in comments, escaped.
"""

import hashlib
import re
import textwrap
from collections.abc import Iterable, Mapping, Sequence

from pimfast._errors import InputError
from pimfast._evaluate.c_function import Identifiers, c_function, c_prelude, checks_of_inputs
from pimfast._evaluate.c_stages import c_staged_block
from pimfast._io.checks import checked_text
from pimfast._lower.program import Program

# A library's long loops ask now and then whether to stop, as after Ctrl-C. compiled.hpp has it.
_WATCH = """\
struct watch { int (*must_stop)(void*); void* context; unsigned n_blocks; int has_stopped; };
PIMFAST_FUNCTION int stops(struct watch* watch) {
  if (++watch->n_blocks % 16384 == 0 && watch->must_stop && !watch->has_stopped)
    watch->has_stopped = watch->must_stop(watch->context);
  return watch->has_stopped;
}
"""
# csrc/evaluate/compiled.hpp declares what `run_block` takes and returns. Integers are written into
# the fraction of 2^52, as a cast would keep the loop from being vectorised before AVX-512.
_READING = """\
enum { FLOAT64, INT64, INT32 };
struct input {
  const int64_t* data; int holds; int32_t least, greatest; uintptr_t later; intptr_t stride_B;
};

PIMFAST_FUNCTION double lane(struct input column, size_t k, int all_integers, int64_t* all_bits) {
  const int64_t mask = all_integers || column.holds == INT64 ? -1 : 0;
  const union { int64_t bits; double real; } offset = {mask & INT64_C(0x4330000000000000)},
                                             value = {column.data[k] | offset.bits};
  *all_bits |= column.data[k] & mask;
  return value.real - offset.real;
}
"""
_RUN_BLOCK = """\
PIMFAST_FUNCTION int run_lanes(const struct input* inputs, double* restrict out, size_t out_stride,
                               size_t n_lanes, int all_integers, struct watch* watch) {{
{columns}  int64_t any_nan = 0, all_bits = 0;
  for (size_t k = 0; k < n_lanes; ++k) {{
{lanes}    double outputs[{n_outputs}];
    outputs[0] = all_integers ? predict_integers(watch{names}) : predict(watch{names});
    for (size_t n = 0; n < {n_outputs}; ++n) {{
      out[n * out_stride + k] = outputs[n];
      any_nan |= outputs[n] != outputs[n] ? -1 : 0;
    }}
  }}
  return (any_nan != 0) | (all_bits >> 52 != 0) << 1;
}}

static int run_narrow(const struct input* inputs, double* restrict out, size_t out_stride,
                      size_t n_lanes, struct watch* watch) {{
{narrow_columns}  if (!(1{passes_checks})) return 2;
  for (size_t first = 0; first < n_lanes; first += 128) {{
    const size_t end = first + 128 < n_lanes ? first + 128 : n_lanes;
    for (int n = 0; n < {n_inputs}; ++n)
      for (size_t at = first * inputs[n].stride_B; at < end * inputs[n].stride_B; at += 64)
        __builtin_prefetch((const char*)(inputs[n].later + at), 0, 1);
    for (size_t k = first; k < end; ++k) {{
      double outputs[{n_outputs}];
      outputs[0] = predict_checked(watch{narrow_lanes});
      for (size_t n = 0; n < {n_outputs}; ++n) out[n * out_stride + k] = outputs[n];
    }}
  }}
  return 0;
}}

int run_block(const struct input* inputs, double* restrict out, size_t out_stride, size_t n_lanes,
              struct watch* watch) {{
  int all_integers = 1;
  if ({n_inputs} && inputs[0].holds == INT32)
    return run_narrow(inputs, out, out_stride, n_lanes, watch);
  for (int n = 0; n < {n_inputs}; ++n) all_integers &= inputs[n].holds == INT64;
  return all_integers ? run_lanes(inputs, out, out_stride, n_lanes, 1, watch)
                      : run_lanes(inputs, out, out_stride, n_lanes, 0, watch);
}}
"""
_RUN_ONE = """\
double run_one(const void* unused, const double* inputs, double* all) {{
  struct watch unwatched = {{0}};
  double outputs[{n_outputs}];
  outputs[0] = predict(&unwatched{values});
  if (all) memcpy(all, outputs, sizeof outputs);
  return outputs[0];
}}
"""


_NO_FAST_MATH = """\
#if defined(__FAST_MATH__) || (defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__)
#error "NaN marks what cannot run: compile without -ffast-math, -Ofast and -ffinite-math-only"
#endif
"""
_EXACTNESS = "With -ffp-contract=off, results equal pimfast's to the bit."


def c_header(
    program: Program,
    name: str,
    categories: Mapping[str, Sequence[str]],
    summary: Iterable[str],
    *,
    function: str = "predict",
    appendix: str = "",
) -> str:
    """Return a header with the function `NAME_FUNCTION` and a constant for each category."""
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", checked_text("name", name)):
        raise InputError(f"{name!r} cannot name C functions; use letters, digits and underscores")
    comment = "\n *\n".join(
        textwrap.fill(_comment_safe(text), 96, initial_indent=" * ", subsequent_indent=" * ")
        for text in (*summary, _EXACTNESS)
    )
    names = Identifiers()
    wanted = {(p, word): f"{name}_{p}_{word}" for p, words in categories.items() for word in words}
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
        for parameter in sorted(categories)
        if categories[parameter]
    ]
    code = f"{''.join(map(_once, enums))}{c_function(program, f'{name}_{function}')}{appendix}"
    return f"/*\n{comment}\n */\n{_NO_FAST_MATH}{c_prelude(program)}\n{_once(code)}"


def _once(code: str) -> str:
    """Guard code by its content, so that headers may share it, and none hides another."""
    guard = f"PIMFAST_{hashlib.sha256(code.encode()).hexdigest()[:16].upper()}"
    return f"#ifndef {guard}\n#define {guard}\n{code.rstrip()}\n#endif\n\n"


def c_library(program: Program) -> str:
    """Return the source of a shared library with the entries `run_block` and `run_one`."""
    values = "".join(f", inputs[{n}]" for n in range(len(program.inputs))) + _outputs(program)
    has_options = any(opcode == "options" for opcode, _ in program.instructions)
    return "\n".join(
        [
            c_prelude(program),
            _WATCH,
            _READING,
            c_function(program, "predict", watched=True),
            c_staged_block(program) if has_options else _block_in_one_loop(program),
            _RUN_ONE.format(n_outputs=len(program.outputs), values=values),
        ]
    )


def _outputs(program: Program) -> str:
    return ", outputs" if len(program.outputs) > 1 else ""


def _block_in_one_loop(program: Program) -> str:
    columns, outputs = range(len(program.inputs)), _outputs(program)
    entries = _RUN_BLOCK.format(
        columns="".join(f"  const struct input column{n} = inputs[{n}];\n" for n in columns),
        lanes="".join(
            f"    const double x{n} = lane(column{n}, k, all_integers, &all_bits);\n"
            for n in columns
        ),
        names="".join(f", x{n}" for n in columns) + outputs,
        narrow_columns="".join(
            f"  const int32_t* restrict column{n} = (const int32_t*)inputs[{n}].data;\n"
            for n in columns
        ),
        narrow_lanes="".join(f", column{n}[k]" for n in columns) + outputs,
        passes_checks="".join(
            f"\n      && inputs[{n}].least >= {least} && inputs[{n}].greatest <= {limit!r}"
            for n, least, limit in checks_of_inputs(program).values()
        ),
        n_inputs=len(columns),
        n_outputs=len(program.outputs),
    )
    variants = {"predict_integers": "small", "predict_checked": "checked"}
    functions = (c_function(program, f, watched=True, inputs_are=v) for f, v in variants.items())
    return "\n".join([*functions, entries])


def _comment_safe(text: str) -> str:
    """Keep only characters that cannot end a comment, splice lines or form a trigraph."""
    return re.sub(r"[^A-Za-z0-9 _.,:;=@()'+%^-]", "_", text)
