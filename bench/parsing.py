"""Parsing a log, against pyarrow's CSV reader on the same fields. One thread each.

The logs are synthetic. pyarrow gets a table of calls and a table of markers, so it reads no keys,
no program output and fewer bytes. The rates are therefore in lines, not bytes.
"""

import csv
import random
import tempfile
from pathlib import Path

import numpy as np
import pyarrow.csv

import pimfast
from bench.timing import best_seconds, print_rates

LINES = 400_000
ARGUMENTS = ["n_dpus", "n_ranks", "total_payload_B", "dpu_payload_B"]
MEASUREMENTS = ["latency_us", "throughput_MiBps"]


def call(rng, name, line, n_ranks, dpu_payload_B=None):
    latency_us = rng.lognormvariate(6, 2)
    fields = {"call": name, "site": f"host/app.c:{line}", "n_dpus": 64 * n_ranks}
    fields |= {"n_ranks": n_ranks, "latency_us": f"{latency_us:f}"}
    if dpu_payload_B:
        total_B = 64 * n_ranks * dpu_payload_B
        fields |= {"total_payload_B": total_B, "dpu_payload_B": dpu_payload_B}
        fields["throughput_MiBps"] = f"{total_B / 1.048576 / latency_us:f}"
    return fields


def database(rng):
    """Short runs: each process draws a table size and a rank count, and runs six operations."""
    n_ranks, n_elements = rng.randint(1, 40), rng.randrange(2**16, 2**30)
    yield call(rng, "dpu_alloc_ranks", 29, n_ranks)
    yield call(rng, "dpu_load", 33, n_ranks)
    for operation in range(6):
        marker = {"name": "DB", "n_ranks": n_ranks, "n_elements": n_elements}
        marker |= {"e_op": rng.choice(["count", "select"]), "b_data_on_dpus": min(operation, 1)}
        yield {"mark": "[>>]"} | marker
        if operation == 0:
            yield call(rng, "dpu_push_to_dpu", 216, n_ranks, n_elements // (64 * n_ranks) * 8)
        yield call(rng, "dpu_push_to_dpu", 80, n_ranks, 24)
        yield call(rng, f"dpu_launch.{marker['e_op']}", 85, n_ranks)
        yield call(rng, "dpu_push_from_dpu", 93, n_ranks, 8)
        yield {"mark": "[<<]"} | marker
    yield call(rng, "dpu_free", 425, n_ranks)


def wavefront(rng):
    """Long runs: sizes change with the loop index."""
    n_ranks, n_blocks = rng.randint(1, 40), rng.randint(20, 200)
    marker = {"name": "WAVE", "n_ranks": n_ranks, "n_blocks": n_blocks}
    yield {"mark": "[>>]"} | marker
    for block in range(1, n_blocks):
        for _ in range(4):
            yield call(rng, "dpu_push_to_dpu", 120, n_ranks, 512 * block)
        yield call(rng, "dpu_launch", 131, n_ranks)
        yield call(rng, "dpu_push_from_dpu", 140, n_ranks, 64 * block)
    yield {"mark": "[<<]"} | marker


def all_distinct(rng):
    """The worst case: no two calls have the same arguments."""
    yield call(rng, "dpu_push_to_dpu", 50, rng.randint(1, 40), 8 * rng.randrange(1, 2**23))


def log_line(fields):
    def pairs(keys):
        return " ".join(f"{key}={fields[key]}" for key in keys if key in fields)

    if "mark" in fields:
        return f"{fields['mark']} {fields['name']} | {pairs(list(fields)[2:])}\n"
    return (
        f"[::] {fields['call']} @ {fields['site']} | {pairs(ARGUMENTS)} | {pairs(MEASUREMENTS)}\n"
    )


def write_table(path, rows):
    with path.open("w", newline="") as file:
        columns = list(dict.fromkeys(key for row in rows for key in row))
        writer = csv.DictWriter(file, columns, lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)
    return path


def check_equal(traces, calls, markers=()):
    assert 2 * len(traces.runs) == len(markers)
    for name in ARGUMENTS:
        ours = traces.arguments[name].values[traces.call_events]
        np.testing.assert_array_equal(ours, calls[name].to_numpy())
    for name in MEASUREMENTS:
        np.testing.assert_array_equal(traces.measurements[name], calls[name].to_numpy())


def compare(program, folder):
    rng, lines = random.Random(0), []
    while len(lines) < LINES:
        lines += program(rng)
    log = folder / "run.log"
    log.write_text("".join(map(log_line, lines)))
    kinds = {kind: [line for line in lines if kind in line] for kind in ("call", "mark")}
    tables = [write_table(folder / f"{kind}.csv", rows) for kind, rows in kinds.items() if rows]
    one_thread = pyarrow.csv.ReadOptions(use_threads=False)
    contenders = {
        "pyarrow": lambda: [pyarrow.csv.read_csv(table, one_thread) for table in tables],
        "pimfast": lambda: pimfast.read_traces(log),
    }
    traces = contenders["pimfast"]()
    check_equal(traces, *contenders["pyarrow"]())
    seconds = best_seconds(contenders)
    title = (
        f"Parsing, {program.__name__}: {len(traces.event_sites) / len(traces.call_events):.0%} "
        f"of the calls are distinct; {log.stat().st_size / 1e6:.0f} MB of log, "
        f"{sum(table.stat().st_size for table in tables) / 1e6:.0f} MB of CSV"
    )
    print_rates(title, seconds, len(lines) / 1e6, "M lines", "pyarrow")


def main():
    with tempfile.TemporaryDirectory() as folder:
        for program in (database, wavefront, all_distinct):
            compare(program, Path(folder))


if __name__ == "__main__":
    main()
