"""The random batch as frames hold it, beside int64 columns and a loop that only moves them."""

import ctypes

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

import pimfast
from bench import dbms
from bench.batches import N_ROWS, numba_peer
from bench.timing import best_seconds, print_rates

NARROW_TYPES = dict(zip(dbms.PARAMETERS, ("int8", "int32", "int8", "bool", "bool"), strict=True))
ROWS_PER_CHUNK = 2**16
MOVING = """
#include <stdint.h>
void move(const int64_t* const* columns, int64_t* restrict out, int64_t n) {
  for (int64_t k = 0; k < n; ++k)
    out[k] = columns[0][k] + columns[1][k] + columns[2][k] + columns[3][k] + columns[4][k];
}
"""


def moving_peer(workloads):
    move = dbms.build_c(MOVING).move
    columns = (ctypes.c_void_p * len(workloads))(*(c.ctypes.data for c in workloads.values()))
    return lambda: move(columns, np.empty(N_ROWS, np.int64).ctypes, ctypes.c_int64(N_ROWS))


def forms_of(workloads):
    """Dictionaries list their words as they first appear, so every code must be translated."""
    narrow = {name: workloads[name].astype(kind) for name, kind in NARROW_TYPES.items()}
    words = pa.array(dbms.OPERATIONS).take(workloads["e_op"])
    strings, coded = (pa.table(narrow | {"e_op": e}) for e in (words, words.dictionary_encode()))
    polars = pl.from_arrow(strings)
    return {
        "int64": workloads,
        "narrow": narrow,
        "pandas, categorical": coded.to_pandas(),
        "Arrow, dictionary": coded,
        "Arrow, dictionary in chunks": pa.Table.from_batches(coded.to_batches(ROWS_PER_CHUNK)),
        "Polars, categorical": polars.cast({"e_op": pl.Categorical}),
        "pandas, strings": pd.DataFrame(narrow | {"e_op": pd.array(words, "string[pyarrow]")}),
        "Arrow, strings": strings,
        "Polars, strings": polars,
    }


def main():
    workloads, interpreted = dbms.random_workloads(N_ROWS), pimfast.Predictor(dbms.model())
    forms, numba, out = forms_of(workloads), numba_peer(), np.empty(N_ROWS)
    expected = interpreted.predict(workloads)
    np.testing.assert_allclose(numba(**workloads), expected, rtol=1e-12)
    for title, predictor in (("interpreted", interpreted), ("compiled", interpreted.compile())):
        contenders = {
            name: lambda form=form, predictor=predictor: predictor.predict(form, threads=1)
            for name, form in forms.items()
        }
        contenders["narrow, with out="] = lambda predictor=predictor: predictor.predict(
            forms["narrow"], threads=1, out=out
        )
        for name, contender in contenders.items():
            np.testing.assert_array_equal(contender(), expected, err_msg=name)
        contenders["Numba, int64"] = lambda: numba(**workloads)
        contenders["reading and writing only, int64"] = moving_peer(workloads)
        seconds = best_seconds(contenders, rounds=15)
        print_rates(f"Frames, {title}", seconds, N_ROWS / 1e6, "M rows", "int64")
        for name in ("int64", "narrow"):
            print(f"  {name} against Numba: {seconds['Numba, int64'] / seconds[name]:.2f} x")


if __name__ == "__main__":
    main()
