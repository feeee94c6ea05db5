"""Fit the bundled platforms: `python -m tools.refit DATA_FOLDER [OUTPUT_FOLDER]`.

docs/platforms.md says what the data folder holds.
"""

import argparse
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from pimfast._api.hardware import default_hardware
from pimfast._api.upmem.machine import UPMEM
from pimfast._calibrate.costs import fit_cost
from pimfast._calibrate.measurements import Rows, rows_by_call
from pimfast._calibrate.platforms import borrowed, charged_elsewhere
from pimfast._formula.expression import Apply, Expression, Number
from pimfast._formula.formula import Formula
from pimfast._formula.tree import CategorySplit, Leaf, map_leaves
from pimfast._io.types import Floats
from pimfast._io.units import LATENCY
from pimfast._model.platform import Platform
from pimfast._parse.logs import read_traces
from pimfast._parse.tables import read_table
from tools import vpim

MACHINE = default_hardware(UPMEM)
_CINNAMON = "tud-ccc/Cinnamon, TU Dresden (MIT)"
_BPFOREST = "plasgroup/bp-forest-exp"
_READS = (
    "MRAM: Morteza1814/prim-benchmarks, Morteza Baradaran (MIT), Loremkang/upmem-sdk-light, "
    "Hongbo Kang (MIT), and 852866031/prim-benchmarks-insight (MIT), three machines pooled. "
    "WRAM: borrowed from dpu_push_to_dpu"
)
_KMEANS = "upmem/dpu_kmeans, UPMEM (MIT), 2022"
_VPIM = "brisco007/vPIM, Teguia, Chen, Bitchebe, Balmau and Tchana (MIT), SDK 2021.3"

# Every prediction pays for each term, and machines differ by far more than further terms gain.
_MOST_TERMS = 5

# Calls that no public data set times alone, and the nearest that one does.
_LENDERS = {
    "dpu_alloc_ranks": "dpu_alloc",
    "dpu_copy_to": "dpu_push_to_dpu",
    "dpu_copy_from": "dpu_push_from_dpu",
    "dpu_push_sg_to_dpu": "dpu_push_to_dpu",
    "dpu_push_sg_from_dpu": "dpu_push_from_dpu",
}


def fit_platforms(folder: Path) -> list[Platform]:
    default = _default(folder)
    return [default, _sdk_2022(folder, default), *vpim_platforms(vpim.read_runs(folder), default)]


def vpim_platforms(runs: Sequence[vpim.Run], default: Platform) -> list[Platform]:
    native, virtual = (
        {call: replace(f, source=f"{_VPIM}; {f.source}") for call, f in costs.items()}
        for costs in vpim.fit_costs(runs, default)
    )
    basis = "fitted to the phase totals of PrIM programs on 60 and 480 DPUs with SDK 2021.3"
    rest = "The other calls are the default platform's."
    return [
        _platform("vpim-native", native, default, f"The vPIM host: pushes {basis}. {rest}"),
        _platform(
            "vpim-virtual",
            virtual,
            default,
            f"A Firecracker guest under vPIM: pushes and launches {basis}. {rest}",
        ),
    ]


def _default(folder: Path) -> Platform:
    costs = _calls(folder / "cinnamon-launch", f"{_CINNAMON}, SDK 2025.1")
    costs |= _calls(folder / "bpforest-transfer", _BPFOREST)
    costs["dpu_free"] = _calls(folder / "cinnamon-gemv-trace", _CINNAMON)["dpu_free"]
    reads, writes = _mram_reads(folder), costs["dpu_push_to_dpu"].tree
    assert isinstance(writes, CategorySplit)
    either = CategorySplit("memory", {**writes.children, "MRAM": reads.tree})
    costs["dpu_push_from_dpu"] = replace(reads, tree=either, source=_READS)
    description = (
        "A composite of several machines and SDK versions, since no public data set covers every "
        "call. Machines differ by a factor of 3 and more: calibrate your own where it matters."
    )
    return _platform("default", costs, None, description)


def _calls(folder: Path, credit: str) -> dict[str, Formula]:
    traces = read_traces(folder / "calls.csv")
    return {
        call: replace(fit_cost(rows, max_terms=_MOST_TERMS), source=credit)
        for call, rows in rows_by_call(traces, LATENCY, traces.measurements[LATENCY], MACHINE)
    }


def _mram_reads(folder: Path) -> Formula:
    """Pool small reads on many DPU counts, large ones on 2,048 DPUs, and large ones on a rank."""
    found = []
    for name in ("baradaran-gemv", "kang-sdk-light"):
        table = read_table(folder / name / "calls.csv")
        is_read = np.array(table["call"].tolist()) == "dpu_push_from_dpu"
        found.append([table.numbers(n)[is_read] for n in ("n_dpus", "dpu_payload_B", LATENCY)])
    # The last phase of vector addition is one read, of 4 bytes for each element.
    table = read_table(folder / "vpim-insight-prim" / "apps.csv")
    is_va = np.array(table["app"].tolist()) == "VA"
    n_dpus, n_elements, read_ms = (
        table.numbers(n)[is_va] for n in ("n_dpus", "n_elements", "dpu_cpu_ms")
    )
    found.append([n_dpus, 8 * np.ceil(n_elements / n_dpus / 2), 1000 * read_ms])
    n_dpus, payload_B, latency_us = np.concatenate(found, axis=1)
    return _fit({"n_dpus": n_dpus, "dpu_payload_B": payload_B}, latency_us)


def _sdk_2022(folder: Path, default: Platform) -> Platform:
    table = read_table(folder / "upmem-kmeans" / "apps.csv")
    sizes = {"n_dpus": table.numbers("n_dpus_requested")}
    load_us = default.latency_us("dpu_load", sizes)
    alloc = _fit(sizes, 1000 * table.numbers("alloc_plus_load_ms") - load_us)
    source = f"{_KMEANS}; timed with one dpu_load, whose default cost is taken off"
    costs = {"dpu_alloc": replace(alloc, source=source)}
    description = "Allocation as it was in 2022. The other calls are the default platform's."
    return _platform("sdk-2022", costs, default, description)


def _fit(sizes: dict[str, Floats], latency_us: Floats) -> Formula:
    sizes = MACHINE.completed(sizes)
    sizes.pop("payload_B", None)
    return fit_cost(
        Rows(sizes, latency_us, np.arange(len(latency_us)), MACHINE), max_terms=_MOST_TERMS
    )


def _platform(
    name: str, own: Mapping[str, Formula], base: Platform | None, description: str
) -> Platform:
    others = base.costs[LATENCY] if base else {}
    costs = {call: borrowed(f, "the platform default") for call, f in others.items()}
    costs |= {call: replace(f, tree=map_leaves(f.tree, _short_leaf)) for call, f in own.items()}
    costs |= {call: borrowed(costs[lender], lender) for call, lender in _LENDERS.items()}
    costs |= charged_elsewhere(UPMEM)
    lenders_first = sorted(costs, key=lambda call: (call in _LENDERS, call))
    return Platform(name, {LATENCY: {call: costs[call] for call in lenders_first}}, description)


def _short_leaf(leaf: Leaf) -> Leaf:
    return replace(leaf, expression=_rounded(leaf.expression))


def _rounded(expression: Expression) -> Expression:
    match expression:
        case Number(value) if not value.is_integer():
            return Number(float(f"{value:.4g}"))
        case Apply(operator, operands):
            return Apply(operator, tuple(map(_rounded, operands)))
    return expression


def main() -> None:
    parser = argparse.ArgumentParser(description="Fit the bundled platforms.")
    parser.add_argument("data", type=Path, help="the folder with one folder for each data set")
    parser.add_argument(
        "output", type=Path, nargs="?", default=Path(__file__).parents[1] / "pimfast" / "_platforms"
    )
    arguments = parser.parse_args()
    for platform in fit_platforms(arguments.data):
        platform.save(arguments.output / f"{platform.name}.json")


if __name__ == "__main__":
    main()
