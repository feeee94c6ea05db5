"""What a placement minimises, and where its energy comes from."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from numbers import Real

from pimfast._errors import InputError, suggest
from pimfast._model.platform import Platform
from pimfast._sweep.axes import Floats
from pimfast._units import format_duration

GOALS = ("time", "energy", "product")
_ENERGY_UNITS_UJ = {"energy_nJ": 1e-3, "energy_uJ": 1.0, "energy_mJ": 1e3, "energy_J": 1e6}


@dataclass(frozen=True)
class Goal:
    minimise: str
    # The power of the system while the CPU works, for each way to use it, and while PIM does.
    cpu_W: Mapping[str, float]
    pim_W: float | None
    rank_W: float
    # The platform's metric of energy, if it has one.
    metric: str | None

    @property
    def has_energy(self) -> bool:
        return bool(self.cpu_W)

    @property
    def metric_unit_uJ(self) -> float:
        return _ENERGY_UNITS_UJ[str(self.metric)]

    def score(self, cost: Floats) -> Floats:
        """`cost` has microseconds, then microjoules, along its first axis."""
        time_us, energy_uJ = cost
        if self.minimise == "product":
            return time_us * energy_uJ  # type: ignore[no-any-return]
        return time_us if self.minimise == "time" else energy_uJ  # type: ignore[no-any-return]

    def notes(self) -> list[str]:
        if not self.has_energy:
            return []
        if not self.metric:
            return ["Energy is an estimate from the stated watts."]
        estimate = f"The SDK's energy is the platform's {self.metric}; the CPU's is an estimate"
        if self.pim_W is None:
            return [f"{estimate} from the stated watts.", "The kernel's energy is not included."]
        return [f"{estimate} from the stated watts, and so is the kernel's."]


def as_goal(
    minimise: str, watts: Mapping[str, float] | None, platform: Platform, ways: Collection[str]
) -> Goal:
    """`ways` are the names of the CPU alternatives."""
    if minimise not in GOALS:
        raise InputError(f"cannot minimise {minimise!r}; {suggest(minimise, GOALS)}")
    if not watts and minimise == "time":
        return Goal(minimise, {}, None, 0, None)
    stated = _checked_watts(watts or {}, {"cpu", "pim", "rank", *ways})
    metric = next((name for name in _ENERGY_UNITS_UJ if name in platform.costs), None)
    if "cpu" not in stated and (lacking := [way for way in ways if way not in stated]):
        raise InputError(
            f"energy needs the power of the system while the CPU works ({', '.join(lacking)}); "
            "state it in watts, as in cpu=150"
        )
    if "pim" not in stated and (not metric or "rank" in stated):
        raise InputError(
            "energy needs the power of the system while PIM works; state it in watts, as in pim=90"
            + ("" if metric else ", or choose a platform that has energy_uJ")
        )
    cpu_W = {way: stated[way if way in stated else "cpu"] for way in ways}
    return Goal(minimise, cpu_W, stated.get("pim"), stated.get("rank", 0), metric)


def format_score(score: float, minimise: str) -> str:
    if minimise == "time":
        return format_duration(score)
    return format_energy(score) if minimise == "energy" else f"{score / 1e12:.4g} J·s"


def format_energy(energy_uJ: float) -> str:
    for unit, unit_uJ in (("J", 1e6), ("mJ", 1e3)):
        if energy_uJ >= unit_uJ:
            return f"{energy_uJ / unit_uJ:,.2f} {unit}"
    return f"{energy_uJ:.1f} µJ"


def _checked_watts(watts: Mapping[str, float], known: set[str]) -> dict[str, float]:
    if not isinstance(watts, Mapping):
        raise InputError(f'watts is {watts!r}; give a mapping such as {{"cpu": 150, "pim": 90}}')
    for name, power in watts.items():
        if name not in known:
            raise InputError(f"nothing called {name!r} draws power; {suggest(name, known)}")
        if not isinstance(power, Real) or not 0 <= power < math.inf:
            raise InputError(f"the power of {name} is {power!r}; give watts, from 0 up")
    return {name: float(power) for name, power in watts.items()}
