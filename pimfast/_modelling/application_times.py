"""The times that runs of the application itself give: its kernels', and its host code's."""

import math
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import median

import numpy as np

from pimfast._calibrate.launches import timed_kernels
from pimfast._calibrate.platforms import launch_platform
from pimfast._errors import InputError, listed
from pimfast._formula.expression import Number
from pimfast._io.notes import HOST_TIME, KERNEL_TIME, Note, note
from pimfast._io.types import Floats, Mask
from pimfast._io.units import LATENCY
from pimfast._model.behaviour import BehaviourModel
from pimfast._model.regions import Call, calls_in, with_calls
from pimfast._model.walker import Arrivals, Walker
from pimfast._modelling.domain import Batch, Domain, n_rows
from pimfast._modelling.growing import RunChooser, Trial
from pimfast._modelling.refinement import RefinementLoop
from pimfast._modelling.runner import ApplicationRunner, Outcome
from pimfast._modelling.studies import TimeStudy
from pimfast._modelling.survey import LARGEST_SHARE_B, LARGEST_TRANSFER_B
from pimfast._parse.gaps import host_span, host_times
from pimfast._parse.logs import as_traces
from pimfast._parse.traces import Traces, are_calls_to, calls_within
from pimfast._times.host import with_host_times
from pimfast._times.launches import with_kernel_times
from pimfast._times.observed import CallTime, host_us, kernel_us, observed_regions, with_regions
from pimfast._trace.grids import Point

# The host holds a transfer's data, and the simulator a copy.
_MOST_TRANSFER_B = 2**30
# A load that takes longer than this also built the kernel's twin with counters.
_LONGEST_LOAD_S = 0.2


class ApplicationStudy(TimeStudy):
    """A time at the application's calls. Each run also checks the calls, through `loop`."""

    _time_of: CallTime

    def __init__(
        self,
        domain: Domain,
        runner: ApplicationRunner,
        loop: RefinementLoop,
        *,
        few_units: bool = False,
        round_sizes: bool = False,
    ) -> None:
        self._runner, self._loop, self._machine = runner, loop, domain.machine
        chooser = RunChooser(
            domain,
            runner.build_parameters,
            self._fits,
            few_units=few_units,
            round_sizes=round_sizes,
        )
        super().__init__(chooser)

    @abstractmethod
    def _measured_us(self, traces: Traces) -> Floats:
        """Return this time at each call of some traces."""

    @abstractmethod
    def _unbounded(self, call: Call) -> Call: ...

    @property
    def build(self) -> Point | None:
        return self._runner.built if self._runner.is_built else None

    @property
    def build_s(self) -> float:
        return median(self._runner.build_seconds or [0])

    def measure(self, point: Point, timeout_s: float, deadline: float) -> Trial:
        return self._trial_of(self._runner.run_alone(point, timeout_s, deadline))

    def adopt(self, other: "ApplicationStudy") -> None:
        """Take in another study's runs, which measured this time too."""
        known = {trial.log for trial in self.chooser.trials}
        self.chooser.trials += [
            self._with_time(trial, self._traces([trial]))
            for trial in other.chooser.done
            if trial.log not in known
        ]

    def predicted_us(self, app: BehaviourModel, trials: Sequence[Trial]) -> Floats:
        traces, totals = self._traces(trials), dict.fromkeys((str(t.log) for t in trials), 0.0)
        for observed in observed_regions(app, traces, self._machine):
            for run, time_us in zip(observed.runs, observed.predicted(self._time_of), strict=True):
                totals[run.file] += time_us
        return np.array(list(totals.values()))

    def amounts(self, app: BehaviourModel, batch: Batch) -> Floats:
        totals = np.zeros(n_rows(batch))
        for walker, call, rows in self._sampled_calls(app, batch):
            times_us = rows.weights * self._time_of(walker, call, rows)
            totals += np.bincount(rows.owners, times_us, len(totals))
        return totals

    def _sampled_calls(
        self, app: BehaviourModel, batch: Batch
    ) -> Iterator[tuple[Walker, Call, Arrivals]]:
        assert self._loop.hypothesis
        walker = Walker("sample")
        for region in app.regions.values():
            visits = walker.visits(region.body, self._loop.hypothesis.arrivals(region, batch))
            yield from ((walker, step, rows) for step, rows in visits if isinstance(step, Call))

    def unbounded(self, app: BehaviourModel) -> BehaviourModel:
        return with_regions(app, [with_calls(r, self._unbounded) for r in app.regions.values()])

    def _trial_of(self, outcome: Outcome) -> Trial:
        if not outcome.was_stopped:
            self._loop.take_in(outcome)
        if outcome.was_rejected:
            self.chooser.narrow(self._loop.accepted_domain)
        trial = Trial(outcome.point, outcome.seconds or 0, outcome.failure, log=outcome.log)
        if outcome.log is None:
            return trial
        traces = self._traces([trial])
        is_load = are_calls_to(traces, traces.api.calls.load)[traces.call_events]
        loads_s = traces.measurements[LATENCY][is_load] / 1e6
        seconds = trial.seconds - float(loads_s[loads_s > _LONGEST_LOAD_S].sum())
        return self._with_time(replace(trial, seconds=max(seconds, 1e-3)), traces)

    def _with_time(self, trial: Trial, traces: Traces) -> Trial:
        inside = calls_within(traces, ((run.start, run.stop) for run in traces.runs))
        times_us = np.nan_to_num(self._measured_us(traces)[inside])
        return replace(
            trial, time_us=float(times_us.sum()), n_calls=int(np.count_nonzero(times_us))
        )

    def _traces(self, trials: Sequence[Trial]) -> Traces:
        return as_traces([trial.log for trial in trials if trial.log], api=self._machine.api)

    def _fits(self, batch: Batch) -> Mask:
        """Tell which workloads the device can hold, and this machine too."""
        assert self._loop.hypothesis
        loads, capacities = self._loop.hypothesis.loads(batch), self._machine.api.capacities_B
        fits = loads[:, LARGEST_SHARE_B] <= max(capacities.values(), default=np.inf)
        return np.asarray(fits & (loads[:, LARGEST_TRANSFER_B] <= _MOST_TRANSFER_B))


class KernelStudy(ApplicationStudy):
    place, _time_of = KERNEL_TIME, staticmethod(kernel_us)

    def sizes(self, app: BehaviourModel, batch: Batch) -> Floats:
        """Return the work of the longest launch. More launches would tell nothing new."""
        longest = np.zeros(n_rows(batch))
        for walker, call, rows in self._sampled_calls(app, batch):
            work = next(iter(call.counts.values()), None)
            bare = replace(call, counts={}, kernel_time=work) if work else call
            np.fmax.at(longest, rows.owners, walker.kernel_us(bare, rows))
        return longest

    def without_runs(self, app: BehaviourModel, cause: str) -> BehaviourModel:
        missing = note("kernels not timed", self.place, cause=" ".join(cause.split()))
        return replace(app, notes=(*app.notes, missing))

    def _unbounded(self, call: Call) -> Call:
        time = call.kernel_time
        return replace(call, kernel_time=time and replace(time, is_unbounded=True))


class TimedKernelStudy(KernelStudy):
    """The time of kernels on a real device. `empty_launches` are logs of a launch alone."""

    tolerance, slack_us, slack_per_call_us = 0.25, 200, 10

    def __init__(
        self,
        domain: Domain,
        runner: ApplicationRunner,
        loop: RefinementLoop,
        empty_launches: Sequence[Path],
    ) -> None:
        assert loop.hypothesis
        # A launch with one thread to a block has left the choice to its runtime.
        self._without_local_size = [
            call.where
            for region in loop.hypothesis.app.regions.values()
            for call in calls_in(region.body)
            if "n_threads" in call.arguments and call.arguments["n_threads"].expression == Number(1)
            if call.arguments.get("n_blocks", call.arguments["n_threads"]).names
        ]
        super().__init__(domain, runner, loop, round_sizes=bool(self._without_local_size))
        logs = empty_launches or [outcome.log for outcome in loop.outcomes if outcome.log]
        self._overheads = launch_platform(as_traces(logs, api=self._machine.api))

    def fitted(
        self, app: BehaviourModel, trials: Sequence[Trial], *, assess: bool
    ) -> BehaviourModel:
        try:
            return with_kernel_times(app, self._traces(trials), self._overheads, self._machine)
        except InputError as error:
            return self.without_runs(app, str(error))

    def doubts(self, app: BehaviourModel) -> Iterator[Note]:
        for doubt in super().doubts(app):
            # On a real device, a run that is far slower than foreseen has refuted the fit.
            is_stopped = doubt.kind == "stopped timing"
            yield Note(doubt, doubt.kind, doubt.place, math.inf) if is_stopped else doubt
        if self._without_local_size:
            yield note("no local size", self.place, launches=listed(self._without_local_size))

    def _measured_us(self, traces: Traces) -> Floats:
        return timed_kernels(traces, self._overheads, self._machine)[0]


class HostStudy(ApplicationStudy):
    """The time of the host's own code, over the whole process or over the work alone."""

    place, _time_of = HOST_TIME, staticmethod(host_us)
    tolerance, slack_us, slack_per_call_us = 0.3, 2000, 3
    spreading_share, is_noisy = 0.4, True

    def __init__(
        self, domain: Domain, runner: ApplicationRunner, loop: RefinementLoop, *, is_whole: bool
    ) -> None:
        super().__init__(domain, runner, loop)
        log = next(outcome.log for outcome in reversed(loop.outcomes) if outcome.log)
        self._span = host_span(as_traces(log, api=self._machine.api), is_whole=is_whole)

    def fitted(
        self, app: BehaviourModel, trials: Sequence[Trial], *, assess: bool
    ) -> BehaviourModel:
        assert app.evidence
        app = with_host_times(app, self._traces(trials), self._span, self._machine, assess=assess)
        return replace(app, evidence=app.evidence and replace(app.evidence, host_span=self._span))

    def without_runs(self, app: BehaviourModel, cause: str) -> BehaviourModel:
        missing = note("host not timed", self.place, cause=" ".join(cause.split()))
        return replace(app, notes=(*app.notes, missing))

    def _measured_us(self, traces: Traces) -> Floats:
        return np.asarray(sum(host_times(traces, self._span).values()))

    def _unbounded(self, call: Call) -> Call:
        times = {where: replace(time, is_unbounded=True) for where, time in call.host_times.items()}
        return replace(call, host_times=times)
