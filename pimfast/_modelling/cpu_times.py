"""Timing a CPU program on this machine, at sizes beyond its caches."""

import platform
import re
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from statistics import median

import numpy as np

from pimfast._errors import PimfastError, counted, listed
from pimfast._formula.expression import names_in
from pimfast._formula.formula import Formula
from pimfast._io.programs import run_measured
from pimfast._io.units import MICROSECONDS, format_size, parse_value
from pimfast._kernel.fitting import Sample, fit_over_workloads
from pimfast._model.behaviour import BehaviourModel
from pimfast._modelling.domain import Batch, Domain, distinct, joined, n_rows, rows_of
from pimfast._modelling.kernel_times import far_apart
from pimfast._parse.lines import as_word
from pimfast._trace.commands import fill_in, mentioned
from pimfast._trace.grids import Point, as_pairs

_N_REPEATS, _N_WORKLOADS = 3, 10
_GROWTH, _CACHE_MULTIPLE = 4, 4
_REPORTED = re.compile(r"^\s*cpu_(us|ns|ms|s)\s*=\s*(\d+\.?\d*(?:[eE][-+]?\d+)?)\s*$", re.M)


@dataclass(frozen=True)
class _Timing:
    time_us: float
    wall_s: float
    # The most memory that the program held, if that is known.
    memory_B: int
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

    def timed(point: Point) -> _Timing | str:
        return _time_once(fill_in(command, point), folder, max(deadline - time.monotonic(), 1))

    run_s = seconds / (_N_WORKLOADS * (_N_REPEATS + 1))
    largest, peak = _largest(own, timed, run_s, name)
    timings: dict[str, tuple[Point, list[_Timing]]] = {}
    # Repeats go round the workloads, so that a busy moment does not spoil all of one.
    for _, point in product(range(_N_REPEATS), _workloads(own, largest)):
        is_wanted = not timings or time.monotonic() + peak.wall_s < deadline
        if is_wanted and not isinstance(timing := timed(point), str):
            timings.setdefault(as_pairs(point), (point, []))[1].append(timing)
    timings = timings or {"": (own.point(largest, 0), [peak])}
    times_us = [(point, [t.time_us for t in repeats]) for point, repeats in timings.values()]
    samples: list[Sample] = [
        ({k: as_word(v) if isinstance(v, str) else v for k, v in point.items()}, median(repeats))
        for point, repeats in times_us
    ]
    n_runs = sum(len(own) for _, own in times_us)
    spreads = [float(np.ptp(own)) / 2 / (median(own) or 1) for _, own in times_us if own[1:]]
    (region,) = app.regions.values()
    formula = replace(
        fit_over_workloads(app.api, region, f"CPU {name}", samples, (), is_cpu=True, is_noisy=True),
        origin="measured",
        noise=median(spreads) if spreads else None,
        source=f"{counted(n_runs, 'run')} of {counted(len(samples), 'workload')} on {_processor()}",
    )
    region = replace(region, cpu_times={**region.cpu_times, name: formula})
    notes = (f"CPU {name} {remark}" for remark in _remarks(peak, formula))
    return replace(app, regions={region.name: region}, notes=(*app.notes, *notes))


def _largest(
    domain: Domain, timed: Callable[[Point], _Timing | str], run_s: float, name: str
) -> tuple[Batch, _Timing]:
    """Grow each parameter for as long as runs stay short. The widest, taken for the size, leads."""
    batch = _least(domain)
    best = timed(domain.point(batch, 0))
    for place, (key, axis) in enumerate(domain.quantities.items()):
        # The size takes a part of the time, and leaves the rest to the other parameters.
        limit_s = run_s * (1 if place or len(domain.quantities) == 1 else 0.5)
        trial = batch
        while trial[key][0] < axis.high:
            is_in_cache = not place and (isinstance(best, str) or _may_fit_in_cache(best))
            is_first_step = trial is batch and place and batch[key][0] == _least(domain)[key][0]
            longest_s = limit_s * (2 if is_in_cache else 0.5)
            is_long = not isinstance(best, str) and best.wall_s > longest_s
            if is_long and not is_first_step:
                break
            factor = _GROWTH if isinstance(best, str) or best.wall_s < limit_s / 4 or place else 2
            trial = domain.mended(trial | {key: axis.at_least(np.maximum(trial[key] * factor, 2))})
            timing = timed(domain.point(trial, 0)) if domain.allows(trial).all() else None
            if isinstance(timing, _Timing):
                batch, best = trial, timing
            elif timing and not isinstance(best, str):
                break
    if isinstance(best, str):
        raise PimfastError(f"CPU {name} ran for no workload; check its command\n{best}")
    return batch, best


def _least(domain: Domain) -> Batch:
    if not domain.axes:
        return {}
    lows = {n: np.array([a.values[0] if a.words else a.low]) for n, a in domain.axes.items()}
    drawn = joined([domain.mended(lows), domain.draw(1000, np.random.default_rng(0))])
    drawn = rows_of(drawn, domain.allows(drawn))
    sizes = sum(
        (axis.position(drawn[n]) for n, axis in domain.quantities.items()), np.zeros(n_rows(drawn))
    )
    return rows_of(drawn, np.argsort(sizes, kind="stable")[:1])


def _workloads(domain: Domain, largest: Batch) -> list[Point]:
    """Spread workloads below the largest. The size stays within a factor of three."""
    if not domain.axes:
        return [{}]
    random = np.random.default_rng(0)
    batch = domain.draw(1000, random)
    for place, (name, axis) in enumerate(domain.quantities.items()):
        top = largest[name][0]
        bottom = axis.low if place else max(axis.low, top / 3)
        batch[name] = axis.at_least(
            np.round(random.uniform(bottom, top, n_rows(batch)), 0 if top > 1 else 9)
        )
    batch = distinct(joined([largest, domain.mended(batch)]))
    batch = rows_of(batch, domain.allows(batch))
    columns = [batch[name] / (np.ptp(batch[name]) or 1) for name in domain.quantities]
    words = [batch[name] == word for name, axis in domain.axes.items() for word in axis.words]
    places = np.column_stack([np.zeros(n_rows(batch)), *columns, *words])
    return [domain.point(batch, row) for row in far_apart(places, 0, _N_WORKLOADS)]


def _time_once(command: Sequence[str], folder: Path, timeout_s: float) -> _Timing | str:
    """Return the time, or how the program failed."""
    failure, output, wall_s, memory_B = run_measured(command, folder, timeout_s)
    if failure:
        return failure
    reported = _REPORTED.findall(output)
    time_us = (
        sum(float(n) * MICROSECONDS[unit] for unit, n in reported) if reported else wall_s * 1e6
    )
    return _Timing(time_us, wall_s, memory_B, bool(reported))


def _may_fit_in_cache(timing: _Timing) -> bool:
    return timing.memory_B < _CACHE_MULTIPLE * _largest_cache_B()


def _remarks(peak: _Timing, formula: Formula) -> list[str]:
    remarks = []
    varied = {name for name, (low, high) in formula.ranges.items() if low < high}
    if unused := sorted(varied - formula.names):
        remarks.append(
            f"was not seen to depend on {listed(unused)}; if it does, time it on an idle machine"
        )
    if _may_fit_in_cache(peak):
        remarks.append(
            f"was not seen to hold more than {_CACHE_MULTIPLE} times this machine's "
            f"{format_size(_largest_cache_B())} cache, so larger workloads may be slower "
            "than predicted"
        )
    if not peak.is_reported:
        remarks.append(
            "was timed from start to exit, with whatever it does to get its data; "
            "to time a part only, let it print a line such as cpu_ms=12.5"
        )
    return remarks


def _largest_cache_B() -> int:
    files = Path("/sys/devices/system/cpu/cpu0/cache").glob("index*/size")
    sizes = (parse_value(f"{file.read_text().strip()}i") for file in files)
    return max((size for size in sizes if isinstance(size, int)), default=32 * 2**20)


def _processor() -> str:
    found = re.search(r"^model name\s*: (.+)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return found[1] if found else platform.machine()
