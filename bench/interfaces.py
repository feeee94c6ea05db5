"""Every way to ask for an answer, beside what a user would do instead, on small and large inputs.

pimfast has its default settings and one thread. Answers that a peer gives too are compared.
"""

import ctypes
import os
import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import polars as pl
from sklearn.tree import DecisionTreeRegressor

import pimfast
from bench import dbms, decisions
from bench.batches import numba_peer
from bench.frames import NARROW_TYPES
from bench.timing import best_seconds
from pimfast._io.units import format_duration

PIMFAST = str(Path(sys.executable).with_name("pimfast"))
MOVING = """
#include <stdint.h>
void move(const int64_t* const* columns, int64_t* restrict out, int64_t n) {
  for (int64_t k = 0; k < n; ++k)
    out[k] = columns[0][k] + columns[1][k] + columns[2][k] + columns[3][k] + columns[4][k];
}
"""
POLARS_SCRIPT = (
    "import polars as p, sys; "
    "p.read_csv(sys.argv[1]).with_columns(x=p.col('n_elements') / 7.1).write_csv(sys.stdout)"
)


def compare(interface, size, ours, peer, theirs, *, rtol=None):
    """Print a row of the table. The contenders take turns for about a second."""
    start = time.perf_counter()
    found, expected = ours(), theirs()
    rounds = int(np.clip(1 / (time.perf_counter() - start), 5, 10_000))
    if rtol:
        np.testing.assert_allclose(found, expected, rtol=rtol, err_msg=interface)
    own_s, other_s = best_seconds({"ours": ours, "theirs": theirs}, rounds).values()
    cells = interface, size, format_duration(1e6 * own_s), peer, f"{other_s / own_s:.3g}"
    print(f"| {' | '.join(cells)} |")


def predictions():
    predictor, numba = pimfast.Predictor(dbms.model()), numba_peer()
    numba(**dbms.random_workloads(1))
    for n_rows in (1000, 50_000, 4_000_000):
        wide = dbms.random_workloads(n_rows)
        narrow = {n: own.astype(NARROW_TYPES[n].replace("bool", "int8")) for n, own in wide.items()}
        numba(**narrow)
        for kind, columns in (("narrow", narrow), ("int64", wide)):
            ours, theirs = partial(predictor.predict, columns, threads=1), partial(numba, **columns)
            compare(f"`predict`, {kind} columns", f"{n_rows:,}", ours, "Numba", theirs, rtol=1e-12)
    move, addresses = (
        dbms.build_c(MOVING).move,
        (ctypes.c_void_p * 5)(*(c.ctypes.data for c in wide.values())),
    )
    moving = lambda: move(addresses, np.empty(n_rows, np.int64).ctypes, ctypes.c_int64(n_rows))
    compare("`predict`, int64 columns", f"{n_rows:,}", ours, "C that only reads them", moving)


def other_answers():
    predictor, platform = pimfast.Predictor(dbms.model()), pimfast.load("default")
    text = dbms.latency_text(dbms.where, None, "dpu_push_to_dpu", "size")
    formula = dbms.define(
        f"def peer(dpus, size):\n    ranks = ceil(dpus / 64)\n    return {text}", np
    )
    for n_rows in (100, 10**6):
        columns, size = dbms.random_workloads(n_rows), f"{n_rows:,}"
        division = partial(np.divide, columns["n_elements"], columns["n_ranks"])
        methods = {"interval": partial(predictor.interval, threads=1)}
        methods |= {"extrapolations": predictor.extrapolations, "tabulate": predictor.tabulate}
        for name, method in methods.items():
            compare(f"`{name}`", size, partial(method, columns), "One division in NumPy", division)
        sizes = {"n_dpus": 64 * columns["n_ranks"], "dpu_payload_B": columns["n_elements"] // 128}
        ours, theirs = (
            partial(platform.latency_us, "dpu_push_to_dpu", sizes),
            partial(formula, *sizes.values()),
        )
        compare("`Platform.latency_us`", size, ours, "The formula in NumPy", theirs, rtol=1e-12)


def listings():
    def in_python(rows):
        return [
            f"[::] push @ app.c:80 | n_dpus={a} size={b} | latency_us={b / a:.3f}" for a, b in rows
        ]

    for n_rows in (10, 200_000):
        columns = dbms.random_workloads(n_rows)
        ours = lambda columns=columns: list(pimfast.list_calls(dbms.model(), columns))
        rows = [(64, 12345 + n) for n in range(len(ours()))]
        compare(
            "`list_calls`",
            f"{len(rows):,} lines",
            ours,
            "An f-string for each",
            partial(in_python, rows),
        )


def placements():
    predictor, options = pimfast.Predictor(dbms.model()), {"operations": 100, **decisions.TIMES}
    placer = pimfast.Placer(predictor, **options)
    for n_rows in (1000, 200_000):
        columns = dbms.random_workloads(n_rows)
        del columns["n_ranks"]
        peers = decisions.c_peers(columns)
        peer = peers[min(seconds := best_seconds(peers), key=seconds.get)]
        ours = lambda columns=columns: decisions.as_arrays(placer.decide(columns, threads=1))
        np.testing.assert_allclose(ours(), peer(), rtol=1e-12)
        compare("`Placer.decide`", f"{n_rows:,}", ours, "C", peer)
    query = dict(zip(columns, (2**27, "count", 0, 0), strict=True))
    first = lambda: pimfast.place(pimfast.Predictor(dbms.model()), query, **options)
    compare(
        "`place`, on a used predictor",
        "1",
        partial(pimfast.place, predictor, query, **options),
        "Its first call",
        first,
    )


def trees():
    def sample(n_rows):
        random = np.random.default_rng(n_rows)
        x, codes = random.uniform(1, 1000, (n_rows, 4)), random.integers(0, 3, n_rows)
        frame = pd.DataFrame(x, columns=list("abcd")).assign(
            e=pd.Categorical.from_codes(codes, list("xyz"))
        )
        return x, frame, np.where(x[:, 0] < 400, 9 + x[:, 1], 70 + 2 * x[:, 2]), codes

    x, frame, y, codes = sample(2000)
    plain, with_words = (
        pimfast.RegressionModelTree().fit(*data) for data in ((x, y), (frame, y * (1 + codes)))
    )
    settings = {"linear_tree": True, "learning_rate": 1, "max_depth": 4, "verbose": -1}
    linear = lightgbm.train(settings, lightgbm.Dataset(x, y), num_boost_round=1)
    peers = {"scikit-learn's tree": DecisionTreeRegressor(max_depth=4).fit(x, y).predict}
    peers["LightGBM's linear tree"] = partial(linear.predict, num_threads=1)
    for n_rows in (1, 10**6):
        x, frame, y, _ = sample(n_rows)
        assert np.median(abs(plain.predict(x) / y - 1)) < 0.01
        for name, peer in peers.items():
            compare(
                "`RegressionModelTree.predict`",
                f"{n_rows:,}",
                partial(plain.predict, x),
                name,
                partial(peer, x),
            )
        ours, theirs = partial(with_words.predict, frame), partial(peers["scikit-learn's tree"], x)
        compare(
            "The same on a frame with categories",
            f"{n_rows:,}",
            ours,
            "scikit-learn's tree, on an array",
            theirs,
        )


def command(*words):
    with Path("out.csv").open("wb") as out:
        subprocess.run(words, stdout=out, stderr=subprocess.DEVNULL, check=True)


def files():
    dbms.model().save("model.json")
    predictor, times = (
        pimfast.Predictor("model.json"),
        [f"--{k}={v}" for k, v in decisions.TIMES.items()],
    )
    for n_rows in (100, 2 * 10**6):
        table = pl.DataFrame(dbms.random_workloads(n_rows))
        table = table.with_columns(e_op=pl.Series(dbms.OPERATIONS).gather(table["e_op"]))
        for name, rows, options in (
            ("place", table.drop("n_ranks"), times),
            ("predict", table, []),
        ):
            rows.write_csv("in.csv")
            ours = partial(
                command, PIMFAST, name, "model.json", "--workloads=in.csv", "--format=csv", *options
            )
            theirs = partial(command, sys.executable, "-c", POLARS_SCRIPT, "in.csv")
            compare(
                f"`pimfast {name} --workloads`, as CSV",
                f"{n_rows:,}",
                ours,
                "Polars, reading and writing",
                theirs,
            )
        ours()
        np.testing.assert_array_equal(
            pl.read_csv("out.csv")["latency_us"], predictor.predict(table)
        )
        axes = {
            "n_ranks": range(1, 21),
            "n_elements": range(1000, 1000 + n_rows // 20),
            "e_op": "select",
        }
        sweep = predictor.sweep(axes | dict.fromkeys(dbms.PARAMETERS[3:], 0), threads=1)
        sweep.save("points.csv")
        theirs = partial(pl.read_csv("points.csv").write_csv, "out.csv")
        compare(
            "`Sweep.save`",
            f"{n_rows:,}",
            partial(sweep.save, "points.csv"),
            "Polars, writing",
            theirs,
        )
    query = ["n_elements=128Mi", "e_op=count", *(f"{flag}=0" for flag in dbms.PARAMETERS[3:])]
    for name, words in (("predict", ["n_ranks=8"]), ("place", times)):
        ours, theirs = (
            partial(command, PIMFAST, name, "model.json", *query, *words),
            partial(command, sys.executable, "-c", "import numpy"),
        )
        compare(f"`pimfast {name}`", "1", ours, "Python, importing NumPy", theirs)


def main():
    print("\n| Interface | Rows | Time | Peer | Times as fast |\n|---|---:|---:|---|---:|")
    cores, folder = os.sched_getaffinity(0), Path.cwd()
    os.sched_setaffinity(0, {min(cores)})
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings(action="ignore"):
        os.chdir(scratch)
        for part in (predictions, other_answers, listings, placements, trees, files):
            part()
        os.chdir(folder)
    os.sched_setaffinity(0, cores)


if __name__ == "__main__":
    main()
