"""Workloads for a model with several regions, each of which has parameters of its own."""

from dataclasses import replace

import numpy as np

from pimfast._columns.workloads import REGION, Columns
from pimfast._graph.graph import Node, inputs_of
from pimfast._lower.nest import Nest


def fill_other_regions(nest: Nest, columns: Columns, total: Node) -> Columns:
    """Stand in for the parameters that only regions without a row would need."""
    if len(nest.regions) == 1:
        return columns
    columns.require([REGION])
    missing = [name for name in inputs_of([total]) if name not in columns.arrays]
    if not missing:
        return columns
    graph = nest.graph
    for code in np.unique(np.nan_to_num(columns.arrays[REGION], nan=-1)):
        columns.require(
            inputs_of([graph.replace(total, {graph.input(REGION): graph.constant(code)})])
        )
    stand_ins = dict.fromkeys(missing, np.zeros(1, dtype=np.int64))
    return replace(columns, arrays={**columns.arrays, **stand_ins}, stand_ins=frozenset(missing))
