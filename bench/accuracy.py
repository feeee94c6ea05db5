"""Print the figures of docs/accuracy.md: `python -m bench.accuracy DATA_FOLDER [SECTION...]`.

The folder holds `hardware/`, with a folder for each data set, and `traces/`.
"""

import argparse
import csv
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import pimfast
from bench.accuracy_applications import applications
from bench.accuracy_calls import judge, report
from bench.accuracy_default import default_without, machines, unseen
from pimfast._io.units import LATENCY
from tools import vpim
from tools.machines import read_machines
from tools.refit import vpim_platforms

SIZES = ("n_dpus", "n_ranks", "dpu_payload_B", "total_payload_B")
GEMV_PHASES = {"cpu_dpu_ms": "dpu_push_to_dpu", "dpu_cpu_ms": "dpu_push_from_dpu"}


def read(data, name, file="calls.csv"):
    with (data / "hardware" / name / file).open() as stream:
        return list(csv.DictReader(stream))


def calibrate_on(rows, columns, **options):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "rows.csv")
        with path.open("w", newline="") as stream:
            writer = csv.DictWriter(stream, columns, extrasaction="ignore")
            writer.writeheader()
            writer.writerows(rows)
        return pimfast.calibrate(path, **options)


def table_of(rows):
    table = pd.DataFrame(rows)
    numbers = table[[*SIZES, LATENCY]].replace("", "0").astype(float)
    return numbers.join(table.filter(["call", "memory"]))


def held_out(rows, folds, **options):
    columns = ["call", *SIZES, *(["memory"] if "memory" in rows[0] else []), LATENCY]
    found = []
    for is_held_out in folds:
        platform = calibrate_on([r for r in rows if not is_held_out(r)], columns, **options)
        found += judge(platform, table_of(filter(is_held_out, rows)))
    return found


def each_dpu_count(rows):
    counts = sorted({row["n_dpus"] for row in rows}, key=int)
    return [lambda row, count=count: row["n_dpus"] == count for count in counts]


def above(name, limit):
    return [lambda row: int(row[name]) > limit]


def calls(data):
    """Single calls, on configurations left out"""
    for name in ("bpforest-transfer", "baradaran-gemv", "cinnamon-launch"):
        rows = read(data, name)
        report(f"{name}, one DPU count left out", held_out(rows, each_dpu_count(rows)))


def extrapolation(data):
    """Single calls, beyond the fitted range"""
    kang, bpforest = read(data, "kang-sdk-light"), read(data, "bpforest-transfer")
    penschuck = [
        row
        for row in read(data, "penschuck-bandwidth")
        if (row["library"], row["threads_per_pool"], row["aligned"]) == ("shipped", "4", "1")
        and row["pattern"] in ("Scatter", "Gather")
    ]
    for title, rows, name, limit in (
        ("kang-sdk-light", kang, "dpu_payload_B", 2**17),
        ("kang-sdk-light", kang, "dpu_payload_B", 2**15),
        ("penschuck-bandwidth", penschuck, "dpu_payload_B", 2**17),
        ("bpforest-transfer", bpforest, "dpu_payload_B", 4096),
        ("bpforest-transfer", bpforest, "n_dpus", 512),
    ):
        report(f"{title}, {name} above {limit}", held_out(rows, above(name, limit)))


def adapting(data):
    """A default platform that has not seen kang-sdk-light, adapted to its writes"""
    base = default_without("kang", read_machines(data / "hardware"))
    rows = [row for row in read(data, "kang-sdk-light") if row["call"] == "dpu_push_to_dpu"]
    given = [next(r for r in rows if int(r["dpu_payload_B"]) == 2**n) for n in (10, 15, 20)]
    sizes = {row["dpu_payload_B"] for row in given}
    others = table_of(row for row in rows if row["dpu_payload_B"] not in sizes)
    report("unchanged", judge(base, others))
    platform = calibrate_on(given, ["call", *SIZES, LATENCY], base=base)
    report("from 3 measurements of other sizes", judge(platform, others))


def gemv_from_totals(data):
    """Return the error of the total transfer time, and its coverage, for each held-out run."""
    app = pimfast.learn(data / "traces" / "GEMV" / "train.txt.xz")
    rows, found = read(data, "baradaran-gemv", "apps.csv"), []
    for is_held_out in each_dpu_count(rows):
        training = [row for row in rows if not is_held_out(row)]
        options = {"app": app, "totals": GEMV_PHASES, "rename": {"m_rows": "n_rows"}}
        platform = calibrate_on(training, list(rows[0]), **options)
        predictor = pimfast.Predictor(app, platform, sites=list(GEMV_PHASES.values()))
        for row in filter(is_held_out, rows):
            names = {"n_dpus": "n_dpus", "n_rows": "m_rows", "n_cols": "n_cols"}
            workload = {name: int(row[column]) for name, column in names.items()}
            measured_us = 1000 * sum(float(row[phase]) for phase in GEMV_PHASES)
            low, high = (bound.item() for bound in predictor.interval(workload))
            error = abs(predictor.predict(workload).item() / measured_us - 1)
            found.append((error, low <= measured_us <= high))
    return found


def totals(data):
    """GEMV end to end, from phase totals"""
    report("total transfer time, one DPU count left out", gemv_from_totals(data))


def slowdown(run, phases):
    return sum(map(run.virtual_us.get, phases)) / sum(map(run.native_us.get, phases))


def predicted_slowdown(run, phases, platforms, default):
    parts = [part for phase in phases for part in run.calls[phase]]
    kernel_us = vpim.kernel_us(run, default) if "kernel_ms" in phases else 0
    native_us, virtual_us = (vpim.sdk_us(parts, platform) + kernel_us for platform in platforms)
    return virtual_us / native_us


def vpim_slowdowns(data):
    """Return rows of the measured slowdown, the two platforms' and one common factor."""
    runs, default = vpim.read_runs(data / "hardware"), pimfast.load("default")
    programs, phases = [], []
    # Variants of one program make the same calls, and are left out together.
    for family in sorted({run.app.partition("-")[0] for run in runs}):
        training = [run for run in runs if not run.app.startswith(family)]
        platforms = vpim_platforms(training, default)
        for_programs = np.median([slowdown(run, run.calls) for run in training])
        for_phases = np.median([slowdown(run, [p]) for run in training for p in run.calls])
        for run in (run for run in runs if run.app.startswith(family)):
            predicted = predicted_slowdown(run, run.calls, platforms, default)
            programs.append((slowdown(run, run.calls), predicted, for_programs))
            for phase in run.calls:
                predicted = predicted_slowdown(run, [phase], platforms, default)
                phases.append((slowdown(run, [phase]), predicted, for_phases))
    return {"whole programs": np.array(programs), "single phases": np.array(phases)}


def virtualisation(data):
    """vPIM: the slowdown of a program left out"""
    for what, rows in vpim_slowdowns(data).items():
        measured, *predictions = rows.T
        print(f"  {len(rows)} {what}, {measured.min():.2f} to {measured.max():.2f} times slower")
        for title, predicted in zip(("two platforms", "common factor"), predictions, strict=True):
            errors = np.abs(predicted / measured - 1)
            print(f"    {title}: median {np.median(errors):.1%}  mean {errors.mean():.1%}")


def main():
    sections = (applications, machines, unseen, calls, extrapolation, adapting, totals)
    sections = {f.__name__: f for f in (*sections, virtualisation)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(sections))
    parser.add_argument("--models", type=Path, help="a folder with APP.json for each of PrIM")
    arguments = parser.parse_args()
    if unknown := set(arguments.sections) - sections.keys():
        parser.error(f"no section {unknown.pop()}; choose from {', '.join(sections)}")
    for name in arguments.sections or sections:
        print(sections[name].__doc__, flush=True)
        more = [arguments.models] if name == "applications" else []
        sections[name](arguments.data, *more)


if __name__ == "__main__":
    main()
