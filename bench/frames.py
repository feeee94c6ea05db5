"""The random batch as frames hold it, beside int64 columns."""

from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

import pimfast
from bench import dbms
from bench.batches import N_ROWS
from bench.timing import best_seconds, print_rates

NARROW_TYPES = dict(zip(dbms.PARAMETERS, ("int8", "int32", "int8", "bool", "bool"), strict=True))
ROWS_PER_CHUNK = 2**16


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
    workloads, predictor = dbms.random_workloads(N_ROWS), pimfast.Predictor(dbms.model())
    forms, out = forms_of(workloads), np.empty(N_ROWS)
    contenders = {n: partial(predictor.predict, form, threads=1) for n, form in forms.items()}
    contenders["narrow, with out="] = partial(contenders["narrow"], out=out)
    expected = predictor.predict(workloads)
    for name, contender in contenders.items():
        np.testing.assert_array_equal(contender(), expected, err_msg=name)
    print_rates("Frames", best_seconds(contenders, rounds=15), N_ROWS / 1e6, "M rows", "int64")


if __name__ == "__main__":
    main()
