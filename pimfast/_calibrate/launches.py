"""Parting a launch's time into overhead, for the platform, and kernel time, for the application."""

from dataclasses import replace

import numpy as np

from pimfast._api.hardware import Hardware
from pimfast._calibrate.measurements import Rows, charged, flagged, rows_at
from pimfast._errors import warn
from pimfast._fit.samples import configuration_numbers, group_medians
from pimfast._io.types import Floats, Mask
from pimfast._io.units import KERNEL_US, LATENCY
from pimfast._model.loading import as_platform
from pimfast._model.platform import Platform
from pimfast._parse.traces import Traces, are_calls_to, sites_of_calls

EMPTY_KERNEL = "empty"

# Launches this close to the fastest are its equals.
_AS_FAST = 1.25
# Beyond this multiple of the default platform's overhead, a launch is mostly kernel.
_MOSTLY_KERNEL = 10


def overhead_rows(traces: Traces, metric: str, launches: Rows) -> Rows | None:
    """Choose the launches that show the overhead, or return None if none does."""
    if traces.api.has_streams and metric == LATENCY and KERNEL_US in traces.measurements:
        # A profile times each kernel by itself.
        overhead_us = launches.values - traces.measurements[KERNEL_US][launches.positions]
        if (is_known := overhead_us > 0).any():
            return replace(launches, columns={}, values=overhead_us).take(is_known)
    kernels = np.array([site.kernel for site in traces.sites])[
        sites_of_calls(traces)[launches.positions]
    ]
    in_region = _in_regions(traces)[launches.positions]
    is_empty = (kernels == EMPTY_KERNEL) | ((kernels == "") & ~in_region)
    if is_empty.any() and not traces.api.arguments.launch_sizes:
        return launches.take(is_empty)
    if is_empty.any():
        # What even an empty kernel takes on a large grid belongs to each kernel's own time.
        launches, kernels = launches.take(is_empty), kernels[is_empty]
    sizes = {
        name: launches.columns[name]
        for name in traces.api.arguments.widths
        if name in launches.columns
    }
    sets = configuration_numbers(sizes, len(kernels))
    configurations = configuration_numbers({**launches.columns, "": kernels}, len(kernels))
    typical = group_medians(configurations, launches.values)[configurations]
    fastest = np.full(sets.max() + 1, np.inf)
    np.minimum.at(fastest, sets, typical)
    chosen = typical <= _AS_FAST * fastest[sets]
    launch = traces.api.calls.launch
    if metric == LATENCY and (units := traces.api.arguments.units) and traces.api.default_platform:
        usual = as_platform(None, traces.api).latency_us(launch, sizes or {units: 1})
        chosen &= typical <= _MOSTLY_KERNEL * usual
    if not chosen.any():
        return None
    if not is_empty.any():
        warn(
            f"{launch}: every launch ran a kernel, so the fastest ones stand for the overhead in "
            f"{metric}; time a kernel named {EMPTY_KERNEL} to measure it alone"
        )
    return replace(launches, columns=sizes).take(chosen)


def _in_regions(traces: Traces) -> Mask:
    inside = np.zeros(len(traces.call_events), dtype=np.bool_)
    for run in traces.runs:
        inside[run.start : run.stop] = True
    return inside


def timed_kernels(traces: Traces, platform: Platform, machine: Hardware) -> tuple[Floats, float]:
    """Return each call's kernel time or NaN, and the least overhead of a launch."""
    launch, latency_us = traces.api.calls.launch, charged(traces, LATENCY)
    is_timed = (
        are_calls_to(traces, launch)[traces.call_events]
        & np.isfinite(latency_us)
        & (latency_us > 0)
    )
    rows = rows_at(traces, launch, np.flatnonzero(is_timed), latency_us, machine)
    kernel_us = np.full(len(latency_us), np.nan)
    if not len(rows.values):
        return kernel_us, 0
    overhead_us = platform.latency_us(launch, rows.columns)
    is_replayed = flagged(traces, traces.api.arguments.replayed)[rows.positions]
    own_us = np.where(is_replayed, traces.api.machine.replay_us, overhead_us)
    kernel_us[rows.positions] = np.maximum(rows.values - own_us, 0)
    if traces.api.has_streams and (stated := traces.measurements.get(KERNEL_US)) is not None:
        kernel_us = np.where(np.isnan(stated), kernel_us, stated)
    return kernel_us, float(overhead_us.min())
