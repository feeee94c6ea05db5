"""Decisions over 40 rank counts, beside batch predictions and the same decision in C."""

import ctypes
from functools import partial

import numpy as np

import pimfast
from bench import dbms
from bench.timing import best_seconds, print_rates

N_ROWS, N_PREDICTIONS, N_SINGLE, N_IN_SEQUENCE = 200_000, 4_000_000, 2000, 100_000
OPERATIONS = 100
TIMES = {"cpu": "n_elements / 1000", "kernel": "0.03 * n_elements / n_dpus"}

# Rows are the vector lanes, which is the faster order for both compilers. Only the end of the
# interval that can meet the CPU's time is computed. Every workload fits, so nothing is checked.
DECIDE_IN_C = """
enum { LANES = 256 };
void decide(const int64_t* sizes, const int64_t* ops, const int64_t* on_dpus,
            const int64_t* changed, int64_t n_rows, char* wins, char* is_close, double* pim_us,
            double* cpu_us, int64_t* best_ranks) {
  for (int64_t first = 0; first < n_rows; first += LANES) {
    const int64_t n = n_rows - first < LANES ? n_rows - first : LANES;
    double size[LANES], op[LANES], on[LANES], dirty[LANES], least[LANES], best[LANES];
    for (int64_t k = 0; k < n; ++k) {
      size[k] = real(sizes[first + k]), op[k] = real(ops[first + k]);
      on[k] = real(on_dpus[first + k]), dirty[k] = real(changed[first + k]);
      least[k] = INFINITY, best[k] = 0;
    }
    for (int ranks = 1; ranks <= 40; ++ranks) {
#pragma omp simd
      for (int64_t k = 0; k < n; ++k) {
        const double cost = total_us(ranks, size[k], op[k], on[k], dirty[k]);
        const double before = least[k], best_before = best[k];
        best[k] = cost < before ? ranks : best_before;
        least[k] = cost < before ? cost : before;
      }
    }
    for (int64_t k = 0, row = first; k < n; ++k, ++row) {
      const int offloads = op[k] != 1;
      const double cpu = cpu_us[row] = OPERATIONS * size[k] / 1000;
      pim_us[row] = offloads ? least[k] : NAN;
      best_ranks[row] = offloads ? best[k] : 0;
      wins[row] = offloads && least[k] < cpu;
      if (wins[row]) is_close[row] = cpu <= high_us(best[k], size[k], op[k], on[k], dirty[k]);
      else is_close[row] = offloads && low_us(best[k], size[k], op[k], on[k], dirty[k]) <= cpu;
    }
  }
}
"""


def c_peers(workloads):
    levels = {"total_us": None, "low_us": 0.05, "high_us": 0.95}
    functions = (dbms.c_function(f, level, with_setup=OPERATIONS) for f, level in levels.items())
    source = f"{dbms.C_PRELUDE}#define OPERATIONS {OPERATIONS}\n{''.join(functions)}{DECIDE_IN_C}"

    def decide(library):
        n_rows = len(workloads["e_op"])
        results = [np.empty(n_rows, kind) for kind in (bool, bool, float, float, np.int64)]
        columns = (column.ctypes for column in workloads.values())
        library.decide(*columns, ctypes.c_int64(n_rows), *(result.ctypes for result in results))
        return results

    compilers = dbms.c_compilers().items()
    return {name: partial(decide, dbms.build_c(source, command)) for name, command in compilers}


def as_arrays(found):
    flags = found.pim_wins, found.too_close_to_call
    return *flags, found.pim_us, found.cpu_us, found.configuration["n_ranks"]


def compare_batches(workloads, placers):
    predictor, rows = pimfast.Predictor(dbms.model()), dbms.random_workloads(N_PREDICTIONS)
    peers = c_peers(workloads)
    own = {n: partial(placers[n].decide, workloads, threads=1) for n in ("pimfast", "with state")}
    own["pimfast, 2 threads"] = partial(placers["pimfast"].decide, workloads, threads=2)
    for name, peer in peers.items():
        for found, expected in zip(as_arrays(own["pimfast"]()), peer(), strict=True):
            np.testing.assert_allclose(found, expected, rtol=1e-12, err_msg=name)

    seconds = best_seconds(peers | own | {"batch": partial(predictor.predict, rows, threads=1)})
    prediction_s, fastest = seconds.pop("batch") / N_PREDICTIONS, min(peers, key=seconds.get)
    print_rates(f"{N_ROWS:,} decisions", seconds, N_ROWS / 1e6, "M decisions", fastest)
    for name in ("pimfast", "with state"):
        print(f"  {name}: one costs {seconds[name] / N_ROWS / prediction_s:.0f} batch predictions")


def compare_singles(query, placers):
    def repeat(placer):
        for _ in range(N_SINGLE):
            placer.decide_one(query)

    print("\nOne decision from Python")
    for name, spent in best_seconds({n: partial(repeat, p) for n, p in placers.items()}).items():
        print(f"  {name:34}{1e6 * spent / N_SINGLE:12.1f} µs")


def compare_sequences(query, workloads):
    predictor = pimfast.Predictor(dbms.stateful_model())
    operations = [{"e_op": dbms.OPERATIONS[code]} for code in workloads["e_op"][:N_IN_SEQUENCE]]
    seconds = best_seconds(
        {
            "place_sequence": lambda: pimfast.place_sequence(predictor, operations, query, **TIMES),
            "predict_sequence": lambda: predictor.predict_sequence(
                operations, query | {"n_ranks": 20}
            ),
        },
        rounds=3,
    )
    print(f"\nA sequence of {N_IN_SEQUENCE:,} operations, on all cores")
    for name, spent in seconds.items():
        print(f"  {name:34}{spent:12.2f} s")


def main():
    workloads = dbms.random_workloads(N_ROWS)
    del workloads["n_ranks"]
    placers = {}
    for name, model in (("pimfast", dbms.model()), ("with state", dbms.stateful_model())):
        placers[name] = pimfast.Placer(model, operations=OPERATIONS, **TIMES)
        placers[f"{name}, compiled"] = placers[name].compile()
    query = dict(zip(workloads, (2**27, "count", 0, 0), strict=True))
    compare_batches(workloads, placers)
    compare_singles(query, placers)
    compare_sequences(query, workloads)


if __name__ == "__main__":
    main()
