"""A native and a virtualised platform, from the PrIM phase totals that the vPIM authors published.

The workloads are those of `apps/vPrIM/run_strong_full.py` in brisco007/vPIM, and the calls of
each phase are those of the host programs there. Programs whose calls depend on their data are
left out, and so are logs with irregular digits or the wrong DPU count.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from pimfast._api.hardware import default_hardware
from pimfast._api.upmem.machine import FULL_RANK_DPUS, UPMEM
from pimfast._calibrate.totals import EqualCalls, Total, fit_totals
from pimfast._formula.formula import Formula
from pimfast._io.units import LATENCY
from pimfast._model.platform import Platform
from pimfast._parse.tables import read_table

_WRITE, _READ = "dpu_push_to_dpu", "dpu_push_from_dpu"
_PHASES = ("cpu_dpu_ms", "kernel_ms", "inter_dpu_ms", "dpu_cpu_ms")
_FOLDERS = ("native", "vPIM_1")


@dataclass(frozen=True)
class Run:
    """One program on one DPU count, timed natively and in a guest."""

    app: str
    n_dpus: int
    calls: Mapping[str, tuple[EqualCalls, ...]]
    native_us: Mapping[str, float]
    virtual_us: Mapping[str, float]


def read_runs(folder: Path) -> list[Run]:
    table = read_table(folder / "vpim-prim" / "apps.csv")
    times: dict[tuple[str, int], dict[object, dict[str, float]]] = {}
    for cells in zip(*(column.tolist() for column in table.values()), strict=True):
        row = dict(zip(table, cells, strict=True))
        n_dpus = int(row["n_dpus_filename"] or 0)
        is_sound = not row["irregular_digits"] and row["n_dpus_logged"] in (None, n_dpus)
        if row["series"] == "full_results" and n_dpus in (60, 480) and is_sound:
            phases = {phase: 1000 * float(row[phase] or 0) for phase in _PHASES}
            times.setdefault((str(row["app"]), n_dpus), {})[row["folder"]] = phases
    return [
        Run(app, n_dpus, _calls(n_dpus)[app], *(measured[folder] for folder in _FOLDERS))
        for (app, n_dpus), measured in times.items()
        if app in _calls(n_dpus) and measured.keys() >= set(_FOLDERS)
    ]


def fit_costs(runs: Sequence[Run], default: Platform) -> tuple[dict[str, Formula], ...]:
    """Return the native and the virtualised cost of the calls that the runs tell about.

    Native launches hide their overhead in the kernel's time, so it is the default platform's.
    """
    native_totals, virtual_totals = [], []
    for run in runs:
        for phase, parts in run.calls.items():
            if phase == "kernel_ms":
                overhead_us = run.virtual_us[phase] - kernel_us(run, default)
                virtual_totals += [Total(parts, overhead_us)] if overhead_us > 0 else []
            else:
                native_totals.append(Total(parts, run.native_us[phase]))
                virtual_totals.append(Total(parts, run.virtual_us[phase]))
    base = default.costs[LATENCY]
    machine = default_hardware(UPMEM)
    return fit_totals(native_totals, base, machine), fit_totals(virtual_totals, base, machine)


def kernel_us(run: Run, default: Platform) -> float:
    return run.native_us["kernel_ms"] - sdk_us(run.calls["kernel_ms"], default)


def sdk_us(parts: Sequence[EqualCalls], platform: Platform) -> float:
    return sum(
        part.count * platform.latency_us(part.call, part.arguments(UPMEM)).item() for part in parts
    )


def _calls(n_dpus: int) -> dict[str, dict[str, tuple[EqualCalls, ...]]]:
    def part(call: str, size_B: int = 0, count: int = 1, memory: str = "MRAM") -> EqualCalls:
        n_ranks = math.ceil(n_dpus / FULL_RANK_DPUS)
        return EqualCalls(call, n_dpus, n_ranks, size_B, size_B * n_dpus, memory, count)

    def share_B(n_elements: int, element_B: int, multiple: int = 2) -> int:
        return element_B * multiple * math.ceil(n_elements / n_dpus / multiple)

    def program(
        n_launches: int,
        inputs: Sequence[EqualCalls],
        between: Sequence[EqualCalls],
        outputs: Sequence[EqualCalls],
    ) -> dict[str, tuple[EqualCalls, ...]]:
        phases = (inputs, [part(UPMEM.calls.launch, count=n_launches)], between, outputs)
        return {name: tuple(parts) for name, parts in zip(_PHASES, phases, strict=True) if parts}

    def variables(call: str, size_B: int) -> EqualCalls:
        return part(call, size_B, memory="WRAM")

    arguments = variables(_WRITE, 16)
    vector_B, rows_B, scanned_B = share_B(167772160, 4), share_B(163840, 4), share_B(251658240, 8)
    layer = [arguments, part(_WRITE, rows_B * 4096), part(_WRITE, 4 * 4096)]
    further_layers = [
        part(_READ, rows_B, 2),
        part(_WRITE, rows_B * 4096, 2),
        part(_WRITE, 4 * 4096, 2),
    ]
    histogram = program(
        1, [arguments, part(_WRITE, share_B(1536 * 1024 * 64, 4))], [], [part(_READ, 1024)]
    )
    scan_inputs, scan_outputs = [arguments, part(_WRITE, scanned_B)], [part(_READ, scanned_B)]
    scan = program(2, scan_inputs, [variables(_READ, 128), arguments], scan_outputs)
    search = [variables(_WRITE, 24), part(_WRITE, 16388608), part(_WRITE, share_B(2**24, 8, 16))]
    series_B = share_B(2**25, 4, 16 * 256) + 1024
    series = [part(_WRITE, 1024), part(_WRITE, series_B, 3)]
    return {
        "BS": program(1, search, [], [variables(_READ, 128)]),
        "GEMV": program(1, layer, [], [part(_READ, rows_B)]),
        "HST-L": histogram,
        "HST-S": histogram,
        "MLP": program(3, layer, further_layers, [part(_READ, rows_B)]),
        "RED": program(
            1, [arguments, part(_WRITE, share_B(419430400, 8))], [variables(_READ, 256)], []
        ),
        "SCAN-RSS": scan,
        "SCAN-SSA": scan,
        "TS": program(1, series, [], [variables(_READ, 256)]),
        "VA": program(
            1, [variables(_WRITE, 12), part(_WRITE, vector_B, 2)], [], [part(_READ, vector_B)]
        ),
    }
