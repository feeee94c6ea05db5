import numpy as np
import pytest

import pimfast
from bench import accuracy
from pimfast._formula.tree import tree_categories
from pimfast._model.loading import bundled_platforms
from tools.refit import fit_platforms

N_DPUS = np.arange(1, 2561, 7)[:, None]
PAYLOADS_B = 2 ** np.arange(3, 27)


@pytest.mark.parametrize("name", bundled_platforms())
def test_every_cost_is_credited_and_never_falls_with_size(name):
    platform = pimfast.load(name)
    assert platform.description
    assert platform.costs["latency_us"].keys() == pimfast.load("default").costs["latency_us"].keys()
    for call, formula in platform.costs["latency_us"].items():
        assert formula.source
        assert formula.origin == "given" or (formula.ranges and formula.residuals)
        for memory in tree_categories(formula.tree).get("memory", ["MRAM"]):
            sizes = {"n_dpus": N_DPUS, "dpu_payload_B": PAYLOADS_B, "memory": memory}
            costs = platform.latency_us(call, sizes)
            assert costs.min() >= 0
            assert min(np.diff(costs, axis=0).min(), np.diff(costs, axis=1).min()) >= 0


def test_the_default_costs_an_unstated_memory_as_mram():
    default, sizes = pimfast.load("default"), {"n_dpus": 64, "dpu_payload_B": 4096}
    unstated, mram, wram = (
        default.latency_us("dpu_push_to_dpu", sizes | memory).item()
        for memory in ({}, {"memory": "MRAM"}, {"memory": "WRAM"})
    )
    assert unstated == mram < wram / 50


def test_the_script_reproduces_the_bundled_platforms(shared):
    sizes = {"n_dpus": N_DPUS, "dpu_payload_B": PAYLOADS_B}
    platforms = fit_platforms(shared / "hardware")
    assert sorted(platform.name for platform in platforms) == bundled_platforms()
    for refitted in platforms:
        for call in refitted.costs["latency_us"]:
            bundled_us = pimfast.load(refitted.name).latency_us(call, sizes)
            np.testing.assert_allclose(refitted.latency_us(call, sizes), bundled_us, rtol=0.01)


def test_larger_transfers_are_predicted_on_hardware_data(shared):
    rows = accuracy.read(shared, "kang-sdk-light")
    errors, _ = np.transpose(accuracy.held_out(rows, accuracy.above("dpu_payload_B", 2**17)))
    assert np.median(errors) <= 0.20


def test_gemv_is_predicted_from_totals_on_hardware_data(shared):
    errors, inside = np.transpose(accuracy.gemv_from_totals(shared))
    assert np.median(errors) <= 0.15
    assert 0.85 <= inside.mean() <= 0.95
