"""A behaviour model joined to a platform."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from pimfast._errors import InputError, warn
from pimfast._evaluate.columns import Columns, Workloads, as_columns
from pimfast._evaluate.compiler import CompilerUnavailable
from pimfast._evaluate.runner import Runner
from pimfast._files import StrPath, atomic_write
from pimfast._lower.c_source import c_header
from pimfast._lower.costs import Costs
from pimfast._lower.nest import Nest
from pimfast._model.behaviour import BehaviourModel
from pimfast._model.calls import LATENCY
from pimfast._model.loading import as_behaviour, as_platform
from pimfast._model.machine import Machine, as_machine
from pimfast._model.platform import Platform
from pimfast._predict.breakdown import Breakdown, break_down
from pimfast._predict.caveats import Caveats, kernel_note
from pimfast._predict.regions import fill_other_regions
from pimfast._predict.sequence import Operations, SequenceCost, predict_sequence
from pimfast.fastpath import FastPath

if TYPE_CHECKING:
    from pimfast._sweep.sweep import Sweep

Workload = Mapping[str, int | float | str]


class Predictor(FastPath):
    """Predicts what one region of an application costs, without its set-up and teardown.

    `app`, `platform` and `machine` may be objects or paths, and `platform` also a bundled name.
    A model with several regions takes the workload parameter `region`, unless one is named here.
    Predictors may be shared by threads, pickled, and used after a fork.
    """

    def __init__(
        self,
        app: BehaviourModel | StrPath,
        platform: Platform | StrPath | None = None,
        *,
        machine: Machine | StrPath | None = None,
        metric: str = LATENCY,
        region: str | None = None,
        repetitions: int = 1,
    ) -> None:
        self._app, self._region = as_behaviour(app), region
        nest = Nest(self._app, as_machine(machine), region, repetitions)
        self._costs = Costs(nest, as_platform(platform), metric)
        self._total = self._costs.region_total()
        self._use(Runner([self._total]))

    @property
    def parameters(self) -> tuple[str, ...]:
        """The parameters that a workload must give, sorted."""
        return self._runner.program.inputs

    @property
    def categories(self) -> dict[str, tuple[str, ...]]:
        """The words of each categorical parameter. A word's position is its integer code."""
        known = self._costs.nest.categories
        return {name: known[name] for name in self.parameters if known[name]}

    @property
    def metric(self) -> str:
        return self._costs.metric

    @property
    def includes_kernel_time(self) -> bool:
        """Whether predictions hold the time of every kernel, and not just the SDK's."""
        return not self._costs.launches_without_kernel()

    @property
    def is_compiled(self) -> bool:
        return self._runner.library is not None

    def predict(self, workloads: Workloads, *, threads: int | None = None) -> NDArray[np.float64]:
        """Return the cost of each workload: microseconds, unless another metric was chosen.

        Workloads are a data frame, or a mapping of scalars and arrays that broadcast. One that
        the machine cannot hold gives NaN; `refusals` says why.
        """
        if threads in (None, 1) and (cost := self._try_one(workloads)) is not None:
            return np.array([cost])
        return np.asarray(self._runner.run(self._columns(workloads), threads)[0])

    def interval(
        self, workloads: Workloads, *, coverage: float = 0.9, threads: int | None = None
    ) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Return bounds that should hold the share `coverage` of measurements.

        They come from each tree's held-out residuals, and assume that all calls err alike.
        """
        if not 0 < coverage < 1:
            raise InputError(f"coverage is {coverage!r}; give a share between 0 and 1, such as 0.9")
        if unsure := self._costs.calls_without_residuals():
            warn(f"the platform has no residuals for {', '.join(unsure)}; intervals leave it out")
        low, high = self._bounds_runner(coverage).run(self._columns(workloads), threads)
        return low, high

    def refusals(self, workloads: Workloads) -> NDArray[np.object_]:
        """Say for each workload why its prediction is NaN, or give an empty string."""
        return self._caveats.refusals(self._columns(workloads))

    def extrapolations(self, workloads: Workloads) -> NDArray[np.object_]:
        """Say for each workload which fitted ranges it leaves, or give an empty string."""
        return self._caveats.extrapolations(self._columns(workloads))

    def breakdown(self, workload: Workload) -> Breakdown:
        """Return each call of one workload with its arguments, count and cost."""
        return break_down(self._costs, self._caveats, self._one_row(workload))

    def predict_sequence(
        self, operations: Operations, start: Workload | None = None
    ) -> SequenceCost:
        """Predict consecutive operations, with set-up and teardown paid once.

        `start` gives the parameters before the first operation. From there, state parameters
        evolve as they were learnt to, and the others stay, unless an operation gives them anew.
        """
        return predict_sequence(self._costs, self._caveats, operations, start or {})

    def sweep(
        self,
        axes: Mapping[str, Any],
        *,
        where: str | list[str] | tuple[str, ...] = (),
        minimise: str | None = None,
        threads: int | None = None,
        client: Any = None,
        progress: bool = False,
    ) -> "Sweep":
        """Describe a grid, to be searched or saved by the methods of the result.

        `axes` maps parameters to scalars, lists, ranges or `log_range`s. `where` and `minimise` are
        formulas over parameters and metrics. `client` is a Dask client or a scheduler's address.
        """
        from pimfast._sweep.sweep import Sweep

        return Sweep(self._caveats, axes, where, minimise, threads, client, progress)

    def compile(self) -> "Predictor":
        """Return a predictor that runs native code made for this model, with the same results.

        Without a C compiler it warns, and returns one that uses the interpreter.
        """
        if self.is_compiled:
            return self
        try:
            runner = Runner([self._total], compiled=True)
        except CompilerUnavailable as error:
            warn(f"{error}; the interpreter serves instead")
            return self
        compiled = Predictor.__new__(Predictor)
        vars(compiled).update(vars(self))
        compiled._use(runner)
        return compiled

    def export(self, path: StrPath, *, name: str = "model") -> None:
        """Write a dependency-free C header with the function `NAME_predict`."""
        costs, nest = self._costs, self._costs.nest
        summary = [
            f"Made by pimfast. {name}_predict returns {costs.metric} of {', '.join(nest.regions)} "
            f"on the platform {costs.platform.name}, without set-up and teardown. "
            + kernel_note(costs),
            f"It returns NaN for a workload that is invalid, or that a machine with "
            f"{nest.machine.n_dpus} DPUs in {nest.machine.n_ranks} ranks cannot hold.",
            "Avoid -ffast-math. With -ffp-contract=off, results equal pimfast's to the bit.",
        ]
        atomic_write(path, c_header(self._runner.program, name, nest.categories, summary))

    def __repr__(self) -> str:
        costs = self._costs
        return f"<Predictor of {', '.join(costs.nest.regions)} on {costs.platform.name}>"

    def __reduce__(self) -> tuple[object, ...]:
        costs = self._costs
        options = {
            "machine": costs.nest.machine,
            "metric": costs.metric,
            "region": self._region,
            "repetitions": costs.nest.repetitions,
        }
        return _rebuild, (self._app, costs.platform, options, self.is_compiled)

    def _use(self, runner: Runner) -> None:
        self._runner = runner
        self._accept(runner.program.inputs, self._costs.nest.categories)
        self._bind(*runner.single_entry())

    @cached_property
    def _caveats(self) -> Caveats:
        return Caveats(self._costs, self._runner)

    @cached_property
    def _bounds_runner(self) -> Callable[[float], Runner]:
        return lru_cache(maxsize=8)(partial(_runner_of_bounds, self._costs))

    def _columns(self, workloads: Workloads) -> Columns:
        nest = self._costs.nest
        return fill_other_regions(nest, as_columns(workloads, nest.categories), self._total)

    def _one_row(self, workload: Workload) -> Columns:
        columns = self._columns(workload)
        if columns.n_rows != 1:
            raise InputError(f"got {columns.n_rows} workloads where one fits; use predict for more")
        return replace(columns, shape=(1,))

    def _predict_one_slowly(self, workload: Workload) -> float:
        return float(self._runner.run(self._one_row(workload)).item())


def _runner_of_bounds(costs: Costs, coverage: float) -> Runner:
    return Runner([costs.region_total((1 + side * coverage) / 2) for side in (-1, 1)])


def _rebuild(
    app: BehaviourModel, platform: Platform, options: dict[str, Any], compiled: bool
) -> Predictor:
    predictor = Predictor(app, platform, **options)
    return predictor.compile() if compiled else predictor
