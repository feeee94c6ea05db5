"""A batch of predictions as a table, with the caveats of each."""

import os

import numpy as np

from pimfast._columns.workloads import Workload, Workloads
from pimfast._errors import warn
from pimfast._io.coded import Coded
from pimfast._io.results import Table, table_of_arrays
from pimfast._predict.lowered import LoweredModel
from pimfast._predict.reader import labels_of
from pimfast._predict.regions import fill_other_regions


def tabulate(model: LoweredModel, workloads: Workloads, common: Workload | None) -> Table:
    columns, labels = model.reader.labelled_columns(workloads, common, needed=model.parameters)
    columns = fill_other_regions(model.nest, columns, model.total)
    totals = model.runner.run(columns, threads=None)[0]
    warn_of_refusals(refusals := model.caveats.coded_refusals(columns, totals))
    extrapolations, notes = model.caveats.of_table(columns)
    table = {
        # The user may change an array long before the table's lists are made of it.
        **(columns if isinstance(workloads, str | os.PathLike) else columns.copied()).table(),
        model.costs.metric: totals.ravel(),
        "refusal": refusals,
        "extrapolation": extrapolations,
        **labels_of(labels, columns.shape),
    }
    return table_of_arrays(table, notes)


def warn_of_refusals(reasons: Coded) -> None:
    refused = np.flatnonzero(reasons.codes)
    codes, firsts, counts = np.unique(reasons.codes[refused], return_index=True, return_counts=True)
    for row, code, n_rows in sorted(zip(refused[firsts], codes, counts, strict=True)):
        others = f" and {n_rows - 1} more" if n_rows > 1 else ""
        warn(f"workload {row + 1}{others} cannot run: {reasons.values[code]}")
