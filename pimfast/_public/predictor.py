"""A behaviour model joined to a platform."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from pimfast._api.upmem.machine import MachineSource, as_hardware
from pimfast._columns.workloads import Workload, Workloads
from pimfast._errors import warn
from pimfast._evaluate.c_header import c_header
from pimfast._io.checks import checked_coverage, checked_names, checked_text
from pimfast._io.files import atomic_write
from pimfast._io.results import Table
from pimfast._io.types import Floats, StrPath
from pimfast._io.units import LATENCY
from pimfast._lower.costs import Costs
from pimfast._lower.nest import Nest
from pimfast._model.axes import AxisValues
from pimfast._model.behaviour import BehaviourModel
from pimfast._model.calls import upper_end
from pimfast._model.loading import as_behaviour, as_platform
from pimfast._model.platform import Platform
from pimfast._model.selection import with_selected_calls, without_host_code
from pimfast._predict.batches import tabulate
from pimfast._predict.breakdown import Breakdown, break_down
from pimfast._predict.caveats import kernel_note
from pimfast._predict.lowered import LoweredModel
from pimfast._predict.sequence import SequenceCost, predict_sequence
from pimfast._predict.timeline import Timeline, list_events
from pimfast.fastpath import FastPath

if TYPE_CHECKING:
    from pimfast._sweep.cluster import DaskClient
    from pimfast._sweep.sweep import Sweep


class Predictor(FastPath):
    """Predicts what one region of an application costs, without its set-up and teardown.

    Predictors may be shared by threads, pickled, and used after a fork.

    Args:
        app: A behaviour model, or the path of one.
        platform: A platform, its path or a bundled name. The default is "default", or
            "h200" for CUDA.
        machine: A `Machine`, or the path of its file. The default is 40 ranks of 64 DPUs.
        metric: The measurement to add up, such as "energy_uJ".
        region: One of the model's several regions. Without it, such a model takes the workload
            parameter `region`.
        repetitions: How often the region's repeated part runs.
        sites: Lines of the source, as `FILE:LINE`. The predictor then counts only the calls that
            are made at these lines, or by functions that are called there.
        without_host: Such lines too. The host's own code at their calls is left out, as suits a
            benchmark's check of its results.

    Examples:
        >>> predictor = pimfast.Predictor("pimfast-demo/database.json")
        >>> query = {"n_elements": 10**8, "e_op": "count", "b_data_on_dpus": 0}
        >>> predictor.predict(query | {"n_ranks": [1, 8, 40]}).shape
        (3,)
        >>> predictor.sweep(query | {"n_ranks": [1, 8]}).best()["n_ranks"]
        8
    """

    def __init__(
        self,
        app: BehaviourModel | StrPath,
        platform: Platform | StrPath | None = None,
        *,
        machine: MachineSource = None,
        metric: str = LATENCY,
        region: str | None = None,
        repetitions: int = 1,
        sites: Sequence[str] | None = None,
        without_host: Sequence[str] | None = None,
    ) -> None:
        app = as_behaviour(app)
        if without_host is not None:
            app = without_host_code(app, checked_names("without_host", without_host))
        if sites is not None:
            app = with_selected_calls(app, checked_names("sites", sites))
        nest = Nest(app, as_hardware(machine, app.api), region, repetitions)
        costs = Costs(nest, as_platform(platform, app.api), checked_text("metric", metric))
        self._use(LoweredModel(costs))

    @property
    def parameters(self) -> tuple[str, ...]:
        """The parameters that a workload must give, sorted."""
        return self._model.parameters

    @property
    def categories(self) -> dict[str, tuple[str, ...]]:
        """The words of each categorical parameter. A word's position is its integer code."""
        known = self._model.nest.categories
        return {name: known[name] for name in self.parameters if known[name]}

    @property
    def metric(self) -> str:
        """What predictions measure. Its name ends in its unit."""
        return self._model.costs.metric

    @property
    def includes_kernel_time(self) -> bool:
        """Whether predictions hold the time of every kernel, and not just the SDK's."""
        return self._model.costs.includes_kernel_time

    @property
    def is_compiled(self) -> bool:
        """Whether it comes from `compile`, and so runs native code from its first workload on."""
        return self._model.is_compiled

    def predict(
        self,
        workloads: Workloads,
        *,
        threads: int | None = None,
        out: np.ndarray[tuple[int, ...], np.dtype[np.float64]] | None = None,
    ) -> Floats:
        """Predict the cost of each workload.

        Args:
            workloads: A mapping of scalars and arrays that broadcast, a list of dicts, a data
                frame, the path of a CSV file, or the result of a sweep or a placement. A category
                is a word, an enum or an integer code. Labels, such as `id`, are ignored.
            threads: How many to use. The default is all; results are the same for any number.
            out: A contiguous float64 array of the workloads' shape, to fill and return. It may not
                overlap a column of the workloads.

        Returns:
            The costs in the predictor's metric, as float64 in the workloads' shape, with one
            dimension at least. One that the machine cannot hold is NaN; `refusals` says why.
        """
        if out is not None:
            return self._model.predict_into(out, workloads, threads)
        if (costs := self._try_plain(workloads, threads)) is not None:
            return costs
        return np.asarray(self._model.runner.run(self._model.columns(workloads), threads)[0])

    def interval(
        self, workloads: Workloads, *, coverage: float = 0.9, threads: int | None = None
    ) -> tuple[Floats, Floats]:
        """Bound each prediction, from held-out residuals. It assumes that all calls err alike.

        The bounds always hold the prediction, and widen as a call leaves its fitted range.

        Args:
            workloads: As for `predict`.
            coverage: The share of measurements that the bounds should hold, between 0 and 1.
            threads: As for `predict`.

        Returns:
            The lower and the upper bounds, each shaped like the result of `predict`.
        """
        model, coverage = self._model, checked_coverage(coverage)
        if unsure := model.costs.calls_without_residuals():
            warn(f"the platform has no residuals for {', '.join(unsure)}, so no interval bounds it")
        low, high = model.bounds_runner(coverage).run(model.columns(workloads), threads)
        return low, upper_end(high)

    def refusals(self, workloads: Workloads) -> NDArray[np.object_]:
        """Say why predictions are NaN.

        Args:
            workloads: As for `predict`.

        Returns:
            A sentence for each workload, or an empty string where it can run.
        """
        return self._model.caveats.refusals(self._model.columns(workloads))

    def extrapolations(self, workloads: Workloads) -> NDArray[np.object_]:
        """Say which fitted ranges the workloads leave.

        Args:
            workloads: As for `predict`.

        Returns:
            A sentence for each workload, or an empty string where it leaves none.
        """
        return self._model.caveats.extrapolations(self._model.columns(workloads))

    def tabulate(self, workloads: Workloads, common: Workload | None = None) -> Table:
        """Predict workloads, and list each with its cost and its caveats.

        Args:
            workloads: As for `predict`.
            common: Further parameters, which all the workloads share.

        Returns:
            A table with the parameters, the metric, `refusal`, `extrapolation` and any labels.
        """
        return tabulate(self._model, workloads, common)

    def breakdown(self, workload: Workload) -> Breakdown:
        """Predict one workload, call by call.

        Args:
            workload: A value for each parameter, or a result that stands for one workload.

        Returns:
            Each call with its arguments, count and cost, and the totals.
        """
        return break_down(self._model, self._model.one_row(workload))

    def timeline(self, workload: Workload) -> Timeline:
        """Predict when each call of one workload runs, on the host and on each rank.

        Args:
            workload: As for `breakdown`.

        Returns:
            The events, which can be drawn or exported. A long workload is cut after 20,000.
        """
        return list_events(self._model, self._model.one_row(workload))

    def predict_sequence(
        self, operations: Workloads, start: Workload | None = None
    ) -> SequenceCost:
        """Predict consecutive operations, with set-up and teardown paid once.

        State parameters evolve as they were learnt to, and the others stay, unless an operation
        gives them anew.

        Args:
            operations: The parameters that each operation states, in any form of `predict`.
            start: The parameters before the first operation.

        Returns:
            Each operation's workload and cost, and the total.
        """
        return predict_sequence(self._model, operations, {} if start is None else start)

    def sweep(
        self,
        axes: Mapping[str, AxisValues],
        *,
        where: str | Sequence[str] = (),
        minimise: str | None = None,
        threads: int | None = None,
        client: "DaskClient | str | None" = None,
        progress: bool = False,
    ) -> "Sweep":
        """Describe a grid of workloads. Nothing is predicted until the result is asked.

        Args:
            axes: For each parameter a scalar, a list, a range or a `log_range`.
            where: Formulas over parameters and metrics that a point must meet.
            minimise: The objective, as such a formula. The default is the predictor's metric.
            threads: How many to use. The default is all, or one for each chunk on Dask.
            client: A Dask client, or a scheduler's address, to run on a cluster.
            progress: Whether a slow search shows a bar.

        Returns:
            The grid, whose methods search or save it.
        """
        from pimfast._sweep.sweep import Sweep

        stated = self._model.reader.stated_values("axes", axes)
        return Sweep(self._model, stated, where, minimise, threads, client, progress)

    def compile(self) -> "Predictor":
        """Return a predictor that runs native code from the start, for single workloads too.

        Any predictor does so for batches, once it has seen enough rows. Results are the same.
        Where no native code can be made, it warns and returns one that uses the interpreter.
        """
        compiled = self._model.compiled()
        return self if compiled is self._model else _predictor_of(compiled)

    def export(self, path: StrPath, *, name: str = "model") -> None:
        """Write the predictor as a C header without dependencies.

        Args:
            path: The header.
            name: The prefix of its function `NAME_predict` and of its constants.
        """
        costs, nest = self._model.costs, self._model.nest
        machine, nouns = nest.machine, nest.api.nouns
        summary = [
            f"Made by pimfast. {name}_predict returns {costs.metric} of {', '.join(nest.regions)} "
            f"on the platform {costs.platform.name}, without set-up and teardown. "
            + kernel_note(costs),
            f"It returns NaN for a workload that is invalid, or that a machine with "
            f"{machine.n_units} {nouns.unit}s in {machine.n_groups} {nouns.group}s cannot hold.",
        ]
        atomic_write(
            path,
            c_header(self._model.runner.program, name, self.categories, summary),
            self._model.inputs,
        )

    def __repr__(self) -> str:
        costs = self._model.costs
        return f"<Predictor of {', '.join(costs.nest.regions)} on {costs.platform.name}>"

    def __reduce__(self) -> tuple[object, ...]:
        return _predictor_of, (self._model,)

    def _use(self, model: LoweredModel) -> None:
        self._model, runner = model, model.runner
        self._accept(model.parameters, model.nest.categories)
        self._bind(*runner.single_entry(), runner.run_row if runner.has_loops else None)
        self._bind_batches(runner.plain(model.nest.categories).run)

    def _predict_one_slowly(self, workload: Workload) -> float:
        return float(self._model.runner.run(self._model.one_row(workload)).item())


Application = Predictor | BehaviourModel | StrPath


def lowered_model(app: Application) -> LoweredModel:
    """Accept a predictor, or a behaviour model for the default platform and machine."""
    return (app if isinstance(app, Predictor) else Predictor(app))._model  # noqa: SLF001


def get_include() -> str:
    """Return the folder to put on Cython's include path for `cimport pimfast.fastpath`."""
    return str(Path(__file__).parents[2])


def _predictor_of(model: LoweredModel) -> Predictor:
    predictor = Predictor.__new__(Predictor)
    predictor._use(model)  # noqa: SLF001
    return predictor
