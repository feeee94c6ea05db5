"""What an analysis finds, on any target."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from pimfast._io.results import Report, Result, Row, TextTable
from pimfast._io.types import Value
from pimfast._io.units import format_duration

_LISTED_SIZES = 4

Bound = Literal["latency", "issue", "memory", "dma", "synchronisation"]
RoofKind = Literal["issue", "latency", "stall", "overlap"]

# A resource that is busy for this share of the run is the bottleneck.
SATURATED = 0.75


@dataclass(frozen=True)
class Roof:
    """One limit on performance.

    Attributes:
        kind: "issue", "latency", "stall" or "overlap".
        name: The resource or the operations that set it.
        height: The work per cycle that the kernel would reach if nothing else took time.
        memory: Whether it is a diagonal through the kernel's intensity, and not horizontal.
    """

    kind: RoofKind
    name: str
    height: float
    memory: bool


@dataclass(frozen=True)
class Analysis(Result):
    """The modelled time of one run, and what bounds it. Its table has a row for each roof.

    Attributes:
        function: What was analysed.
        target: The name of the processor.
        calls: How often the function was called, or a kernel launched.
        cycles: The cycles of all those calls.
        time_us: Their time, or None on a target without a clock.
        flops: Their floating-point operations.
        work: What performance, intensity and the roofs count.
        work_unit: The name of one unit of that.
        bytes: The bytes moved at each level of memory.
        counts: The operations of each kind.
        roofs: The limits on performance.
        bound: "latency", "issue", "memory", "dma" or "synchronisation".
        bottleneck: The same in a sentence, with its figures.
        workload: The parameters of the run, if it is one of a grid.
        launches: For an application, the analysis of each site that launches a kernel.
        site: For one of those, its `FILE:LINE`.
        kernel: For one of those, its kernel's name if the trace gives one.
        dma_transfers: The number of DMA transfers of each size in bytes, if the target has any.
    """

    function: str
    target: str
    calls: int
    cycles: int
    time_us: float | None
    flops: int
    work: int
    work_unit: str
    bytes: Mapping[str, int]
    counts: Mapping[str, int]
    roofs: tuple[Roof, ...]
    bound: Bound
    bottleneck: str
    workload: Mapping[str, Value] = field(default_factory=dict)
    launches: tuple["Analysis", ...] = ()
    site: str = ""
    kernel: str = ""
    dma_transfers: Mapping[int, int] = field(default_factory=dict)

    _DERIVED = ("performance", "intensity")

    @property
    def performance(self) -> float:
        """The work per cycle."""
        return self.work / self.cycles if self.cycles else 0.0

    @property
    def intensity(self) -> float | None:
        """The work per byte, or None if no byte moves."""
        moved = sum(self.bytes.values())
        return self.work / moved if moved else None

    def _rows(self) -> Iterable[Row]:
        return [
            {
                "kind": roof.kind,
                "name": roof.name,
                "height": roof.height,
                "reached": self.performance / roof.height,
            }
            for roof in sorted(self.roofs, key=lambda roof: roof.height)
        ]

    def _report(self, most_rows: int | None = None) -> Report:
        unit = self.work_unit

        def listed(counts: Mapping[str, int]) -> str:
            return (
                ", ".join(f"{count:,} {name}" for name, count in counts.items() if count) or "none"
            )

        rows = {
            "target": f"{self.target} (modelled)",
            "calls": f"{self.calls:,}",
            "cycles": f"{self.cycles:,}",
            "time": _time(self),
            "flops": f"{self.flops:,}",
            "operations": listed(self.counts),
            "bytes": listed(self.bytes),
            **({"DMA": _transfers(self.dma_transfers)} if self.dma_transfers else {}),
            "performance": f"{self.performance:.4g} {unit}s per cycle",
            "intensity": f"{self.intensity:.4g} {unit}s per byte" if self.intensity else "-",
            "bound by": self.bottleneck,
        }
        yield TextTable(("function", self.function), rows.items())
        if roofs := tightest_roofs(self):
            cells = [
                (r.kind, r.name, f"{r.height:.4g}", f"{self.performance / r.height:.0%}")
                for r in roofs
            ]
            yield ""
            yield TextTable(("roof", "of", f"{unit}s per cycle", "reached"), cells, "<<>>")
        if len(self.launches) > 1:
            sites = [(f"{each.site} {each.kernel}".strip(), each) for each in self.launches]
            yield ""
            yield summary_table("launch", sites)


def tightest_roofs(analysis: Analysis, each: int = 3) -> list[Roof]:
    """Return the lowest few roofs of each kind, lowest first."""
    chosen: list[Roof] = []
    for roof in sorted(analysis.roofs, key=lambda roof: roof.height):
        if sum(other.kind == roof.kind for other in chosen) < each:
            chosen.append(roof)
    return chosen


def _transfers(counts_by_bytes: Mapping[int, int]) -> str:
    counts = Counter(counts_by_bytes)
    common = counts.most_common(_LISTED_SIZES)
    parts = [f"{count:,} of {size:,} B" for size, count in common]
    if others := counts.total() - sum(count for _, count in common):
        parts.append(f"{others:,} of other sizes")
    return f"{counts.total():,} transfers: {', '.join(parts)}"


def _time(analysis: Analysis) -> str:
    return "-" if analysis.time_us is None else format_duration(analysis.time_us)


def summary_table(heading: str, rows: Sequence[tuple[str, Analysis]]) -> TextTable:
    cells = [(name, f"{a.calls:,}", f"{a.cycles:,}", _time(a), a.bound) for name, a in rows]
    return TextTable((heading, "calls", "cycles", "modelled time", "bound by"), cells, "<>>>")
