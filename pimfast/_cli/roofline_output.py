"""What `pimfast roofline` prints."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field

from pimfast._cli.tables import print_json, print_table
from pimfast._escaping import printable
from pimfast._model.tree import format_tree
from pimfast._parse.traces import Site
from pimfast._roofline.analysis import Analysis
from pimfast._roofline.energy.readings import EnergyProfile, Region
from pimfast._roofline.fitting import Fitted
from pimfast._roofline.system import SystemView
from pimfast._units import format_duration


@dataclass(frozen=True)
class Result:
    workload: Mapping[str, object]
    analysis: Analysis
    by_site: Mapping[Site, Analysis] = field(default_factory=dict)

    def as_json(self) -> dict[str, object]:
        sites = [
            {"site": site.location, "kernel": site.kernel, **analysis.as_json()}
            for site, analysis in self.by_site.items()
        ]
        extras = {"workload": dict(self.workload), "launches": sites}
        return self.analysis.as_json() | {key: value for key, value in extras.items() if value}


def print_results(results: Sequence[Result], fitted: Sequence[Fitted], form: str) -> None:
    if form == "json":
        documents = [result.as_json() for result in results]
        print_json(documents if len(results) > 1 else documents[0])
        return
    if len(results) > 1:
        rows = [(" ".join(f"{k}={v}" for k, v in r.workload.items()), r.analysis) for r in results]
        _print_summaries("workload", rows)
    else:
        _print_analysis(results[0].analysis)
        if len(results[0].by_site) > 1:
            print()
            sites = results[0].by_site.items()
            _print_summaries("launch", [(f"{s.location} {s.kernel}".strip(), a) for s, a in sites])
    for fit in fitted:
        error = fit.formula.error
        quality = "" if error is None else f", {error:.1%} from the runs that were held out"
        print("\n" + printable(f"{fit.region}: {fit.what}, in µs (modelled{quality}):"))
        for line in format_tree(fit.formula.tree):
            print(f"  {printable(line)}")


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
        "performance": f"{analysis.performance:.4g} {unit}s a cycle",
        "intensity": f"{analysis.intensity:.4g} {unit}s a byte" if analysis.intensity else "-",
        "bound by": analysis.bottleneck,
    }
    print_table(("function", analysis.function), rows.items())
    if roofs := analysis.tightest_roofs():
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
        print_table(("roof", "of", f"{unit}s a cycle", "reached"), cells, "<<>>")


def print_system(view: SystemView, form: str) -> None:
    if form == "json":
        derived = {name: getattr(view, name) for name in ("total_us", "bound", "break_even_runs")}
        print_json(asdict(view) | derived)
        return
    times = {**view.parts_us, "PIM in all": view.total_us}
    times |= {f"CPU {name}": time_us for name, time_us in view.cpu_us.items()}
    rows = [(name, format_duration(t), f"{t / view.total_us:.0%}") for name, t in times.items()]
    print_table(("part", "time", "share"), rows, "<>>")
    print()
    for line in (view.verdict, *view.notes):
        print(printable(line))


def print_energy(profile: EnergyProfile, form: str) -> None:
    if form == "json":
        print_json([asdict(region) for region in profile.regions])
        return
    rows = [
        (
            region.label,
            f"{region.readings:,}",
            format_duration(region.duration_s * 1e6),
            f"{region.energy_J:.4g} J",
            f"{region.energy_J / region.duration_s:.4g} W" if region.resolved else "-",
            region.temperature or "-",
            _remark(region),
        )
        for region in profile.regions
    ]
    header = ("region", "readings", "duration", "energy", "power", "temperature", "")
    print_table(header, rows, "<>>>>>")


def _remark(region: Region) -> str:
    if region.estimated:
        return "estimated from stated watts"
    return "" if region.resolved else "below the counter's resolution"
