"""Small host programs, built and modelled in a test's own folder."""

from pathlib import Path

import pimfast
from pimfast._formula.syntax import format_expression
from pimfast._model.regions import calls_in

PRELUDE = """\
#include <dpu.h>
#include <math.h>
#include <pimfast.h>
#include <stdlib.h>
#include <unistd.h>
#define DIV_UP(a, b) (((a) + (b) - 1) / (b))
static struct dpu_set_t set;
static char data[64 << 20];
static void send(size_t bytes) {
  DPU_ASSERT(dpu_broadcast_to(set, DPU_MRAM_HEAP_POINTER_NAME, 0, data, bytes, DPU_XFER_DEFAULT));
}
int main(int argc, char **argv) {
  size_t n_dpus = atol(argv[1]), n = atol(argv[2]);
  DPU_ASSERT(dpu_alloc(n_dpus, NULL, &set));
  DPU_ASSERT(dpu_load(set, "kernel", NULL));
"""
FIRST_LINE = PRELUDE.count("\n") + 1
COMMAND = "./host {n_dpus} {n}"
RANGES = {"n_dpus": range(1, 257), "n": range(1, 200_001)}
FLAGS = ["-p", "n_dpus=1..256", "-p", "n=1..200k"]
BUILD = "cc -O2 host.c -o host $(dpu-pkg-config --cflags --libs dpu) -lm"


def build(body, *, keep_source=True, functions=""):
    """Build a host in the current folder. Without its source, only the search can find formulas."""
    start = PRELUDE.replace("int main", f"{functions}int main")
    Path("host.c").write_text(f"{start}{body}\n  return dpu_free(set);\n}}\n")
    Path("kernel.c").write_text("int main(void) { return 0; }\n")
    pimfast.execute(["sh", "-c", f"{BUILD} && dpu-clang kernel.c -o kernel"])
    if not keep_source:
        Path("host.c").unlink()


def sizes(app, **workload):
    """Return the bytes of each transfer that the model predicts."""
    fields = (line.split() for line in pimfast.list_calls(app, workload))
    return [
        int(w.split("=")[1]) for words in fields for w in words if w.startswith("dpu_payload_B")
    ]


def size_formulas(app):
    (region,) = app.regions.values()
    sized = (call.arguments.get("dpu_payload_B") for call in calls_in(region.body))
    return [format_expression(size.expression) for size in sized if size]
