"""The best of a grid of 10^9 points, beside C that calls the hand-written sum on every point."""

import ctypes
import math
import multiprocessing
import resource
from dataclasses import replace
from functools import partial
from unittest import mock

import numpy as np

import pimfast
from bench import dbms
from bench.timing import best_seconds, print_rates
from pimfast._api.upmem.machine import UPMEM
from pimfast._sweep import pruning

N_POINTS = 10**9
ELEMENTS = range(2**16, 2**16 + 160 * 1_562_500, 160)
SHORT_AXES = ("e_op", "b_data_on_dpus", "b_data_on_dpus_changed")
GRID = {"n_ranks": range(1, 41), "n_elements": ELEMENTS} | dict(
    zip(SHORT_AXES, (dbms.OPERATIONS, (0, 1), (0, 1)), strict=True)
)

# The longest axis is innermost and vectorised, which is the fastest order for a compiler.
# C finds only the least value of each combination of the short axes, and not where it lies.
SEARCH_IN_C = """
enum { LANES = 256 };
void search(const int64_t (*short_axes)[3], int64_t n_combinations, int64_t first_rank,
            int64_t last_rank, int64_t first, int64_t step, int64_t count, double* least) {
  for (int64_t c = 0; c < n_combinations; ++c) {
    const int64_t op = short_axes[c][0], on_dpus = short_axes[c][1], changed = short_axes[c][2];
    double best[LANES];
    for (int k = 0; k < LANES; ++k) best[k] = INFINITY;
    for (int64_t ranks = first_rank; ranks <= last_rank; ++ranks) {
      for (int64_t at = 0; at < count; at += LANES) {
        const int64_t n = count - at < LANES ? count - at : LANES;
#pragma omp simd
        for (int64_t k = 0; k < n; ++k) {
          const double n_elements = real(first + step * (at + k));
          const double cost = dbms_latency_us(ranks, n_elements, op, on_dpus, changed);
          const double before = best[k];
          best[k] = cost < before ? cost : before;
        }
      }
    }
    least[c] = INFINITY;
    for (int k = 0; k < LANES; ++k) least[c] = fmin(least[c], best[k]);
  }
}
"""
# The least lies where no axis ends, and the constraint cuts across two of them.
TRILLION = GRID | {"n_elements": range(2**16, 2**16 + 1_562_500_000)}
INTERIOR = {
    "minimise": "latency_us * sqrt(n_ranks) + 4e12 / n_elements",
    "where": 'e_op == "select" and not b_data_on_dpus and n_elements <= 2e6 * n_ranks',
}
# A box of any size may hold its least value.
UNPRUNABLE = "(0.618034 * n_elements + latency_us) % 1"


def build_peers():
    source = dbms.c_source() + SEARCH_IN_C
    built = {name: dbms.build_c(source, command) for name, command in dbms.c_compilers().items()}
    return {name: partial(search_in_c, library) for name, library in built.items()}


def exhaustively(search):
    def run():
        with mock.patch.object(pruning, "MIN_POINTS_TO_PRUNE", math.inf):
            return search()

    return run


def search_in_c(library, grid):
    codes = [[dbms.OPERATIONS.index(word) for word in grid["e_op"]], *map(grid.get, SHORT_AXES[1:])]
    combinations = np.stack(np.meshgrid(*codes, indexing="ij"), axis=-1).reshape(-1, 3)
    ranks, elements, least = grid["n_ranks"], grid["n_elements"], np.empty(len(combinations))
    sizes = len(least), ranks[0], ranks[-1], elements.start, elements.step, len(elements)
    library.search(combinations.ctypes, *map(ctypes.c_int64, sizes), least.ctypes)
    return least


def with_digits():
    """Return the same grid as nine short axes, five of which spell the number of elements."""
    digits, weight, terms = {}, ELEMENTS.step, [str(ELEMENTS.start)]
    for name, length in zip("abcde", (25, 25, 25, 10, 10), strict=True):
        digits[name] = range(length)
        terms.append(f"{weight} * {name}")
        weight *= length
    region = dbms.model().regions["DBMS"]
    parameters = dict(region.parameters)
    parameters |= dict.fromkeys(digits, parameters.pop("n_elements"))
    definitions = {"n_elements": UPMEM.parse(" + ".join(terms)), **region.definitions}
    region = replace(region, parameters=parameters, definitions=definitions)
    grid = {name: values for name, values in GRID.items() if name != "n_elements"} | digits
    return pimfast.Predictor(pimfast.BehaviourModel({"DBMS": region})), grid


def check_equal(predictor, grid, least):
    sweep = predictor.sweep(grid)
    assert len(sweep) == N_POINTS
    np.testing.assert_allclose(sweep.best_per(*SHORT_AXES).columns["latency_us"], least, rtol=1e-12)
    np.testing.assert_allclose(sweep.best()["latency_us"], least.min(), rtol=1e-12)
    assert sweep.best() == exhaustively(sweep.best)()


def search_and_weigh():
    pimfast.Predictor(dbms.model()).sweep(GRID, minimise=UNPRUNABLE).best()
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6


def compare(title, peers, grid, contenders):
    in_c = {name: partial(peer, grid) for name, peer in peers.items()}
    # The slower compiler can take seconds, so only the faster one takes part in every round.
    once = best_seconds(in_c, rounds=1)
    fastest = min(once, key=once.get)
    seconds = once | best_seconds({fastest: in_c[fastest]} | contenders)
    print_rates(title, seconds, N_POINTS / 1e6, "million points", fastest)
    return seconds


def compare_trillion(predictor):
    """The exhaustive check leaves out the short axes, which the constraint fixes."""
    rows, sweep = dbms.random_workloads(4_000_000), predictor.sweep(TRILLION, threads=1, **INTERIOR)
    assert len(sweep) == 10**12
    best = sweep.best()
    allowed = {name: best[name] for name in SHORT_AXES} | {
        "n_elements": range(2**16, 8 * 10**7 + 1)
    }
    assert best == exhaustively(predictor.sweep(TRILLION | allowed, **INTERIOR).best)()
    seconds = best_seconds(
        {
            "best": lambda: predictor.sweep(TRILLION, threads=1, **INTERIOR).best(),
            "batch": lambda: predictor.predict(rows, threads=1),
        }
    )
    print(f"\nThe best of 10^12 points lies at {best.workload}")
    n_predictions = seconds["best"] / seconds["batch"] * 4_000_000
    print(f"  it takes {1e3 * seconds['best']:.1f} ms, as do {n_predictions:.2g} batch predictions")


def main():
    peers, predictor = build_peers(), pimfast.Predictor(dbms.model())
    short_predictor, short_grid = with_digits()
    line = {"n_ranks": [8], "n_elements": range(1, N_POINTS + 1), "e_op": ["select"]}
    line |= dict.fromkeys(SHORT_AXES[1:], (0,))
    peer = list(peers.values())[-1]
    least = peer(GRID)
    check_equal(predictor, GRID, least)
    check_equal(short_predictor, short_grid, least)
    check_equal(predictor, line, peer(line))

    def sweep(grid=GRID, model=predictor, threads=1, **options):
        return model.sweep(grid, threads=threads, **options)

    # Each time includes making the sweep.
    contenders = {
        "best": lambda: sweep().best(),
        "best, as nine short axes": lambda: sweep(short_grid, short_predictor).best(),
        "top 1,000": lambda: sweep().top(1000),
        "best for each number of ranks": lambda: sweep().best_per("n_ranks"),
        "Pareto front against ranks": lambda: sweep().pareto("n_ranks"),
        "best, exhaustive": exhaustively(lambda: sweep().best()),
        "best, exhaustive, two threads": exhaustively(lambda: sweep(threads=2).best()),
        "unprunable": lambda: sweep(minimise=UNPRUNABLE).best(),
        "unprunable, exhaustive": exhaustively(lambda: sweep(minimise=UNPRUNABLE).best()),
    }
    assert contenders["unprunable"]() == contenders["unprunable, exhaustive"]()
    seconds = compare("A grid of 10^9 points", peers, GRID, contenders)
    ratio = seconds["unprunable, exhaustive"] / seconds["unprunable"]
    print(f"  trying bounds in vain leaves {ratio:.2f} times the exhaustive speed")
    with multiprocessing.get_context("forkserver").Pool(1) as pool:
        print(f"  a process that walks them all peaks at {pool.apply(search_and_weigh):.0f} MB")
    contenders = {"best": lambda: sweep(line).best()}
    contenders["best, exhaustive"] = exhaustively(contenders["best"])
    compare("One axis of 10^9 points", peers, line, contenders)
    compare_trillion(predictor)


if __name__ == "__main__":
    main()
