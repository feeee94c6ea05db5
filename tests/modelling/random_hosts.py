"""Random host programs in C, and whether `pimfast.model` gets them right over their whole domain.

python -m tests.modelling.random_hosts FIRST_SEED N_PROGRAMS
"""

import math
import subprocess
import sys
import tempfile
import time
import warnings
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from itertools import count
from pathlib import Path
from statistics import median

import numpy as np

import pimfast
from pimfast._formula.expression import Apply, Name, Number, Word
from pimfast._model.regions import Branch, Call, calls_in
from tests.learn.programs import TooLong, calls_of
from tests.learn.random_programs import GUARDS, INDEXED_SIZES, SIZES, Author, numbered
from tests.modelling.hosts import BUILD
from tests.modelling.idioms import IDIOMS, ORACLE, idioms_file

RANGES = {"n_dpus": range(1, 2561), "n": range(30, 2_000_001), "w": range(1, 201)}
WORDS = ["read", "scan", "write"]
N_TESTS, MAX_CALLS, MRAM_B = 100, 20_000, 64 * 2**20
LEAST_TESTS_PER_SITE = 3

# {t} is a threshold that is no round number, and {table} a look-up by a loop's index.
THRESHOLD_SIZES = [
    "n if n < {t} else ceil(n / n_dpus)",
    "max(min(n, {t}), w)",
    "{t} // w + 1",
    "ceil(n / floor(sqrt(n_dpus)))",
    "3 + ceil(n / n_dpus) * align_up(w + {c}, {k})",
]
TABLE_SIZES = ["{table}", "w * {table}", "ceil({table} / n_dpus)"]
THRESHOLD_GUARDS = ["n > {t}", "n * w <= {t}", "{k} * ceil(n / n_dpus) > {t}"]

PRELUDE = """\
#include <dpu.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#define DIV_UP(a, b) (((a) + (b) - 1) / (b))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define PUSH(bytes) \\
  DPU_FOREACH(set, dpu) DPU_ASSERT(dpu_prepare_xfer(dpu, data)); \\
  DPU_ASSERT(dpu_push_xfer(set, DPU_XFER_TO_DPU, DPU_MRAM_HEAP_POINTER_NAME, 0, bytes, 0))
static struct dpu_set_t set, dpu;
static char data[64 << 20];
static inline long larger(long a, long b) { return a > b ? a : b; }
static inline long round_up(long x, long to) { return DIV_UP(x, to) * to; }
static inline long next_pow2(long x) { long p = 1; while (p < x) p *= 2; return p; }
static void send(long bytes) { PUSH(bytes); }
static inline void scatter(long bytes) { send(bytes); }
void send_words(long words) { send(8 * words); }
void idioms(long n_dpus, long n, long w);
"""
SPELLINGS = {
    "//": "({} / {})",
    "min": "MIN({}, {})",
    "max": "larger({}, {})",
    "align_up": "round_up({}, {})",
    "next_pow2": "next_pow2({})",
    "clamp": "MIN(larger({}, {}), {})",
    "if": "({} ? {} : {})",
    "floor": "(long){}",
    "sqrt": "sqrt({})",
}


class WideAuthor(Author):
    sizes, indexed_sizes = SIZES + THRESHOLD_SIZES, INDEXED_SIZES + TABLE_SIZES
    guards, item_sizes_B = GUARDS + THRESHOLD_GUARDS, (8, 16)

    def formula(self, plain, indexed, loops, indexed_share):
        threshold = str(round(math.exp(self.random.uniform(6, 13))))
        first, second, third = (self.random.randint(5, 900) for _ in range(3))
        table = f"({first} if {{i}} % 3 == 0 else {second} if {{i}} % 3 == 1 else {third})"
        plain, indexed = (
            [text.replace("{t}", threshold).replace("{table}", table) for text in texts]
            for texts in (plain, indexed)
        )
        return super().formula(plain, indexed, loops, indexed_share)

    def test_workload(self):
        """Draw log-uniformly. A quarter are powers of two, where divisions come out even."""
        is_round, workload = self.random.random() < 0.25, {}
        for name, values in RANGES.items():
            bits = self.random.uniform(math.log2(values.start), math.log2(values.stop))
            value = int(2 ** (round(bits) if is_round else bits))
            workload[name] = min(max(value, values.start), values[-1])
        return workload | {"e_op": self.random.choice(WORDS)}


class Writer:
    """Writes a program in C, with some of its calls in helpers and some values in variables."""

    def __init__(self, random):
        self.random, self.tables, self.lines, self.numbers = random, [], [], count()

    def program(self, block):
        self.block(block)
        start = "long n_dpus = atol(argv[1]), n = atol(argv[2]), w = atol(argv[3]);"
        set_up = (
            'DPU_ASSERT(dpu_alloc(n_dpus, NULL, &set));\nDPU_ASSERT(dpu_load(set, "kernel", NULL));'
        )
        main = ["int main(int argc, char **argv) {", start, set_up, *self.lines]
        return "\n".join(
            [
                PRELUDE,
                *self.tables,
                *main,
                "idioms(n_dpus, n, w);",
                "DPU_ASSERT(dpu_free(set));",
                "}\n",
            ]
        )

    def block(self, block):
        for step in block:
            if isinstance(step, Call):
                size = self.value(step.arguments["dpu_payload_B"].expression)
                self.lines.append(f"{self.random.choice(['PUSH', 'send', 'scatter'])}({size});")
            elif isinstance(step, Branch):
                self.lines.append(f"if ({self.value(step.guard.expression)}) {{")
                self.block(step.then)
                self.lines.append("} else {")
                self.block(step.otherwise)
                self.lines.append("}")
            else:
                index, bound = step.index, self.value(step.count.expression)
                self.lines.append(f"for (long {index} = 0; {index} < {bound}; {index}++) {{")
                self.block(step.body)
                self.lines.append("}")

    def value(self, expression):
        match expression:
            case Number(number):
                return str(int(number))
            case Name(name):
                return name
            case Apply(relation, (Name(), Word(word))):
                return f'(strcmp(argv[4], "{word}") {relation} 0)'
            case Apply("if", (Apply("==", (index, _)), Number(a), Apply("if", (_, b, c)))):
                name = f"TABLE_{len(self.tables)}"
                self.tables.append(
                    f"static const long {name}[] = {{{a:g}, {b.value:g}, {c.value:g}}};"
                )
                return f"{name}[{self.value(index)}]"
            case Apply("ceil", (Apply("/", operands),)):
                spelling = "DIV_UP({}, {})"
            case Apply(operator, operands):
                spelling = SPELLINGS.get(operator, f"({{}} {operator} {{}})")
        text = spelling.format(*map(self.value, operands))
        if self.random.random() < 0.4:
            name = f"value_{next(self.numbers)}"
            self.lines.append(f"{'double' if text.startswith('sqrt') else 'long'} {name} = {text};")
            return name
        return text


def program_and_tests(author):
    """Draw programs until the test workloads reach every call site of one."""
    while True:
        program, tests = numbered(author.block(), count(1)), []
        for workload in (author.test_workload() for _ in range(2 * N_TESTS)):
            try:
                calls = calls_of(program, workload, MAX_CALLS)
            except TooLong:
                continue
            if len(calls) <= MAX_CALLS and (calls[:, 2] <= MRAM_B).all() and len(tests) < N_TESTS:
                tests.append((workload, calls))
        reached = Counter(line for _, calls in tests for line in np.unique(calls[:, 0]))
        is_covered = min(reached.values(), default=0) >= LEAST_TESTS_PER_SITE
        if len(tests) == N_TESTS and len(reached) == len(calls_in(program)) and is_covered:
            return program, tests


def sizes_of_idioms(folder, workloads):
    """Run the file of idioms by itself, and return its sizes for each workload."""
    (folder / "oracle.c").write_text(ORACLE)
    subprocess.run(["cc", "oracle.c", "idioms.c", "-o", "oracle", "-lm"], cwd=folder, check=True)
    lines = "".join("{n_dpus} {n} {w}\n".format(**workload) for workload in workloads)
    printed = subprocess.check_output(folder / "oracle", input=lines, text=True)
    return [[int(size) for size in line.split()] for line in printed.splitlines()]


def is_right(app, workload, calls, further_sizes):
    try:
        region = app.regions["host"]
        predicted = calls_of(region.body, workload, 10 * MAX_CALLS, region.definitions)
    except TooLong:
        return False
    expected = [*calls[:, 1:].tolist(), *([workload["n_dpus"], size] for size in further_sizes)]
    # The first two calls are the allocation and the load, and the last is the release.
    return predicted[2:-1, 1:].tolist() == expected


def trial(seed, folder=None, idioms=None):
    """Return the verdict on one program, in the words of `main`, and the seconds that it took."""
    author = WideAuthor(seed)
    program, tests = program_and_tests(author)
    with tempfile.TemporaryDirectory() as temporary, warnings.catch_warnings(action="ignore"):
        folder = Path(folder or temporary)
        (folder / "host.c").write_text(Writer(author.random).program(program))
        (folder / "kernel.c").write_text("int main(void) { return 0; }\n")
        names = author.random.sample(list(IDIOMS), 2) if idioms is None else idioms
        (folder / "idioms.c").write_text(idioms_file(author.random, names))
        further = sizes_of_idioms(folder, [workload for workload, _ in tests])
        host = f"cc -O2 -c -g idioms.c && {BUILD} idioms.o"
        pimfast.execute(["sh", "-c", f"{host} && dpu-clang kernel.c -o kernel"], folder=folder)
        start = time.monotonic()
        command = "./host {n_dpus} {n} {w} {e_op}"
        app = pimfast.model(command, RANGES | {"e_op": WORDS}, folder=folder)
        seconds = time.monotonic() - start
        app.save(folder / "app.json")
    if all(is_right(app, *test, sizes) for test, sizes in zip(tests, further, strict=True)):
        if app.derived:
            return "exact and derived", seconds
        return "exact and confirmed" if app.confirmed else "exact, not confirmed", seconds
    return "WRONG BUT CONFIRMED" if app.confirmed else "wrong, not confirmed", seconds


def main(first_seed, n_programs):
    seeds, results = range(first_seed, first_seed + n_programs), []
    with ProcessPoolExecutor() as pool:
        for seed, (verdict, seconds) in zip(seeds, pool.map(trial, seeds), strict=True):
            print(f"{seed}: {verdict}, {seconds:.0f} s", flush=True)
            results.append((verdict, seconds))
    print(dict(Counter(verdict for verdict, _ in results)))
    print(f"median {median(seconds for _, seconds in results):.1f} s")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
