"""Running an application on a real runtime, to fit its kernels' times."""

import time
from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path

from pimfast._calibrate.launches import with_kernel_times
from pimfast._calibrate.platforms import launch_platform
from pimfast._errors import InputError
from pimfast._io.notes import note
from pimfast._io.programs import Failure
from pimfast._model.behaviour import BehaviourModel
from pimfast._modelling.domain import Domain
from pimfast._modelling.growing import Trial, largest_workload, workloads_below
from pimfast._modelling.runner import ApplicationRunner, Outcome, budget_option
from pimfast._parse.logs import as_traces
from pimfast._trace.grids import Point

_MOST_REPEATS, _LEAST_WORKLOADS, _WORKLOADS_PER_PARAMETER = 5, 4, 2
# Few long runs tell more than many short ones, whose data stay in a cache.
_RUNS_PER_WORKLOAD = 2
# A run is stopped when it takes so many times as long as it should.
_PATIENCE = 4


def timed_runs(domain: Domain, runner: ApplicationRunner, seconds: float) -> list[Outcome]:
    """Return the runs that succeeded or were stopped, of workloads as large as the time allows."""
    n_workloads = _LEAST_WORKLOADS + _WORKLOADS_PER_PARAMETER * len(domain.quantities)
    deadline, run_s = time.monotonic() + seconds, seconds / (n_workloads * _RUNS_PER_WORKLOAD)

    stopped: list[Outcome] = []

    def run(point: Point) -> Outcome:
        timeout_s = min(max(_PATIENCE * run_s, 2), max(deadline - time.monotonic(), 0))
        outcomes = list(runner.run([point], timeout_s, deadline))
        stopped.extend(outcome for outcome in outcomes if outcome.was_stopped)
        return (
            outcomes[0] if outcomes else Outcome(point, None, Failure("stopped", "no time is left"))
        )

    def tried(point: Point) -> Trial | Failure:
        outcome = run(point)
        return outcome.failure or Trial(outcome.seconds or 0, may_fit_in_cache=False)

    largest, peak = largest_workload(domain, tried, run_s)
    if isinstance(peak, Failure):
        return stopped
    # Repeats go round the workloads, so that a busy moment does not spoil all of one.
    points = product(range(_MOST_REPEATS), workloads_below(domain, largest, n_workloads))
    outcomes = [run(point) for _, point in points if time.monotonic() + peak.wall_s < deadline]
    return [*stopped, *(outcome for outcome in outcomes if outcome.log)]


def with_timed_kernels(
    app: BehaviourModel, domain: Domain, runs: Sequence[Outcome], empty_launches: Sequence[Path]
) -> BehaviourModel:
    """Fit each launch's kernel time. The logs `empty_launches` show what a launch alone takes."""
    try:
        if not any(run.log for run in runs):
            raise InputError(f"no timed run finished; raise {budget_option()}")
        traces = as_traces([run.log for run in runs if run.log], api=app.api)
        overhead = as_traces(empty_launches, api=app.api) if empty_launches else traces
        return with_kernel_times(app, traces, launch_platform(overhead), domain.machine)
    except InputError as error:
        return replace(app, notes=(*app.notes, note("kernels not timed", cause=error)))
