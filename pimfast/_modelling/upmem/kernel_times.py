"""The study of kernels that are counted on the simulator."""

from collections.abc import Sequence

import numpy as np

from pimfast._errors import PimfastError
from pimfast._io.programs import Failure
from pimfast._io.types import Floats
from pimfast._io.units import KERNEL_US
from pimfast._kernel.upmem.counting import KernelCounter
from pimfast._model.behaviour import BehaviourModel
from pimfast._modelling.application_times import KernelStudy
from pimfast._modelling.domain import Domain
from pimfast._modelling.growing import Trial
from pimfast._modelling.refinement import RefinementLoop
from pimfast._modelling.runner import ApplicationRunner
from pimfast._parse.traces import Traces
from pimfast._times.upmem.kernels import with_counted_kernels
from pimfast._trace.grids import Point

# Putting counters into a kernel takes about a build. It may take this long in the first run.
_COUNTERS_S, _MOST_COUNTERS_S = 0.7, 20


class CountedKernelStudy(KernelStudy):
    """The time of kernels that are counted on the simulator."""

    tolerance, slack_per_call_us = 0.1, 40
    spreading_share, has_twins = 0.65, True

    def __init__(
        self,
        domain: Domain,
        runner: ApplicationRunner,
        loop: RefinementLoop,
        counter: KernelCounter,
    ) -> None:
        super().__init__(domain, runner, loop, few_units=True)
        self._counter, self._counted_builds = counter, set[object]()

    @property
    def build_s(self) -> float:
        return super().build_s + _COUNTERS_S

    def measure(self, point: Point, timeout_s: float, deadline: float) -> Trial:
        if self._runner.build_of(point) not in self._counted_builds:
            timeout_s += _MOST_COUNTERS_S if not self._counted_builds else 4 * _COUNTERS_S
        try:
            outcome = self._runner.run_alone(point, timeout_s, deadline, self._counter.lines)
        except PimfastError as error:
            return Trial(point, 0, Failure("failed", str(error)))
        if outcome.log:
            self._counted_builds.add(self._runner.build_of(point))
        return self._trial_of(outcome)

    def fitted(
        self, app: BehaviourModel, trials: Sequence[Trial], *, assess: bool
    ) -> BehaviourModel:
        traces, target = self._traces(trials), self._counter.target
        return with_counted_kernels(app, traces, target, self._machine, assess=assess)

    def _measured_us(self, traces: Traces) -> Floats:
        return traces.measurements.get(KERNEL_US, np.zeros(len(traces.call_events)))
