"""How fast the roofline scheduler takes graph nodes, and how its memory grows."""

import multiprocessing
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from pimfast._kernel.cpu.build import CpuBuild
from pimfast._kernel.toolchain import KernelProgram
from pimfast._public.analysis import load_target

SOURCE = """
#include <stdlib.h>

void products(const double* a, const double* x, double* y, int n, int rounds) {
  for (int round = 0; round < rounds; ++round)
    for (int i = 0; i < n; ++i) {
      double sum = y[i];
      for (int j = 0; j < n; ++j) sum += a[i * n + j] * x[j];
      y[i] = sum;
    }
}

int main(int argc, char** argv) {
  const int n = atoi(argv[1]);
  products(calloc(n * n, 8), calloc(n, 8), calloc(n, 8), n, atoi(argv[2]));
}
"""
CASES = [
    ("sandy-bridge", 500, 4),
    ("sandy-bridge", 500, 100),
    ("sandy-bridge", 5000, 1),
    ("zen4", 500, 20),
    ("ideal", 500, 20),
]


def measure(target: str, n: int, rounds: int) -> tuple[int, float, float]:
    """Return the nodes, the seconds from the program's start to the roofs, and the peak MB."""
    with tempfile.TemporaryDirectory() as name:
        source = Path(name) / "products.c"
        source.write_text(SOURCE)
        program = KernelProgram((source,), "products")
        build = CpuBuild(program, load_target(target), Path(name), warm=False)
        start = time.perf_counter()
        analysis = build.analyse([str(n), str(rounds)], {})
        seconds = time.perf_counter() - start
    assert analysis.flops == 2 * n * n * rounds
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
    return sum(analysis.counts.values()), seconds, peak_mb


def main() -> None:
    print("\nScheduling matrix-vector products, with the instrumented program running beside it")
    print(f"  {'target':14}{'data MB':>9}{'M nodes':>9}{'M nodes/s':>11}{'peak MB':>9}")
    context = multiprocessing.get_context("forkserver")
    for target, n, rounds in CASES:
        with ProcessPoolExecutor(1, context) as fresh_process:
            nodes, seconds, peak_mb = fresh_process.submit(measure, target, n, rounds).result()
        millions = nodes / 1e6
        print(
            f"  {target:14}{8 * n * n / 1e6:9.0f}{millions:9.0f}"
            f"{millions / seconds:11.1f}{peak_mb:9.0f}"
        )


if __name__ == "__main__":
    main()
