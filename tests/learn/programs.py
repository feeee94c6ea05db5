"""Running host programs, written as models, to get their traces."""

import numpy as np

import pimfast
from pimfast._api.hardware import default_hardware
from pimfast._api.upmem.machine import UPMEM
from pimfast._model.regions import Branch, Call
from tests.learn.hosts import push, region, traces_of


class TooLong(Exception):
    pass


def calls_of(block, workload, max_calls=10**7, definitions=None):
    """Return the calls as rows of line, DPUs and bytes for each DPU."""
    values = {name: np.array([value]) for name, value in workload.items()}
    return _expand(block, _defined(values, definitions or {}, 1), 1, max_calls)[1]


def _defined(values, definitions, n_rows):
    for name, expression in definitions.items():
        values[name] = np.broadcast_to(default_hardware(UPMEM).evaluate(expression, values), n_rows)
    return values


def _expand(block, values, n_rows, max_calls):
    """Run a block for many rows of values. Return the row of each call, and the calls."""

    def column(formula):
        return np.broadcast_to(default_hardware(UPMEM).evaluate(formula.expression, values), n_rows)

    def inside(body, rows, definitions=None, **index):
        inner = {name: value[rows] for name, value in values.items()} | index
        owners, calls = _expand(
            body, _defined(inner, definitions or {}, len(rows)), len(rows), max_calls
        )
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
            parts.append(inside(step.body, rows, step.definitions, **{step.index: index}))
    owners, calls = map(np.concatenate, zip(*parts, strict=True))
    order = np.argsort(owners, kind="stable")
    return owners[order], calls[order]


def run_of(block, workload):
    """Write the trace of one run, in which each call is a transfer."""
    return region(workload, (push(*row) for row in calls_of(block, workload).astype(int).tolist()))


def learn_program(block, workloads):
    return pimfast.learn(traces_of("".join(run_of(block, workload) for workload in workloads)))


def wrong_lines(app, block, workload, max_calls=10**7):
    """Return the lines of the first call that differs, as made and as predicted, if one does."""
    wanted = calls_of(block, workload, max_calls)
    try:
        given = calls_of(app.regions["APP"].body, workload, 10 * max_calls)
    except TooLong:
        return {0}
    n_both = min(len(wanted), len(given))
    first = min(np.flatnonzero((wanted[:n_both] != given[:n_both]).any(axis=1)), default=n_both)
    return {int(calls[first, 0]) for calls in (wanted, given) if first < len(calls)}
