"""How often `place` picks the side that was faster on hardware, with one DPU count left out.

Run it as `python -m bench.placement DATA`. DATA holds traces/GEMV/train.txt.xz, and Morteza
Baradaran's measurements of PrIM's GEMV in hardware/baradaran-gemv/apps.csv.
"""

import argparse
import tempfile
from pathlib import Path

import pandas as pd

import pimfast

TRANSFERS = {"cpu_dpu_ms": "dpu_push_to_dpu", "dpu_cpu_ms": "dpu_push_from_dpu"}
WORKLOAD = ["n_dpus", "n_tasklets", "n_rows", "n_cols"]


def predictor_from(app, training):
    """The launch's overhead is the default platform's, since it was timed with the kernel."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "training.csv")
        training[["n_dpus", "n_rows", "n_cols", *TRANSFERS]].to_csv(path, index=False)
        fitted = pimfast.calibrate(path, app=app, totals=TRANSFERS).costs["latency_us"]
    default = pimfast.load("default").costs["latency_us"]
    return pimfast.Predictor(app, pimfast.Platform("gemv", {"latency_us": {**default, **fitted}}))


def decisions(app, runs):
    for _, held_out in runs.groupby("n_dpus"):
        training = runs.drop(held_out.index)
        predictor = predictor_from(app, training)
        times = {side: training[[*WORKLOAD, f"{side}_ms"]] for side in ("cpu", "kernel")}
        for run in held_out.to_dict("records"):
            workload = {name: run[name] for name in WORKLOAD}
            found = pimfast.place(predictor, workload, allocated=True, **times)
            pim_ms = run["kernel_ms"] + sum(run[phase] for phase in TRANSFERS)
            yield workload | {
                "pim_won": pim_ms < run["cpu_ms"],
                "right": (found.side == "pim") == (pim_ms < run["cpu_ms"]),
                "too_close": found.too_close_to_call,
                "measured_pim_over_cpu": pim_ms / run["cpu_ms"],
                "pim_error": abs(found.pim.time_us / 1000 / pim_ms - 1),
                "cpu_error": abs(found.cpu[0].time_us / 1000 / run["cpu_ms"] - 1),
            }


def report(data):
    app = pimfast.learn(data / "traces" / "GEMV" / "train.txt.xz")
    runs = pd.read_csv(data / "hardware" / "baradaran-gemv" / "apps.csv")
    found = pd.DataFrame(decisions(app, runs.rename(columns={"m_rows": "n_rows"})))
    called = found[~found.too_close]
    print(f"PIM was faster in {found.pim_won.sum()} of {len(found)} cases.")
    print(f"The faster side was picked in {found.right.sum()} ({found.right.mean():.1%}).")
    print(f"{found.too_close.sum()} were too close to call.")
    print(f"Of the other {len(called)}, {called.right.sum()} were right.")
    print(f"Median error: PIM {found.pim_error.median():.1%}, CPU {found.cpu_error.median():.1%}.")
    print(found.loc[~found.right, [*WORKLOAD, "measured_pim_over_cpu", "too_close"]].to_string())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    report(parser.parse_args().data)
