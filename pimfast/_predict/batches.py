"""A batch of predictions as a table, with the caveats of each."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from pimfast._errors import InputError, warn
from pimfast._io.frames import as_array
from pimfast._io.results import Table
from pimfast._model.workloads import Workload, Workloads, common_shape
from pimfast._predict.lowered import LoweredModel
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
        **{name: _labels(name, cells, columns.shape) for name, cells in labels.items()},
    }
    return Table(table, model.caveats.ordered_notes(columns))


def warn_of_refusals(reasons: Iterable[str]) -> None:
    listed = list(reasons)
    for reason, n_rows in Counter(filter(None, listed)).items():
        others = f" and {n_rows - 1} more" if n_rows > 1 else ""
        warn(f"workload {listed.index(reason) + 1}{others} cannot run: {reason}")


def _labels(name: str, cells: Any, shape: tuple[int, ...]) -> list[Any]:
    labels = as_array(name, cells, keep_objects=True)
    if common_shape({name: labels, "the parameters": np.empty(shape, np.bool_)}) != shape:
        raise InputError(f"{name} has more values than there are workloads; give one for each")
    return list(np.broadcast_to(labels, shape).ravel().tolist())
