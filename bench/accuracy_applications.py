"""The transfer time of whole PrIM programs, on machines that timed their phases."""

import numpy as np
import pandas as pd

import pimfast
from tools.machines import calibrate_on_phases, read_phases

# Each of these timed most of the suite.
MACHINES = ("upimulator-prim", "vpim-prim", "vpim-prim-guest", "vpim-insight-prim")
# These pairs make nearly the same calls, so that one gives the other away.
TWINS = ({"GEMV", "MLP"}, {"HST-L", "HST-S"}, {"SCAN-RSS", "SCAN-SSA"}, {"SEL", "UNI"})


def judge_runs(phases, model, platform):
    """Return the error, the coverage and the interval's width for each run of one program."""
    by_run = phases.groupby("run")
    predictor = pimfast.Predictor(model, platform, sites=" ".join(set(phases.sites)).split())
    workloads = by_run[list(predictor.parameters)].first().astype(float)
    measured_us = 1000 * by_run.latency_ms.sum()
    low, high = predictor.interval(workloads)
    error = abs(predictor.predict(workloads) / measured_us - 1).fillna(np.inf)
    return pd.DataFrame(
        {"error": error, "covered": measured_us.between(low, high), "width": high / low}
    )


def judge_programs(phases, models, left_out_with):
    """`left_out_with` names the programs that calibration must not see. None means the default."""
    found, default = {}, pimfast.load("default")
    for (machine, app), own in phases.groupby(["machine", "app"]):
        platform = default
        if left_out_with:
            others = phases[(phases.machine == machine) & ~phases.app.isin(left_out_with(app))]
            platform = calibrate_on_phases(others, models, default)
        found[machine, app] = judge_runs(own, models / f"{app}.json", platform)
    return pd.concat(found, names=["machine", "app"])


def applications(data, models=None):
    """Whole programs: a pair of program and machine has the median error of its runs"""
    models = models or data / "hardware" / "prim-phases" / "models"
    phases = read_phases(data / "hardware")
    for title, left_out_with in {
        "calibrated on the other programs": lambda app: {app},
        "without its twin as well": lambda app: next((t for t in TWINS if app in t), {app}),
        "the default platform": None,
    }.items():
        runs = judge_programs(phases[phases.machine.isin(MACHINES)], models, left_out_with)
        errors = runs.groupby(["machine", "app"]).error.median()
        covered = runs.groupby("machine").covered.mean()
        print(
            f"  {title}: of {len(errors)}, {sum(errors < 0.25)} within 25 % and "
            f"{sum(errors < 0.1)} within 10 %, median {errors.median():.1%}; covered "
            f"{covered.mean():.0%}, at least {covered.min():.0%}; width {runs.width.median():.1f}"
        )
        if left_out_with:
            misses = (
                f"{app} on {machine} {e:.0%}" for (machine, app), e in errors.items() if e >= 0.25
            )
            print("    misses:", ", ".join(misses), flush=True)
