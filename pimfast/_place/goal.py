"""What a placement minimises, and where its energy comes from."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from pimfast._errors import InputError, suggest
from pimfast._io.checks import checked_mapping, checked_number
from pimfast._io.notes import Note, note
from pimfast._io.types import Floats
from pimfast._io.units import ENERGY_UNITS, format_duration, format_energy
from pimfast._model.platform import Platform

GOALS = ("time", "energy", "product")
_EXAMPLE = '{"cpu": 150, "pim": 90}'


@dataclass(frozen=True)
class Goal:
    minimise: str
    # The power of the system while the CPU works, for each way to use it, and while PIM does.
    cpu_W: Mapping[str, float]
    pim_W: float | None
    # What each group in use adds.
    group_W: float
    # The platform's metric of energy, if it has one.
    metric: str | None

    @property
    def has_energy(self) -> bool:
        return bool(self.cpu_W)

    @property
    def metric_unit_uJ(self) -> float:
        return ENERGY_UNITS[str(self.metric)]

    def score(self, time_us: Floats, energy_uJ: Floats | None) -> Floats:
        if self.minimise == "time" or energy_uJ is None:
            return time_us
        return energy_uJ if self.minimise == "energy" else time_us * energy_uJ

    def notes(self) -> list[Note]:
        if not self.has_energy:
            return []
        if not self.metric:
            return [note("stated watts")]
        if self.pim_W is None:
            return [note("metered energy", self.metric, kernel=""), note("no kernel energy")]
        return [note("metered energy", self.metric, kernel=", and so is the kernel's")]


def as_goal(
    minimise: str, watts: Mapping[str, float] | None, platform: Platform, ways: Collection[str]
) -> Goal:
    """Check what is minimised, and that energy has the powers it needs for these `ways`."""
    if not isinstance(minimise, str) or minimise not in GOALS:
        raise InputError(f"cannot minimise {minimise!r}; {suggest(minimise, GOALS)}")
    if not checked_mapping("watts", watts, _EXAMPLE) and minimise == "time":
        return Goal(minimise, {}, None, 0, None)
    group = platform.api.nouns.group
    device = platform.api.nouns.device
    stated = dict(_checked_watts(watts, {"cpu", "pim", device.lower(), group, *ways}))
    if device.lower() in stated:
        stated["pim"] = stated[device.lower()]
    metric = next((name for name in ENERGY_UNITS if name in platform.costs), None)
    if "cpu" not in stated and (lacking := [way for way in ways if way not in stated]):
        raise InputError(
            f"energy needs the power of the system while the CPU works ({', '.join(lacking)}); "
            "state it in watts, as in cpu=150"
        )
    if "pim" not in stated and (not metric or group in stated):
        raise InputError(
            f"energy needs the power of the system while {device} works; state it in watts, as in "
            f"{device.lower()}=90" + ("" if metric else ", or choose a platform that has energy_uJ")
        )
    cpu_W = {way: stated[way if way in stated else "cpu"] for way in ways}
    return Goal(minimise, cpu_W, stated.get("pim"), stated.get(group, 0), metric)


def format_score(score: float, minimise: str) -> str:
    if minimise == "time":
        return format_duration(score)
    return format_energy(score) if minimise == "energy" else f"{score / 1e12:.4g} J·s"


def _checked_watts(watts: Mapping[str, float] | None, known: set[str]) -> dict[str, float]:
    stated = {}
    for name, power in (watts or {}).items():
        if name not in known:
            raise InputError(f"nothing called {name!r} draws power; {suggest(name, known)}")
        stated[name] = checked_number(f"the power of {name}", power, "watts, from 0 up", 0, 1e300)
    return stated
