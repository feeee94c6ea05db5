"""A model with nested loops, shaped like a wavefront over a matrix. Its timings are synthetic.

The peer is the host program's own loops in C, with a latency formula in place of each call.
"""

import ctypes

import numpy as np

import pimfast
from bench import dbms
from bench.timing import best_seconds, print_rates
from pimfast._io.units import LATENCY
from tests.models import app_of, call, formula, loop, push, when

N_ROWS = 2000
PLATFORM = pimfast.Platform(
    "synthetic",
    {
        LATENCY: {
            "dpu_push_to_dpu": formula("30 + 0.25 * n_dpus + 0.001 * total_payload_B"),
            "dpu_launch": formula("40 + 0.1 * n_dpus"),
        }
    },
)
WALK_IN_C = """
#include <stdint.h>
static double push(double dpus, double size) { return 30 + 0.25 * dpus + 0.001 * dpus * size; }
void walk(const int64_t* n, const int64_t* n_dpus, double* out, int64_t n_rows) {
  for (int64_t row = 0; row < n_rows; ++row) {
    double total = 0;
    for (int64_t i = 0; i < 2 * n[row] - 1; ++i) {
      const int64_t blocks = i < n[row] ? i + 1 : 2 * n[row] - 1 - i;
      const int64_t used = blocks < n_dpus[row] ? blocks : n_dpus[row];
      for (int64_t j = 0; j < (blocks + n_dpus[row] - 1) / n_dpus[row]; ++j) {
        if (j == 0) total += push(used, 16);
        for (int64_t k = 0; k < 16; ++k) total += push(used, k == 0 ? 72 : 8);
      }
      total += 40 + 0.1 * used;
    }
    out[row] = total;
  }
}
"""
CHUNKS_IN_C = """
#include <stdint.h>
void chunks(const int64_t* n, const int64_t* n_dpus, double* out, int64_t n_rows) {
  for (int64_t row = 0; row < n_rows; ++row) {
    const int64_t chunk = (n[row] + n_dpus[row] - 1) / n_dpus[row];
    out[row] = 0;
    for (int64_t i = 0, left = n[row]; i < n_dpus[row]; ++i, left -= chunk)
      out[row] += 30.25 + 0.001 * (((left < 0 ? 0 : left < chunk ? left : chunk) + 7) / 8 * 8);
  }
}
"""


def wavefront():
    blocks = "min(i + 1, 2 * n - 1 - i)"
    used = f"min({blocks}, n_dpus)"
    block = (
        when("j == 0", push(1, 16, n_dpus=used)),
        loop("k", 16, push(2, "72 if k == 0 else 8", n_dpus=used)),
    )
    diagonal = loop("j", f"ceil({blocks} / n_dpus)", *block), call("dpu_launch", 3, n_dpus=used)
    return app_of(loop("i", "2 * n - 1", *diagonal))


def compare_walks():
    random = np.random.default_rng(0)
    columns = {"n": random.integers(64, 1024, N_ROWS), "n_dpus": random.integers(8, 257, N_ROWS)}
    walk, out = dbms.build_c(WALK_IN_C).walk, np.empty(N_ROWS)
    pointers = [ctypes.c_void_p(array.ctypes.data) for array in (*columns.values(), out)]
    predictor = pimfast.Predictor(wavefront(), PLATFORM)
    contenders = {
        "C": lambda: walk(*pointers, ctypes.c_int64(N_ROWS)),
        "pimfast": lambda: predictor.predict(columns, threads=1),
    }
    seconds = best_seconds(contenders, rounds=15)
    np.testing.assert_allclose(predictor.predict(columns), out, rtol=1e-9)
    print_rates("Three nested loops with index guards", seconds, N_ROWS / 1e3, "k rows", "C")


def compare_counts():
    predictor = pimfast.Predictor(app_of(loop("i", "n", push(1, 8))), PLATFORM)
    workloads = {
        f"{count:,} calls": {"n": np.full(10**6, count), "n_dpus": np.full(10**6, 64)}
        for count in (10, 10**9)
    }
    seconds = best_seconds(
        {name: lambda w=w: predictor.predict(w, threads=1) for name, w in workloads.items()}
    )
    print_rates("A loop of alike calls", seconds, 1, "M rows", "10 calls")


def compare_chunks():
    """Each DPU gets its own chunk of an array, and the last ones get less, as in PrIM's BFS."""
    size = "align_up(clamp(n - i * ceil(n / n_dpus), 0, ceil(n / n_dpus)), 8)"
    predictor = pimfast.Predictor(app_of(loop("i", "n_dpus", push(1, size, n_dpus=1))), PLATFORM)
    random = np.random.default_rng(0)
    columns = {"n": random.integers(1, 2**24, 20_000), "n_dpus": random.integers(1, 2561, 20_000)}
    chunks, out = dbms.build_c(CHUNKS_IN_C).chunks, np.empty(20_000)
    contenders = {
        "C": lambda: chunks(
            *(a.ctypes for a in (*columns.values(), out)), ctypes.c_int64(len(out))
        ),
        "pimfast": lambda: predictor.predict(columns, threads=1),
    }
    seconds = best_seconds(contenders, rounds=15)
    np.testing.assert_allclose(predictor.predict(columns), out, rtol=1e-9)
    print_rates("A chunk for each of up to 2,560 DPUs", seconds, len(out) / 1e6, "M rows", "C")


def main():
    compare_walks()
    compare_chunks()
    compare_counts()


if __name__ == "__main__":
    main()
