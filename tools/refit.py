"""Fit the bundled platforms: `python -m tools.refit DATA_FOLDER [OUTPUT_FOLDER]`.

docs/platforms.md says what the data folder holds.
"""

import argparse
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import pandas as pd

from pimfast._api.upmem.machine import UPMEM
from pimfast._calibrate.costs import finished_cost
from pimfast._calibrate.platforms import borrowed, charged_elsewhere
from pimfast._calibrate.scaling import scaled_tree
from pimfast._fit.fitting import predict_held_out
from pimfast._fit.samples import group_rows
from pimfast._formula.expression import Apply, Expression, Number
from pimfast._formula.formula import Formula
from pimfast._formula.tree import Leaf, map_leaves
from pimfast._io.types import Floats
from pimfast._io.units import LATENCY
from pimfast._model.platform import Platform
from tools import gpu, vpim
from tools.machines import (
    MACHINE,
    SIZES,
    calibrate_on_phases,
    columns_of,
    early_sdk,
    read_machines,
    read_phases,
)
from tools.typical import typical_costs

_KMEANS = "upmem/dpu_kmeans, UPMEM (MIT), 2022"
_VPIM = "brisco007/vPIM, Teguia, Chen, Bitchebe, Balmau and Tchana (MIT), SDK 2021.3"

# Each real machine with enough data: its SDK and date, and whose data they are.
_TIMED_CALLS = {
    "bpforest": ("SDK unknown, 2023", "plasgroup/bp-forest-exp"),
    "cinnamon": ("SDK 2025.1, 2025 or later", "tud-ccc/Cinnamon, TU Dresden (MIT)"),
    "ferraz": ("SDK unknown, published in 2025", "oscarferraz/MLP_UPMEM, Oscar Ferraz"),
    "kang": ("SDK 2023.2, 2023 or later", "Loremkang/upmem-sdk-light, Hongbo Kang (MIT)"),
    "penschuck": ("SDK unknown, March 2024", "manpen/dpu-communication-bench, Manuel Penschuck"),
    "szewczyk": (
        "SDK unknown, December 2020",
        "auto-ndp/ndp-auto-offload, Jakub Szewczyk (Apache-2.0)",
    ),
}
_TIMED_PHASES = {
    "baradaran-gemv": (
        "SDK unknown, published in 2025",
        "Morteza1814/prim-benchmarks, Morteza Baradaran (MIT)",
    ),
    "upimulator-prim": (
        "SDK unknown, published in 2024",
        "VIA-Research/uPIMulator; Hyun, Kim, Lee and Rhu (MIT)",
    ),
}


def fit_platforms(folder: Path) -> list[Platform]:
    machines = read_machines(folder)
    description = (
        "A typical machine on an SDK of 2023 or later. Its intervals cover the spread between "
        "machines; calibrate your own where it matters."
    )
    default = _platform("default", typical_costs(machines), None, description)
    machines["szewczyk"] = early_sdk(folder)
    return [
        default,
        *(_from_calls(name, machines[name], default) for name in _TIMED_CALLS),
        *(_from_phases(name, folder, default) for name in _TIMED_PHASES),
        _sdk_2022(folder, default),
        *vpim_platforms(vpim.read_runs(folder), default),
    ]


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


def _from_calls(name: str, table: pd.DataFrame, default: Platform) -> Platform:
    when, credit = _TIMED_CALLS[name]
    costs = {}
    for call, rows in table.groupby("call"):
        base = default.costs[LATENCY][call]
        names = [*SIZES, "memory"] if "memory" in base.names else SIZES[:2]
        names += [trait for trait in UPMEM.traits if trait in base.names]
        costs[call] = replace(_scaled(base, rows[names], rows[LATENCY].to_numpy()), source=credit)
    description = f"One real machine; {when}. Calls that it did not time are the default's."
    return _platform(name, costs, default, description)


def _scaled(base: Formula, arguments: pd.DataFrame, latency_us: Floats) -> Formula:
    """Keep the default's shape, which stays sound far beyond what one data set covers."""
    samples = group_rows(
        columns_of(arguments), latency_us, UPMEM.arguments.widths, MACHINE.evaluate
    )
    method = partial(scaled_tree, UPMEM, base.tree)
    return finished_cost(UPMEM, method(samples), samples, predict_held_out(samples, method), base)


def _from_phases(machine: str, folder: Path, default: Platform) -> Platform:
    when, credit = _TIMED_PHASES[machine]
    phases = read_phases(folder).query("machine == @machine")
    fitted = calibrate_on_phases(phases, folder / "prim-phases" / "models", default)
    costs = {
        call: replace(formula, source=f"{credit}; phases of PrIM")
        for call, formula in fitted.costs[LATENCY].items()
        if formula.source.startswith("totals")
    }
    description = f"One real machine; {when}. Calls that it did not time are the default's."
    return _platform(machine.partition("-")[0], costs, default, description)


def _sdk_2022(folder: Path, default: Platform) -> Platform:
    table = pd.read_csv(folder / "upmem-kmeans" / "apps.csv")
    sizes = pd.DataFrame({"n_dpus": table.n_dpus_requested})
    sizes["n_ranks"] = MACHINE.groups_for_units(sizes.n_dpus)
    alloc_us = 1000 * table.alloc_plus_load_ms.to_numpy() - default.latency_us("dpu_load", sizes)
    alloc = _scaled(default.costs[LATENCY]["dpu_alloc"], sizes, alloc_us)
    source = f"{_KMEANS}; timed with one dpu_load, whose default cost is taken off"
    costs = {"dpu_alloc": replace(alloc, source=source)}
    description = "Allocation as it was in 2022. The other calls are the default platform's."
    return _platform("sdk-2022", costs, default, description)


def _platform(
    name: str, own: Mapping[str, Formula], base: Platform | None, description: str
) -> Platform:
    others = base.costs[LATENCY] if base else {}
    costs = {call: borrowed(f, "the platform default") for call, f in others.items()}
    costs |= {call: replace(f, tree=map_leaves(f.tree, _short_leaf)) for call, f in own.items()}
    lenders = {call: like for call, like in UPMEM.priced_like.items() if call not in own}
    costs |= {call: borrowed(costs[lender], lender) for call, lender in lenders.items()}
    costs |= charged_elsewhere(UPMEM)
    lenders_first = sorted(costs, key=lambda call: (call in UPMEM.priced_like, call))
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
    parser.add_argument("--gpu", type=Path, metavar="FOLDER", help="also fit h200 to this data")
    arguments = parser.parse_args()
    others = [gpu.h200_platform(arguments.gpu)] if arguments.gpu else []
    for platform in [*fit_platforms(arguments.data), *others]:
        platform.save(arguments.output / f"{platform.name}.json")


if __name__ == "__main__":
    main()
