"""Timing a CPU program on this machine, at sizes beyond its caches."""

import platform
import re
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from statistics import median

import numpy as np

from pimfast._errors import PimfastError, counted, listed
from pimfast._formula.expression import names_in
from pimfast._formula.formula import Formula
from pimfast._io.notes import Note, note
from pimfast._io.programs import Failure, run_measured
from pimfast._io.units import MICROSECONDS, format_size, parse_value
from pimfast._kernel.fitting import Sample, fit_over_workloads
from pimfast._model.behaviour import BehaviourModel
from pimfast._modelling.domain import Domain
from pimfast._modelling.growing import Trial, largest_workload, workloads_below
from pimfast._modelling.runner import stopped_timing_notes
from pimfast._parse.lines import pairs_field
from pimfast._trace.commands import fill_in, mentioned
from pimfast._trace.grids import Point

_N_REPEATS, _N_WORKLOADS = 3, 10
_CACHE_MULTIPLE = 4
_REPORTED = re.compile(r"^\s*cpu_(us|ns|ms|s)\s*=\s*(\d+\.?\d*(?:[eE][-+]?\d+)?)\s*$", re.M)


@dataclass(frozen=True)
class _Timing(Trial):
    time_us: float
    is_reported: bool


def with_cpu_time(
    app: BehaviourModel,
    domain: Domain,
    name: str,
    command: Sequence[str],
    folder: Path,
    seconds: float,
) -> BehaviourModel:
    """Return the model with one more way to use the CPU, and a note on how it was timed."""
    used = mentioned(command)
    own = Domain({key: axis for key, axis in domain.axes.items() if key in used}, domain.machine)
    conditions = [c for c in domain.conditions if names_in(c) <= used]
    own = replace(own, conditions=tuple(conditions))
    deadline = time.monotonic() + seconds

    stopped = []

    def timed(point: Point) -> _Timing | Failure:
        timing = _time_once(fill_in(command, point), folder, max(deadline - time.monotonic(), 1))
        if isinstance(timing, Failure) and timing.kind == "stopped":
            stopped.append(point)
        return timing

    run_s = seconds / (_N_WORKLOADS * (_N_REPEATS + 1))
    largest, peak = largest_workload(own, timed, run_s)
    if isinstance(peak, Failure):
        raise PimfastError(f"CPU {name} ran for no workload; check its command\n{peak}")
    timings: dict[str, tuple[Point, list[_Timing]]] = {}
    # Repeats go round the workloads, so that a busy moment does not spoil all of one.
    for _, point in product(range(_N_REPEATS), workloads_below(own, largest, _N_WORKLOADS)):
        is_wanted = not timings or time.monotonic() + peak.wall_s < deadline
        if is_wanted and not isinstance(timing := timed(point), Failure):
            timings.setdefault(pairs_field(point), (point, []))[1].append(timing)
    timings = timings or {"": (own.point(largest, 0), [peak])}
    times_us = [(point, [t.time_us for t in repeats]) for point, repeats in timings.values()]
    samples: list[Sample] = [(point, median(repeats)) for point, repeats in times_us]
    n_runs = sum(len(own) for _, own in times_us)
    spreads = [float(np.ptp(own)) / 2 / (median(own) or 1) for _, own in times_us if own[1:]]
    (region,) = app.regions.values()
    formula = replace(
        fit_over_workloads(domain.machine, region, f"CPU {name}", samples, (), is_cpu=True),
        origin="measured",
        noise=median(spreads) if spreads else None,
        source=f"{counted(n_runs, 'run')} of {counted(len(samples), 'workload')} on {_processor()}",
    )
    region = replace(region, cpu_times={**region.cpu_times, name: formula})
    notes = (
        *_doubts(f"CPU {name}", peak, formula),
        *stopped_timing_notes(f"CPU {name}", len(stopped)),
    )
    return replace(app, regions={region.name: region}, notes=(*app.notes, *notes))


def _time_once(command: Sequence[str], folder: Path, timeout_s: float) -> _Timing | Failure:
    """Return the time, or how the program failed."""
    failure, output, wall_s, memory_B = run_measured(command, folder, timeout_s)
    if failure:
        return failure
    reported = _REPORTED.findall(output)
    time_us = (
        sum(float(n) * MICROSECONDS[unit] for unit, n in reported) if reported else wall_s * 1e6
    )
    may_fit_in_cache = memory_B < _CACHE_MULTIPLE * _largest_cache_B()
    return _Timing(wall_s, may_fit_in_cache, time_us, bool(reported))


def _doubts(place: str, peak: _Timing, formula: Formula) -> Iterator[Note]:
    varied = {name for name, (low, high) in formula.ranges.items() if low < high}
    if unused := sorted(varied - formula.names):
        yield note("CPU ignores a parameter", place, names=listed(unused))
    if peak.may_fit_in_cache:
        cache = format_size(_largest_cache_B())
        yield note("CPU in cache", place, multiple=_CACHE_MULTIPLE, cache=cache)
    if not peak.is_reported:
        yield note("CPU timed whole", place)


def _largest_cache_B() -> int:
    files = Path("/sys/devices/system/cpu/cpu0/cache").glob("index*/size")
    sizes = (parse_value(f"{file.read_text().strip()}i") for file in files)
    return max((size for size in sizes if isinstance(size, int)), default=32 * 2**20)


def _processor() -> str:
    found = re.search(r"^model name\s*: (.+)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return found[1] if found else platform.machine()
