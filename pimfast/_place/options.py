"""One way to do the work, and how two of them compare."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from pimfast._api.description import Api
from pimfast._errors import InputError, counted
from pimfast._io.results import Result, Row
from pimfast._io.types import Value
from pimfast._model.calls import upper_end
from pimfast._model.platform import Platform
from pimfast._place.goal import Goal


@dataclass(frozen=True)
class Option(Result):
    """One way to do the work.

    Attributes:
        name: The side, with what sets this way apart.
        configuration: What PIM chose, such as the size of its set; nothing for the CPU.
        time_us: Its predicted time.
        energy_uJ: Its predicted energy, or None if no power was stated.
        score: What is minimised: microseconds, microjoules or their product.
        interval: Bounds on the score, at the placement's coverage.
        workload: The parameters with which it runs; for a sequence, those that PIM chose.
    """

    name: str
    configuration: Mapping[str, Value]
    time_us: float
    energy_uJ: float | None
    score: float
    interval: tuple[float, float]
    workload: Mapping[str, Value] = field(default_factory=dict)

    def overlaps(self, other: "Option") -> bool:
        """Tell whether two options are too close to call.

        Args:
            other: Another option of the same placement.

        Returns:
            Whether their intervals meet.
        """
        if not isinstance(other, Option):
            raise InputError(f"other is {other!r:.60}; give an option, such as placement.pim")
        return self.interval[0] <= other.interval[1] and other.interval[0] <= self.interval[1]

    def _rows(self) -> Iterable[Row]:
        return [option_row(self)]


def option_row(option: Option) -> Row:
    low, high = option.interval
    costs = {"time_us": option.time_us, "energy_uJ": option.energy_uJ, "score": option.score}
    return {
        "name": option.name,
        **costs,
        "score_low": low,
        "score_high": high,
        **option.configuration,
    }


def as_option(
    name: str, configuration: Mapping[str, Value], cost: Sequence[float], goal: Goal
) -> Option:
    """Make an option of a time, an energy, a score, and the two ends of that score's interval."""
    time_us, energy_uJ, score, low, high = map(float, cost)
    energy = energy_uJ if goal.has_energy else None
    return Option(name, configuration, time_us, energy, score, (low, float(upper_end(high))))


def device_name(platform: Platform) -> str:
    """Return what results call the device. One with streams is a product, named by its platform."""
    noun = platform.api.nouns.device
    return f"{noun} ({platform.name})" if platform.api.has_streams else noun


def pim_name(name: str, api: Api, configuration: Mapping[str, Value]) -> str:
    names = api.arguments
    if names.groups in configuration:
        groups = counted(configuration[names.groups], api.nouns.group)
        name += f" on {groups} ({counted(configuration[names.units], api.nouns.unit)})"
    others = [f"{key}={value}" for key, value in configuration.items() if key not in names.widths]
    return f"{name} with {' '.join(others)}" if others else name


def cpu_name(way: str) -> str:
    return "CPU" if way == "cpu" else f"CPU ({way})"


def margin_of(winner: Option, loser: Option | None) -> float:
    if loser is None or winner.score == 0 < loser.score:
        return math.inf
    return loser.score / winner.score if winner.score else 1.0
