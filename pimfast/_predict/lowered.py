"""A model, a platform and a machine, lowered once: what every kind of prediction starts from."""

from dataclasses import replace
from functools import cached_property, lru_cache, partial
from pathlib import Path

import numpy as np

from pimfast._columns.stored import float_arrays
from pimfast._columns.workloads import Columns, Workload, Workloads
from pimfast._errors import InputError
from pimfast._evaluate.runner import Runner, compiled_or_not
from pimfast._evaluate.tables import tabulated
from pimfast._graph.coefficients import small_inputs
from pimfast._graph.graph import Node
from pimfast._io.files import input_files
from pimfast._io.types import Floats, Value
from pimfast._lower.costs import Costs
from pimfast._predict.caveats import Caveats
from pimfast._predict.reader import WorkloadReader
from pimfast._predict.regions import fill_other_regions


class LoweredModel:
    """What answers for a predictor. `runner` computes one region's total. Threads may share it."""

    def __init__(self, costs: Costs, runner: Runner | None = None) -> None:
        self.costs, self.nest = costs, costs.nest
        self.total = costs.region_total()
        self.runner = runner or _runner_of(costs, [self.total])
        self.caveats = Caveats(costs, self.runner)
        nest, platform = costs.nest, costs.platform
        settings: dict[str, Value] = {"platform": platform.name, "metric": costs.metric}
        settings |= {"repetitions": nest.repetitions, "operations": 1}
        self.reader = WorkloadReader(nest.categories, nest.machine, platform.costs, settings)
        self.bounds_runner = lru_cache(maxsize=8)(partial(_bounds_runner, costs))

    def __reduce__(self) -> tuple[object, ...]:
        return _rebuilt, (self.costs, self.is_compiled)

    @cached_property
    def runner_without_tables(self) -> Runner:
        """It gives the same bits. A sweep's bounds over a table's rows would be loose."""
        return Runner([self.total])

    @property
    def is_compiled(self) -> bool:
        return self.runner.is_compiled

    @property
    def parameters(self) -> tuple[str, ...]:
        return self.runner.program.inputs

    @property
    def inputs(self) -> tuple[Path, ...]:
        """The files that it was made from."""
        return input_files(self.nest.app, self.costs.platform, self.nest.machine)

    def compiled(self) -> "LoweredModel":
        """Return the model with native code. If none can be made, warn and return it as it is."""
        if self.is_compiled:
            return self
        runner = compiled_or_not(self.runner)
        return self if runner is self.runner else LoweredModel(self.costs, runner)

    def columns(self, workloads: Workloads, common: Workload | None = None) -> Columns:
        """Read a user's workloads. `common` has values that all of them share."""
        columns, _ = self.reader.labelled_columns(workloads, common, needed=self.parameters)
        return fill_other_regions(self.nest, columns, self.total)

    def predict_into(self, out: Floats, workloads: Workloads, threads: int | None) -> Floats:
        columns = self.columns(workloads)
        fits = (
            isinstance(out, np.ndarray) and out.dtype == np.float64 and out.shape == columns.shape
        )
        if not (fits and out.flags.c_contiguous and out.flags.writeable and out.flags.aligned):
            raise InputError(
                f"out must be a writable, contiguous float64 array of the shape {columns.shape}; "
                "make one with numpy.empty"
            )
        for name, array in float_arrays(columns.arrays):
            if np.shares_memory(array, out):
                raise InputError(f"out overlaps the column {name}; give an array of its own")
        self.runner.run(columns, threads, out)
        return out

    def one_row(self, workload: Workload) -> Columns:
        columns = self.columns(workload)
        if columns.n_rows != 1:
            raise InputError(f"got {columns.n_rows} workloads where one fits; use predict for more")
        return replace(columns, shape=(1,))


def _bounds_runner(costs: Costs, coverage: float) -> Runner:
    return _runner_of(costs, [costs.region_total((1 + side * coverage) / 2) for side in (-1, 1)])


def _runner_of(costs: Costs, totals: list[Node]) -> Runner:
    return Runner(tabulated(costs.nest.graph, totals, small_inputs(costs.input_bounds)))


def _rebuilt(costs: Costs, is_compiled: bool) -> LoweredModel:
    model = LoweredModel(costs)
    return model.compiled() if is_compiled else model
