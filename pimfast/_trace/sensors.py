"""Choosing the sensors that the recorder reads."""

from pathlib import Path

from pimfast._errors import InputError
from pimfast._io.types import StrPath

POWERCAP = "/sys/class/powercap"
HWMON = "/sys/class/hwmon"
_CPU_CHIPS = {"coretemp", "k10temp", "zenpower", "cpu_thermal"}


def sensor_environment(powercap: StrPath | None, hwmon: StrPath | None) -> dict[str, str]:
    """Return the variables that make the recorder read the sensors under these folders."""
    chosen = {}
    if powercap is not None:
        chosen["PIMFAST_ENERGY"] = energy_zones(Path(powercap))
    if hwmon is not None:
        chosen["PIMFAST_TEMPERATURE"] = thermometers(Path(hwmon))
    return {variable: "\n".join(map(str, paths)) for variable, paths in chosen.items()}


def energy_zones(powercap: Path) -> list[Path]:
    """Return the processor packages and their memory, whose counters do not overlap."""
    zones = [
        counter.parent
        for counter in sorted(powercap.absolute().glob("*/energy_uj"))
        if "mmio" not in counter.parent.name  # A second view of the same package.
    ]
    if not zones:
        raise InputError(f"{powercap}: no energy counter there; leave out --energy")
    disjoint = [zone for zone in zones if _name(zone).startswith(("package", "dram"))]
    chosen = disjoint or [zone for zone in zones if zone.name.count(":") < 2] or zones
    for zone in chosen:
        for file in (zone / "energy_uj", zone / "max_energy_range_uj"):
            if not _holds_number(file):
                raise InputError(
                    f"{file}: cannot read a number there; ask for permission to read it, "
                    "or leave out --energy"
                )
    return chosen


def thermometers(hwmon: Path) -> list[Path]:
    """Return the processor's temperature sensors, or else all."""
    files = sorted(filter(_holds_number, hwmon.absolute().glob("*/temp*_input")))
    if not files:
        raise InputError(f"{hwmon}: no temperature sensor there; leave out --temperature")
    return [file for file in files if _name(file.parent) in _CPU_CHIPS] or files


def _name(device: Path) -> str:
    return _read(device / "name")


def _holds_number(file: Path) -> bool:
    return _read(file).isdigit()


def _read(file: Path) -> str:
    try:
        return file.read_text(errors="replace").strip()
    except OSError:
        return ""
