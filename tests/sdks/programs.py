"""Small CUDA programs, built and traced on the null device."""

import warnings

import pimfast
from tests.sdks.conftest import calls_in_log

NULL = {"api": "cuda", "null_device": True}
PRELUDE = """#include <cstdio>
#include <cstdlib>
#define CHECK(test) if (!(test)) return printf("%s\\n", #test), 9
__global__ void work(float* values) {}
"""
# The line on which a program's body begins.
FIRST_LINE = PRELUDE.count("\n") + 2


def built(folder, body, before="", flags=""):
    (folder / "app.cu").write_text(f"{PRELUDE}{before} int main(int, char** argv) {{\n{body}\n}}\n")
    pimfast.execute(f"nvcc -w {flags} app.cu -o app", api="cuda", folder=folder)
    return folder


def traced(folder, command="./app"):
    """Return the calls of one run, and its warnings as one text."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        log = pimfast.trace(command, folder / "run.log", folder=folder, replace=True, **NULL)
    return calls_in_log(log), " ".join(str(warning.message) for warning in caught)


def modelled(folder, command="./app {n}", **options):
    return pimfast.model(
        command, {"n": range(1, 1001)}, folder=folder, budget_s=30, **NULL, **options
    )


def counts(app, workload):
    """Return how often a model makes each call, by its name."""
    totals = {}
    for call in pimfast.Predictor(app).breakdown(workload).calls:
        totals[call.call] = totals.get(call.call, 0) + call.count
    return totals
