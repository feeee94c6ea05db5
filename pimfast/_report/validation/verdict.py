"""Comparing a behaviour model with traces that it was not learnt from."""

import itertools
from collections.abc import Iterator, Sequence

from pimfast._api.hardware import Hardware
from pimfast._errors import InputError
from pimfast._model.behaviour import BehaviourModel
from pimfast._model.platform import Platform
from pimfast._parse.spelling import spelt_as_in, with_sites_of
from pimfast._parse.traces import Run, Traces
from pimfast._report.validation.latency import latency_error, timed_runs
from pimfast._report.validation.results import (
    ArgumentAccuracy,
    LatencyAccuracy,
    Validation,
)
from pimfast._report.validation.sequences import SequenceCheck


def judge(
    app: BehaviourModel,
    traces: Traces,
    platform: Platform | None,
    machine: Hardware,
    min_exact: float,
    max_error: float,
    max_latency_error: float | None,
) -> Validation:
    """Compare every run with the model. `pimfast.validate` explains the bounds."""
    if not traces.runs:
        raise InputError("the traces hold no closed run; mark each with a [>>] and a [<<] line")

    traces = spelt_as_in(app, traces)
    app = with_sites_of(traces, app)
    check = _compared(app, traces, machine)
    arguments = tuple(check.arguments.results(max_error))
    latency, note = _latency(app, traces, platform, machine)
    if latency is None and max_latency_error is not None:
        raise InputError(f"{note} Give timed traces, or set no bound on the latency error.")

    n_runs, n_wrong = len(traces.runs), len(check.divergences)
    failures = [_argument_failure(a) for a in arguments if not (a.passed or _is_hosts(app, a))]
    if (n_runs - n_wrong) / n_runs < min_exact:
        failures.insert(0, f"{n_wrong} of {n_runs} runs do not make the predicted calls")
    if latency and max_latency_error is not None and latency.median_error > max_latency_error:
        failures.append(
            f"the median latency error is {latency.median_error:.1%}, "
            f"above the allowed {max_latency_error:.1%}"
        )
    return Validation(
        passed=not failures,
        failures=tuple(failures),
        n_runs=n_runs,
        n_exact=check.n_exact,
        n_approximate=check.n_approximate,
        exact_share=check.n_exact / n_runs,
        divergences=tuple(check.divergences),
        arguments=arguments,
        latency=latency,
        notes=(note,),
    )


def _is_hosts(app: BehaviourModel, argument: ArgumentAccuracy) -> bool:
    """Tell whether a mismatch is between words that the state of the host decides."""
    alike, worst = app.api.interchangeable.get(argument.argument, ()), argument.worst
    return worst is not None and worst.predicted in alike and worst.traced in alike


def exact_parts_hold(app: BehaviourModel, traces: Traces, machine: Hardware) -> bool:
    """Tell whether every run makes the calls and has the arguments that a model gives as exact."""
    check = _compared(app, traces, machine)
    arguments = check.arguments.results(max_error=0)
    return not check.divergences and all(a.passed or a.approximate for a in arguments)


def _compared(app: BehaviourModel, traces: Traces, machine: Hardware) -> SequenceCheck:
    check = SequenceCheck(app, traces, machine)
    for run, is_first, is_last in _with_neighbours(traces.runs):
        check.add_run(run, is_first=is_first, is_last=is_last)
    return check


def _with_neighbours(runs: Sequence[Run]) -> Iterator[tuple[Run, bool, bool]]:
    """Yield each run, and whether it is the first, and the last, in its file."""
    is_first = True
    for run, following in itertools.pairwise(itertools.chain(runs, [None])):
        if run is not None:
            is_last = following is None or following.file != run.file
            yield run, is_first, is_last
            is_first = is_last


def _latency(
    app: BehaviourModel, traces: Traces, platform: Platform | None, machine: Hardware
) -> tuple[LatencyAccuracy | None, str]:
    if not (runs := timed_runs(traces)):
        return None, "Latency is not compared: no run was timed on hardware."
    if platform is None:
        return None, "Latency is not compared: no platform is given."
    try:
        latency = latency_error(app, traces, runs, platform, machine)
    except InputError as error:
        return None, f"Latency is not compared: {error}."
    if latency.includes_kernel_time:
        return latency, "Latency includes kernel time."
    return latency, "Latency leaves out launches: the model lacks their kernel time."


def _argument_failure(found: ArgumentAccuracy) -> str:
    where = f"{found.call} @ {found.site}" if found.site else found.call
    if found.approximate or found.worst is None:
        return (
            f"{where}: {found.argument} has a median error of {found.median_error:.1%}, "
            f"above the allowed {found.allowed_error:.1%}"
        )
    worst = found.worst
    return (
        f"{where}: {found.argument} is wrong in {found.n_compared - found.n_exact} of "
        f"{found.n_compared} calls; the run at {worst.file}:{worst.line} has {worst.traced}, "
        f"the model {'nothing' if worst.predicted is None else worst.predicted}"
    )
