"""One prediction at a time from native code: through the .pxd, and through the exported header."""

import ctypes
import tempfile
from pathlib import Path

import numpy as np

import pimfast
from bench import dbms
from bench.timing import best_seconds
from tests.predict.clients.build import build_cython_client

N_ROWS = 200_000
# Calls through a volatile pointer cannot be inlined or vectorised, so each is made on its own.
CALLER = """
static double one(const double* row) {{ return {call}; }}
double total(const double* rows, int64_t n_rows) {{
  double (*volatile predict)(const double*) = one;
  double sum = 0;
  for (int64_t n = 0; n < n_rows; ++n) sum += predict(rows + {n_columns} * n);
  return sum;
}}
"""


def c_caller(source, function, positions, rows):
    call = f"{function}({', '.join(f'row[{position}]' for position in positions)})"
    total = dbms.build_c(source + CALLER.format(call=call, n_columns=rows.shape[1])).total
    total.restype = ctypes.c_double
    return lambda: total(ctypes.c_void_p(rows.ctypes.data), ctypes.c_int64(len(rows)))


def main():
    interpreted = pimfast.Predictor(dbms.model())
    compiled, names = interpreted.compile(), interpreted.parameters
    workloads = dbms.random_workloads(N_ROWS)
    rows = np.column_stack([workloads[name] for name in names]).astype(np.float64)
    with tempfile.TemporaryDirectory() as name:
        client, header = build_cython_client(Path(name)), Path(name, "model.h")
        interpreted.export(header)
        contenders = {
            "C": c_caller(
                dbms.c_source(), "dbms_latency_us", map(names.index, dbms.PARAMETERS), rows
            ),
            "exported header": c_caller(
                header.read_text(), "model_predict", range(len(names)), rows
            ),
            "Cython nogil": lambda: client.total(interpreted, rows),
            "Cython nogil, compiled": lambda: client.total(compiled, rows),
        }
    expected = interpreted.predict(workloads).sum()
    for name, contender in contenders.items():
        np.testing.assert_allclose(contender(), expected, rtol=1e-9, err_msg=name)

    seconds = best_seconds(contenders, rounds=15)
    print("\nRandom DBMS workloads, one call each from native code")
    for name, spent in seconds.items():
        print(f"  {name:34}{1e9 * spent / N_ROWS:12.1f} ns a call {seconds['C'] / spent:9.2f} x C")


if __name__ == "__main__":
    main()
