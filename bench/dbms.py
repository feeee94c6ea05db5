"""The model that speed is measured on, and the same sum written for each peer.

It has the 13 call sites and the sizes of the poster's database (Birte Friesel,
derf/upmem-db-kernels), on the default platform.
"""

import ctypes
import shutil
import subprocess
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from pimfast._api.upmem.machine import UPMEM
from pimfast._formula.expression import Apply, Name, Number, names_in, substitute
from pimfast._formula.formula import exact
from pimfast._formula.numeric import evaluate
from pimfast._model.behaviour import BehaviourModel
from pimfast._model.calls import bound_factor, cost_expression
from pimfast._model.loading import as_platform
from pimfast._model.platform import cost_formula
from pimfast._model.regions import Branch, Call, Parameter, Region

OPERATIONS = ("count", "insert", "select", "update")
PARAMETERS = ("n_ranks", "n_elements", "e_op", "b_data_on_dpus", "b_data_on_dpus_changed")
C_FLAGS = (
    "-O3 -march=native -mprefer-vector-width=512 -fno-math-errno -fno-trapping-math -fopenmp-simd"
)

# Before AVX-512, a plain cast would keep the compiler from vectorising the loop.
C_PRELUDE = """
#include <math.h>
#include <stdint.h>
static inline double real(int64_t small) {
  const union { int64_t bits; double real; } value = {small | 0x4330000000000000};
  return value.real - 0x1p52;
}
"""


def model():
    def call(name, line, **arguments):
        formulas = {key: exact(UPMEM.parse(text)) for key, text in arguments.items()}
        return Call(name, f"host/app.c:{line}", arguments=formulas)

    def push(direction, line, size):
        return call(f"dpu_push_{direction}_dpu", line, n_dpus="n_dpus", dpu_payload_B=size)

    def launch(line):
        return call("dpu_launch", line, n_dpus="n_dpus")

    def when(guard, *steps):
        return Branch(exact(UPMEM.parse(guard)), steps)

    column, bitmap = "8 * per_dpu", "per_dpu / 8"
    flag = Parameter(low=0, high=1)
    kinds = (
        Parameter(low=1, high=4),
        Parameter(low=1, high=2**24),
        Parameter(OPERATIONS),
        flag,
        flag,
    )
    region = Region(
        "DBMS",
        dict(zip(PARAMETERS, kinds, strict=True)),
        definitions={
            "n_dpus": UPMEM.parse("dpus_in_ranks(n_ranks)"),
            "per_dpu": UPMEM.parse("align_up(ceil(n_elements / n_dpus), 64)"),
        },
        setup=(call("dpu_alloc_ranks", 292, n_ranks="n_ranks"), call("dpu_load", 296)),
        before=(
            when('e_op != "insert" and not b_data_on_dpus', push("to", 216, column)),
            when('e_op == "count"', push("to", 80, "24"), launch(85), push("from", 93, "8")),
            when('e_op == "select"', push("to", 126, "24"), launch(131), push("from", 139, bitmap)),
            when(
                'e_op == "update"',
                *(push("to", 164, "24"), push("to", 171, bitmap)),
                *(launch(176), push("from", 184, "8")),
            ),
            when('e_op == "insert" and b_data_on_dpus_changed', push("from", 243, column)),
        ),
        teardown=(call("dpu_free", 425),),
    )
    return BehaviourModel({"DBMS": region})


def stateful_model():
    """The same, with the poster's rules for where the data is."""
    changed = "b_data_on_dpus_changed"
    rules = {
        "b_data_on_dpus": 'e_op != "insert"',
        changed: f'e_op == "update" or (e_op != "insert" and {changed})',
        "n_elements": 'n_elements + 4096 * (e_op == "insert")',
    }
    next_state = {name: exact(UPMEM.parse(text)) for name, text in rules.items()}
    return BehaviourModel({"DBMS": replace(model().regions["DBMS"], next_state=next_state)})


def random_workloads(n_rows, seed=0):
    """int64 columns, with categories as codes. Every workload fits the machine."""
    random = np.random.default_rng(seed)
    bounds = ((1, 41), (2**16, 2**28), (0, len(OPERATIONS)), (0, 2), (0, 2))
    return {n: random.integers(*b, n_rows) for n, b in zip(PARAMETERS, bounds, strict=True)}


def where(test, yes, no):
    return f"where({test}, {yes}, {no})"


def latency_text(choice, level, call, size="0"):
    """Spell one call's cost on `ranks` and `dpus`. A `level` asks for that quantile."""
    arguments = {
        "n_ranks": Name("ranks"),
        "n_dpus": Name("dpus"),
        "dpu_payload_B": UPMEM.parse(size),
        "total_payload_B": UPMEM.parse(f"dpus * {size}"),
    }
    formula = cost_formula(as_platform(None), call)
    cost = cost_expression(UPMEM, formula, arguments, list)
    if level is not None:
        cost = Apply("*", (bound_factor(formula, level, arguments), cost))
    return _spell(substitute(cost, arguments), choice)


def statements(choice, level=None):
    """Return the sum as (variable, value) pairs. `choice` spells a condition in the language."""
    latency = partial(latency_text, choice, level)
    to, back = "dpu_push_to_dpu", "dpu_push_from_dpu"
    return [
        ("ranks", "1.0 * n_ranks"),
        ("dpus", "64.0 * ranks"),
        ("bitmap", "8.0 * ceil(ceil(n_elements / dpus) * 0.015625)"),
        ("column", "64.0 * bitmap"),
        ("write_column", latency(to, "column")),
        ("read_column", latency(back, "column")),
        ("write_bitmap", latency(to, "bitmap")),
        ("read_bitmap", latency(back, "bitmap")),
        ("read_word", latency(back, "8")),
        ("start", f"{latency(to, '24')} + {latency('dpu_launch')}"),
        ("upload", choice("b_data_on_dpus == 0", "write_column", "0.0")),
        ("download", choice("b_data_on_dpus_changed != 0", "read_column", "0.0")),
        ("finish", choice("e_op == 2", "read_bitmap", "read_word")),
        ("mask", choice("e_op == 3", "write_bitmap", "0.0")),
        ("total", choice("e_op == 1", "download", "upload + start + mask + finish")),
    ]


def _spell(expression, choice):
    match expression:
        case Number(value):
            return repr(float(value))
        case Name(name):
            return name
        case Apply("if", (test, yes, no)) if not names_in(test):
            # NumPy would compute both sides, and nobody would write the one that is never taken.
            return _spell(yes if evaluate(test, {}) else no, choice)
        case Apply("clamp", (value, low, high)):
            return _spell(Apply("min", (Apply("max", (value, low)), high)), choice)
        case Apply(operator, operands):
            parts = [_spell(operand, choice) for operand in operands]
    if operator in ("min", "max") and choice is where:
        return f"{operator}imum({parts[0]}, {parts[1]})"
    if operator in ("min", "max"):
        return choice(f"{parts[0]} {'<' if operator == 'min' else '>'} {parts[1]}", *parts)
    if operator == "if":
        return choice(*parts)
    if operator == "**":
        return f"pow({parts[0]}, {parts[1]})"
    if operator.isidentifier():
        return f"{operator}({', '.join(parts)})"
    return f"({parts[0]} {operator} {parts[1]})"


def define(source, library):
    """Return the function `peer` of this Python source, which sees the names of `library`."""
    namespace = dict(vars(library))
    exec(source, namespace)
    return namespace["peer"]


def c_function(function, level=None, *, with_setup=0):
    """Return the sum in C. `with_setup` operations share one allocation, and run their kernels."""
    choice = "({0} ? {1} : {2})".format
    result = "total"
    if with_setup:
        calls = ("dpu_alloc_ranks", "dpu_load", "dpu_free")
        once = " + ".join(latency_text(choice, level, call) for call in calls)
        result = f"{once} + {with_setup} * (total + 0.03 * n_elements / dpus)"
    return (
        f"static inline double {function}({', '.join(f'double {p}' for p in PARAMETERS)}) {{\n"
        + "".join(
            f"  const double {name} = {value};\n" for name, value in statements(choice, level)
        )
        + f"  return {result};\n}}\n"
    )


def c_source():
    """Return C with `dbms_latency_us` for one workload, and `dbms_batch` for int64 columns."""
    return (
        f"{C_PRELUDE}{c_function('dbms_latency_us')}"
        f"void dbms_batch({', '.join(f'const int64_t* {p}' for p in PARAMETERS)},"
        " double* out, int64_t n) {\n#pragma omp simd\n  for (int64_t k = 0; k < n; ++k)\n"
        f"    out[k] = dbms_latency_us({', '.join(f'real({p}[k])' for p in PARAMETERS)});\n}}\n"
    )


def c_compilers():
    """Jump threading makes GCC's vector code several times slower."""
    known = {"C, gcc": ["gcc", "-fno-thread-jumps"], "C, clang": ["clang"]}
    return {name: command for name, command in known.items() if shutil.which(command[0])}


def build_c(source, compiler=("cc",)):
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder, "peer.so")
        command = [
            *compiler,
            *C_FLAGS.split(),
            "-w",
            "-shared",
            "-fPIC",
            "-xc",
            "-",
            "-o",
            library,
            "-lm",
        ]
        subprocess.run(command, input=source, text=True, check=True)
        return ctypes.CDLL(str(library))
