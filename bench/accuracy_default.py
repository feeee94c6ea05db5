"""The default platform on machines that its fit has not seen."""

import numpy as np

import pimfast
from bench.accuracy_calls import judge, report
from pimfast._io.units import LATENCY
from tools.machines import LOAD, columns_of, read_machines
from tools.typical import typical_costs

# The one trace that the poster gives: each call, its bytes per DPU, and its time.
POSTER_US = {
    "alloc": ("dpu_alloc_ranks", 0, 76533),
    "load": ("dpu_load", 0, 2893),
    "data push": ("dpu_push_to_dpu", 8 * 832, 2153),
    "command push": ("dpu_push_to_dpu", 24, 481),
    "launch, with its kernel": ("dpu_launch", 0, 398),
    "read": ("dpu_push_from_dpu", 8, 221),
}


def default_without(name, tables):
    """The intervals, too, come from the other machines alone."""
    others = {other: table for other, table in tables.items() if other != name}
    return pimfast.Platform(f"without-{name}", {LATENCY: typical_costs(others)})


def judge_left_out(name, tables):
    platform, table = default_without(name, tables), tables[name]
    return judge(platform, table[table.call.isin(platform.costs[LATENCY])])


def machines(data):
    """The default platform, fitted with each machine left out"""
    tables = read_machines(data / "hardware")
    for name in tables:
        report(name, judge_left_out(name, tables))


def poster_times():
    """Return the measured and the predicted time of each of the poster's calls, and of all."""
    default, widths = pimfast.load("default"), {"n_dpus": 1274, "n_ranks": 20}
    times_us = {
        label: (time_us, default.latency_us(call, {**widths, "dpu_payload_B": size_B}).item())
        for label, (call, size_B, time_us) in POSTER_US.items()
    }
    return {**times_us, "total": tuple(np.sum(list(times_us.values()), axis=0))}


def load_ratios(data):
    """Return measured over predicted for parakh-async's loads, by a fit without that machine."""
    tables = read_machines(data / "hardware")
    loads = tables["parakh"][tables["parakh"].call == LOAD]
    arguments = columns_of(loads.drop(columns=["call", LATENCY]))
    return loads[LATENCY].to_numpy() / default_without("parakh", tables).latency_us(LOAD, arguments)


def unseen(data):
    """The default platform on the poster's COUNT, and on loads of a large image"""
    for label, (measured_us, predicted_us) in poster_times().items():
        print(
            f"  {label:24} measured {measured_us:6.0f} us  predicted {predicted_us:6.0f} us "
            f"{predicted_us / measured_us - 1:+6.0%}"
        )
    ratios = load_ratios(data)
    print(
        f"  {len(ratios)} loads of parakh-async, measured over predicted: {ratios.min():.2f} to "
        f"{ratios.max():.2f}, median {np.median(ratios):.2f}, "
        f"{np.sum(abs(np.log2(ratios)) <= 1)} within a factor of 2"
    )
