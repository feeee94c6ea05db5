"""Random batches: pimfast beside the same sum in NumPy, numexpr, Numba and C."""

import ctypes
import re

import numba
import numexpr
import numpy as np

import pimfast
from bench import dbms, dfatool_peer
from bench.timing import best_seconds, print_rates

N_ROWS = 4_000_000
N_DFATOOL_ROWS = 5000


def numpy_peer():
    body = "".join(f"    {name} = {value}\n" for name, value in dbms.statements(dbms.where))
    return dbms.define(f"def peer({', '.join(dbms.PARAMETERS)}):\n{body}    return total", np)


def numexpr_peer():
    """numexpr is at its best with one large expression."""
    *definitions, (_, total) = dbms.statements(dbms.where)
    for name, value in reversed(definitions):
        total = re.sub(rf"\b{name}\b", f"({value})", total)
    numexpr.set_num_threads(1)
    return lambda **columns: numexpr.evaluate(total, local_dict=columns)


def numba_peer():
    choice = "({1} if {0} else {2})".format
    columns = [f"{name}_column" for name in dbms.PARAMETERS]
    lines = [f"{name} = {name}_column[k]" for name in dbms.PARAMETERS]
    lines += [f"{name} = {value}" for name, value in dbms.statements(choice)]
    source = (
        f"def peer({', '.join(columns)}, out):\n    for k in range(len(out)):\n"
        + "".join(f"        {line}\n" for line in lines)
        + "        out[k] = total\n    return out"
    )
    function = dbms.define(source, np)
    compiled = numba.njit(error_model="numpy", fastmath={"contract"})(function)
    return lambda **columns: compiled(*columns.values(), np.empty(len(columns["e_op"])))


def c_peer():
    batch = dbms.build_c(dbms.c_source()).dbms_batch

    def peer(**columns):
        out = np.empty(N_ROWS)
        arrays = (*columns.values(), out)
        batch(*(ctypes.c_void_p(array.ctypes.data) for array in arrays), ctypes.c_int64(N_ROWS))
        return out

    return peer


def compare_dfatool(folder, in_words, pimfast_seconds):
    peer = dfatool_peer.learn_peer(folder)
    columns = (column[:N_DFATOOL_ROWS].tolist() for column in in_words.values())
    rows = [dict(zip(in_words, row, strict=True)) for row in zip(*columns, strict=True)]
    dfatool_peer.check_sequences(peer, rows)
    spent = best_seconds({"dfatool": lambda: list(map(peer, rows))})["dfatool"]
    seconds = {"dfatool": spent * N_ROWS / len(rows), "pimfast": pimfast_seconds}
    title = f"dfatool on the first {len(rows):,} of them, for calls and arguments only"
    print_rates(title, seconds, N_ROWS / 1e3, "k rows", "dfatool")


def main(dfatool_folder=None):
    workloads = dbms.random_workloads(N_ROWS)
    in_words = workloads | {"e_op": np.array(dbms.OPERATIONS)[workloads["e_op"]]}
    predictor = pimfast.Predictor(dbms.model())
    peers = {"NumPy": numpy_peer(), "numexpr": numexpr_peer(), "Numba": numba_peer(), "C": c_peer()}
    contenders = {name: lambda peer=peer: peer(**workloads) for name, peer in peers.items()} | {
        "pimfast": lambda: predictor.predict(workloads, threads=1),
        "pimfast, e_op as words": lambda: predictor.predict(in_words, threads=1),
        "pimfast, 2 threads": lambda: predictor.predict(workloads, threads=2),
    }
    expected = contenders["NumPy"]()
    for name, contender in contenders.items():
        np.testing.assert_allclose(contender(), expected, rtol=1e-12, err_msg=name)

    seconds = best_seconds(contenders, rounds=15)
    print_rates(f"{N_ROWS:,} random DBMS workloads", seconds, N_ROWS / 1e6, "M rows", "NumPy")
    print(f"  2 threads against 1: {seconds['pimfast'] / seconds['pimfast, 2 threads']:.2f} x")
    if dfatool_folder:
        compare_dfatool(dfatool_folder, in_words, seconds["pimfast"])


if __name__ == "__main__":
    main()
