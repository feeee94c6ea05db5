"""A batch of predictions as a table, with the caveats of each."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from pimfast._errors import warn
from pimfast._io.results import Table
from pimfast._model.workloads import Workload, Workloads
from pimfast._predict.lowered import LoweredModel
from pimfast._predict.reader import labels_of
from pimfast._predict.regions import fill_other_regions


def tabulate(model: LoweredModel, workloads: Workloads, common: Workload | None) -> Table:
    columns, labels = model.reader.labelled_columns(workloads, common, needed=model.parameters)
    columns = fill_other_regions(model.nest, columns, model.total)
    refusals = model.caveats.refusals(columns).ravel().tolist()
    warn_of_refusals(refusals)
    rows = list(columns.rows())
    table: dict[str, Sequence[Any]] = {
        **{n: [row[n] for row in rows] for n in columns.arrays if n not in columns.stand_ins},
        model.costs.metric: model.runner.run(columns, threads=None).ravel().tolist(),
        "refusal": refusals,
        "extrapolation": model.caveats.extrapolations(columns).ravel().tolist(),
        **{name: cells.tolist() for name, cells in labels_of(labels, columns.shape).items()},
    }
    return Table(table, model.caveats.notes(columns, with_extrapolations=False))


def warn_of_refusals(reasons: Iterable[str]) -> None:
    listed = list(reasons)
    for reason, n_rows in Counter(filter(None, listed)).items():
        others = f" and {n_rows - 1} more" if n_rows > 1 else ""
        warn(f"workload {listed.index(reason) + 1}{others} cannot run: {reason}")
