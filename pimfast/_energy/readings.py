"""The energy and temperature of regions, as means over their readings."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean, stdev

from pimfast._energy.nvidia_smi import is_nvidia_smi, sampled_regions
from pimfast._energy.sources import (
    DURATIONS,
    ENERGIES,
    USUAL_RESOLUTION_MS,
    WORK,
    Reading,
    log_readings,
    table_readings,
)
from pimfast._errors import InputError, option, suggest, warn
from pimfast._io.files import temporary_folder
from pimfast._io.streams import display_name, read_chunks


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
        uncertainty: The share of the energy by which it may be off: the counter's period, and any
            gaps between repetitions, over a reading's duration. None if the energy is estimated or
            not resolved.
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
    uncertainty: float | None = None


def label_of(region: RegionEnergy) -> str:
    return _label(region.name, region.variant)


def _label(name: str, variant: str) -> str:
    return f"{name} ({variant})" if variant else name


def temperature_of(region: RegionEnergy) -> str:
    if region.temperature_C is None:
        return ""
    deviation = region.temperature_deviation_C
    return f"{region.temperature_C:.1f}{'' if deviation is None else f' ± {deviation:.1f}'} °C"


def read_regions(
    paths: Sequence[Path], *, watts: float | None, resolution_ms: float | None
) -> tuple[list[RegionEnergy], list[list[int]], float]:
    """Return the regions, their positions in each order in which they ran, and the longest period.

    `resolution_ms` takes the place of the periods that the readings have.
    """
    readings: list[Reading] = []
    work: list[Reading] = []
    for path in paths:
        own = list(_readings_in(path))
        gives_work = all(r.numbers and r.numbers.keys() <= {*WORK, "bytes"} for r in own)
        (work if gives_work and _is_table(path) and len(paths) > 1 else readings).extend(own)
    if not readings:
        raise InputError(f"{paths[0]}: holds no regions; record some with `pimfast trace --energy`")
    stated = {} if resolution_ms is None else {"resolution_ms": resolution_ms}
    groups: dict[object, list[Reading]] = defaultdict(list)
    sequences: dict[Hashable, list[int]] = defaultdict(list)
    positions: dict[object, int] = {}
    for reading in _with_work(readings, work):
        reading = replace(reading, numbers={**reading.numbers, **stated})
        _check(reading, watts)
        key = (reading.name, reading.variant, reading.get(WORK), reading.get("bytes"))
        groups[key].append(reading)
        sequences[reading.track].append(positions.setdefault(key, len(positions)))
    regions = [_average(alike, watts) for alike in groups.values()]
    longest_s = max(_resolution_s(reading) for alike in groups.values() for reading in alike)
    return regions, list(sequences.values()), longest_s


def _is_table(path: Path) -> bool:
    return bool({".csv", ".tsv"} & {suffix.lower() for suffix in path.suffixes})


def _readings_in(path: Path) -> Iterator[Reading]:
    if path.is_dir():
        yield from log_readings(path)
    elif not path.is_file():  # A pipe can be read only once.
        with temporary_folder() as folder:
            copy = folder / Path(display_name(path)).name
            with copy.open("wb") as file:
                file.writelines(read_chunks(path))
            for reading in _readings_in(copy):
                yield replace(reading, where=reading.where.replace(str(copy), display_name(path)))
    elif is_nvidia_smi(path):
        yield from sampled_regions(path)
    else:
        yield from table_readings(path) if _is_table(path) else log_readings(path)


def _with_work(readings: Sequence[Reading], work: Sequence[Reading]) -> Iterable[Reading]:
    """Add the flops and bytes that a table of their own gives, to readings that have none."""
    rows: dict[tuple[str, str], Reading] = {}
    labels = {(r.name, variant) for r in readings for variant in (r.variant, "")}
    for row in work:
        _check_numbers(row)
        if rows.setdefault((row.name, row.variant), row).numbers != row.numbers:
            raise InputError(f"{row.where}: {row.name} has other work above; give each a variant")
        if (row.name, row.variant) not in labels:
            known = {_label(*label) for label in labels}
            label = _label(row.name, row.variant)
            warn(f"{row.where}: no reading is of {label!r}; {suggest(label, sorted(known))}")
    for reading in readings:
        given = rows.get((reading.name, reading.variant)) or rows.get((reading.name, ""))
        yield replace(reading, numbers={**given.numbers, **reading.numbers}) if given else reading


def _resolution_s(reading: Reading) -> float:
    return (reading.get("resolution_ms") or USUAL_RESOLUTION_MS) / 1000


def _check_numbers(reading: Reading) -> None:
    for key, number in reading.numbers.items():
        least = {"temperature_C": -273.15, "repetitions": 1}.get(key, 0)
        if not least <= number < math.inf:
            raise InputError(f"{reading.where}: {key} is {number:g}; mend or remove that reading")


def _check(reading: Reading, watts: float | None) -> None:
    _check_numbers(reading)
    if reading.get(DURATIONS) is None:
        raise InputError(
            f"{reading.where}: {reading.name} has no duration; give duration_s, _ms, _us or _ns, "
            "or trace with `pimfast trace --energy`"
        )
    if _measured_joules(reading) is None and watts is None:
        raise InputError(
            f"{reading.where}: {reading.name} has no energy; give energy_J, _mJ or _uJ, or "
            f"power_W, or estimate it with {option('watts')}"
        )


def _measured_joules(reading: Reading) -> float | None:
    energy, power = reading.get(ENERGIES), reading.get("power_W")
    if energy is None and power is not None:
        return power * (reading.get(DURATIONS) or 0)
    return energy


def _average(readings: Sequence[Reading], watts: float | None) -> RegionEnergy:
    """Use the readings that the counter resolved, if there are any. Never mix in estimates."""
    measured = [reading for reading in readings if _measured_joules(reading) is not None]
    resolved = [r for r in measured if (r.get(DURATIONS) or 0) >= _resolution_s(r)]
    # A timer that is too coarse for a region writes 0.
    timed = [reading for reading in readings if reading.get(DURATIONS)]
    used, first = resolved or measured or timed or readings, readings[0]
    repetitions = sum(reading.get("repetitions") or 1 for reading in used)
    seconds = sum(reading.get(DURATIONS) or 0 for reading in used)
    joules = sum(_measured_joules(r) or 0 for r in used) if measured else seconds * (watts or 0)
    degrees = [t for reading in readings if (t := reading.get("temperature_C")) is not None]
    degrees += [t for reading in readings for t in reading.temperatures_C]
    doubtful_s = sum(_resolution_s(reading) + reading.gaps_s for reading in resolved)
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
        operations=first.get(WORK),
        bytes=first.get("bytes"),
        uncertainty=doubtful_s / seconds if resolved else None,
    )
