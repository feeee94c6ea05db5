"""What an analysis finds, on any target."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Literal

Bound = Literal["latency", "issue", "memory", "dma", "synchronisation"]
RoofKind = Literal["issue", "latency", "stall", "overlap"]

# A resource that is busy for this share of the run is the bottleneck.
SATURATED = 0.75


@dataclass(frozen=True)
class Roof:
    kind: RoofKind
    name: str
    # The work a cycle that the kernel would reach if nothing else took time.
    height: float
    # A memory roof is a diagonal through the kernel's intensity; others are horizontal.
    memory: bool


@dataclass(frozen=True)
class Analysis:
    function: str
    target: str
    calls: int
    cycles: int
    time_us: float | None
    flops: int
    # What performance, intensity and the roofs count.
    work: int
    work_unit: str
    bytes: Mapping[str, int]
    # Nodes of each type on a CPU; issue slots of each kind on a DPU.
    counts: Mapping[str, int]
    roofs: tuple[Roof, ...]
    bound: Bound
    bottleneck: str

    @property
    def performance(self) -> float:
        return self.work / self.cycles if self.cycles else 0.0

    @property
    def intensity(self) -> float | None:
        moved = sum(self.bytes.values())
        return self.work / moved if moved else None

    def tightest_roofs(self, each: int = 3) -> list[Roof]:
        """Return the lowest few roofs of each kind, lowest first."""
        chosen: list[Roof] = []
        for roof in sorted(self.roofs, key=lambda roof: roof.height):
            if sum(other.kind == roof.kind for other in chosen) < each:
                chosen.append(roof)
        return chosen

    def as_json(self) -> dict[str, object]:
        return {**asdict(self), "performance": self.performance, "intensity": self.intensity}
