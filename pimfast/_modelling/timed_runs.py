"""Running an application on a real runtime, to fit its kernels' times."""

import time
from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path

from pimfast._calibrate.launches import with_kernel_times
from pimfast._calibrate.platforms import launch_platform
from pimfast._errors import InputError
from pimfast._model.behaviour import BehaviourModel
from pimfast._modelling.domain import Domain
from pimfast._modelling.growing import Trial, largest_workload, workloads_below
from pimfast._modelling.runner import Outcome, Runner
from pimfast._parse.logs import as_traces
from pimfast._trace.grids import Point

_N_REPEATS, _N_WORKLOADS = 3, 8
# A run is stopped when it takes so many times as long as it should.
_PATIENCE = 8


def with_timed_kernels(
    app: BehaviourModel,
    domain: Domain,
    runner: Runner,
    empty_launches: Sequence[Path],
    seconds: float,
) -> BehaviourModel:
    """`empty_launches` are logs that show what a launch takes without its kernel."""
    deadline, run_s = time.monotonic() + seconds, seconds / (_N_WORKLOADS * (_N_REPEATS + 1))

    def run(point: Point) -> Outcome:
        outcomes = runner.run([point], max(_PATIENCE * run_s, 2), deadline)
        return next(outcomes, Outcome(point, None, "the budget left no time for it"))

    def tried(point: Point) -> Trial | str:
        outcome = run(point)
        return outcome.failure or Trial(outcome.seconds or 0, may_fit_in_cache=False)

    largest, peak = largest_workload(domain, tried, run_s)
    if isinstance(peak, str):
        return replace(app, notes=(*app.notes, f"kernel time is missing: {' '.join(peak.split())}"))
    # Repeats go round the workloads, so that a busy moment does not spoil all of one.
    points = product(range(_N_REPEATS), workloads_below(domain, largest, _N_WORKLOADS))
    logs = [log for _, point in points if (log := run(point).log)]
    try:
        traces = as_traces(logs, api=app.api)
        overhead = as_traces(empty_launches, api=app.api) if empty_launches else traces
        return with_kernel_times(app, traces, launch_platform(overhead), domain.machine)
    except InputError as error:
        return replace(app, notes=(*app.notes, f"kernel time is missing: {error}"))
