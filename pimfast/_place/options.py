"""One way to do the work, and how two of them compare."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pimfast._model.unroll import Value
from pimfast._place.goal import Goal
from pimfast._place.model import SET_SIZES
from pimfast._sweep.axes import Floats


@dataclass(frozen=True)
class Option:
    """`score` and `interval` are in what is minimised: µs, µJ or their product."""

    name: str
    configuration: Mapping[str, Value]
    time_us: float
    energy_uJ: float | None
    score: float
    interval: tuple[float, float]

    def overlaps(self, other: "Option") -> bool:
        return self.interval[0] <= other.interval[1] and other.interval[0] <= self.interval[1]


def as_option(
    name: str, configuration: Mapping[str, Value], costs: Sequence[Floats], goal: Goal
) -> Option:
    """`costs` has the time and energy of the prediction, then of the two ends of its interval."""
    score, *bounds = (float(goal.score(cost)) for cost in costs)
    time_us, energy_uJ = costs[0].tolist()
    # A biased fit has residuals on one side only; the interval still holds the prediction.
    interval = (min(score, *bounds), max(score, *bounds))
    return Option(
        name, configuration, time_us, energy_uJ if goal.has_energy else None, score, interval
    )


def pim_name(configuration: Mapping[str, Value]) -> str:
    name = "PIM"
    if "n_ranks" in configuration:
        ranks, dpus = (configuration[size] for size in SET_SIZES)
        name += f" on {ranks} rank{'s' * (ranks != 1)} ({dpus} DPU{'s' * (dpus != 1)})"
    others = [f"{key}={value}" for key, value in configuration.items() if key not in SET_SIZES]
    return f"{name} with {' '.join(others)}" if others else name


def cpu_name(way: str) -> str:
    return "CPU" if way == "cpu" else f"CPU ({way})"


def margin_of(winner: Option, loser: Option | None) -> float:
    if loser is None or winner.score == 0 < loser.score:
        return math.inf
    return loser.score / winner.score if winner.score else 1.0
