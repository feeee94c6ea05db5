"""How often a model made from source alone picks the side that was faster on hardware.

Run it as `python -m bench.placement_kmeans DATA MODEL`. DATA holds UPMEM's measurements of
dpu_kmeans in hardware/upmem-kmeans-cpu/apps.csv. docs/accuracy.md says how to make MODEL.
"""

import argparse
from pathlib import Path

import pandas as pd

import pimfast
from pimfast._model.regions import calls_in

RENAMED = {"n_dpus_requested": "n_dpus", "pim_iterations": "n_iterations"}
# The measured time of one clustering holds the calls in this file, and no others.
ITERATING = "lloyd_iter.c"


def score(title, predictor, runs, measured_ms, allocated):
    placer = pimfast.Placer(predictor, cpu="1000 * cpu_ms", allocated=allocated)
    found = placer.decide(runs[["n_dpus", "n_points", "n_dim", "n_iterations", "cpu_ms"]])
    pim_won = measured_ms < runs.cpu_ms
    is_right, errors = found.pim_wins == pim_won, found.pim_us / 1000 / measured_ms - 1
    print(f"\n{title}: PIM was faster in {pim_won.sum()} of {len(runs)} runs.")
    print(f"The faster side was picked in {is_right.sum()} ({is_right.mean():.1%}).")
    n_close, n_sure = found.too_close_to_call.sum(), (~is_right & ~found.too_close_to_call).sum()
    print(f"{n_close} were too close to call. Wrong, and not too close: {n_sure}.")
    print(f"PIM's time: median error {errors.abs().median():.0%}, worst {errors.abs().max():.0%}.")
    table = runs.assign(pim_ms=measured_ms, predicted_ms=found.pim_us / 1000)
    table = table.assign(too_close=found.too_close_to_call)[~is_right]
    print(table[["series", "n_dpus", "n_dim", "cpu_ms", "pim_ms", "predicted_ms", "too_close"]])


def report(data, model):
    runs = pd.read_csv(data / "hardware" / "upmem-kmeans-cpu" / "apps.csv").rename(columns=RENAMED)
    runs = runs.dropna(subset="n_points").assign(cpu_ms=lambda runs: runs.cpu_single_kmeans_ms)
    app = pimfast.load(model)
    sites = [call.site for region in app.regions.values() for call in calls_in(region.body)]
    iterating = pimfast.Predictor(app, sites=[site for site in sites if ITERATING in site])
    score("On resident data", iterating, runs, runs.pim_single_kmeans_ms, allocated=True)
    whole_ms = runs.pim_single_kmeans_ms + runs.alloc_plus_load_ms + runs.cpu_dpu_ms
    score("With allocation and upload", pimfast.Predictor(app), runs, whole_ms, allocated=False)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("model", type=Path)
    arguments = parser.parse_args()
    report(arguments.data, arguments.model)
