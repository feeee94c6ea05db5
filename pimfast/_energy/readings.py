"""Energy and temperature of regions, from traces or from CSV files."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, stdev

from pimfast._errors import InputError, warn
from pimfast._io.units import MICROJOULES, MICROSECONDS, named_units
from pimfast._parse.logs import read_traces
from pimfast._parse.tables import read_table

_DURATIONS = named_units(
    ("duration", "time", "latency"),
    {unit: MICROSECONDS[unit] / 1e6 for unit in ("s", "ms", "us", "ns")},
)
_ENERGIES = named_units(
    ["energy"], {unit: MICROJOULES[unit] / 1e6 for unit in ("J", "mJ", "uJ", "nJ")}
)
_WORK = {"flops": 1.0, "operations": 1.0}
_NAMES = ("region", "kernel", "name", "call")
_VARIANTS = ("variant", "precision", "dtype")
_NUMBERS = (*_DURATIONS, *_ENERGIES, *_WORK, "bytes", "repetitions", "temperature_C", "power_W")


@dataclass(frozen=True)
class Reading:
    """One row or one closed region."""

    name: str
    variant: str
    file: str
    where: str
    numbers: Mapping[str, float]

    def get(self, factors: Mapping[str, float] | str) -> float | None:
        """Return the first of the named quantities that it has, in the base unit."""
        for key, factor in ({factors: 1.0} if isinstance(factors, str) else factors).items():
            if key in self.numbers:
                return self.numbers[key] * factor
        return None


@dataclass(frozen=True)
class RegionEnergy:
    """The means of one repetition of a region, over alike readings.

    Attributes:
        name: The region or kernel.
        variant: What tells it from others of that name, such as a precision.
        readings: How many readings the means are over.
        duration_s: Its duration.
        energy_J: Its energy.
        estimated: Whether that comes from stated watts, and was not measured.
        resolved: Whether it lasts long enough to be measured. Others are left out of comparisons.
        temperature_C: The mean temperature, if there is any.
        temperature_deviation_C: Its standard deviation, if there are several.
        operations: Its flops or other operations, if they were given.
        bytes: The bytes that it moves, if they were given.
    """

    name: str
    variant: str
    readings: int
    duration_s: float
    energy_J: float
    estimated: bool
    resolved: bool
    temperature_C: float | None
    temperature_deviation_C: float | None
    operations: float | None
    bytes: float | None


def label_of(region: RegionEnergy) -> str:
    return f"{region.name} ({region.variant})" if region.variant else region.name


def temperature_of(region: RegionEnergy) -> str:
    if region.temperature_C is None:
        return ""
    deviation = region.temperature_deviation_C
    return f"{region.temperature_C:.1f}{'' if deviation is None else f' ± {deviation:.1f}'} °C"


def read_regions(
    paths: Sequence[Path], *, watts: float | None, resolution_s: float
) -> tuple[list[RegionEnergy], list[list[int]]]:
    """Return the regions and, for each file, their positions in the order in which they ran."""
    groups: dict[object, list[Reading]] = defaultdict(list)
    sequences: dict[str, list[int]] = defaultdict(list)
    positions: dict[object, int] = {}
    for path in paths:
        is_table = {".csv", ".tsv"} & {suffix.lower() for suffix in path.suffixes}
        for reading in _rows(path) if is_table else _closed_regions(path):
            _check(reading, watts)
            key = (reading.name, reading.variant, reading.get(_WORK), reading.get("bytes"))
            groups[key].append(reading)
            sequences[reading.file].append(positions.setdefault(key, len(positions)))
    if not groups:
        raise InputError(f"{paths[0]}: holds no regions; record some with `pimfast trace --energy`")
    regions = [_average(readings, watts, resolution_s) for readings in groups.values()]
    return regions, list(sequences.values())


def _rows(path: Path) -> Iterator[Reading]:
    table = read_table(path, known=(*_NAMES, *_VARIANTS, *_NUMBERS))
    names, variants = (
        next((table[key].tolist() for key in keys if key in table), None)
        for keys in (_NAMES, _VARIANTS)
    )
    if names is None:
        raise InputError(f"{path}: no column names the regions; add one called region or kernel")
    columns = {key: table.numbers(key) for key in _NUMBERS if key in table}
    for row, name in enumerate(names):
        if name is None:
            raise InputError(f"{table.where(row)}: the region has no name; fill it in")
        numbers = {key: float(c[row]) for key, c in columns.items() if not math.isnan(c[row])}
        variant = "" if variants is None or variants[row] is None else str(variants[row])
        yield Reading(str(name), variant, str(path), table.where(row), numbers)


def _closed_regions(path: Path) -> Iterator[Reading]:
    """A region's variant is made of the parameters in which its runs differ."""
    traces = read_traces(path)
    if traces.simulated:
        warn(f"{path} comes from the simulator: its time and energy are only the host's")
    runs = list(traces.runs)
    values: dict[tuple[str, str], set[object]] = defaultdict(set)
    for run in runs:
        for key, value in run.workload.items():
            values[run.name, key].add(value)
    for run in runs:
        pairs = {**run.workload, **run.measurements}
        numbers = {
            key: float(value)
            for key, value in pairs.items()
            if key in _NUMBERS and not isinstance(value, str) and not math.isnan(value)
        }
        variant = " ".join(
            str(value) if key in _VARIANTS else f"{key}={value}"
            for key, value in run.workload.items()
            if key in _VARIANTS or (key not in _NUMBERS and len(values[run.name, key]) > 1)
        )
        yield Reading(run.name, variant, run.file, f"{run.file}:{run.line}", numbers)


def _check(reading: Reading, watts: float | None) -> None:
    for key, number in reading.numbers.items():
        least = {"temperature_C": -273.15, "repetitions": 1}.get(key, 0)
        if not least <= number < math.inf:
            raise InputError(f"{reading.where}: {key} is {number:g}; mend or remove that reading")
    if reading.get(_DURATIONS) is None:
        raise InputError(
            f"{reading.where}: {reading.name} has no duration; give duration_s, _ms, _us or _ns, "
            "or trace with `pimfast trace --energy`"
        )
    if _measured_joules(reading) is None and watts is None:
        raise InputError(
            f"{reading.where}: {reading.name} has no energy; give energy_J, _mJ or _uJ, or "
            "power_W, or estimate it with --watts"
        )


def _measured_joules(reading: Reading) -> float | None:
    energy, power = reading.get(_ENERGIES), reading.get("power_W")
    if energy is None and power is not None:
        return power * (reading.get(_DURATIONS) or 0)
    return energy


def _average(readings: Sequence[Reading], watts: float | None, resolution_s: float) -> RegionEnergy:
    """Use the readings that the counter resolved, if there are any. Never mix in estimates."""
    measured = [reading for reading in readings if _measured_joules(reading) is not None]
    resolved = [r for r in measured if (r.get(_DURATIONS) or 0) >= resolution_s]
    # A timer that is too coarse for a region writes 0.
    timed = [reading for reading in readings if reading.get(_DURATIONS)]
    used, first = resolved or measured or timed or readings, readings[0]
    repetitions = sum(reading.get("repetitions") or 1 for reading in used)
    seconds = sum(reading.get(_DURATIONS) or 0 for reading in used)
    joules = sum(_measured_joules(r) or 0 for r in used) if measured else seconds * (watts or 0)
    degrees = [t for reading in readings if (t := reading.get("temperature_C")) is not None]
    return RegionEnergy(
        name=first.name,
        variant=first.variant,
        readings=len(used),
        duration_s=seconds / repetitions,
        energy_J=joules / repetitions,
        estimated=not measured,
        resolved=bool(resolved if measured else timed),
        temperature_C=fmean(degrees) if degrees else None,
        temperature_deviation_C=stdev(degrees) if len(degrees) > 1 else None,
        operations=first.get(_WORK),
        bytes=first.get("bytes"),
    )
