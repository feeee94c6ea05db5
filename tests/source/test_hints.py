"""What is read from a host's source, against what the compiled program computes."""

import random
import subprocess

import pytest

from pimfast._api.default import DEFAULT_API
from pimfast._formula.expression import names_in
from pimfast._formula.numeric import evaluate
from pimfast._model.regions import Parameter
from pimfast._source.files import Project
from pimfast._source.hints import read_hints
from tests.conftest import needs_program

PARAMETERS = dict.fromkeys(("n", "k"), Parameter((), 1, 5000))
HEADER = """\
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#define DIV_UP(n, k) (((n) + (k) - 1) / (k)) /* Its names are those of variables too. */
#define ALIGN(x, to) \\
  (((x) + (to) - 1) & ~((to) - 1))
#define T int16_t
static const long WIDTHS[] = {7, 300, 41};
static void use(long size) { printf("%ld", size); }
static long width_for(long largest) {
  if (largest < 256) return 1;
  return largest < 3000 ? 2 : 4;
}
"""
START = "long n = atol(argv[2]), k = strtol(argv[4], NULL, 10);"
IDIOMS = [
    "use(24 + DIV_UP(k, n) * ALIGN(6 + n + k, 8));",
    "use(((n - 1) / k + 1) * sizeof(T) + (n & 7) + (n >> 2 << 2));",
    "long side = (long)sqrt((double)k); use((long)ceil(n / (double)side));",
    "long size = n; if (size < 1000) size = 1000; size += k; size *= 2; use(size);",
    "long size; if (n % 2) { size = k; } else { size = 3 * n; } use(size);",
    "long slots = 16; while (slots < 2 * n) slots <<= 1; use(slots);",
    "use(WIDTHS[k % 3] * width_for(n));",
    'struct { long rows; } p = {9}; int o; while ((o = getopt(argc, argv, "r:c:")) > 0)'
    " switch (o) { case 'r': p.rows = atoi(optarg); break; } use(p.rows * 3);",
]


def hints_of(folder, site):
    command = ["./host", "-r", "{n}", "-c", "{k}"]
    return read_hints(Project(folder), [site], PARAMETERS, [command], DEFAULT_API)


@needs_program("cc")
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "latin-1"])
@pytest.mark.parametrize("idiom", IDIOMS)
def test_the_first_meaning_of_a_size_is_what_the_program_computes(idiom, encoding, tmp_path):
    statements, _, call = idiom.rpartition("use(")
    lines = [
        '#include "sizes.h"',
        "// Größe",
        "int main(int argc, char **argv) {",
        START,
        statements,
    ]
    (tmp_path / "sizes.h").write_text(HEADER, newline="\r\n")
    (tmp_path / "host.c").write_text("\n".join([*lines, f"use({call}", "}"]), encoding=encoding)
    subprocess.run(["cc", "host.c", "-o", "host", "-lm"], cwd=tmp_path, check=True)
    hint = hints_of(tmp_path, "host.c:6").arguments["host.c:6"][0]
    assert names_in(hint) <= PARAMETERS.keys()
    draw = random.Random(0).randint
    for n, k in ((draw(1, 5000) >> draw(0, 4) or 1, draw(1, 99)) for _ in range(20)):
        printed = subprocess.check_output([tmp_path / "host", "-r", str(n), "-c", str(k)])
        assert evaluate(hint, {"n": n, "k": k}) == int(printed)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "}}} if (",
        "int main() { use(((((",
        "#define A A\nint main() { use(A); }",
        "{" * 5000,
        "#define F(x) F(x) + x\nint main() { use(F(1)); }",
        "long f(long x) { return f(x); } int main() { use(f(1)); }",
        "int main() { use(1 / 0 + 1 % 0 + (1 << 9999) + 1e999); }",
        "int main() { use(" + "-(" * 3000 + "); }",
        "int main() { use(1" + " + n" * 3000 + "); }",
        'int main() { use("n" + argv[9][0]); }',
    ],
)
def test_any_text_gives_hints_or_none(text, tmp_path):
    (tmp_path / "host.c").write_text(text)
    site = f"host.c:{text.count(chr(10)) + 1}"
    assert all(names_in(hint) for hint in hints_of(tmp_path, site).numbers)
