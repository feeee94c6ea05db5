"""The timed calls of each real machine, from the public data sets that docs/platforms.md lists."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import pimfast
from pimfast._api.hardware import default_hardware
from pimfast._api.upmem.machine import FULL_RANK_DPUS, UPMEM
from pimfast._io.types import NamedArrays
from pimfast._io.units import LATENCY
from pimfast._model.platform import Platform

MACHINE = default_hardware(UPMEM)
WRITE, READ, BROADCAST = "dpu_push_to_dpu", "dpu_push_from_dpu", "dpu_broadcast_to"
ALLOC, LOAD, LAUNCH, FREE = "dpu_alloc", "dpu_load", "dpu_launch", "dpu_free"
SIZES = ["n_dpus", "n_ranks", "dpu_payload_B", "total_payload_B"]


def read_machines(folder: Path) -> dict[str, pd.DataFrame]:
    """Return a table of calls for each machine. None of them has timed a phase of PrIM."""

    def calls(name: str, file: str = "calls.csv") -> pd.DataFrame:
        return pd.read_csv(folder / name / file)

    # Microbenchmarks reuse their buffers.
    warm = {"first_touch": 0}
    gemv = calls("cinnamon-gemv-trace").replace({"call": {"dpu_push_sg_xfer_to_dpu": WRITE}})
    found = {
        "bpforest": [calls("bpforest-transfer")],
        "kang": [calls("kang-sdk-light").assign(**warm)],
        "kang-small": [calls("kang-small-transfer").assign(**warm)],
        "penschuck": [_stock_sdk(calls("penschuck-bandwidth")).assign(**warm)],
        "cinnamon": [calls("cinnamon-launch").assign(iram_image_B=0, wram_image_B=0)],
        "cinnamon-gemv": [_without_launches(gemv)],
        "ferraz": [
            _without_launches(calls("ferraz-traces")).assign(shared_buffer=1),
            _without_launches(calls("ferraz-traces", "mlp_calls.csv"), unknown_memory=False),
        ],
        "ferraz-2556": [_without_launches(calls("ferraz-mlp-2556"))],
        "friesel": [_reads_from_throughput(calls("friesel-read", "throughput.csv"))],
        # These two allocate and free as slowly as SDKs did until 2022, so that is left out. Their
        # images are the copies that a load makes in timeline.csv, at 8 bytes per instruction.
        "ubc": [
            calls("ubc-embedding-trace")
            .query("call != @ALLOC")
            .assign(iram_image_B=8 * 267, wram_image_B=9060),
            _launches_from_boots(calls("ubc-embedding-trace", "timeline.csv").assign(run=0)),
        ],
        "parakh": [
            calls("parakh-async")
            .query("call == @LOAD")
            .assign(iram_image_B=8 * 169, wram_image_B=33204),
            _launches_from_boots(calls("parakh-async", "timeline.csv")),
        ],
    }
    return {name: completed(pd.concat(tables, ignore_index=True)) for name, tables in found.items()}


def early_sdk(folder: Path) -> pd.DataFrame:
    """Szewczyk's machine ran an SDK of 2020, and so is no part of the default."""
    return completed(pd.read_csv(folder / "szewczyk-transfer" / "calls.csv").assign(first_touch=0))


def read_phases(folder: Path) -> pd.DataFrame:
    """Return the timed phases of PrIM programs, in the form that `calibrate` takes."""
    table = pd.read_csv(folder / "prim-phases" / "phases.csv")
    workloads = [dict(pair.split("=") for pair in cell.split()) for cell in table.workload]
    return (
        table[["machine", "run", "app", "sites"]]
        .join(pd.DataFrame(workloads))
        .assign(latency_ms=table.measured_ms)
    )


def calibrate_on_phases(phases: pd.DataFrame, models: Path, base: Platform) -> Platform:
    apps = {app: models / f"{app}.json" for app in sorted(set(phases.app))}
    with tempfile.TemporaryDirectory() as folder:
        phases.to_csv(Path(folder, "phases.csv"), index=False)
        return pimfast.calibrate(Path(folder, "phases.csv"), app=apps, base=base)


def columns_of(rows: pd.DataFrame) -> NamedArrays:
    return {name: np.array(column.tolist()) for name, column in rows.items()}


def completed(table: pd.DataFrame) -> pd.DataFrame:
    """Keep what a platform sees of each call, with typical values where a set does not say."""
    usual = {"memory": UPMEM.default_memory, "dpu_payload_B": 0, "total_payload_B": 0}
    table = table.reindex(columns=["call", *SIZES, "memory", *UPMEM.traits, LATENCY])
    table = table.astype({"memory": object}).fillna({**usual, **UPMEM.traits})
    table.loc[table.call == BROADCAST, "shared_buffer"] = 1
    return table


def _without_launches(table: pd.DataFrame, *, unknown_memory: bool = True) -> pd.DataFrame:
    """An application's launches include its kernel."""
    kept = table.call != LAUNCH
    if not unknown_memory:
        kept &= table.memory.notna() | table.dpu_payload_B.isna()
    return table[kept]


def _launches_from_boots(timeline: pd.DataFrame) -> pd.DataFrame:
    """A launch without a kernel takes the time to submit it, and that of the slowest boot."""
    jobs = timeline[timeline.call.isin([LAUNCH, "dpu_boot_rank"])].sort_values(["run", "start_us"])
    numbers = (jobs.call == LAUNCH).cumsum()
    total_us = jobs.groupby([numbers, "call"])[LATENCY].max().groupby(level=0).sum()
    return jobs[jobs.call == LAUNCH].assign(latency_us=total_us.to_numpy())


def _stock_sdk(table: pd.DataFrame) -> pd.DataFrame:
    stock = table.query("library == 'unmodified' and threads_per_pool == 4")
    stock = stock[stock.pattern != "ControllerBroadcast"]
    return stock.assign(shared_buffer=(stock.pattern == "Broadcast") * 1)


def _reads_from_throughput(table: pd.DataFrame) -> pd.DataFrame:
    """Ranks count as whole. The first read of each series is taken to fill a fresh buffer."""
    table = table.query("sdk == 'upstream'").assign(n_dpus=lambda t: FULL_RANK_DPUS * t.n_ranks)
    total_B = table.n_dpus * table.dpu_payload_B
    is_first = table.order_in_plot == table.groupby("n_ranks").order_in_plot.transform("min")
    return table.assign(
        total_payload_B=total_B,
        first_touch=is_first * 1,
        latency_us=total_B / table.throughput_GBps / 1000,
    )
