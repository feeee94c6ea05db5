"""Reading from traces how long the host's own code took, and around which calls."""

import numpy as np

from pimfast._io.types import Floats, Mask
from pimfast._io.units import CALLBACK_US, HOST_AFTER_US, HOST_BEFORE_US, HOST_US
from pimfast._model.evidence import PROCESS, REGION_SPAN, TRANSFERS
from pimfast._model.regions import AFTER, BEFORE, CALLBACK
from pimfast._parse.traces import Run, Traces, are_calls_to


def host_span(traces: Traces, *, is_whole: bool) -> str:
    """Return the span over which host time counts: the whole process, or else the work alone."""
    if is_whole:
        return PROCESS
    return REGION_SPAN if any(HOST_US in run.measurements for run in traces.runs) else TRANSFERS


def host_times(traces: Traces, span: str) -> dict[str, Floats]:
    """Return the microseconds of host code before each call, after it, and in its callback.

    Only calls that work on the data get any. Consecutive operations share the other calls, such as
    an allocation, but each has to run the code around those.
    """
    n_calls = len(traces.call_events)
    gaps_us, callbacks_us = (
        np.nan_to_num(traces.measurements.get(name, np.zeros(n_calls)))
        for name in (HOST_US, CALLBACK_US)
    )
    before_us, after_us, is_work = np.zeros(n_calls), np.zeros(n_calls), _work_on_data(traces)
    whole = Run("", {}, {}, {}, 0, n_calls, (), 0, n_calls, "", 0)
    for run in traces.runs or [whole]:
        working = run.start + np.flatnonzero(is_work[run.start : run.stop])
        if not len(working):
            continue
        elapsed_us = np.cumsum(gaps_us[run.start : run.stop])
        before_us[working] = np.diff(elapsed_us[working - run.start], prepend=0)
        after_us[working[-1]] = elapsed_us[-1] - elapsed_us[working[-1] - run.start]
        after_us[working[-1]] += run.measurements.get(HOST_US, 0)
        if span == TRANSFERS:
            before_us[working[0]] = after_us[working[-1]] = 0
        elif span == PROCESS:
            before_us[working[0]] += _before_region_us(run, gaps_us)
            after_us[working[-1]] += _after_region_us(run, gaps_us)
    return {BEFORE: before_us, AFTER: after_us, CALLBACK: callbacks_us}


def _before_region_us(run: Run, gaps_us: Floats) -> float:
    return float(run.measurements.get(HOST_BEFORE_US, 0) + gaps_us[run.gap_start : run.start].sum())


def _after_region_us(run: Run, gaps_us: Floats) -> float:
    """Return what follows a process's last region. Any other's is before the next region."""
    if HOST_AFTER_US not in run.measurements:
        return 0
    return float(run.measurements[HOST_AFTER_US] + gaps_us[run.stop : run.gap_stop].sum())


def _work_on_data(traces: Traces) -> Mask:
    """Tell which calls are transfers, launches, waits or callbacks."""
    roles, names = traces.api.calls, traces.api.arguments
    is_work = are_calls_to(traces, roles.launch, roles.callback, *roles.wait)
    for name in traces.arguments.keys() & {names.unit_bytes, names.single_bytes}:
        is_work |= np.isfinite(traces.arguments[name].values)
    is_work &= ~are_calls_to(traces, *roles.acquire, *roles.release)
    return np.asarray(is_work[traces.call_events])
