"""The roofs and the bottleneck of kernel runs on a DPU."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from pimfast._kernel._native import DpuRun
from pimfast._kernel.analysis import SATURATED, Analysis, Bound, Roof
from pimfast._kernel.upmem.slots import Tally
from pimfast._kernel.upmem.target import DpuTarget


@dataclass(frozen=True)
class _LaunchTotals:
    cycles: float
    slots: dict[str, int]
    spin_slots: float
    dma_cycles: float
    dma_bytes: int
    dma_transfers: int
    slowest_tasklet_cycles: float
    tasklets: int


def analyse_runs(runs: Sequence[DpuRun], function: str, calls: int, target: DpuTarget) -> Analysis:
    """Sum up runs that follow one another, such as the slowest DPU of each launch."""
    tallies = [sum(column) for column in zip(*(run.tallies for run in runs), strict=True)]
    kinds = {tally.name.lower().replace("_", " "): tally for tally in Tally if tally < Tally.FLOPS}
    transfers: Counter[int] = sum((Counter(run.transfers_by_bytes) for run in runs), Counter())
    totals = _LaunchTotals(
        cycles=sum(run.cycles for run in runs),
        slots={kind: tallies[tally] for kind, tally in kinds.items() if tallies[tally]},
        spin_slots=sum(run.spin_slots for run in runs),
        dma_cycles=sum(run.dma_cycles for run in runs),
        dma_bytes=sum(size * count for size, count in transfers.items()),
        dma_transfers=transfers.total(),
        slowest_tasklet_cycles=sum(run.slowest_tasklet_cycles for run in runs),
        tasklets=max(run.tasklets for run in runs),
    )
    work = sum(totals.slots.values())
    bound, bottleneck = _bottleneck(totals, target)
    return Analysis(
        function=function,
        target=target.name,
        calls=calls,
        cycles=round(totals.cycles),
        time_us=totals.cycles / target.frequency_mhz,
        flops=tallies[Tally.FLOPS],
        work=work,
        work_unit="instruction",
        bytes={"DMA": totals.dma_bytes},
        counts=totals.slots,
        roofs=tuple(_roofs(totals, work)) if work else (),
        bound=bound,
        bottleneck=bottleneck,
        dma_transfers=dict(sorted(transfers.items())),
    )


def _roofs(totals: _LaunchTotals, work: int) -> list[Roof]:
    roofs = [
        Roof("issue", "pipeline", 1.0, memory=False),
        Roof("latency", "slowest tasklet", work / totals.slowest_tasklet_cycles, memory=False),
    ]
    if totals.dma_cycles:
        roofs.append(Roof("issue", "DMA", work / totals.dma_cycles, memory=True))
    if totals.spin_slots >= 1:
        roofs.append(Roof("stall", "pipeline, mutexes", work / (work + totals.spin_slots), False))
    return roofs


def _bottleneck(totals: _LaunchTotals, target: DpuTarget) -> tuple[Bound, str]:
    if not totals.slots:
        return "issue", "none: the function did not run"
    work, cycles = sum(totals.slots.values()), totals.cycles
    dma, issue = totals.dma_cycles / cycles, work / cycles
    slowest, spinning = totals.slowest_tasklet_cycles / cycles, totals.spin_slots / cycles
    if dma >= 0.5 and dma >= issue:
        size = totals.dma_bytes / totals.dma_transfers
        return (
            "dma",
            f"DMA: the engine is busy in {dma:.0%} of the cycles, at {size:.0f} B per transfer",
        )
    if issue >= SATURATED or (issue >= max(slowest, 0.5) and spinning < 0.1):
        kind, slots = max(totals.slots.items(), key=lambda item: item[1])
        return "issue", (
            f"issue: the pipeline is busy in {issue:.0%} of the cycles, "
            f"{slots / work:.0%} of them with {kind} instructions"
        )
    if slowest >= SATURATED:
        return "latency", (
            f"latency: a tasklet issues once in {target.tasklet_interval} cycles, and the work of "
            f"{totals.tasklets} tasklet(s) fills {issue:.0%} of the pipeline; spread it over more"
        )
    return "synchronisation", (
        f"synchronisation: tasklets wait for one another; the pipeline works in {issue:.0%} of "
        f"the cycles, and spins on mutexes in {spinning:.0%}"
    )
