"""Running host programs, written as models, to get their traces."""

import io

import numpy as np

from pimfast._learn.learn import learn
from pimfast._model.behaviour import Branch, Call
from pimfast._model.numeric import evaluate


class TooLong(Exception):
    pass


def calls_of(block, workload, max_calls=10**7):
    """Return the calls as rows of line, DPUs and bytes for each DPU."""
    values = {name: np.array([value]) for name, value in workload.items()}
    return _expand(block, values, 1, max_calls)[1]


def _expand(block, values, n_rows, max_calls):
    """Run a block for many rows of values. Return the row of each call, and the calls."""

    def column(formula):
        return np.broadcast_to(evaluate(formula.expression, values), n_rows)

    def inside(body, rows, **index):
        inner = {name: value[rows] for name, value in values.items()} | index
        owners, calls = _expand(body, inner, len(rows), max_calls)
        return rows[owners], calls

    parts = [(np.zeros(0, dtype=int), np.zeros((0, 3)))]
    for step in block:
        if isinstance(step, Call):
            line = np.full(n_rows, int(step.site.rpartition(":")[2] or 0))
            sizes = [step.arguments.get(name) for name in ("n_dpus", "dpu_payload_B")]
            sizes = [column(size) if size else np.zeros(n_rows) for size in sizes]
            parts.append((np.arange(n_rows), np.stack([line, *sizes], axis=1)))
        elif isinstance(step, Branch):
            taken = column(step.guard) >= 0.5
            parts.append(inside(step.then, np.flatnonzero(taken)))
            parts.append(inside(step.otherwise, np.flatnonzero(~taken)))
        else:
            counts = np.maximum(np.round(column(step.count)), 0)
            if not counts.sum() <= max_calls:
                raise TooLong
            rows = np.repeat(np.arange(n_rows), counts.astype(int))
            index = np.arange(len(rows)) - np.searchsorted(rows, rows)
            parts.append(inside(step.body, rows, **{step.index: index}))
    owners, calls = map(np.concatenate, zip(*parts, strict=True))
    order = np.argsort(owners, kind="stable")
    return owners[order], calls[order]


def region_text(workload, calls, name="APP"):
    """Write a run in which each call is a transfer."""
    pairs = " ".join(f"{key}={value}" for key, value in workload.items())
    text = io.StringIO()
    text.write(f"[>>] {name} | {pairs}\n")
    for line, n_dpus, size in np.asarray(calls, dtype=np.int64).reshape(-1, 3).tolist():
        text.write(
            f"[::] dpu_push_to_dpu @ app.c:{line} | n_dpus={n_dpus} dpu_payload_B={size} "
            f"total_payload_B={n_dpus * size} | latency_us=1\n"
        )
    text.write(f"[<<] {name} | {pairs}\n")
    return text.getvalue()


def learn_text(text, folder):
    (path := folder / "trace.txt").write_text(text)
    return learn(path)


def learn_program(block, workloads, folder):
    text = "".join(region_text(workload, calls_of(block, workload)) for workload in workloads)
    return learn_text(text, folder)


def same_calls(app, block, workload, max_calls=10**7):
    wanted = calls_of(block, workload, max_calls)
    try:
        return np.array_equal(calls_of(app.regions["APP"].body, workload, max_calls), wanted)
    except TooLong:
        return False
