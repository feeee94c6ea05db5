"""What `pimfast roofline` prints."""

import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from pimfast._cli.tables import print_json, print_notes, print_table
from pimfast._energy.readings import RegionEnergy, label_of, temperature_of
from pimfast._io.escaping import printable
from pimfast._io.units import format_duration
from pimfast._kernel.analysis import Analysis, tightest_roofs
from pimfast._place.system import Offload
from pimfast._public.analysis import Analyses
from pimfast._public.energy import EnergyProfile

_LISTED_SIZES = 4
_NOTABLE_UNCERTAINTY = 0.01


def print_analyses(found: Analyses, form: str) -> None:
    first, *others = found.runs
    if form == "json":
        print_json([run.to_dict() for run in found.runs] if others else first.to_dict())
        return
    if others:
        _print_summaries(
            "workload",
            [(" ".join(f"{k}={v}" for k, v in run.workload.items()), run) for run in found.runs],
        )
    else:
        _print_analysis(first)
        if len(first.launches) > 1:
            print()
            _print_summaries(
                "launch", [(f"{a.site} {a.kernel}".strip(), a) for a in first.launches]
            )
    print_notes(["", *found.notes] if found.notes else [], sys.stdout)


def _transfers(counts_by_bytes: Mapping[int, int]) -> str:
    counts = Counter(counts_by_bytes)
    common = counts.most_common(_LISTED_SIZES)
    parts = [f"{count:,} of {size:,} B" for size, count in common]
    if others := counts.total() - sum(count for _, count in common):
        parts.append(f"{others:,} of other sizes")
    return f"{counts.total():,} transfers: {', '.join(parts)}"


def _time(analysis: Analysis) -> str:
    return "-" if analysis.time_us is None else format_duration(analysis.time_us)


def _print_summaries(heading: str, rows: Sequence[tuple[str, Analysis]]) -> None:
    cells = [(name, f"{a.calls:,}", f"{a.cycles:,}", _time(a), a.bound) for name, a in rows]
    print_table((heading, "calls", "cycles", "modelled time", "bound by"), cells, "<>>>")


def _print_analysis(analysis: Analysis) -> None:
    unit = analysis.work_unit

    def listed(counts: Mapping[str, int]) -> str:
        return ", ".join(f"{count:,} {name}" for name, count in counts.items() if count) or "none"

    rows = {
        "target": f"{analysis.target} (modelled)",
        "calls": f"{analysis.calls:,}",
        "cycles": f"{analysis.cycles:,}",
        "time": _time(analysis),
        "flops": f"{analysis.flops:,}",
        "operations": listed(analysis.counts),
        "bytes": listed(analysis.bytes),
        **({"DMA": _transfers(analysis.dma_transfers)} if analysis.dma_transfers else {}),
        "performance": f"{analysis.performance:.4g} {unit}s per cycle",
        "intensity": f"{analysis.intensity:.4g} {unit}s per byte" if analysis.intensity else "-",
        "bound by": analysis.bottleneck,
    }
    print_table(("function", analysis.function), rows.items())
    if roofs := tightest_roofs(analysis):
        print()
        cells = [
            (
                roof.kind,
                roof.name,
                f"{roof.height:.4g}",
                f"{analysis.performance / roof.height:.0%}",
            )
            for roof in roofs
        ]
        print_table(("roof", "of", f"{unit}s per cycle", "reached"), cells, "<<>>")


def print_offload(view: Offload, form: str) -> None:
    if form == "json":
        print_json(view.to_dict())
        return
    parts: list[Any] = list(view._rows())  # noqa: SLF001
    rows = [(row["part"], format_duration(row["time_us"]), f"{row['share']:.0%}") for row in parts]
    print_table(("part", "time", "share"), rows, "<>>")
    print()
    for line in (view.verdict, *view.notes):
        print(printable(line))


def print_energy(profile: EnergyProfile, form: str) -> None:
    if form == "json":
        print_json(profile.to_dict()["regions"])
        return
    rows = [
        (
            label_of(region),
            f"{region.readings:,}",
            format_duration(region.duration_s * 1e6),
            f"{region.energy_J:.4g} J",
            f"{region.energy_J / region.duration_s:.4g} W" if region.resolved else "-",
            temperature_of(region) or "-",
            _remark(region),
        )
        for region in profile.regions
    ]
    header = ("region", "readings", "duration", "energy", "power", "temperature", "")
    print_table(header, rows, "<>>>>>")


def _remark(region: RegionEnergy) -> str:
    if not region.duration_s:
        return "its duration is 0: too short for the timer"
    if region.estimated:
        return "estimated from stated watts"
    if region.uncertainty is None:
        return "below the counter's resolution"
    is_notable = region.uncertainty >= _NOTABLE_UNCERTAINTY
    return f"energy ± {region.uncertainty * 100:.0f} %" if is_notable else ""
