"""Choosing the sensors that the recorder reads."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from pimfast._errors import InputError, listed, option
from pimfast._io.types import StrPath
from pimfast._trace.nvml import check_thermometer, counter_period_s, gpu_index

POWERCAP = "/sys/class/powercap"
HWMON = "/sys/class/hwmon"
_CPU_CHIPS = re.compile(r"coretemp|k(8|10)temp|zenpower|(cpu|soc)\w*_thermal")
# Disks, memory and network cards.
_OTHER_CHIPS = re.compile(r"nvme|drivetemp|spd5118|jc42|iwlwifi|mlx\d")


def sensor_environment(energy: StrPath | None, temperature: StrPath | None) -> dict[str, str]:
    """Return the variables that make the recorder read these sensors: a folder's, or `nvml:N`."""
    variables = {}
    if (index := gpu_index(energy)) is not None:
        variables["PIMFAST_ENERGY"] = f"nvml:{index}"
        variables["PIMFAST_ENERGY_PERIOD_US"] = f"{counter_period_s(index) * 1e6:.0f}"
    elif energy is not None:
        variables["PIMFAST_ENERGY"] = "\n".join(map(str, energy_zones(Path(energy))))
    if (index := gpu_index(temperature)) is not None:
        check_thermometer(index)
        variables["PIMFAST_TEMPERATURE"] = f"nvml:{index}"
    elif temperature is not None:
        variables["PIMFAST_TEMPERATURE"] = "\n".join(map(str, thermometers(Path(temperature))))
    return variables


def energy_zones(powercap: Path) -> list[Path]:
    """Return the processor packages and their memory, whose counters do not overlap."""
    zones = [
        counter.parent
        for pattern in ("*/energy_uj", "*/*:*/energy_uj")  # Memory may lie within its package.
        for counter in sorted(powercap.absolute().glob(pattern))
        if "mmio" not in counter.parent.name  # A second view of the same package.
    ]
    zones = list({zone.resolve(): zone for zone in reversed(zones)}.values())[::-1]
    if not zones:
        raise InputError(
            f"{powercap}: no energy counter there; leave out {option('energy')}, "
            "or give it nvml for a GPU"
        )
    disjoint = [zone for zone in zones if _name(zone).startswith(("package", "dram"))]
    chosen = disjoint or [zone for zone in zones if zone.name.count(":") < 2] or zones
    for zone in chosen:
        for file in (zone / "energy_uj", zone / "max_energy_range_uj"):
            if not _holds_number(file):
                raise InputError(
                    f"{file}: cannot read a number there; ask for permission to read it, "
                    f"or leave out {option('energy')}"
                )
    return chosen


def thermometers(hwmon: Path) -> list[Path]:
    """Return the processor's temperature sensors. In a folder of the user's own, any will do."""
    files = sorted(filter(_holds_number, hwmon.absolute().glob("*/temp*_input")))
    own = [file for file in files if _CPU_CHIPS.fullmatch(_name(file.parent))]
    if not own and hwmon != Path(HWMON):
        own = [file for file in files if not _OTHER_CHIPS.match(_name(file.parent))]
    if not own:
        chips = listed(dict.fromkeys(_name(file.parent) for file in files)) if files else ""
        raise InputError(
            f"{hwmon}: no temperature sensor there{chips and f' but for {chips}'}; leave out "
            f"{option('temperature')}, or give it nvml for a GPU, or a folder with the right chip"
        )
    # AMD's Tctl is a value for fan control, above the real temperature by up to 27 degrees.
    return [file for file in own if _label(file) != "Tctl"] or own


def _label(sensor: Path) -> str:
    return _read(sensor.with_name(sensor.name.replace("_input", "_label")))


def combined_readings(processes: Sequence[Mapping[str, float]]) -> dict[str, float]:
    """Return the readings of a run. Counters are the whole machine's, so overlaps count once."""
    totals: dict[str, float] = {}
    last: Mapping[str, float] = {}  # The process that ends last, of those so far.
    for process in sorted(processes, key=lambda process: process["start_us"]):
        if last and _end_us(process) <= _end_us(last):
            continue
        overlap_us = max(0, _end_us(last) - process["start_us"]) if last else 0
        added = {"duration_us": process["duration_us"] - overlap_us}
        if "energy_uJ" in process:
            shared_uj = _shared_energy_uj(last, process, overlap_us) if overlap_us else 0
            added["energy_uJ"] = process["energy_uJ"] - shared_uj
        totals |= {key: totals.get(key, 0) + amount for key, amount in added.items()}
        last = process
    return totals | {key: last[key] for key in ("resolution_ms", "temperature_C") if key in last}


def _end_us(process: Mapping[str, float]) -> float:
    return process["start_us"] + process["duration_us"]


def _shared_energy_uj(
    first: Mapping[str, float], second: Mapping[str, float], overlap_us: float
) -> float:
    before_second_uj = second["start_counter_uJ"] - first["start_counter_uJ"]
    if before_second_uj < 0:  # A counter has wrapped, so assume an even power.
        return first["energy_uJ"] * overlap_us / first["duration_us"]
    return first["energy_uJ"] - before_second_uj


def _name(device: Path) -> str:
    return _read(device / "name")


def _holds_number(file: Path) -> bool:
    return _read(file).isdigit()


def _read(file: Path) -> str:
    try:
        return file.read_text(errors="replace").strip()
    except OSError:
        return ""
