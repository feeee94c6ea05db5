"""The best of a grid of 10^9 points, beside C that calls the hand-written sum on every point."""

import ctypes
import multiprocessing
import resource
from dataclasses import replace

import dbms
import numpy as np
from timing import best_seconds, print_rates

import pimfast
from pimfast._model.syntax import parse_expression

N_POINTS = 10**9
ELEMENTS = range(2**16, 2**16 + 160 * 1_562_500, 160)
SHORT_AXES = ("e_op", "b_data_on_dpus", "b_data_on_dpus_changed")
GRID = {"n_ranks": range(1, 41), "n_elements": ELEMENTS} | dict(
    zip(SHORT_AXES, (dbms.OPERATIONS, (0, 1), (0, 1)), strict=True)
)
PEER = "C, -O3 -march=native"

# The longest axis is innermost and vectorised, which is the fastest order for the compiler.
# C finds only the least value of each combination of the short axes, and not where it lies.
SEARCH_IN_C = """
void search(const int64_t* triples, int64_t n_triples, int64_t first_rank, int64_t last_rank,
            int64_t first, int64_t step, int64_t count, double* least) {
  for (int64_t c = 0; c < n_triples; ++c) {
    const int64_t op = triples[3 * c], on = triples[3 * c + 1], changed = triples[3 * c + 2];
    double best = INFINITY;
    for (int64_t ranks = first_rank; ranks <= last_rank; ++ranks) {
#pragma omp simd reduction(min : best)
      for (int64_t k = 0; k < count; ++k) {
        const double cost = dbms_latency_us(ranks, first + step * k, op, on, changed);
        best = cost < best ? cost : best;
      }
    }
    least[c] = best;
  }
}
"""


def search_in_c(library, grid):
    codes = [[dbms.OPERATIONS.index(word) for word in grid["e_op"]], *map(grid.get, SHORT_AXES[1:])]
    combinations = np.stack(np.meshgrid(*codes, indexing="ij"), axis=-1).reshape(-1, 3)
    ranks, elements, least = grid["n_ranks"], grid["n_elements"], np.empty(len(combinations))
    sizes = len(least), ranks[0], ranks[-1], elements.start, elements.step, len(elements)
    library.search(combinations.ctypes, *map(ctypes.c_int64, sizes), least.ctypes)
    return least


def with_digits():
    """Return the same grid as eight short axes, five of which spell the number of elements."""
    digits, weight, terms = {}, ELEMENTS.step, [str(ELEMENTS.start)]
    for name, length in zip("abcde", (25, 25, 25, 10, 10), strict=True):
        digits[name] = range(length)
        terms.append(f"{weight} * {name}")
        weight *= length
    region = dbms.model().regions["DBMS"]
    parameters = dict(region.parameters)
    parameters |= dict.fromkeys(digits, parameters.pop("n_elements"))
    definitions = {"n_elements": parse_expression(" + ".join(terms)), **region.definitions}
    region = replace(region, parameters=parameters, definitions=definitions)
    grid = {name: values for name, values in GRID.items() if name != "n_elements"} | digits
    return pimfast.Predictor(pimfast.BehaviourModel({"DBMS": region})), grid


def check_equal(predictor, grid, least):
    sweep = predictor.sweep(grid)
    assert len(sweep) == N_POINTS
    np.testing.assert_allclose(sweep.best_per(*SHORT_AXES).columns["latency_us"], least, rtol=1e-12)
    np.testing.assert_allclose(sweep.best()["latency_us"], least.min(), rtol=1e-12)


def search_and_weigh():
    pimfast.Predictor(dbms.model()).sweep(GRID).best()
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6


def main():
    library, predictor = (
        dbms.build_c(dbms.c_source() + SEARCH_IN_C),
        pimfast.Predictor(dbms.model()),
    )
    short_predictor, short_grid = with_digits()
    line = {"n_ranks": [8], "n_elements": range(1, N_POINTS + 1), "e_op": ["select"]}
    line |= dict.fromkeys(SHORT_AXES[1:], (0,))
    least = search_in_c(library, GRID)
    check_equal(predictor, GRID, least)
    check_equal(short_predictor, short_grid, least)
    check_equal(predictor, line, search_in_c(library, line))

    one, two = (predictor.sweep(GRID, threads=threads) for threads in (1, 2))
    contenders = {
        PEER: lambda: search_in_c(library, GRID),
        "best": one.best,
        "best, two threads": two.best,
        "best, as eight short axes": short_predictor.sweep(short_grid, threads=1).best,
        "top 1,000": lambda: one.top(1000),
        "best for each number of ranks": lambda: one.best_per("n_ranks"),
        "Pareto front against ranks": lambda: one.pareto("n_ranks"),
    }
    seconds = best_seconds(contenders, rounds=5)
    print_rates("A grid of 10^9 points", seconds, N_POINTS / 1e6, "million points", PEER)
    print(f"  two threads give {seconds['best'] / seconds['best, two threads']:.2f} times one")
    with multiprocessing.get_context("forkserver").Pool(1) as pool:
        print(f"  a process that finds the best peaks at {pool.apply(search_and_weigh):.0f} MB")

    contenders = {
        PEER: lambda: search_in_c(library, line),
        "best": predictor.sweep(line, threads=1).best,
    }
    seconds = best_seconds(contenders, rounds=3)
    print_rates("One axis of 10^9 points", seconds, N_POINTS / 1e6, "million points", PEER)


if __name__ == "__main__":
    main()
